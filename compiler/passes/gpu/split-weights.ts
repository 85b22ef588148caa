import { gpuBytes } from "../../../runtime/gpu/device.ts";
import { productOf } from "../../ir/dim.ts";
import { DTYPES, isInteger, workingDType } from "../../ir/dtype.ts";
import type { Operation, Value } from "../../ir/graph.ts";
import { axesOf, isStatic, omit, type Shape } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { type Literal, literalOf } from "../../ops/primitives/constants.ts";
import { decodedShape } from "../../ops/primitives/dequantize.ts";
import type { EncodingName } from "../../ops/primitives/encodings.ts";
import type { CandidateOp, Pattern } from "../pattern.ts";

// SplitLargeWeights: a weight that is too large for one GPU buffer is cut into ranges of rows, and its reader is
// repeated for each:
//
//   %w = const : f32[100000, 512]              %w0 = const : f32[65536, 512]
//   %y = matmul %x, transpose %w        ->     %w1 = const : f32[34464, 512]
//                                              %y = concatenate (matmul %x, transpose %w0), (matmul %x, transpose %w1)
//
// The cuts depend only on the constant, so a product and a gather of one tied embedding share their parts.

// Parts of whole tiles keep their vector loads, and narrow elements still fill whole words.
const ALIGNMENT = 64;

/** A value that can be emitted in parts along one of its axes. */
interface Divisible {
  /** The most entries of that axis that a part may have. */
  readonly maxLength: number;
  part(b: Emitter, first: number, count: number): Value;
}

/** Returns the size of a constant on the GPU, where its narrow integers are packed into words. */
function bytesOf({ dtype, data }: Literal): number {
  const bits = data.length * DTYPES[dtype].bits;
  return isInteger(dtype) && bits % 32 === 0 ? bits / 8 : gpuBytes(dtype, data.length);
}

const isTransparent = ({ kind, traits }: Operation): boolean =>
  Boolean(traits.layout) || kind === "dequantize" || kind === "convert";

/** Whether `value` is a constant of more than `limit` bytes, or a view or a decoding of one. */
function isTooLarge(value: Value, limit: number): boolean {
  const literal = literalOf(value);
  if (literal) return bytesOf(literal) > limit;
  const op = value.producer;
  return op !== undefined && isTransparent(op) && op.inputs.some((input) => isTooLarge(input, limit));
}

/** A constant divides along its outermost axis, where a part needs no copy. */
function divideLiteral(literal: Literal, axis: number, limit: number): Divisible | undefined {
  const { dtype, shape, data } = literal;
  if (data.length === 1 || productOf(shape.slice(0, axis)) !== 1) return undefined;
  const extent = shape[axis] as number;
  const row = data.length / extent;
  return {
    maxLength: Math.floor((limit * extent) / bytesOf(literal)),
    part: (b, first, count) =>
      b.op("const", [], {
        dtype,
        shape: shape.with(axis, count),
        data: data.subarray(first * row, (first + count) * row),
      }),
  };
}

/** An axis of a reshape divides if it is the start of one axis of the source. */
function divideReshape(source: Value, shape: Shape, axis: number, limit: number): Divisible | undefined {
  const from = source.type.shape;
  if (!isStatic(shape) || !isStatic(from)) return undefined;
  const outer = productOf(shape.slice(0, axis));
  const sourceAxis = from.findLastIndex((_, i) => productOf(from.slice(0, i)) === outer);
  const ratio = (from[sourceAxis] as number) / (shape[axis] as number);
  const inner = Number.isInteger(ratio) ? divide(source, sourceAxis, limit) : undefined;
  return (
    inner && {
      maxLength: Math.floor(inner.maxLength / ratio),
      part: (b, first, count) => b.reshape(inner.part(b, first * ratio, count * ratio), shape.with(axis, count)),
    }
  );
}

/** An op whose inputs broadcast to its result. Those that do not vary along `axis` stay whole. */
function divideBroadcasting(op: Operation, axis: number, limit: number): Divisible | undefined {
  const { kind, inputs, attributes } = op;
  const { shape } = op.results[0].type;
  const parts: (Divisible | undefined)[] = [];
  for (const [i, input] of inputs.entries()) {
    const stored = input.type.shape;
    const decoded =
      kind === "dequantize" && i === 0 ? decodedShape(stored, attributes.encoding as EncodingName) : stored;
    const own = axis - (shape.length - stored.length);
    // Several fields in one element cannot be cut apart.
    if (stored[own] !== decoded[own]) return undefined;
    const varies = own >= 0 && stored[own] !== 1;
    parts[i] = varies ? divide(input, own, limit) : undefined;
    if (!parts[i] && isTooLarge(input, limit)) return undefined;
    if (varies) parts[i] ??= { maxLength: Infinity, part: (b, first, count) => b.narrow(input, own, first, count) };
  }
  return {
    maxLength: Math.min(...parts.map((each) => each?.maxLength ?? Infinity)),
    part(b, first, count) {
      const operands = inputs.map((input, i) => parts[i]?.part(b, first, count) ?? input);
      return kind === "broadcast"
        ? b.broadcast(operands[0], shape.with(axis, count))
        : b.op(kind, operands, attributes);
    },
  };
}

