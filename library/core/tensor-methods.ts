import type { Dim } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import type { IndexedUpdates } from "../indexing/at.ts";
import type { Index } from "../indexing/parse.ts";
import type { ProductOptions } from "../lax/products/options.ts";
import type * as np from "../np/index.ts";
import type { NoOptions } from "./arguments.ts";
import type { Tensor, TensorLike } from "./tensor.ts";

/** The methods of `Tensor` that compute or move elements. `methods.ts` implements them. */
export interface TensorMethods {
  /** This tensor on `device`. The way back from the GPU takes time, so that is `toCpu`. */
  to(device: "cpu" | "webgpu"): Tensor;

  /** This tensor in the CPU's memory. */
  toCpu(): Promise<Tensor>;

  /** `this + y`. */
  add(y: TensorLike, options?: NoOptions): Tensor;

  /** `this - y`. */
  sub(y: TensorLike, options?: NoOptions): Tensor;

  /** `this * y`. */
  mul(y: TensorLike, options?: NoOptions): Tensor;

  /** `this / y`, as floats. */
  div(y: TensorLike, options?: NoOptions): Tensor;

  /** `this ** y`. */
  pow(y: TensorLike, options?: NoOptions): Tensor;

  /** The remainder, with the sign of `y`, as Python's `this % y`. */
  mod(y: TensorLike, options?: NoOptions): Tensor;

  /** `this / y` rounded down, as Python's `this // y`. */
  floorDiv(y: TensorLike, options?: NoOptions): Tensor;

  /** The dot product, as `np.dot`. */
  dot(y: TensorLike, options?: ProductOptions): Tensor;

  /** The matrix product, as `np.matmul`. */
  matmul(y: TensorLike, options?: NoOptions): Tensor;

  /** `this == y`. */
  equal(y: TensorLike, options?: NoOptions): Tensor;

  /** `this != y`. */
  notEqual(y: TensorLike, options?: NoOptions): Tensor;

  /** `this < y`. */
  less(y: TensorLike, options?: NoOptions): Tensor;

  /** `this <= y`. */
  lessEqual(y: TensorLike, options?: NoOptions): Tensor;

  /** `this > y`. */
  greater(y: TensorLike, options?: NoOptions): Tensor;

  /** `this >= y`. */
  greaterEqual(y: TensorLike, options?: NoOptions): Tensor;

  /** `this & y`: logical for bools, and bitwise for integers. */
  and(y: TensorLike, options?: NoOptions): Tensor;

  /** `this | y`: logical for bools, and bitwise for integers. */
  or(y: TensorLike, options?: NoOptions): Tensor;

  /** `this ^ y`: logical for bools, and bitwise for integers. */
  xor(y: TensorLike, options?: NoOptions): Tensor;

  /** `~this`: logical for bools, and bitwise for integers. */
  not(options?: NoOptions): Tensor;

  /** `-this`. */
  neg(options?: NoOptions): Tensor;

  /** The absolute value. */
  abs(options?: NoOptions): Tensor;

  /** -1, 0 or 1. */
  sign(options?: NoOptions): Tensor;

  /** `this * this`. */
  square(options?: NoOptions): Tensor;

  /** The square root. */
  sqrt(options?: NoOptions): Tensor;

  /** `1 / this`. */
  reciprocal(options?: NoOptions): Tensor;

  /** e to the power of each element. */
  exp(options?: NoOptions): Tensor;

  /** `exp(this) - 1`, accurate near zero. */
  expm1(options?: NoOptions): Tensor;

  /** The natural logarithm. */
  log(options?: NoOptions): Tensor;

  /** `log(1 + this)`, accurate near zero. */
  log1p(options?: NoOptions): Tensor;

  /** The sine. */
  sin(options?: NoOptions): Tensor;

  /** The cosine. */
  cos(options?: NoOptions): Tensor;

  /** The tangent. */
  tan(options?: NoOptions): Tensor;

  /** The hyperbolic tangent. */
  tanh(options?: NoOptions): Tensor;

  /** Rounds down. */
  floor(options?: NoOptions): Tensor;

  /** Rounds up. */
  ceil(options?: NoOptions): Tensor;

  /** The complex conjugate. */
  conj(options?: NoOptions): Tensor;

  /** Rounds to the nearest, and halves to the even neighbour. */
  round(options?: np.RoundOptions): Tensor;

  /** Raised to `min` and then lowered to `max`. */
  clip(...bounds: np.ClipBounds): Tensor;

