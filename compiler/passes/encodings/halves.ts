import { isHalf } from "../../ir/dtype.ts";
import type { Operation, Value } from "../../ir/graph.ts";
import { type HalfDType, halfBits } from "../../ir/half.ts";
import { memoized } from "../../ir/maps.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { fillOf, type Literal } from "../../ops/primitives/constants.ts";
import { decode, dequantizeBehind } from "../../ops/primitives/dequantize.ts";
import type { Candidate, Pattern } from "../pattern.ts";

/** A smaller constant saves too little to be worth decoding. */
export const LEAST_ENCODED = 1024;

const bitsAs = (dtype: HalfDType) =>
  memoized((values: Float32Array): Uint16Array => {
    const bits = new Uint16Array(values.length);
    for (let i = 0; i < bits.length; i++) bits[i] = halfBits(dtype, values[i]);
    return bits;
  });

/** The 16 bits of each value, worked out once however many graphs hold the constant. */
export const HALF_BITS = { float16: bitsAs("float16"), bfloat16: bitsAs("bfloat16") };

export function isLargeHalfConstant({ traits, attributes }: Candidate): boolean {
  const { dtype, data } = attributes as unknown as Literal;
  return Boolean(traits.literal) && isHalf(dtype) && data.length >= LEAST_ENCODED;
}

/** `value`, which is a view of decoded 16-bit floats, as the same view of float32. */
function decodedWider(b: Emitter, value: Value): Value {
  const op = value.producer as Operation;
  if (op.kind !== "dequantize") return b.op(op.kind, [decodedWider(b, op.inputs[0])], op.attributes);
  return b.op(op.kind, op.inputs.with(2, b.scalar(1, "float32")), op.attributes);
}

/** A tensor holds 16-bit floats as float32. A program holds the 16 bits of a large constant, and widens what it reads. */
export const encodeHalves: Pattern = {
  name: "EncodeHalves",
  kinds: ["const", "arith.constant", "convert"],
  rewrite(b, candidate) {
    if (isLargeHalfConstant(candidate)) {
      const { dtype, shape, data } = candidate.attributes as unknown as Literal & { dtype: HalfDType };
      const stored = b.op("const", [], { dtype: "uint16", shape, data: HALF_BITS[dtype](data as Float32Array) });
      return [decode(b, stored, { encoding: dtype, dtype })];
    }
    if (candidate.kind !== "convert" || candidate.attributes.dtype !== "float32") return undefined;
    const [x] = candidate.inputs;
    const source = dequantizeBehind(x);
    if (source?.attributes.encoding !== x.type.dtype) return undefined;
    const onlyDecodes = fillOf(source.inputs[1]) === 0 && source.inputs[1].type.shape.length === 0;
    return onlyDecodes && fillOf(source.inputs[2]) === 1 && source.inputs[2].type.shape.length === 0
      ? [decodedWider(b, x)]
      : undefined;
  },
};
