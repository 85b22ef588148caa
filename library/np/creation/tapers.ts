import { type Dim, maxDim, subDims } from "../../../compiler/ir/dim.ts";
import { checkSize } from "../../core/arguments.ts";
import { cast } from "../../core/operands.ts";
import type { Tensor } from "../../core/tensor.ts";
import { op } from "../../primitives/pointwise.ts";
import { iota } from "../../primitives/views.ts";

/**
 * Builds a window by applying `shape` to each point's distance from the middle, scaled to 1 at both ends. That makes
 * the window exactly symmetric.
 */
function taper(caller: string, M: Dim, shape: (distance: Tensor) => Tensor): Tensor {
  const length = checkSize(caller, "length", M);
  const steps = op("abs", op("sub", op("mul", iota([length], 0), 2), subDims(length, 1)));
  return shape(op("div", cast(steps, "float32"), maxDim(subDims(length, 1), 1)));
}

/** The Hann window, written as a squared sine so that it stays accurate near the ends. */
const hann = (distance: Tensor): Tensor => op("sin", op("mul", op("sub", 1, distance), Math.PI / 2)).square();

/** Returns the Hann window of `M` points: a raised cosine that is 0 at both ends. */
export const hanning = (M: Dim): Tensor => taper("np.hanning", M, hann);

/** Returns the Hamming window of `M` points: a raised cosine that is 0.08 at both ends. */
export const hamming = (M: Dim): Tensor => taper("np.hamming", M, (distance) => hann(distance).mul(0.92).add(0.08));

/** Returns the Blackman window of `M` points: a sum of three cosines. */
export const blackman = (M: Dim): Tensor =>
  taper("np.blackman", M, (distance) => {
    const raised = hann(distance);
    return raised.mul(raised.mul(0.64).add(0.36));
  });

/** Returns the Bartlett window of `M` points: a triangle that is 0 at both ends. */
export const bartlett = (M: Dim): Tensor => taper("np.bartlett", M, (distance) => op("sub", 1, distance));
