import { addDims, type Dim, floorDivDims, mulDims, subDims } from "../../compiler/ir/dim.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkChoice, checkOptions } from "../core/arguments.ts";
import { cast, promote } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { sumOfProducts } from "../lax/products/contract.ts";
import { conj } from "../np/elementwise/complex.ts";
import { toWorkingDType } from "../primitives/reduce.ts";
import { padWithZeros, reshape, reverse } from "../primitives/views.ts";
import { jitWhenLarge } from "../transforms/large-calls.ts";

export interface Convolve2dOptions {
  /**
   * Which shifts to return. `"full"`, the default: all with any overlap. `"same"`: as many as the first operand has
   * entries. `"valid"`: those with complete overlap.
   */
  readonly mode?: "full" | "same" | "valid";
}

/** The part of the full result to return, along one axis. */
interface Span {
  readonly first: Dim;
  readonly count: Dim;
}

/** Slides `kernel` over `image`, which has zeros around it. */
const slide = jitWhenLarge(({ image, kernel }: Record<"image" | "kernel", Tensor>, spans: Span[]) => {
  const window = kernel.type.shape;
  const shape = spans.map(({ count }) => count);
  const before = spans.map(({ first }, axis) => subDims(window[axis], addDims(first, 1)));
  const after = spans.map(({ first, count }, axis) => subDims(addDims(first, count), image.type.shape[axis]));
  const padded = padWithZeros("signal.convolve2d", toWorkingDType(image), before, after);
  const weights = reshape(toWorkingDType(kernel), [...window, 1, 1]);
  const attributes = { strides: [1, 1], dilation: [1, 1], groups: 1 };
  const sums = sumOfProducts("conv", reshape(padded, [1, ...padded.shape, 1]), weights, attributes);
  return cast(reshape(sums, shape), image.dtype);
});

/** Returns whether `a` is shorter than `b`. A symbolic size is assumed to belong to the image, and so to be longer. */
const isShorter = (a: Dim, b: Dim): boolean => typeof a === "number" && (typeof b !== "number" || a < b);

function filter(name: "convolve2d" | "correlate2d", operands: TensorLike[], options?: Convolve2dOptions): Tensor {
  const caller = `signal.${name}`;
  const { mode = "full" } = checkOptions(caller, options, ["mode"]);
  checkChoice(caller, "mode", mode, ["full", "same", "valid"]);
  const [a, b] = promote(caller, operands, "float");
  const shapes = [a.type.shape, b.type.shape];
  if (shapes.some((shape) => shape.length !== 2 || shape.includes(0)))
    shapeMismatch(caller, "two matrices that are not empty", shapes);
  const swaps = shapes[0].some((size, axis) => isShorter(size, shapes[1][axis]));
  if (mode === "valid" && swaps && shapes[1].some((size, axis) => isShorter(size, shapes[0][axis]))) {
    shapeMismatch(caller, 'one matrix to fit inside the other, for the mode "valid"', shapes);
  }
  const correlates = name === "correlate2d";
  const second = correlates ? reverse(conj(b), [0, 1]) : b;
  const [image, taps] = swaps ? [second, a] : [a, second];
  const spans = [0, 1].map((axis): Span => {
    const size = image.type.shape[axis];
    const reach = subDims(taps.type.shape[axis], 1);
    if (mode === "full") return { first: 0, count: addDims(size, reach) };
    if (mode === "valid") return { first: reach, count: subDims(size, reach) };
    // Where the middle falls between two entries, a correlation takes the later one.
    return { first: floorDivDims(subDims(shapes[1][axis], correlates ? 0 : 1), 2), count: shapes[0][axis] };
  });
  return slide(mulDims(image.size, taps.size), { image, kernel: reverse(taps, [0, 1]) }, spans);
}

/** Returns the convolution of two matrices. */
export const convolve2d = (in1: TensorLike, in2: TensorLike, options?: Convolve2dOptions): Tensor =>
  filter("convolve2d", [in1, in2], options);

/** Returns the cross-correlation of two matrices. The second is conjugated. */
export const correlate2d = (in1: TensorLike, in2: TensorLike, options?: Convolve2dOptions): Tensor =>
  filter("correlate2d", [in1, in2], options);
