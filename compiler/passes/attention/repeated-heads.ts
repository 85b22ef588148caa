import { productOf } from "../../ir/dim.ts";
import type { Value } from "../../ir/graph.ts";
import { sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import type { Attention } from "../../ops/primitives/attention/form.ts";

// An export of grouped-query attention repeats each head of the keys and values for all the query heads of its group:
//
//   %1 = reshape %k     : [batch, 3, 1, keys, 64]
//   %2 = broadcast %1   : [batch, 3, 3, keys, 64]
//   %3 = reshape %2     : [batch, 9, keys, 64]
//
// Taking every third head of %3 gives %k back, since views cancel in the index arithmetic.

// More than any export puts between the broadcast and its product.
const MAX_VIEWS = 8;

/** Returns how many times in a row each matrix of `x` is repeated. The matrices have the size of those of `operand`. */
function repeatCount(x: Value, operand: Value, budget = MAX_VIEWS): number {
  const op = x.producer;
  if (!op || budget === 0) return 1;
  const { shape } = x.type;
  const matrixSize = productOf(operand.type.shape.slice(-2));
  const firstMatrixAxis = shape.findLastIndex((_, axis) => productOf(shape.slice(axis)) === matrixSize);
  if (op.kind === "broadcast") {
    const source = op.inputs[0].type.shape;
    const axis = firstMatrixAxis - 1;
    const isRepeated = axis >= 0 && (source.at(axis - shape.length) ?? 1) === 1;
    return isRepeated && typeof shape[axis] === "number" ? Math.max(shape[axis], 1) : 1;
  }
  const keepsBatchAxes = (order: readonly number[]): boolean =>
    firstMatrixAxis >= 0 && order.slice(0, firstMatrixAxis).every((from, axis) => from === axis);
  const tensors = op.inputs.filter(({ type }) => sizeOf(type) !== 1);
  const keepsRuns =
    op.kind === "reshape" ||
    (op.kind === "transpose" && keepsBatchAxes(op.attributes.order as number[])) ||
    op.traits.elementwise;
  return keepsRuns && tensors.length === 1 ? repeatCount(tensors[0], operand, budget - 1) : 1;
}

/** `attention` with one head of its keys and values for each run of repeated ones. */
export function withoutRepeatedHeads(b: Emitter, attention: Attention<Value>): Attention<Value> {
  const { key, value } = attention;
  const heads = key.type.shape[1];
  const group = repeatCount(key, key);
  if (typeof heads !== "number" || heads % group !== 0 || group !== repeatCount(value, value)) return attention;
  const firstOfEachRun = (x: Value): Value =>
    b.slice(x, [0, 0, 0, 0], x.type.shape.with(1, heads / group), [1, group, 1, 1]);
  return group === 1 ? attention : { ...attention, key: firstOfEachRun(key), value: firstOfEachRun(value) };
}
