import type { Dim } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { elementsOf, type Scalar } from "../../compiler/ir/elements.ts";
import type { Operation, Value } from "../../compiler/ir/graph.ts";
import { isStatic, range, sizeOf, type TensorType } from "../../compiler/ir/types.ts";
import { currentTrace } from "../../library/core/dispatch.ts";
import { dataOf, type Tensor, tensorOf } from "../../library/core/tensor.ts";
import type { Trace } from "../../library/core/trace.ts";
import { eager } from "../../library/execution/eager.ts";
import { Storage } from "../../runtime/storage.ts";
import { type FoldedElement, foldConversion, foldScalarOp } from "./scalar-folding.ts";

// Constant folding for the small tensors that hold shapes. Given `concat(shape(x)[0], [-1])`, it walks back through the
// traced ops and returns the elements `[batch, -1]`. It runs only when an op asks for a value, so it costs other ops
// nothing. The folded ops stay in the graph as dead code.

const MAX_ELEMENTS = 1024;

const folded = new WeakMap<Value, readonly FoldedElement[] | undefined>();

const isSmall = (type: TensorType): boolean =>
  type.dtype !== "complex64" && isStatic(type.shape) && (sizeOf(type) as number) <= MAX_ELEMENTS;
const isPlain = (x: FoldedElement): x is Scalar => typeof x === "number" || typeof x === "bigint";
const isSymbolic = (attribute: unknown): boolean =>
  Array.isArray(attribute) && attribute.some((entry) => typeof entry === "object");

const elementsIn = (data: ArrayLike<Scalar>): FoldedElement[] =>
  Array.from(data, (x) => (typeof x === "bigint" && Number.isSafeInteger(Number(x)) ? Number(x) : x));

/** The elements of a concrete tensor. */
export const plainElements = (tensor: Tensor): FoldedElement[] => elementsIn(dataOf(tensor).data);

const tensorFrom = (dtype: DType, shape: readonly Dim[], values: readonly FoldedElement[]): Tensor =>
  tensorOf({ dtype, shape: shape as number[], data: elementsOf(dtype, values as Scalar[]) });

const run = (op: Operation, inputs: readonly Tensor[]): FoldedElement[] =>
  plainElements(eager.apply(op.kind, inputs, op)[0]);

/**
 * Folds an op that only moves the elements of its first `count` operands, as slice and concatenate do. A tensor cannot
 * hold a symbolic element, so this numbers the elements, runs the op on those numbers, and looks the results up.
 */
function foldDataMovement(
  op: Operation,
  operands: readonly (readonly FoldedElement[])[],
  count: number,
): FoldedElement[] | undefined {
  if (!operands.slice(count).every((positions) => positions.every(isPlain))) return undefined;
  const pool: FoldedElement[] = [];
  const inputs = op.inputs.map(({ type }, i) =>
    i < count
      ? tensorFrom("int32", type.shape, range(pool.length, pool.push(...operands[i])))
      : tensorFrom(type.dtype, type.shape, operands[i]),
  );
  return run(op, inputs).map((position) => pool[position as number]);
}

function foldElementwise(op: Operation, operands: readonly (readonly FoldedElement[])[]): FoldedElement[] {
  const { type } = op.results[0];
  const spread = op.inputs.map((input, i) => {
    if (operands[i].length === sizeOf(type)) return operands[i];
    const positions = tensorFrom("int32", input.type.shape, range(0, operands[i].length));
    const [wide] = eager.apply("broadcast", [positions], { attributes: { shape: type.shape } });
    return plainElements(wide).map((position) => operands[i][position as number]);
  });
  return range(0, sizeOf(type) as number).map((at) => {
    const scalars = spread.map((elements) => elements[at]);
    if (scalars.every(isPlain)) {
      const inputs = op.inputs.map((input, i) => tensorFrom(input.type.dtype, [], [scalars[i]]));
      return run(op, inputs)[0];
    }
    if (op.kind === "convert") return foldConversion(scalars[0], type.dtype);
    return foldScalarOp(op.kind, op.inputs[op.inputs.length - 1].type.dtype, scalars);
  });
}

function fold(op: Operation, operands: readonly (readonly FoldedElement[])[]): readonly FoldedElement[] | undefined {
  const { kind, traits, attributes, inputs } = op;
  if (kind === "dim") return [attributes.size as Dim];
  const data = attributes.data as ArrayLike<Scalar>;
  if (traits.literal && data.length === sizeOf(op.results[0].type)) return elementsIn(data);
  if (kind === "check_numerics") return operands[0];
  if (Object.values(attributes).some(isSymbolic)) return undefined;
  if (kind === "reshape") return operands[0];
  if (operands.every((elements) => elements.every(isPlain))) {
    const tensors = inputs.map(({ type }, i) => tensorFrom(type.dtype, type.shape, operands[i]));
    return run(op, tensors);
  }
  const { moves, reducer } = traits;
  if (moves) return foldDataMovement(op, operands, moves);
  if (kind === "scatter" && attributes.combine === "set") return foldDataMovement(op, operands, 2);
  if (reducer && sizeOf(op.results[0].type) === 1) {
    return [operands[0].reduce((a, b) => foldScalarOp(reducer, inputs[0].type.dtype, [a, b]))];
  }
  return traits.elementwise ? foldElementwise(op, operands) : undefined;
}

const isFoldable = ({ kind, traits, inputs, results, regions }: Operation): boolean =>
  results.length === 1 &&
  (regions.length === 0 || kind === "composite") &&
  !traits.prints &&
  [...inputs, ...results].every(({ type }) => isSmall(type));

/** Folds `root` and the values that it depends on. The stack is explicit because a chain of ops can be very long. */
function foldValue(trace: Trace, root: Value): readonly FoldedElement[] | undefined {
  const pending = [root];
  while (pending.length > 0) {
    const value = pending[pending.length - 1];
    const op = value.producer;
    if (folded.has(value)) pending.pop();
    else if (!op) {
      const outer = trace.captured(value);
      folded.set(value, outer && isSmall(outer.type) ? knownElements(outer) : undefined);
    } else if (!isFoldable(op)) folded.set(value, undefined);
    else if (op.inputs.every((input) => folded.has(input))) {
      const operands = op.inputs.map(
        (input) => folded.get(input) ?? new Array<FoldedElement>(sizeOf(input.type) as number).fill(undefined),
      );
      folded.set(value, fold(op, operands));
    } else pending.push(...op.inputs.filter((input) => !folded.has(input)));
  }
  return folded.get(root);
}

/** What is known of each element of `tensor` at trace time. Elements that depend on the arguments are `undefined`. */
export function knownElements(tensor: Tensor): readonly FoldedElement[] | undefined {
  const { source } = tensor;
  if (source instanceof Storage) return tensor.device === "cpu" ? plainElements(tensor) : undefined;
  return source.number ? undefined : foldValue(source.trace, source.value);
}

/** Records the sizes that the elements of `tensor` were bound to. A size bound in a region is not in scope outside it. */
export function recordElements({ source }: Tensor, elements: readonly FoldedElement[]): void {
  if (!(source instanceof Storage) && source.trace === currentTrace()) folded.set(source.value, elements);
}
