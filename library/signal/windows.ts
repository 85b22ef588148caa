import type { DType } from "../../compiler/ir/dtype.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkChoice } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { checkReal } from "../primitives/pointwise.ts";

const cosineSum =
  (...weights: number[]) =>
  (phase: number): number =>
    weights.reduce((sum, weight, k) => sum + weight * Math.cos(2 * Math.PI * k * phase), 0);

/** The height of each window at a phase from 0 up to 1. They are periodic, as SciPy's are for spectra. */
const WINDOWS = {
  hann: cosineSum(0.5, -0.5),
  hamming: cosineSum(0.54, -0.46),
  blackman: cosineSum(0.42, -0.5, 0.08),
  bartlett: (phase: number) => 1 - Math.abs(2 * phase - 1),
  boxcar: () => 1,
};

/** The name of a window, or its values. */
export type Window = "hann" | "hamming" | "blackman" | "bartlett" | "boxcar" | TensorLike;

/** Returns `window` as a vector of `length`. Only a named one needs a length. */
export function windowOf(caller: string, window: Window, length: number | undefined, dtype: DType): Tensor {
  if (typeof window === "string") {
    const height = WINDOWS[checkChoice(caller, "window", window, Object.keys(WINDOWS) as (keyof typeof WINDOWS)[])];
    const count = length as number;
    const heights = Float64Array.from({ length: count }, (_, i) => (count === 1 ? 1 : height(i / count)));
    return toTensor(caller, heights, dtype);
  }
  const { shape } = checkReal(caller, toTensor(caller, window)).type;
  if (shape.length !== 1 || typeof shape[0] !== "number" || shape[0] === 0 || shape[0] !== (length ?? shape[0])) {
    shapeMismatch(caller, `a window that is a vector of ${length ?? "a fixed length"}`, [shape]);
  }
  return toTensor(caller, window, dtype);
}
