import type { Operation, Value } from "../../ir/graph.ts";
import type { Shape } from "../../ir/types.ts";
import { ExprBuilder } from "../../loops/builder.ts";
import { atomIndex, flatten, type Index, newVariable, strideOf, type Variable, ZERO } from "../../loops/index-math.ts";
import { splatValueOf } from "../../ops/primitives/constants.ts";
import { type Dequantization, decodedShape, isHalfWidening } from "../../ops/primitives/dequantize.ts";
import type { EncodingName } from "../../ops/primitives/encodings.ts";
import { broadcastIndex } from "../../ops/rules/elementwise.ts";
import type { BlockTable, QuantizedFactor } from "../kernel.ts";
import type { KernelContext } from "./form-kernels.ts";

// Recognises `matmul(x, views(dequantize(codes, zero, scale)))` where the codes lie column by column, or row by row.

type InliningContext = Pick<KernelContext, "inlined" | "bufferOf">;

/** An element of a value. */
interface ElementRef {
  readonly value: Value;
  readonly index: readonly Index[];
}

const encodingOf = (op: Operation): EncodingName => (op.attributes as Dequantization).encoding;

/** Follows `element` back through inlined ops that only move or widen it. */
function behindInlinedViews(context: InliningContext, element: ElementRef): ElementRef {
  const op = element.value.producer;
  const lowering = context.inlined.get(element.value);
  if (!op || !lowering || !(op.traits.layout || isHalfWidening(op))) return element;
  const k = new ExprBuilder();
  let source = element;
  const read = (operand: number, index: readonly Index[]) => {
    source = { value: op.inputs[operand], index };
    return k.constant("f32", 0);
  };
  lowering.at(k, { index: element.index, inner: [], read });
  return source === element ? element : behindInlinedViews(context, source);
}

/** The strides of `index` along `variables`, if it is a sum of their multiples and nothing else. */
function stridesAlong(index: Index, variables: readonly Variable[]): number[] | undefined {
  const isLinear = index.terms.every(
    ({ atom, scale }) => atom.kind === "variable" && variables.includes(atom) && typeof scale === "number",
  );
  return isLinear && index.offset === 0 ? variables.map((variable) => strideOf(index, variable) as number) : undefined;
}

/** Returns the stored value behind any inlined reshapes of `value`. */
function storedAs(context: InliningContext, value: Value): Value | undefined {
  if (!context.inlined.has(value)) return value;
  return value.producer?.kind === "reshape" ? storedAs(context, value.producer.inputs[0]) : undefined;
}

/** Describes where the scale or zero point of each `column` and `block` is stored. */
function tableOf(
  context: InliningContext,
  element: ElementRef,
  column: Variable,
  block: Variable,
): BlockTable | undefined {
  const { value, index } = behindInlinedViews(context, element);
  const fill = splatValueOf(value);
  if (fill !== undefined) return fill;
  const op = value.producer;
  const onlyDecodes =
    context.inlined.has(value) &&
    op?.kind === "dequantize" &&
    splatValueOf(op.inputs[1]) === 0 &&
    splatValueOf(op.inputs[2]) === 1;
  const stored = storedAs(context, onlyDecodes ? op.inputs[0] : value);
  const strides = stridesAlong(flatten(index, value.type.shape), [column, block]);
  if (!stored || !strides) return undefined;
  const encoding = onlyDecodes ? encodingOf(op) : undefined;
  return { buffer: context.bufferOf(stored), encoding, columnStride: strides[0], blockStride: strides[1] };
}

interface BlockLayout {
  readonly blockSize: number;
  /** What each axis of the decoded values counts, unless its size is 1. */
  readonly axes: readonly ("column" | "block" | "within" | undefined)[];
}

/** Matches the `shape` of a `dequantize` against a matrix with the given strides, and returns how it divides into blocks. */
function blockLayoutOf(
  shape: Shape,
  {
    depth,
    columns,
    termStride,
    columnStride,
  }: Pick<QuantizedFactor, "depth" | "columns" | "termStride" | "columnStride">,
): BlockLayout | undefined {
  const [height, width] = shape.slice(-2);
  if (typeof height !== "number" || typeof width !== "number") return undefined;
  const leading = shape.slice(0, -2);
  const ones = leading.every((size) => size === 1) && leading.map(() => undefined);
  if (termStride === 1 && columnStride >= depth) {
    if (shape.length === 3 && columnStride === height * width)
      return { blockSize: width, axes: ["column", "block", "within"] };
    if (ones && columnStride === width) return { blockSize: width, axes: [...ones, "column", "within"] };
  } else if (columnStride === 1 && termStride === width && columns <= width) {
    if (ones) return { blockSize: height, axes: [...ones, "within", "column"] };
    if (shape.length === 3) return { blockSize: height, axes: ["block", "within", "column"] };
  }
  return undefined;
}

/** Returns the second factor of the product `op`, if it is a quantized matrix. `index` is that of the result in its kernel. */
export function quantizedFactorOf(
  context: InliningContext,
  op: Operation,
  index: readonly Index[],
): QuantizedFactor | undefined {
  if (op.kind !== "matmul") return undefined;
  const matrix = op.inputs[1];
  const variables = matrix.type.shape.map(newVariable);
  const [term, column] = variables.slice(-2);
  const decoded = behindInlinedViews(context, {
    value: matrix,
    index: variables.map((variable) => (variable.extent === 1 ? ZERO : atomIndex(variable))),
  });
  const { producer, type } = decoded.value;
  if (producer?.kind !== "dequantize" || type.dtype !== "float32" || !context.inlined.has(decoded.value))
    return undefined;
  const { extent: depth } = term;
  const { extent: columns } = column;
  if (typeof depth !== "number" || typeof columns !== "number") return undefined;
  const [termStride, columnStride] = stridesAlong(flatten(decoded.index, type.shape), [term, column]) ?? [];
  const layout = blockLayoutOf(type.shape, { depth, columns, termStride, columnStride });
  if (!layout) return undefined;
  const { blockSize, axes } = layout;
  const block = newVariable(Math.ceil(depth / blockSize));
  const counters = { column, block, within: newVariable(blockSize) };
  const position = axes.map((axis) => (axis ? atomIndex(counters[axis]) : ZERO));

  const encoding = encodingOf(producer);
  const codes = storedAs(context, producer.inputs[0]);
  const isBroadcast = `${decodedShape(producer.inputs[0].type.shape, encoding)}` !== `${type.shape}`;
  const [zero, scale] = producer.inputs
    .slice(1)
    .map((value) => tableOf(context, { value, index: broadcastIndex(position, value.type.shape) }, column, block));
  if (!codes || isBroadcast || zero === undefined || scale === undefined) return undefined;
  const sizes = { depth, columns, blockSize, termStride, columnStride };
  const allowsInt8 = (producer.attributes as Dequantization).activations === "int8";
  return {
    ...sizes,
    allowsInt8,
    column: index[index.length - 1],
    codes: context.bufferOf(codes),
    encoding,
    zero,
    scale,
  };
}
