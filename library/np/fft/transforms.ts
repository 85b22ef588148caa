import { checkLimit, LIMITS } from "../../../compiler/ir/limits.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { range } from "../../../compiler/ir/types.ts";
import { binsOf } from "../../../compiler/ops/primitives/fourier/transforms.ts";
import { elementCount } from "../../../runtime/arrays.ts";
import { checkAxes, checkAxis, checkChoice, checkList, checkOptions, checkPositives } from "../../core/arguments.ts";
import { apply } from "../../core/dispatch.ts";
import { cast, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { partsOf } from "../../primitives/complex-arithmetic.ts";
import {
  asSignal,
  fftOfParts,
  inverseFftOfParts,
  irfftOfParts,
  type RealOrComplex,
  rfftToParts,
  transformAlong,
} from "../../primitives/fourier.ts";
import { op } from "../../primitives/pointwise.ts";

/**
 * Which transform is scaled: "backward" (the default) divides the inverse by `n`, "forward" divides the forward one,
 * and "ortho" divides both by `sqrt(n)`.
 */
export type Norm = "backward" | "ortho" | "forward";

export interface FftOptions {
  /** The length of the transform. The input is truncated or padded with zeros to it. */
  readonly n?: number | null;
  /** The axis to transform. The default is the last. */
  readonly axis?: number;
  readonly norm?: Norm | null;
}

export interface FftnOptions {
  /** The length of the transform along each of `axes`. The input is truncated or padded with zeros to it. */
  readonly s?: readonly number[] | null;
  /**
   * The axes to transform. The default is the last two for `fft2` and its variants, and otherwise the last `s.length`,
   * or all.
   */
  readonly axes?: readonly number[] | null;
  readonly norm?: Norm | null;
}

/**
 * The direction of a transform, and which side of it is real. The complex side then holds only half of the last axis.
 */
interface FftKind {
  readonly inverse: boolean;
  readonly real?: "input" | "output";
}

/** What the options ask for. Without `lengths`, they follow from the input. */
interface FftRequest {
  readonly axes: readonly number[];
  readonly lengths?: readonly number[];
  readonly norm: unknown;
}

const conjugate = (parts: RealOrComplex): RealOrComplex => parts.map((part, i) => (i === 1 ? op("neg", part) : part));

function naturalLength(caller: string, x: Tensor, axis: number, halved: boolean): number {
  const size = x.type.shape[axis];
  if (typeof size === "number") return halved ? 2 * (size - 1) : size;
  const advice = "Give the length of the transform as the option n or s, or fix that size.";
  return fail(
    "unsupported",
    `${caller} cannot transform along axis ${axis}, whose size ${size} is symbolic. ${advice}`,
  );
}

function transform(
  caller: string,
  x: Tensor,
  { inverse, real }: FftKind,
  { axes, lengths: given, norm }: FftRequest,
): Tensor {
  const scaled = checkChoice<Norm>(caller, "norm", norm ?? "backward", ["backward", "ortho", "forward"]);
  const isComplex = x.dtype === "complex64";
  if (isComplex && real === "input") {
    fail("dtype-mismatch", `${caller} needs real values, but got complex64. Take np.real of them, or use np.fft.fft.`);
  }
  if (real && axes.length === 0) fail("invalid-axis", `${caller} needs at least one axis to transform along.`);
  const last = axes.length - 1;
  const lengths = given ?? axes.map((axis, i) => naturalLength(caller, x, axis, real === "output" && i === last));
  if (lengths.some((length) => length < 1)) {
    if (!real) return cast(x, "complex64");
    const shape = x.type.shape.join(", ");
    fail(
      "shape-mismatch",
      `${caller} needs a length of at least 1, but [${shape}] gives none. Give the option n or s.`,
    );
  }
  // Check the length here, since padding to it would come before the compiler's own check.
  for (const length of lengths) checkLimit(length, LIMITS.fourierLength, () => `${caller} has the length ${length}`);

  // There is no complex128, so int64 input is computed in float64 only if the result is real.
  const isWide = x.dtype === "float64" || (x.dtype === "int64" && real === "output");
  let parts: RealOrComplex = isComplex ? partsOf(x) : [cast(x, isWide ? "float64" : "float32")];
  if (real === "input") {
    parts = transformAlong(caller, parts, axes[last], lengths[last], ([values]) => rfftToParts(values));
    if (inverse) parts = conjugate(parts);
  }
  for (const i of range(0, real ? last : axes.length).reverse()) {
    parts = transformAlong(caller, parts, axes[i], lengths[i], (lines) =>
      (inverse ? inverseFftOfParts : fftOfParts)(asSignal(lines)),
    );
  }
  if (real === "output") {
    parts = transformAlong(caller, inverse ? parts : conjugate(parts), axes[last], binsOf(lengths[last]), (bins) => [
      irfftOfParts(asSignal(bins), lengths[last]),
    ]);
  }

  const count = elementCount(lengths);
  const isScaledDirection = (scaled === "backward") === inverse;
  const divisor = scaled === "ortho" ? Math.sqrt(count) : isScaledDirection ? count : 1;
  if (divisor !== 1) parts = parts.map((part) => op("div", part, divisor));
  if (real === "output") return parts[0];
  const narrowed = asSignal(parts).map((part) => cast(part, "float32"));
  return apply("complex", narrowed);
}

function alongOne(name: string, kind: FftKind, a: TensorLike, options?: FftOptions): Tensor {
  const caller = `np.fft.${name}`;
  const { n, axis = -1, norm } = checkOptions(caller, options, ["n", "axis", "norm"]);
  const x = toTensor(caller, a);
  const lengths = n == null ? undefined : checkPositives(caller, "n", [n]);
  return transform(caller, x, kind, { axes: [checkAxis(caller, axis, x.ndim)], lengths, norm });
}

function alongSeveral(name: string, kind: FftKind, a: TensorLike, options?: FftnOptions, count?: number): Tensor {
  const caller = `np.fft.${name}`;
  const { s, axes: given, norm } = checkOptions(caller, options, ["s", "axes", "norm"]);
  const x = toTensor(caller, a);
  const defaultAxes = range(-(count ?? (s == null ? x.ndim : checkList(caller, "s", s).length)), 0);
  const axes = checkAxes(caller, checkList(caller, "axes", given ?? defaultAxes, count), x.ndim);
  const lengths = s == null ? undefined : checkPositives(caller, "s", s, axes.length);
  return transform(caller, x, kind, { axes, lengths, norm });
}

const FORWARD: FftKind = { inverse: false };
const INVERSE: FftKind = { inverse: true };
const FROM_REAL: FftKind = { inverse: false, real: "input" };
const TO_REAL: FftKind = { inverse: true, real: "output" };

/** Returns the discrete Fourier transform along an axis, as complex64. */
export const fft = (a: TensorLike, options?: FftOptions): Tensor => alongOne("fft", FORWARD, a, options);

/** Returns the inverse of `fft`. */
export const ifft = (a: TensorLike, options?: FftOptions): Tensor => alongOne("ifft", INVERSE, a, options);

/** Returns the `fft` of real values: only the `floor(n / 2) + 1` bins whose frequency is not negative. */
export const rfft = (a: TensorLike, options?: FftOptions): Tensor => alongOne("rfft", FROM_REAL, a, options);

/** Returns the inverse of `rfft`: `n` real values, by default `2 * (bins - 1)`. */
export const irfft = (a: TensorLike, options?: FftOptions): Tensor => alongOne("irfft", TO_REAL, a, options);

/** Returns the real spectrum of a signal with Hermitian symmetry, from the first half of that signal. */
export const hfft = (a: TensorLike, options?: FftOptions): Tensor =>
  alongOne("hfft", { inverse: false, real: "output" }, a, options);

/** Returns the inverse of `hfft`. */
export const ihfft = (a: TensorLike, options?: FftOptions): Tensor =>
  alongOne("ihfft", { inverse: true, real: "input" }, a, options);

/** Returns `fft` along two axes. */
export const fft2 = (a: TensorLike, options?: FftnOptions): Tensor => alongSeveral("fft2", FORWARD, a, options, 2);

/** Returns the inverse of `fft2`. */
export const ifft2 = (a: TensorLike, options?: FftnOptions): Tensor => alongSeveral("ifft2", INVERSE, a, options, 2);

/** Returns `fft2` of real values, with only the bins of `rfft` along the second axis. */
export const rfft2 = (a: TensorLike, options?: FftnOptions): Tensor => alongSeveral("rfft2", FROM_REAL, a, options, 2);

/** Returns the inverse of `rfft2`. */
export const irfft2 = (a: TensorLike, options?: FftnOptions): Tensor => alongSeveral("irfft2", TO_REAL, a, options, 2);

/** Returns `fft` along any number of axes. */
export const fftn = (a: TensorLike, options?: FftnOptions): Tensor => alongSeveral("fftn", FORWARD, a, options);

/** Returns the inverse of `fftn`. */
export const ifftn = (a: TensorLike, options?: FftnOptions): Tensor => alongSeveral("ifftn", INVERSE, a, options);

/** Returns `fftn` of real values, with only the bins of `rfft` along the last of the axes. */
export const rfftn = (a: TensorLike, options?: FftnOptions): Tensor => alongSeveral("rfftn", FROM_REAL, a, options);

/** Returns the inverse of `rfftn`. */
export const irfftn = (a: TensorLike, options?: FftnOptions): Tensor => alongSeveral("irfftn", TO_REAL, a, options);
