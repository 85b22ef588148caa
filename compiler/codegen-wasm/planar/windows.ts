import { type Dim, exactQuotient, mulDims } from "../../ir/dim.ts";
import {
  indicesOf,
  type Kernel,
  type ProductKernel,
  type ReductionKernel,
  reductionsOf,
} from "../../kernels/kernel.ts";
import { type Expr, reachable } from "../../loops/expr.ts";
import { type Index, scaleOf, type Variable } from "../../loops/index-math.ts";
import { asLoop, byStride, type Loop } from "../../loops/loops.ts";

// Finds the sliding window in the loops of a kernel.

/** An axis of an image. The input depends on its two counters only through `pixel * stride + tap * dilation`. */
export interface WindowAxis {
  readonly pixel: Variable;
  /** Not set unless windows overlap along this axis. */
  readonly tap?: Variable;
  readonly taps: number;
  /** At least one of these two is 1. */
  readonly stride: number;
  readonly dilation: number;
}

export type WindowReducer = "add" | "min" | "max";

/** A convolution, or without `weights` a pooling. */
export interface SlidingWindow {
  readonly input: Expr;
  readonly weights?: Expr;
  readonly reducer: WindowReducer;
  /** What the stores of the kernel read the reduced window as. */
  readonly result: Expr;
  /** Not set if the image is a single row. */
  readonly rows?: WindowAxis;
  readonly columns: WindowAxis;
  /** The other reduced loops, usually the channels. Each trip reads another plane of the input. */
  readonly planes: readonly Loop[];
  /** The results that read the same input with other weights. */
  readonly features?: Variable;
  /** The other outer loops: those that lie outside the pixels in the result's memory, and those that lie inside. */
  readonly batch: readonly Loop[];
  readonly groups: readonly Loop[];
}

// Past these, two counters that happen to move the same index are unlikely to be a window.
const MAX_STRIDE = 8;
const MAX_DILATION = 64;

const wholeRatio = (a: Dim, b: Dim, most: number): number | undefined => {
  const ratio = exactQuotient(a, b);
  return typeof ratio === "number" && ratio >= 1 && ratio <= most ? ratio : undefined;
};

/** The axis of `pixel` and `tap`, if they slide together in all of `indices` and their windows overlap. */
function slidingAxis(pixel: Variable, tap: Variable, indices: readonly Index[]): WindowAxis | undefined {
  const moved = indices.find((index) => scaleOf(index, tap) !== 0 && scaleOf(index, pixel) !== 0);
  if (!moved) return undefined;
  const stride = wholeRatio(scaleOf(moved, pixel), scaleOf(moved, tap), MAX_STRIDE) ?? 1;
  const dilation = wholeRatio(scaleOf(moved, tap), scaleOf(moved, pixel), MAX_DILATION) ?? 1;
  const slides = (index: Index): boolean =>
    mulDims(scaleOf(index, pixel), dilation) === mulDims(scaleOf(index, tap), stride);
  const taps = tap.extent as number;
  return taps > stride && indices.every(slides) ? { pixel, tap, taps, stride, dilation } : undefined;
}

/** The axis of `pixel`, with the one of `counters` that slides most closely with it. */
function axisOf(pixel: Variable, counters: readonly Variable[], indices: readonly Index[]): WindowAxis {
  const axes = counters.flatMap((tap) => slidingAxis(pixel, tap, indices) ?? []);
  const [closest] = axes.sort((a, b) => a.stride * a.dilation - b.stride * b.dilation);
  return closest ?? { pixel, taps: 1, stride: 1, dilation: 1 };
}

type Operands = Pick<SlidingWindow, "input" | "weights" | "reducer" | "result">;

function operandsOf(kernel: ProductKernel | ReductionKernel): Operands | undefined {
  if (kernel.kind === "product") {
    const [input, weights] = kernel.factors;
    return { input, weights, reducer: "add", result: kernel.result };
  }
  const reductions = reductionsOf(kernel);
  if (reductions.length !== 1) return undefined;
  const [{ body, reducer, result }] = reductions;
  return reducer === "add" || reducer === "min" || reducer === "max" ? { input: body, reducer, result } : undefined;
}

const storesEachPointOnce = ({ stores }: Kernel): boolean =>
  stores.every(({ inner, condition, combine }) => !inner && !condition && !combine);

/** `kernel` as a window of floats that slides over an image and overlaps its neighbours, if it is that. */
export function slidingWindowOf(kernel: ProductKernel | ReductionKernel): SlidingWindow | undefined {
  const { inner } = kernel;
  if (!inner.every(({ extent }) => typeof extent === "number" && extent > 0)) return undefined;
  const operands = operandsOf(kernel);
  if (operands?.result.type !== "f32" || !storesEachPointOnce(kernel)) return undefined;
  const { input, weights } = operands;

  const outer = byStride(kernel.outer, kernel.stores[0].index);
  const pixels = outer.filter((variable) => input.variables.has(variable) && !weights?.variables.has(variable));
  if (pixels.length === 0 || outer.some(({ extent }) => extent === 0)) return undefined;
  const indices = indicesOf(reachable([input]));
  const columns = axisOf(pixels[pixels.length - 1], inner, indices);
  const others = inner.filter((variable) => variable !== columns.tap);
  const rows = pixels.length > 1 ? axisOf(pixels[pixels.length - 2], others, indices) : undefined;
  if (!columns.tap && !rows?.tap) return undefined;

  const features = outer.findLast(
    (variable) =>
      weights?.variables.has(variable) && !input.variables.has(variable) && typeof variable.extent === "number",
  );
  const loopsOf = (variables: readonly Variable[]): Loop[] =>
    variables.filter((variable) => variable !== features && variable !== rows?.pixel).map(asLoop);
  const place = outer.indexOf(columns.pixel);
  return {
    ...operands,
    rows,
    columns,
    planes: others.filter((variable) => variable !== rows?.tap).map(asLoop),
    features,
    batch: loopsOf(outer.slice(0, place)),
    groups: loopsOf(outer.slice(place + 1)),
  };
}
