import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { axesOf, invertPermutation, omit, pick, type Shape, sameShape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { remake, splice } from "../../ops/walk.ts";
import { storedConstant } from "./fold-constants.ts";

// `conv` is channels last, and a channels-first network has a transpose on each side of every one. A transpose is a
// view, but the ops between two convolutions would store their results in the other order. So what follows a convolution
// is kept in its layout, with the transpose put off for as long as the ops do not mind, until it meets its inverse.

/** A value that is `stored` transposed by `order`. */
interface Laid {
  readonly stored: Value;
  readonly order: readonly number[];
  /** Whether it comes from a convolution. Only then is a transpose put off. */
  readonly follows: boolean;
}

type Moved = Omit<Laid, "follows">;

const asItIs = (stored: Value): Moved => ({ stored, order: axesOf(stored.type.shape) });
const isTransposed = ({ order }: Moved): boolean => order.some((axis, i) => axis !== i);
const restored = (b: Emitter, { stored, order }: Moved): Value => b.transpose(stored, order);

/** A list with an entry for each axis of the value, as one for the axes of what is stored. */
const inStoredOrder = <T>(entries: readonly T[], order: readonly number[]): T[] =>
  pick(entries, invertPermutation(order));

/** The layout that the operands of an elementwise op agree on. Smaller ones are repeated anyway, and have no say. */
function sharedOrder(op: Operation, inputs: readonly Laid[]): readonly number[] | undefined {
  const { type } = op.results[0];
  const full = inputs.filter((_, i) => sizeOf(op.inputs[i].type) === sizeOf(type));
  const order = full[0]?.order;
  return order?.length === type.shape.length && full.every((x) => sameShape(x.order, order)) ? order : undefined;
}

function elementwise(b: Emitter, op: Operation, inputs: readonly Laid[]): Moved | undefined {
  const order = sharedOrder(op, inputs);
  if (!order) return undefined;
  const operands = inputs.map((input, i) => {
    const { shape } = op.inputs[i].type;
    if (shape.length === 0 || sameShape(input.order, order)) return input.stored;
    const ones = new Array(order.length - shape.length).fill(1);
    return b.transpose(b.reshape(restored(b, input), [...ones, ...shape]), invertPermutation(order));
  });
  return { stored: b.op(op.kind, operands, op.attributes), order };
}

/** The rank of each of `axes` among them. */
const ranked = (axes: readonly number[]): number[] => axes.map((axis) => axes.filter((other) => other < axis).length);

/** A reshape that only adds or drops axes of size 1. */
function reshaped(b: Emitter, { stored, order }: Laid, shape: Shape): Moved | undefined {
  const sized = order.filter((axis) => stored.type.shape[axis] !== 1);
  const wanted = shape.filter((size) => size !== 1);
  if (!sameShape(pick(stored.type.shape, sized), wanted)) return undefined;
  const places = ranked(sized);
  const ones = shape.length - wanted.length;
  let next = 0;
  const moved = shape.map((size) => (size === 1 ? next++ : ones + (places.shift() as number)));
  return { stored: b.reshape(stored, inStoredOrder(shape, moved)), order: moved };
}

/** `op` on what is stored, if it has the same meaning in any layout. */
function inLayout(b: Emitter, op: Operation, inputs: readonly Laid[]): Moved | undefined {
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

function lay(b: Emitter, op: Operation, inputs: Laid[]): Laid[] {
  const follows = op.kind === "conv" || inputs.some((input) => input.follows);
  if (op.kind === "transpose" && follows) {
    return [{ ...inputs[0], order: pick(inputs[0].order, op.attributes.order as number[]) }];
  }
  const moved = inputs.some(isTransposed) ? inLayout(b, op, inputs) : undefined;
  if (moved) return [{ ...moved, follows }];
  const operands = inputs.map((input) => restored(b, input));
  // A product packs its weights from any layout, but the channels of a grouped convolution are read where they lie.
  if (op.kind === "conv" && op.attributes.groups !== 1) operands[1] = storedConstant(b, operands[1]);
  return b.repeat(op, operands, keepLayout).map((x) => ({ ...asItIs(x), follows }));
}

/** `graph` with the ops that follow a convolution in its layout. */
export function keepLayout(graph: Graph): Graph {
  return remake(graph, (b) => {
    const inputs = graph.parameters.map(({ type, name }) => ({
      ...asItIs(b.builder.addParameter(type, name)),
      follows: false,
    }));
    const laid = splice(b, graph, inputs, lay);
    return laid.map((result, i) => {
      const { location, scope } = graph.results[i].producer ?? {};
      b.origin = { location, scope };
      return restored(b, result);
    });
  });
}
