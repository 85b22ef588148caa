import { DTYPES, type DType } from "../../ir/dtype.ts";
import { elementsOf } from "../../ir/elements.ts";
import { typesOf, type Value } from "../../ir/graph.ts";
import { sameShape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { fillOf, literalOf } from "../../ops/primitives/constants.ts";
import { type Convolution, conv } from "../../ops/primitives/contractions.ts";
import { decode } from "../../ops/primitives/dequantize.ts";
import type { Candidate, Pattern } from "../pattern.ts";

// A quantized factor is written as narrow integers that are widened to int32, less a zero point. As a `dequantize` it is
// never stored wide, and its types show the product that it fits int16.

const BYTES: readonly DType[] = ["int8", "uint8"];

/** Emits a value. Nothing is emitted until a whole match is found. */
type Emit = (b: Emitter) => Value;

/** The int32 `value` in one of `dtypes`, if it was widened from that or is a constant that fits. */
function narrowed(value: Value, dtypes: readonly DType[]): Emit | undefined {
  const op = value.producer;
  if (op?.kind === "convert") return dtypes.includes(op.inputs[0].type.dtype) ? () => op.inputs[0] : undefined;
  if (op?.traits.layout) {
    const source = narrowed(op.inputs[0], dtypes);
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
function encoded(factor: Value): Emit | undefined {
  const op = factor.producer;
  if (op?.traits.layout || (op?.kind === "pad" && fillOf(op.inputs[1]) === 0)) {
    const source = encoded(op.inputs[0]);
    return source && ((b) => b.op(op.kind, op.inputs.with(0, source(b)), op.attributes));
  }
  const widened = (b: Emitter, stored: Emit, zero?: Emit): Value =>
    decode(b, stored(b), { encoding: "integer", dtype: "int32", zero: zero?.(b) });
  if (op?.kind === "sub") {
    const [stored, zero] = op.inputs.map((input) => narrowed(input, BYTES));
    return stored && zero && ((b) => widened(b, stored, zero));
  }
  const stored = narrowed(factor, [...BYTES, "int16"]);
  return stored && ((b) => widened(b, stored));
}

/** Bytes and the one zero point that is taken off them. */
interface Bytes {
  readonly stored: Emit;
  readonly zero: Emit;
}

/** The bytes of `factor`, if it is a view of a `dequantize` of some, under the same view. Their padding is the zero point. */
function viewOfBytes({ producer: op }: Value): Bytes | undefined {
  if (op?.kind === "dequantize") {
    const [stored, zero, scale] = op.inputs;
    const { dtype } = stored.type;
    const isPlain = op.attributes.encoding === "integer" && BYTES.includes(dtype) && fillOf(scale) === 1;
    if (!isPlain || !sameShape(stored.type.shape, op.results[0].type.shape)) return undefined;
    const known = fillOf(zero);
    if (typeof known === "number" && known >= DTYPES[dtype].lowest && known <= DTYPES[dtype].highest)
      return { stored: () => stored, zero: (b) => b.scalar(known, dtype) };
    const isOne = zero.type.dtype === dtype && sizeOf(zero.type) === 1;
    return isOne ? { stored: () => stored, zero: (b) => b.reshape(zero, []) } : undefined;
  }
  const pads = op?.kind === "pad" && fillOf(op.inputs[1]) === 0;
  const source = op && (pads || op.traits.layout) ? viewOfBytes(op.inputs[0]) : undefined;
  if (!op || !source) return undefined;
  const others = (b: Emitter): Value[] => (pads ? [source.zero(b)] : op.inputs.slice(1));
  return { ...source, stored: (b) => b.op(op.kind, [source.stored(b), ...others(b)], op.attributes) };
}

/** The input of a convolution of few channels, decoded after its padding. Fusion then stores that, and each line of a window is one run. */
function decodedLast({ kind, inputs, attributes, results }: Candidate): Emit | undefined {
  if (kind !== "conv" || inputs[0].producer?.kind === "dequantize") return undefined;
  const lowering = conv.lower?.({
    inputs: typesOf(inputs),
    output: results[0].type,
    attributes: attributes as Convolution,
  });
  const bytes = lowering?.kind === "contraction" && lowering.shortRuns ? viewOfBytes(inputs[0]) : undefined;
  return bytes && ((b) => decode(b, bytes.stored(b), { encoding: "integer", dtype: "int32", zero: bytes.zero(b) }));
}

export const isIntegerProduct = ({ traits, inputs }: Candidate): boolean =>
  Boolean(traits.product) && inputs[0].type.dtype === "int32";

export const encodeIntegerFactors: Pattern = {
  name: "EncodeIntegerFactors",
  kinds: ["matmul", "conv"],
  rewrite(b, candidate) {
    if (!isIntegerProduct(candidate)) return undefined;
    const { kind, inputs, attributes } = candidate;
    const factors = [encoded(inputs[0]) ?? decodedLast(candidate), encoded(inputs[1])];
    if (factors.every((factor) => !factor)) return undefined;
    return [
      b.op(
        kind,
        inputs.map((input, i) => factors[i]?.(b) ?? input),
        attributes,
      ),
    ];
  },
};