  /** The sum, as `np.sum`. */
  sum(...options: np.ReduceArguments<np.SumOptions>): Tensor;

  /** The product, as `np.prod`. */
  prod(...options: np.ReduceArguments<np.SumOptions>): Tensor;

  /** The mean, as `np.mean`. */
  mean(...options: np.ReduceArguments<np.MeanOptions>): Tensor;

  /** The variance, as `np.var`. */
  var(...options: np.ReduceArguments<np.VarianceOptions>): Tensor;

  /** The standard deviation, as `np.std`. */
  std(...options: np.ReduceArguments<np.VarianceOptions>): Tensor;

  /** The greatest element, as `np.max`. */
  max(...options: np.ReduceArguments<np.ExtremeOptions>): Tensor;

  /** The least element, as `np.min`. */
  min(...options: np.ReduceArguments<np.ExtremeOptions>): Tensor;

  /** The position of the greatest element, as `np.argmax`. */
  argmax(...options: np.ReduceArguments<np.ArgExtremeOptions>): Tensor;

  /** The position of the least element, as `np.argmin`. */
  argmin(...options: np.ReduceArguments<np.ArgExtremeOptions>): Tensor;

  /** Whether every element is true, as `np.all`. */
  all(...options: np.ReduceArguments<np.ReduceOptions>): Tensor;

  /** Whether some element is true, as `np.any`. */
  any(...options: np.ReduceArguments<np.ReduceOptions>): Tensor;

  /** The greatest element less the least, as `np.ptp`. */
  ptp(...options: np.ReduceArguments<Omit<np.ReduceOptions, "where">>): Tensor;

  /** The running sum, as `np.cumsum`. */
  cumsum(...options: np.ReduceArguments<np.CumsumOptions>): Tensor;

  /** The running product, as `np.cumprod`. */
  cumprod(...options: np.ReduceArguments<np.CumsumOptions>): Tensor;

  /** The sum of a diagonal, as `np.trace`. */
  trace(options?: np.TraceOptions): Tensor;

  /** A sorted tensor, as `np.sort`. This one does not change. */
  sort(options?: np.SortOptions): Tensor;

  /** The positions that would sort it, as `np.argsort`. */
  argsort(options?: np.ArgsortOptions): Tensor;

  /** The positions that would partition it around its `kth` element, as `np.argpartition`. */
  argpartition(kth: number, options?: np.AxisOptions): Tensor;

  /** Where `v` would go in this sorted vector, as `np.searchsorted`. */
  searchsorted(v: TensorLike, options?: np.SearchsortedOptions): Tensor;

  /** The positions of the elements that are not zero, as `np.nonzero`. */
  nonzero(options?: np.NonzeroOptions): Tensor[];

  /** Another dtype. Floats are truncated and saturate, and integers wrap. */
  astype(dtype: DType, options?: NoOptions): Tensor;

  /** Another shape, given as a list or as separate sizes. One may be -1. */
  reshape(...shape: Dim[] | [shape: readonly Dim[]]): Tensor;

  /** The axes in another order, given as a list or separately. The default reverses them. */
  transpose(...axes: number[] | [axes: readonly number[] | np.TransposeOptions]): Tensor;

  /** The axes in reverse order. */
  get T(): Tensor;

  /** With two axes exchanged. */
  swapaxes(axis1: number, axis2: number): Tensor;

  /** The elements as a vector. */
  ravel(options?: np.RavelOptions): Tensor;

  /** The elements as a vector. It is the same as `ravel`, since tensors never change. */
  flatten(options?: np.RavelOptions): Tensor;

  /** Without axes of size 1: those given, or all of them. */
  squeeze(options?: np.AxesOptions): Tensor;

  /** A diagonal, as `np.diagonal`. */
  diagonal(options?: np.DiagonalAxesOptions): Tensor;

  /** Each element several times over, as `np.repeat`. */
  repeat(repeats: TensorLike, options?: np.RepeatOptions): Tensor;

  /** The entries at `indices`, as `np.take`. */
  take(indices: TensorLike, options?: np.TakeOptions): Tensor;

  /** Reads as NumPy's `x[...]` does: `x.get(0, "1:", null)`. Positions out of range are clamped. */
  get(...index: Index[]): Tensor;

  /** The places that `get` would read, to update: `x.at(0, "1:").add(1)` gives a new tensor. */
  at(...index: Index[]): IndexedUpdates;

  /** The entries along axis 0. */
  [Symbol.iterator](): Iterator<Tensor>;
}
