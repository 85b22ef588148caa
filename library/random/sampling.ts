import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import { checkDType, checkShape } from "../core/arguments.ts";
import { bitcast, cast } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";
import { checkBroadcastable, commonShape } from "../primitives/views.ts";
import { childKey, countersFor, encrypt, wordsOf } from "./threefry.ts";

// Helpers shared by the samplers.

const ONE_BITS = 0x3f800000;

/** The bits of each float's mantissa, and its smallest normal value. */
export const FLOAT_FORMATS = {
  float16: { bits: 10, tiny: 2 ** -14 },
  bfloat16: { bits: 7, tiny: 2 ** -126 },
  float32: { bits: 23, tiny: 2 ** -126 },
  float64: { bits: 52, tiny: 2 ** -1022 },
};

export type FloatDType = keyof typeof FLOAT_FORMATS;

export const FLOAT_TYPES = Object.keys(FLOAT_FORMATS) as FloatDType[];

export function checkSampleType<D extends DType>(caller: string, dtype: unknown, choices: readonly D[]): D {
  if (choices.includes(checkDType(caller, dtype) as D)) return dtype as D;
  return fail("unsupported-dtype", `${caller} cannot give ${dtype}. Use ${choices.join(" or ")}.`);
}

/**
 * Returns `shape`, to which `parameters` must broadcast. Without a `shape`, returns the shape that they broadcast to.
 */
export function sampleShape(caller: string, shape: unknown, parameters: Record<string, Tensor>): Shape {
  const entries = Object.entries(parameters);
  if (shape === undefined || shape === null) return commonShape(caller, [[], ...entries.map(([, x]) => x.type.shape)]);
  const sizes = checkShape(caller, shape);
  for (const [name, x] of entries) checkBroadcastable(caller, name, x, sizes);
  return sizes;
}

/** Draws uniformly from [0, 1), with as many random bits as the mantissa of `dtype` has. */
export const unitSamples = (key: Tensor, shape: Shape, dtype: DType = "float32"): Tensor =>
  unitFromWords(wordsOf(key), countersFor(shape), dtype);

/** Returns the elements at `counters` of `unitSamples`, for the key with these `words`. */
export function unitFromWords(words: Tensor[], counters: Tensor | number, dtype: DType): Tensor {
  const { bits } = FLOAT_FORMATS[checkSampleType("random", dtype, FLOAT_TYPES)];
  if (dtype === "float64") {
    const [high, low] = childKey(words, counters);
    return cast(high, dtype)
      .mul(2 ** -32)
      .add(cast(op("shift_right_logical", low, 64 - bits), dtype).mul(2 ** -bits));
  }
  if (dtype !== "float32") {
    // Take the top bits of the fewest low bytes that hold a mantissa.
    const shifted = op("shift_right_logical", encrypt(words, counters, "xor"), 8 - (bits % 8));
    return cast(op("and", shifted, 2 ** bits - 1), dtype).mul(2 ** -bits);
  }
  const mantissas = op("shift_right_logical", encrypt(words, counters, "xor"), 9);
  return op("sub", bitcast(op("or", mantissas, ONE_BITS), "float32"), 1);
}

/** Returns the standard normal samples at the quantiles `unit`. */
export function normalFromUnit(unit: Tensor): Tensor {
  // At the first float above -1, erfinv is still finite.
  const lowest = 2 ** -(FLOAT_FORMATS[unit.dtype as FloatDType].bits + 1) - 1;
  return op("erfinv", unit.mul(2).add(lowest)).mul(Math.SQRT2);
}

export const uniformSamples = (key: Tensor, shape: Shape, lowest: Tensor, bound: Tensor): Tensor =>
  op("max", lowest, op("add", op("mul", unitSamples(key, shape, lowest.dtype), op("sub", bound, lowest)), lowest));

export function gumbelSamples(key: Tensor, shape: Shape, dtype: DType = "float32"): Tensor {
  const positive = op("max", unitSamples(key, shape, dtype), FLOAT_FORMATS[dtype as FloatDType].tiny);
  return positive.log().neg().log().neg();
}
