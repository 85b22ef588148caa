import { addDims, type Dim, floorDivDims, maxDim, minDim, provablyAtMost, subDims } from "../../../compiler/ir/dim.ts";
import type { DType } from "../../../compiler/ir/dtype.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkChoice, checkDType, checkOptions } from "../../core/arguments.ts";
import { cast, promote } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { sumOfProducts } from "../../lax/products/contract.ts";
import { padAxis, reshape, reverse } from "../../primitives/views.ts";
import { conj } from "../elementwise/complex.ts";

export interface ConvolveOptions {
  /**
   * Which shifts to return. `"full"`: all with any overlap. `"same"`: as many as the longer operand has entries.
   * `"valid"`: those with complete overlap.
   */
  readonly mode?: "full" | "same" | "valid";
  /** The dtype of the sums and the result. By default, the float dtype that the operands promote to. */
  readonly preferredElementType?: DType | null;
}

/** Returns `count` entries of the full convolution of two vectors, starting at `first`. */
function convolution(caller: string, a: Tensor, v: Tensor, first: Dim, count: Dim): Tensor {
  const n = a.type.shape[0];
  const m = v.type.shape[0];
  const [signal, taps] = provablyAtMost(n, m) || (typeof n === "number" && typeof m !== "number") ? [v, a] : [a, v];
  const length = signal.type.shape[0];
  const width = taps.type.shape[0];
  const before = subDims(width, addDims(first, 1));
  const after = subDims(addDims(first, count), length);
  const padded = padAxis(caller, reshape(signal, [1, length, 1]), 1, before, after);
  const kernel = reshape(reverse(taps, [0]), [width, 1, 1]);
  return reshape(sumOfProducts("conv", padded, kernel, { strides: [1], dilation: [1], groups: 1 }), [count]);
}

function convolveOrCorrelate(
  name: "convolve" | "correlate",
  operands: TensorLike[],
  options?: ConvolveOptions,
): Tensor {
  const caller = `np.${name}`;
  const correlates = name === "correlate";
  const settings = checkOptions(caller, options, ["mode", "preferredElementType"]);
  const { mode = correlates ? "valid" : "full", preferredElementType: preferred } = settings;
  checkChoice(caller, "mode", mode, ["full", "same", "valid"]);
  const given = promote(caller, operands, preferred == null ? "float" : "any");
  const [a, v] = preferred == null ? given : given.map((x) => cast(x, checkDType(caller, preferred)));
  const shapes = [a.type.shape, v.type.shape];
  if (shapes.some((shape) => shape.length !== 1 || shape[0] === 0)) {
    shapeMismatch(caller, "two vectors that are not empty", shapes);
  }
  const [[n], [m]] = shapes;
  const short = minDim(n, m);
  const long = maxDim(n, m);
  // Where the middle falls between two entries, a correlation with a longer second operand takes the later one.
  const centreOffset = correlates ? minDim(subDims(long, n), 1) : 0;
  const [first, count] = {
    full: [0, subDims(addDims(n, m), 1)],
    same: [floorDivDims(addDims(subDims(short, 1), centreOffset), 2), long],
    valid: [subDims(short, 1), addDims(subDims(long, short), 1)],
  }[mode];
  return convolution(caller, a, correlates ? reverse(conj(v), [0]) : v, first, count);
}

/** Returns the convolution of two vectors. The default mode is `"full"`. */
export const convolve = (a: TensorLike, v: TensorLike, options?: ConvolveOptions): Tensor =>
  convolveOrCorrelate("convolve", [a, v], options);

/** Returns the cross-correlation of two vectors. The second is conjugated. The default mode is `"valid"`. */
export const correlate = (a: TensorLike, v: TensorLike, options?: ConvolveOptions): Tensor =>
  convolveOrCorrelate("correlate", [a, v], options);
