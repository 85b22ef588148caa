import { DTYPES, type DType, isInexact } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape, type Shape } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkAxis, checkOptions, checkShape, describe, type ShapeLike } from "../core/arguments.ts";
import { cast, resultType, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { op, toFloat } from "../primitives/pointwise.ts";
import { toWorkingDType } from "../primitives/reduce.ts";
import { mayEqual } from "../primitives/views.ts";
import type { SampleOptions } from "./continuous.ts";
import { checkSampleType, gumbelSamples, sampleShape, unitSamples } from "./sampling.ts";
import { checkKey, randomWords, splitInTwo } from "./threefry.ts";
import { int64Samples } from "./wide-integers.ts";

const UNSIGNED = ["uint8", "uint16", "uint32"] as const;
const INTEGERS = ["int8", "int16", "int32", "int64", ...UNSIGNED] as const;

/** Draws uniformly from all the values of an unsigned dtype, uint32 by default. */
export function bits(key: TensorLike, options?: SampleOptions): Tensor {
  const caller = "random.bits";
  const checked = checkKey(caller, key);
  const { shape = [], dtype = "uint32" } = checkOptions(caller, options, ["shape", "dtype"]);
  return cast(randomWords(checked, checkShape(caller, shape)), checkSampleType(caller, dtype, UNSIGNED));
}

/**
 * Clamps a bound of `randint` to the range of `dtype`, as an integer of at least 32 bits. `above` says where it
 * exceeded that range.
 */
function readBound(what: string, bound: TensorLike, dtype: DType): { value: Tensor; above(): Tensor } {
  const caller = "random.randint";
  const { lowest, highest } = DTYPES[dtype];
  const wide = dtype === "uint32" || dtype === "int64" ? dtype : "int32";
  const own = resultType(caller, [bound], "integer");
  if (isInexact(own))
    fail("invalid-argument", `The ${what} of ${caller} must be an integer, but got ${describe(bound)}.`);
  if (typeof bound === "number") {
    return {
      value: toTensor(caller, Math.min(Math.max(bound, lowest), highest), wide),
      above: () => toTensor(caller, bound > highest),
    };
  }
  const given = toTensor(caller, bound, own === "uint32" || own === "int64" ? own : "int32");
  if (dtype === "int64") return { value: cast(given, dtype), above: () => toTensor(caller, false) };
  const range = DTYPES[given.dtype];
  const top = Math.min(highest, range.highest);
  return { value: cast(given.clip(Math.max(lowest, range.lowest), top), wide), above: () => given.greater(top) };
}

/**
 * Draws integers from `minval` up to but not including `maxval`, as int32 by default. An empty range gives `minval`.
 */
export function randint(
  key: TensorLike,
  shape: ShapeLike,
  minval: TensorLike,
  maxval: TensorLike,
  options?: { readonly dtype?: DType },
): Tensor {
  const caller = "random.randint";
  const keys = splitInTwo(checkKey(caller, key));
  const dtype = checkSampleType(caller, checkOptions(caller, options, ["dtype"]).dtype ?? "int32", INTEGERS);
  const { value: first } = readBound("minval", minval, dtype);
  const { value: end, above } = readBound("maxval", maxval, dtype);
  const sizes = sampleShape(caller, checkShape(caller, shape), { minval: first, maxval: end });
  if (dtype === "int64") return int64Samples(keys, sizes, first, end);
  // The whole 32-bit range wraps to a span of 0, and a remainder by 0 changes nothing.
  const span = op("select", end.greater(first), cast(end.sub(first), "uint32").add(cast(above(), "uint32")), 1);
  const reduced = (x: Tensor | number): Tensor => op("rem", x, span);
  // The remainder of 64 random bits is less biased than that of 32.
  const [high, low] = keys.map((part) => reduced(randomWords(part, sizes)));
  const root = reduced(2 ** 16);
  const offset = reduced(high.mul(reduced(root.mul(root))).add(low));
  return cast(first.add(cast(offset, first.dtype)), dtype);
}

/** Draws bools that are true with probability `p`, 0.5 by default. By default the result has the shape of `p`. */
export function bernoulli(key: TensorLike, options?: { readonly p?: TensorLike; readonly shape?: ShapeLike }): Tensor {
  const caller = "random.bernoulli";
  const checked = checkKey(caller, key);
  const { p = 0.5, shape } = checkOptions(caller, options, ["p", "shape"]);
  const chances = toWorkingDType(toFloat(caller, p));
  return unitSamples(checked, sampleShape(caller, shape, { p: chances }), chances.dtype).less(chances);
}

export interface CategoricalOptions {
  /** The axis of the classes; the last by default. */
  readonly axis?: number;
  /** The shape of the result. The default is the other axes of the logits, which must broadcast to it. */
  readonly shape?: ShapeLike;
}

/** Draws the int32 index of a class, with the probabilities `softmax(logits)`. */
export function categorical(key: TensorLike, logits: TensorLike, options?: CategoricalOptions): Tensor {
  const caller = "random.categorical";
  const checked = checkKey(caller, key);
  const { axis = -1, shape } = checkOptions(caller, options, ["axis", "shape"]);
  // Noise in 16 bits has too few values: rare classes would never be drawn, and ties would favour the first.
  const scores = toWorkingDType(toFloat(caller, logits));
  const own = checkAxis(caller, axis, scores.ndim);
  const classes = scores.type.shape[own];
  if (classes === 0) shapeMismatch(caller, "at least one class", [scores.type.shape]);
  const batch = scores.type.shape.toSpliced(own, 1);
  const sizes: Shape = shape === undefined || shape === null ? batch : checkShape(caller, shape);
  const added = sizes.length - batch.length;
  if (added < 0 || !batch.every((size, i) => size === 1 || mayEqual(size, sizes[added + i]))) {
    shapeMismatch(caller, `a shape that ends in the other axes of the logits, ${formatShape(batch)}`, [sizes]);
  }
  const noise = gumbelSamples(checked, sizes.toSpliced(added + own, 0, classes), scores.dtype);
  return noise.add(scores).argmax(added + own);
}