/** How `value` divides along `axis` into views of constants of at most `limit` bytes, if it does. */
function divide(value: Value, axis: number, limit: number): Divisible | undefined {
  const literal = literalOf(value);
  if (literal) return divideLiteral(literal, axis, limit);
  const op = value.producer;
  if (!op) return undefined;
  const { kind, inputs, attributes } = op;
  const { shape } = value.type;
  if (kind === "reshape") return divideReshape(inputs[0], shape, axis, limit);
  if (kind === "broadcast" || kind === "convert" || kind === "dequantize") return divideBroadcasting(op, axis, limit);
  const keepsAxis =
    kind === "slice" && inputs[0].type.shape[axis] === shape[axis] && (attributes.step as number[])[axis] === 1;
  if (kind !== "transpose" && !keepsAxis) return undefined;
  const inner = divide(inputs[0], keepsAxis ? axis : (attributes.order as number[])[axis], limit);
  if (!inner) return undefined;
  return {
    maxLength: inner.maxLength,
    part(b, first, count) {
      const narrowed = keepsAxis ? { ...attributes, shape: shape.with(axis, count) } : attributes;
      return b.op(kind, [inner.part(b, first, count)], narrowed);
    },
  };
}

interface Split {
  readonly axis: number;
  readonly parts: readonly { readonly first: number; readonly count: number; readonly value: Value }[];
}

/** Emits the parts of `weight`, if it is too large and has an axis to cut. */
function split(b: Emitter, weight: Value, limit: number): Split | undefined {
  if (!isTooLarge(weight, limit)) return undefined;
  for (const [axis, extent] of weight.type.shape.entries()) {
    const divisible = divide(weight, axis, limit);
    if (typeof extent !== "number" || !divisible || divisible.maxLength < 1) continue;
    const { maxLength } = divisible;
    const alignment = [ALIGNMENT, 4].find((multiple) => maxLength >= multiple) ?? 1;
    const step = maxLength - (maxLength % alignment);
    const parts = Array.from({ length: Math.ceil(extent / step) }, (_, i) => {
      const count = Math.min(step, extent - i * step);
      return { first: i * step, count, value: divisible.part(b, i * step, count) };
    });
    return { axis, parts };
  }
  return undefined;
}

/** Emits a product for each part of the factor at `side`. Results are summed if the depth was cut, and otherwise concatenated. */
function splitProduct(b: Emitter, inputs: readonly Value[], side: number, { axis, parts }: Split): Value {
  const other = inputs[1 - side];
  const { shape, dtype } = other.type;
  const last = shape.length - 1;
  const isDepth = axis === last - side;
  const isBatch = axis < last - 1;
  const products = parts.map(({ first, count, value }) => {
    const matching = isDepth || isBatch ? b.narrow(other, isDepth ? last - 1 + side : axis, first, count) : other;
    const factors = side === 0 ? [value, matching] : [matching, value];
    // A sum of 16-bit floats is rounded once.
    return b.op("matmul", isDepth ? factors.map((x) => b.convert(x, workingDType(dtype))) : factors);
  });
  return isDepth ? b.convert(b.sumTangents(products) as Value, dtype) : b.op("concatenate", products, { axis });
}

/** A gather clamps, so each part can be read at any position. The last part that starts at or before it has the element. */
function splitGather(b: Emitter, { inputs, attributes, results }: CandidateOp, { axis, parts }: Split): Value {
  const [table, ...positions] = inputs;
  const axes = attributes.axes as number[];
  const { shape } = positions[0].type;
  const indexed = axes.indexOf(axis);
  if (indexed < 0) {
    const columns = parts.map(({ value }) => b.op("gather", [value, ...positions], attributes));
    return b.op("concatenate", columns, { axis: shape.length + omit(axesOf(table.type.shape), axes).indexOf(axis) });
  }
  const position = positions[indexed];
  const aligned = b.reshape(
    position,
    results[0].type.shape.map((size, i) => (i < shape.length ? size : 1)),
  );
  let result: Value | undefined;
  for (const { first, value } of parts) {
    const own = b.op("gather", [value, ...positions.with(indexed, b.sub(position, first))], attributes);
    result = result ? b.select(b.op("ge", [aligned, first]), own, result) : own;
  }
  return result as Value;
}

/** Splits the weights of products and gathers that take more than `limit` bytes. */
export const splitLargeWeights = (limit: number): Pattern => ({
  name: "SplitLargeWeights",
  kinds: ["matmul", "gather"],
  rewrite(b, op) {
    for (const side of op.kind === "gather" ? [0] : [1, 0]) {
      const parts = split(b, op.inputs[side], limit);
      if (parts) return [op.kind === "gather" ? splitGather(b, op, parts) : splitProduct(b, op.inputs, side, parts)];
    }
    return undefined;
  },
});

export const isLargeWeight = (op: Operation, limit: number): boolean =>
  Boolean(op.traits.literal) && isTooLarge(op.results[0], limit);
