import type { Parts } from "../../compiler/ops/fourier/reference.ts";
import { currentContext } from "./dispatch.ts";
import type { Tensor } from "./tensor.ts";

// The Fourier primitives. They work along the last axis, on real tensors of float32 or float64, and none of them scales.

export type Signal = Parts<Tensor>;

function parts(kind: string, inputs: readonly Tensor[]): Signal {
  const [re, im] = currentContext().apply(kind, inputs, {});
  return [re, im];
}

export const forward = (x: Signal): Signal => parts("fft", x);

export function backward([re, im]: Signal): Signal {
  const swapped = parts("fft", [im, re]);
  return [swapped[1], swapped[0]];
}

/** The first `floor(n / 2) + 1` bins of the spectrum of `n` real values. */
export const forwardFromReal = (x: Tensor): Signal => parts("rfft", [x]);

export const backwardToReal = (x: Signal, length: number): Tensor =>
  currentContext().apply("irfft", x, { attributes: { length } })[0];
