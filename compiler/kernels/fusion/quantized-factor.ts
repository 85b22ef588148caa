import type { Operation, Value } from "../../ir/graph.ts";
import { ExprBuilder } from "../../loops/builder.ts";
import { atomIndex, flatten, type Index, newVariable, strideOf, type Variable, ZERO } from "../../loops/index-math.ts";
import { fillOf } from "../../ops/primitives/constants.ts";
import { type Dequantization, decodedShape, widensHalves } from "../../ops/primitives/dequantize.ts";
import type { EncodingName } from "../../ops/primitives/encodings.ts";
import { broadcastIndex } from "../../ops/rules/elementwise.ts";
import type { BlockTable, QuantizedFactor } from "../kernel.ts";
import type { KernelContext } from "./form-kernels.ts";

// Recognises `matmul(x, views(dequantize(codes, zero, scale)))` where the codes of each column lie end to end.

type Context = Pick<KernelContext, "inlined" | "bufferOf">;

/** An element of a value. */
interface Element {
  readonly value: Value;
  readonly index: readonly Index[];
}

const encodingOf = (op: Operation): EncodingName => (op.attributes as Dequantization).encoding;

/** The same element, behind the inlined ops that only move or widen it. */
function behindInlinedViews(context: Context, element: Element): Element {
  const op = element.value.producer;
  const lowering = context.inlined.get(element.value);
  if (!op || !lowering || !(op.traits.layout || widensHalves(op))) return element;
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

/** The value in memory that `value` is, or is a reshape of. */
function storedAs(context: Context, value: Value): Value | undefined {
  if (!context.inlined.has(value)) return value;
  return value.producer?.kind === "reshape" ? storedAs(context, value.producer.inputs[0]) : undefined;
}

/** Where a scale or a zero point is found for each `column` and `block`. It may itself be stored in an encoding. */
function tableOf(context: Context, element: Element, column: Variable, block: Variable): BlockTable | undefined {
  const { value, index } = behindInlinedViews(context, element);
  const fill = fillOf(value);
  if (fill !== undefined) return fill;
  const op = value.producer;
  const onlyDecodes =
    context.inlined.has(value) && op?.kind === "dequantize" && fillOf(op.inputs[1]) === 0 && fillOf(op.inputs[2]) === 1;
  const stored = storedAs(context, onlyDecodes ? op.inputs[0] : value);
  const strides = stridesAlong(flatten(index, value.type.shape), [column, block]);
  if (!stored || !strides) return undefined;
  const encoding = onlyDecodes ? encodingOf(op) : undefined;
  return { buffer: context.bufferOf(stored), encoding, columnStride: strides[0], blockStride: strides[1] };
}

/** The second factor of the product `op`, if it is a quantized matrix. `index` is that of the result in its kernel. */
export function quantizedFactorOf(
  context: Context,
  op: Operation,
  index: readonly Index[],
): QuantizedFactor | undefined {
  if (op.kind !== "matmul") return undefined;
  const matrix = op.inputs[1];
  const variables = matrix.type.shape.map(newVariable);
  const [term, column] = variables.slice(-2);
  const decoded = behindInlinedViews(context, { value: matrix, index: variables.map(atomIndex) });
  const { producer, type } = decoded.value;
  if (producer?.kind !== "dequantize" || type.dtype !== "float32" || !context.inlined.has(decoded.value))
    return undefined;
  const { extent: depth } = term;
  const { extent: columns } = column;
  const blockSize = type.shape.at(-1);
  if (typeof depth !== "number" || typeof columns !== "number" || typeof blockSize !== "number") return undefined;
  const [termStride, columnStride] = stridesAlong(flatten(decoded.index, type.shape), [term, column]) ?? [];
  if (termStride !== 1 || columnStride < depth) return undefined;

  // The decoded values are [columns, blocks, blockSize]. With one block, they may also be [1, columns, blockSize] or a matrix.
  const block = newVariable(Math.ceil(depth / blockSize));
  const inBlocks = type.shape.length === 3 && type.shape[1] === columnStride / blockSize;
  const byColumn = columnStride === blockSize && type.shape.slice(0, -2).every((size) => size === 1);
  if (!inBlocks && !byColumn) return undefined;
  const within = atomIndex(newVariable(blockSize));
  const position = inBlocks
    ? [atomIndex(column), atomIndex(block), within]
    : [...type.shape.slice(0, -2).map(() => ZERO), atomIndex(column), within];

  const encoding = encodingOf(producer);
  const codes = storedAs(context, producer.inputs[0]);
  const isBroadcast = `${decodedShape(producer.inputs[0].type.shape, encoding)}` !== `${type.shape}`;
  const [zero, scale] = producer.inputs
    .slice(1)
    .map((value) => tableOf(context, { value, index: broadcastIndex(position, value.type.shape) }, column, block));
  if (!codes || isBroadcast || zero === undefined || scale === undefined) return undefined;
  const sizes = { depth, columns, blockSize, columnStride };
  return { ...sizes, column: index[index.length - 1], codes: context.bufferOf(codes), encoding, zero, scale };
}
