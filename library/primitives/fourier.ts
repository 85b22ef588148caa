import { maxDim, subDims } from "../../compiler/ir/dim.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import type { ComplexParts as Pair } from "../../compiler/ops/primitives/fourier/reference.ts";
import { currentContext } from "../core/dispatch.ts";
import type { Tensor } from "../core/tensor.ts";
import { filled } from "./pointwise.ts";
import { moveAxis, narrow, padAxis } from "./views.ts";

// The Fourier primitives. They work along the last axis, on float32 or float64 tensors, and do not normalize their
// results.

export type Signal = Pair<Tensor>;

/** One real tensor, or a real and an imaginary part. */
export type RealOrComplex = readonly Tensor[];

export const asSignal = ([re, im = filled(re.type.shape, 0, re.dtype)]: RealOrComplex): Signal => [re, im];

function applyFourier(kind: OpKind, inputs: readonly Tensor[]): Signal {
  const [re, im] = currentContext().apply(kind, inputs, {});
  return [re, im];
}

export const fftOfParts = (x: Signal): Signal => applyFourier("fft", x);

/** The inverse transform is the forward one with the real and imaginary parts swapped before and after. */
export function inverseFftOfParts([re, im]: Signal): Signal {
  const swapped = applyFourier("fft", [im, re]);
  return [swapped[1], swapped[0]];
}

/** Returns the first `floor(n / 2) + 1` bins of the spectrum of `n` real values. */
export const rfftToParts = (x: Tensor): Signal => applyFourier("rfft", [x]);

export const irfftOfParts = (x: Signal, length: number): Tensor =>
  currentContext().apply("irfft", x, { attributes: { length } })[0];

/**
 * Truncates or zero-pads `axis` of `parts` to `length`, moves it to the end, applies `transform`, and moves it back.
 */
export function transformAlong(
  caller: string,
  parts: RealOrComplex,
  axis: number,
  length: number,
  transform: (parts: RealOrComplex) => RealOrComplex,
): RealOrComplex {
  const added = maxDim(subDims(length, parts[0].type.shape[axis]), 0);
  const last = parts[0].ndim - 1;
  const fitted = parts.map((part) => narrow(padAxis(caller, part, axis, 0, added), axis, 0, length));
  return transform(fitted.map((part) => moveAxis(part, axis, last))).map((part) => moveAxis(part, last, axis));
}
