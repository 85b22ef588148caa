import { DTYPES, type DType } from "../../ir/dtype.ts";
import { elementsOf } from "../../ir/elements.ts";
import { typesOf, type Value } from "../../ir/graph.ts";
import { sameShape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { literalOf, splatValueOf } from "../../ops/primitives/constants.ts";
import { type ConvAttributes, conv } from "../../ops/primitives/contractions.ts";
import { decode } from "../../ops/primitives/dequantize.ts";
import { padsWithZeros } from "../helpers.ts";
import type { CandidateOp, Pattern } from "../pattern.ts";

// EncodeIntegerFactors: an integer product arrives with its factors widened to int32, less their zero points.
//
//   matmul (sub (convert %x), (convert %zero)), %w     ->     matmul (dequantize %x, %zero), %w
//
// As a `dequantize`, a factor is never stored wide, and its types prove that it fits int16, which the fast tiles need.

const BYTES: readonly DType[] = ["int8", "uint8"];

/** Emits a value when it is called. A pattern must emit nothing until it knows that all of it matches. */
type DeferredValue = (b: Emitter) => Value;

/** Returns the int32 `value` in one of `dtypes`, if it was widened from one, or is a constant that fits one. */
function matchNarrow(value: Value, dtypes: readonly DType[]): DeferredValue | undefined {
  const op = value.producer;
  if (op?.kind === "convert") return dtypes.includes(op.inputs[0].type.dtype) ? () => op.inputs[0] : undefined;
  if (op?.traits.layout) {
    const source = matchNarrow(op.inputs[0], dtypes);
    return source && ((b) => b.op(op.kind, [source(b)], op.attributes));
  }
  const literal = literalOf(value);
  if (!op || !literal) return undefined;
  const fits = ({ lowest, highest }: (typeof DTYPES)[DType]): boolean =>
    literal.data.every((element: number) => element >= lowest && element <= highest);
  const dtype = dtypes.find((name) => fits(DTYPES[name]));
  return dtype && ((b) => b.op(op.kind, [], { ...literal, dtype, data: elementsOf(dtype, literal.data) }));
}

/** The int32 `factor` as a view of a `dequantize`, if it is sure to fit int16. */
function matchEncoded(factor: Value): DeferredValue | undefined {
  const op = factor.producer;
  if (op && (op.traits.layout || padsWithZeros(op))) {
    const source = matchEncoded(op.inputs[0]);
    return source && ((b) => b.op(op.kind, op.inputs.with(0, source(b)), op.attributes));
  }
  const widened = (b: Emitter, stored: DeferredValue, zero?: DeferredValue): Value =>
    decode(b, stored(b), { encoding: "integer", dtype: "int32", zero: zero?.(b) });
  if (op?.kind === "sub") {
    const [stored, zero] = op.inputs.map((input) => matchNarrow(input, BYTES));
    return stored && zero && ((b) => widened(b, stored, zero));
  }
  const stored = matchNarrow(factor, [...BYTES, "int16"]);
  return stored && ((b) => widened(b, stored));
}

/** Bytes and the one zero point that is taken off them. */
interface BytesWithZero {
  readonly stored: DeferredValue;
  readonly zero: DeferredValue;
}

/** If `factor` is a view of dequantized bytes, returns the same view of the bytes themselves, padded with the zero point. */
function matchBytes({ producer: op }: Value): BytesWithZero | undefined {
  if (op?.kind === "dequantize") {
    const [stored, zero, scale] = op.inputs;
    const { dtype } = stored.type;
    const isPlain = op.attributes.encoding === "integer" && BYTES.includes(dtype) && splatValueOf(scale) === 1;
    if (!isPlain || !sameShape(stored.type.shape, op.results[0].type.shape)) return undefined;
    const known = splatValueOf(zero);
    if (typeof known === "number" && known >= DTYPES[dtype].lowest && known <= DTYPES[dtype].highest)
      return { stored: () => stored, zero: (b) => b.scalar(known, dtype) };
    const isOne = zero.type.dtype === dtype && sizeOf(zero.type) === 1;
    return isOne ? { stored: () => stored, zero: (b) => b.reshape(zero, []) } : undefined;
  }
  const pads = op !== undefined && padsWithZeros(op);
  const source = op && (pads || op.traits.layout) ? matchBytes(op.inputs[0]) : undefined;
  if (!op || !source) return undefined;
  const others = (b: Emitter): Value[] => (pads ? [source.zero(b)] : op.inputs.slice(1));
  return { ...source, stored: (b) => b.op(op.kind, [source.stored(b), ...others(b)], op.attributes) };
}

/**
 * For a convolution of few channels, pads the input before decoding it. Fusion then stores the padded bytes, and each
 * line of a window is contiguous.
 */
function decodeAfterPadding({ kind, inputs, attributes, results }: CandidateOp): DeferredValue | undefined {
  if (kind !== "conv" || inputs[0].producer?.kind === "dequantize") return undefined;
  const lowering = conv.lower?.({
    inputs: typesOf(inputs),
    output: results[0].type,
    attributes: attributes as ConvAttributes,
  });
  const bytes = lowering?.kind === "contraction" && lowering.shortRuns ? matchBytes(inputs[0]) : undefined;
  return bytes && ((b) => decode(b, bytes.stored(b), { encoding: "integer", dtype: "int32", zero: bytes.zero(b) }));
}

export const isIntegerProduct = ({ traits, inputs }: CandidateOp): boolean =>
  Boolean(traits.product) && inputs[0].type.dtype === "int32";

export const encodeIntegerFactors: Pattern = {
  name: "EncodeIntegerFactors",
  kinds: ["matmul", "conv"],
  rewrite(b, candidate) {
    if (!isIntegerProduct(candidate)) return undefined;
    const { kind, inputs, attributes } = candidate;
    const factors = [matchEncoded(inputs[0]) ?? decodeAfterPadding(candidate), matchEncoded(inputs[1])];
    if (factors.every((factor) => !factor)) return undefined;
    const operands = inputs.map((input, i) => factors[i]?.(b) ?? input);
    return [b.op(kind, operands, attributes)];
  },
};
