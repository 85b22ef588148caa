import { productOf } from "../../ir/dim.ts";
import type { Operation, Value } from "../../ir/graph.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { splatValueOf } from "../../ops/primitives/constants.ts";
import { decode, isByte } from "../../ops/primitives/dequantize.ts";
import { padsWithZeros } from "../helpers.ts";
import type { CandidateOp, Pattern } from "../pattern.ts";
import { constantBehind, constantData } from "../simplify/fold-constants.ts";

// MultiplyInIntegers: a QDQ (quantize-dequantize) network writes each quantized layer as a float product of dequantized
// operands. The scales can move out of the sum:
//
//   matmul((x - a) * s, (w - b) * t)  ->  float(matmul(x - a, w - b)) * (s * t)
//
// The integer sum is exact, so the result is at least as accurate as a sum of floats.

/** A byte is at most 255 from a zero point of its dtype, so a sum of this many products fits int32. */
const MAX_TERMS = Math.floor(2 ** 31 / 255 ** 2);

const MIN_NORMAL = 2 ** -126;

/** A float factor that is integers times constant scales. */
interface ScaledIntegers {
  /** The bytes that it is decoded from. */
  readonly stored: Value;
  readonly scales: Float32Array;
  /** The axis that `scales` run along, unless there is only one. */
  readonly axis?: number;
  emitIntegers(b: Emitter): Value;
}

function matchDequantize({
  inputs: [stored, zero, scale],
  attributes,
  results,
}: Operation): ScaledIntegers | undefined {
  const { shape, dtype } = results[0].type;
  const hasZero = splatValueOf(zero) !== 0;
  if (attributes.encoding !== "integer" || dtype !== "float32" || !isByte(stored.type)) return undefined;
  if ((hasZero && zero.type.dtype !== stored.type.dtype) || !constantBehind(scale)) return undefined;
  const sizes = scale.type.shape;
  const varying = sizes.flatMap((size, axis) => (size === 1 ? [] : [axis + shape.length - sizes.length]));
  if (varying.length > 1 || sizes.some((size) => typeof size !== "number")) return undefined;
  return {
    stored,
    scales: constantData(scale).data as Float32Array,
    axis: varying[0],
    emitIntegers: (b) =>
      b.broadcast(decode(b, stored, { encoding: "integer", dtype: "int32", zero: hasZero ? zero : undefined }), shape),
  };
}

/** Where the view `op` puts an `axis` of its operand, or -1 if that does not stay whole. */
function axisAfter({ kind, inputs, attributes, results }: Operation, axis: number): number {
  const from = inputs[0].type.shape;
  const to = results[0].type.shape;
  if (kind === "transpose") return (attributes.order as number[]).indexOf(axis);
  if (kind === "broadcast") return axis + to.length - from.length;
  if (kind !== "reshape") return -1;
  const stride = productOf(from.slice(axis + 1));
  return to.findIndex((size, i) => size === from[axis] && productOf(to.slice(i + 1)) === stride);
}

function matchScaledIntegers({ producer: op }: Value): ScaledIntegers | undefined {
  if (op?.kind === "dequantize") return matchDequantize(op);
  if (!op || !(op.traits.layout || padsWithZeros(op))) return undefined;
  const source = matchScaledIntegers(op.inputs[0]);
  if (!source) return undefined;
  const axis = source.axis === undefined ? undefined : axisAfter(op, source.axis);
  if (axis === -1) return undefined;
  const emitIntegers = (b: Emitter): Value => {
    const others = padsWithZeros(op) ? [b.scalar(0, "int32")] : op.inputs.slice(1);
    return b.op(op.kind, [source.emitIntegers(b), ...others], op.attributes);
  };
  return { ...source, axis, emitIntegers };
}

/** Matches a product of activations with one scale by constant weights with one scale, or with one for each output feature. */
function quantizedFactors({ kind, traits, inputs }: CandidateOp) {
  const x = traits.product ? matchScaledIntegers(inputs[0]) : undefined;
  const w = x && matchScaledIntegers(inputs[1]);
  if (!x || !w || x.axis !== undefined || !constantBehind(w.stored)) return undefined;
  const { shape } = inputs[1].type;
  const terms = productOf(shape.slice(kind === "conv" ? 0 : -2, -1));
  if (typeof terms !== "number" || terms > MAX_TERMS) return undefined;
  if (w.axis !== undefined && w.axis !== shape.length - 1) return undefined;
  const scales = w.scales.map((scale) => scale * x.scales[0]);
  return scales.every((scale) => scale >= MIN_NORMAL && scale < Infinity) ? { x, w, scales } : undefined;
}

export const isQuantizedProduct = (op: CandidateOp): boolean => quantizedFactors(op) !== undefined;

export const multiplyInIntegers: Pattern = {
  name: "MultiplyInIntegers",
  kinds: ["matmul", "conv"],
  rewrite(b, candidate) {
    const factors = quantizedFactors(candidate);
    if (!factors) return undefined;
    const { x, w, scales } = factors;
    const sums = b.op(candidate.kind, [x.emitIntegers(b), w.emitIntegers(b)], candidate.attributes);
    const shape = w.axis === undefined ? [] : [scales.length];
    return [b.mul(b.convert(sums, "float32"), b.op("const", [], { dtype: "float32", shape, data: scales }))];
  },
};
