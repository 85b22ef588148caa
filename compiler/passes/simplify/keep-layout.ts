import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { axesOf, invertPermutation, omit, pick, type Shape, sameShape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { buildReplacement, walkAndEmit } from "../../ops/walk.ts";
import { storedConstant } from "./fold-constants.ts";

// KeepLayout: `conv` is channels last, so a channels-first network has a transpose on each side of every convolution. A
// transpose is only a view, but the ops between two convolutions would store their results channels first. So this pass
// sinks each transpose that follows a convolution past those ops, until it meets its inverse:
//
//   %0 = conv %x, %w                %0 = conv %x, %w
//   %1 = transpose %0               %1 = max %0, 0
//   %2 = max %1, 0            ->    %2 = conv %1, %w
//   %3 = transpose %2
//   %4 = conv %3, %w

/** Stands for `transpose(stored, order)`, whose transpose has not been emitted yet. */
interface LazyTranspose {
  readonly stored: Value;
  readonly order: readonly number[];
}

interface TrackedLayout extends LazyTranspose {
  /** Whether the value derives from a convolution. Only then is a transpose delayed. */
  readonly afterConv: boolean;
}

const untransposed = (stored: Value): LazyTranspose => ({ stored, order: axesOf(stored.type.shape) });
const isTransposed = ({ order }: LazyTranspose): boolean => order.some((axis, i) => axis !== i);
const materialize = (b: Emitter, { stored, order }: LazyTranspose): Value => b.transpose(stored, order);

/** Reorders a list that has an entry for each axis of the value to match the axes of `stored`. */
const inStoredOrder = <T>(entries: readonly T[], order: readonly number[]): T[] =>
  pick(entries, invertPermutation(order));

/** Returns the layout that the full-size operands of an elementwise op share, if any. Broadcast operands can take any layout. */
function sharedOrder(op: Operation, inputs: readonly TrackedLayout[]): readonly number[] | undefined {
  const { type } = op.results[0];
  const full = inputs.filter((_, i) => sizeOf(op.inputs[i].type) === sizeOf(type));
  const order = full[0]?.order;
  return order?.length === type.shape.length && full.every((x) => sameShape(x.order, order)) ? order : undefined;
}

function elementwise(b: Emitter, op: Operation, inputs: readonly TrackedLayout[]): LazyTranspose | undefined {
  const order = sharedOrder(op, inputs);
  if (!order) return undefined;
  const operands = inputs.map((input, i) => {
    const { shape } = op.inputs[i].type;
    if (shape.length === 0 || sameShape(input.order, order)) return input.stored;
    const ones = new Array(order.length - shape.length).fill(1);
    return b.transpose(b.reshape(materialize(b, input), [...ones, ...shape]), invertPermutation(order));
  });
  return { stored: b.op(op.kind, operands, op.attributes), order };
}

/** The rank of each of `axes` among them. */
const ranked = (axes: readonly number[]): number[] => axes.map((axis) => axes.filter((other) => other < axis).length);

/** A reshape that only adds or drops axes of size 1. */
function reshaped(b: Emitter, { stored, order }: TrackedLayout, shape: Shape): LazyTranspose | undefined {
  const sized = order.filter((axis) => stored.type.shape[axis] !== 1);
  const wanted = shape.filter((size) => size !== 1);
  if (!sameShape(pick(stored.type.shape, sized), wanted)) return undefined;
  const places = ranked(sized);
  const ones = shape.length - wanted.length;
  let next = 0;
  const moved = shape.map((size) => (size === 1 ? next++ : ones + (places.shift() as number)));
  return { stored: b.reshape(stored, inStoredOrder(shape, moved)), order: moved };
}

/** Applies `op` to the stored operands and keeps the transpose pending, if `op` works in any layout. */
function applyUntransposed(b: Emitter, op: Operation, inputs: readonly TrackedLayout[]): LazyTranspose | undefined {
  const { kind, attributes } = op;
  const [{ stored, order }] = inputs;
  if (op.traits.elementwise || (kind === "dequantize" && attributes.encoding === "integer"))
    return elementwise(b, op, inputs);
  if (kind === "reshape") return reshaped(b, inputs[0], op.results[0].type.shape);
  if (op.traits.reducer) {
    const axes = attributes.axes as number[];
    const reduced = b.op(kind, [stored], { ...attributes, axes: pick(order, axes).sort((p, q) => p - q) });
    return { stored: reduced, order: ranked(omit(order, axes)) };
  }
  if (kind === "concatenate" && inputs.every((input) => sameShape(input.order, order))) {
    const parts = inputs.map((input) => input.stored);
    return { stored: b.op(kind, parts, { axis: order[attributes.axis as number] }), order };
  }
  if (kind !== "slice" && kind !== "pad") return undefined;
  const lists = Object.entries(attributes).map(([name, list]) => [name, inStoredOrder(list as Shape, order)]);
  const operands = inputs.map((input) => input.stored);
  return { stored: b.op(kind, operands, Object.fromEntries(lists)), order };
}

function rewriteOperation(b: Emitter, op: Operation, inputs: TrackedLayout[]): TrackedLayout[] {
  const afterConv = op.kind === "conv" || inputs.some((input) => input.afterConv);
  if (op.kind === "transpose" && afterConv) {
    return [{ ...inputs[0], order: pick(inputs[0].order, op.attributes.order as number[]) }];
  }
  const moved = inputs.some(isTransposed) ? applyUntransposed(b, op, inputs) : undefined;
  if (moved) return [{ ...moved, afterConv }];
  const operands = inputs.map((input) => materialize(b, input));
  // A product packs its weights from any layout. A grouped convolution reads them in place, so their transpose is
  // folded.
  if (op.kind === "conv" && op.attributes.groups !== 1) operands[1] = storedConstant(b, operands[1]);
  return b.clone(op, operands, keepLayout).map((x) => ({ ...untransposed(x), afterConv }));
}

export function keepLayout(graph: Graph): Graph {
  return buildReplacement(graph, (b) => {
    const inputs = graph.parameters.map(({ type, name }) => ({
      ...untransposed(b.builder.addParameter(type, name)),
      afterConv: false,
    }));
    const results = walkAndEmit(b, graph, inputs, rewriteOperation);
    return results.map((result, i) => {
      const { location, scope } = graph.results[i].producer ?? {};
      b.origin = { location, scope };
      return materialize(b, result);
    });
  });
}
