import type { TypedArray } from "../../../runtime/arrays.ts";
import { estimateDim } from "../../ir/dim.ts";
import { type DType, isFloat } from "../../ir/dtype.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { axesOf, invertPermutation, pick, type Shape } from "../../ir/types.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { isHalfWidening } from "../../ops/primitives/dequantize.ts";
import { stridesOf } from "../../ops/rules/strided.ts";

// Finds the constants that are weights, and divides each into channels. A channel holds the elements that one sum runs
// over, such as a column of `w` in `matmul(x, w)`. They can share one quantization scale.

/** Element `i` of the constant belongs to channel `floor(i / run) % channels`. */
export interface ChannelLayout {
  readonly channels: number;
  readonly run: number;
  /** Set for a matrix whose channels are its columns, so that the terms of each sum lie apart. */
  readonly interleaved?: boolean;
  /** Set for a factor of a matmul. */
  readonly matrix?: boolean;
}

/** The channels of each weight's first use. The functions of an artefact share these, so that it holds one copy of each. */
export type WeightChannels = Map<TypedArray, ChannelLayout>;

export interface Weight {
  readonly dtype: DType;
  readonly channels: ChannelLayout;
  /** What its first use is. */
  readonly role: "table" | "right factor" | "other factor";
}

/** A view of a constant. `offsetOf` returns how far a step by `index` in the view moves in the constant. */
interface ConstantView {
  readonly data: TypedArray;
  readonly dtype: DType;
  offsetOf(index: readonly number[]): number;
}

// A table with shorter rows is more likely to hold exact data, such as coordinates, than embeddings.
const MIN_EMBEDDING_LENGTH = 32;

const sizesOf = (shape: Shape): number[] => shape.map(estimateDim);

const flatten = (index: readonly number[], shape: Shape): number =>
  stridesOf(sizesOf(shape)).reduce((flat, stride, axis) => flat + stride * index[axis], 0);

function unflatten(flat: number, shape: Shape): number[] {
  const sizes = sizesOf(shape);
  return stridesOf(sizes).map((stride, axis) => Math.floor(flat / stride) % sizes[axis]);
}

/** Translates a step by `index` in the result of the view `op` into a step in its operand. */
function indexInOperand({ kind, attributes, inputs, results }: Operation, index: readonly number[]): readonly number[] {
  const { shape } = inputs[0].type;
  if (kind === "transpose") return pick(index, invertPermutation(attributes.order as number[]));
  if (kind === "reshape") return unflatten(flatten(index, results[0].type.shape), shape);
  if (kind === "take_row") return [0, ...index];
  if (kind === "broadcast") return shape.map((size, axis) => (size === 1 ? 0 : (index.at(axis - shape.length) ?? 0)));
  return index;
}

/** How far a step along each of `axes` moves in the constant, for those that move at all. */
function stridesAlong(view: ConstantView, shape: Shape, axes: readonly number[]): number[] {
  const step = (axis: number): number => view.offsetOf(shape.map((_, i) => +(i === axis)));
  return axes.flatMap((axis) => (shape[axis] !== 1 && step(axis)) || []);
}

/** Returns the channels of a factor of the product `op`. They lie along the smallest stride that the product does not sum over. */
function channelsOfFactor(op: Operation, operand: number, view: ConstantView): ChannelLayout {
  const { shape } = op.inputs[operand].type;
  const last = shape.length - 1;
  const convolved = operand === 1 ? axesOf(shape).slice(0, -1) : [last];
  const summed = op.kind === "conv" ? convolved : [last - operand];
  const kept = axesOf(shape).filter((axis) => !summed.includes(axis));
  const { length } = view.data;
  const run = Math.min(length, ...stridesAlong(view, shape, kept));
  const period = Math.min(length, ...stridesAlong(view, shape, summed).filter((stride) => stride > run));
  const matrix = op.kind === "matmul";
  return { channels: period / run, run, matrix, interleaved: matrix && run === 1 && period > 1 };
}

/** A channel for each row, if the `gather` looks up long rows by ids. */
function channelsOfTable({ inputs: [table], attributes }: Operation, view: ConstantView): ChannelLayout | undefined {
  const axes = attributes.axes as number[];
  const [run = 0] = stridesAlong(view, table.type.shape, axes);
  return axes.length === 1 && run >= MIN_EMBEDDING_LENGTH ? { channels: view.data.length / run, run } : undefined;
}

/** Returns the float constants of `graph` that are factors of products or embedding tables. New layouts are added to `known`. */
export function findWeights(graph: Graph, known: WeightChannels): Map<TypedArray, Weight> {
  const weights = new Map<TypedArray, Weight>();
  const views = new Map<Value, ConstantView | undefined>();
  const record = ({ data, dtype }: ConstantView, found: ChannelLayout | undefined, role: Weight["role"]): void => {
    if (!found || weights.has(data)) return;
    const divides = Number.isInteger(found.channels) && data.length % (found.channels * found.run) === 0;
    const channels = known.get(data) ?? (divides ? found : { channels: 1, run: data.length });
    known.set(data, channels);
    weights.set(data, { dtype, channels, role });
  };
  const visit = (op: Operation): void => {
    const [result] = op.results;
    const literal = result && literalOf(result);
    const operands = op.inputs.map((input) => views.get(input));
    const [source] = operands;
    if (literal && isFloat(literal.dtype)) {
      views.set(result, { ...literal, offsetOf: (index) => flatten(index, literal.shape) });
    } else if (op.traits.product) {
      const roleOf = (i: number) => (op.kind === "matmul" && i === 1 ? "right factor" : "other factor");
      for (const [i, view] of operands.entries()) if (view) record(view, channelsOfFactor(op, i, view), roleOf(i));
    } else if (source && op.kind === "gather") {
      record(source, channelsOfTable(op, source), "table");
    } else if (source && (op.traits.view || isHalfWidening(op)) && op.kind !== "windows") {
      views.set(result, { ...source, offsetOf: (index) => source.offsetOf(indexInOperand(op, index)) });
    }
    const passed =
      op.traits.control === "branch" ? operands.slice(1) : operands.slice(0, op.attributes.constants as number);
    for (const region of op.regions) {
      for (const [i, parameter] of region.parameters.entries()) views.set(parameter, passed[i]);
      region.operations.forEach(visit);
    }
  };
  graph.operations.forEach(visit);
  return weights;
}
