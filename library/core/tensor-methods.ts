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
  /** Returns this tensor on `device`. Reading back from the GPU is asynchronous, so use `toCpu` for that. */
  to(device: "cpu" | "webgpu"): Tensor;

  /** Copies this tensor to the CPU's memory, if it is not there already. */
  toCpu(): Promise<Tensor>;

  /** Returns `this + y`. */
  add(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this - y`. */
  sub(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this * y`. */
  mul(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this / y`, as floats. */
  div(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this ** y`. */
  pow(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns the remainder, with the sign of `y`, as Python's `this % y`. */
  mod(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this / y` rounded down, as Python's `this // y`. */
  floorDiv(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns the dot product, as `np.dot`. */
  dot(y: TensorLike, options?: ProductOptions): Tensor;

  /** Returns the matrix product, as `np.matmul`. */
  matmul(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this == y`. */
  equal(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this != y`. */
  notEqual(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this < y`. */
  less(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this <= y`. */
  lessEqual(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this > y`. */
  greater(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this >= y`. */
  greaterEqual(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this & y`: logical for bools, and bitwise for integers. */
  and(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this | y`: logical for bools, and bitwise for integers. */
  or(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `this ^ y`: logical for bools, and bitwise for integers. */
  xor(y: TensorLike, options?: NoOptions): Tensor;

  /** Returns `~this`: logical for bools, and bitwise for integers. */
  not(options?: NoOptions): Tensor;

  /** Returns `-this`. */
  neg(options?: NoOptions): Tensor;

  /** Returns the absolute value. */
  abs(options?: NoOptions): Tensor;

  /** Returns the sign of each element: -1, 0 or 1. */
  sign(options?: NoOptions): Tensor;

  /** Returns `this * this`. */
  square(options?: NoOptions): Tensor;

  /** Returns the square root. */
  sqrt(options?: NoOptions): Tensor;

  /** Returns `1 / this`. */
  reciprocal(options?: NoOptions): Tensor;

  /** Returns e to the power of each element. */
  exp(options?: NoOptions): Tensor;

  /** Returns `exp(this) - 1`, accurate near zero. */
  expm1(options?: NoOptions): Tensor;

  /** Returns the natural logarithm. */
  log(options?: NoOptions): Tensor;

  /** Returns `log(1 + this)`, accurate near zero. */
  log1p(options?: NoOptions): Tensor;

  /** Returns the sine. */
  sin(options?: NoOptions): Tensor;

  /** Returns the cosine. */
  cos(options?: NoOptions): Tensor;

  /** Returns the tangent. */
  tan(options?: NoOptions): Tensor;

  /** Returns the hyperbolic tangent. */
  tanh(options?: NoOptions): Tensor;

  /** Rounds down. */
  floor(options?: NoOptions): Tensor;

  /** Rounds up. */
  ceil(options?: NoOptions): Tensor;

  /** Returns the complex conjugate. */
  conj(options?: NoOptions): Tensor;

  /** Rounds to the nearest value. Halves go to the even neighbour. */
  round(options?: np.RoundOptions): Tensor;

  /** Limits each element to the range from `min` to `max`. If `min > max`, the result is `max`. */
  clip(...bounds: np.ClipBounds): Tensor;

  /** Returns the sum, as `np.sum`. */
  sum(...options: np.ReduceArguments<np.SumOptions>): Tensor;

  /** Returns the product, as `np.prod`. */
  prod(...options: np.ReduceArguments<np.SumOptions>): Tensor;

  /** Returns the mean, as `np.mean`. */
  mean(...options: np.ReduceArguments<np.MeanOptions>): Tensor;

  /** Returns the variance, as `np.var`. */
  var(...options: np.ReduceArguments<np.VarianceOptions>): Tensor;

  /** Returns the standard deviation, as `np.std`. */
  std(...options: np.ReduceArguments<np.VarianceOptions>): Tensor;

  /** Returns the maximum, as `np.max`. */
  max(...options: np.ReduceArguments<np.ExtremeOptions>): Tensor;

  /** Returns the minimum, as `np.min`. */
  min(...options: np.ReduceArguments<np.ExtremeOptions>): Tensor;

  /** Returns the index of the maximum, as `np.argmax`. */
  argmax(...options: np.ReduceArguments<np.ArgExtremeOptions>): Tensor;

  /** Returns the index of the minimum, as `np.argmin`. */
  argmin(...options: np.ReduceArguments<np.ArgExtremeOptions>): Tensor;

  /** Returns whether every element is true, as `np.all`. */
  all(...options: np.ReduceArguments<np.ReduceOptions>): Tensor;

  /** Returns whether some element is true, as `np.any`. */
  any(...options: np.ReduceArguments<np.ReduceOptions>): Tensor;

  /** Returns the maximum minus the minimum, as `np.ptp`. */
  ptp(...options: np.ReduceArguments<Omit<np.ReduceOptions, "where">>): Tensor;

  /** Returns the running sum, as `np.cumsum`. */
  cumsum(...options: np.ReduceArguments<np.CumsumOptions>): Tensor;

  /** Returns the running product, as `np.cumprod`. */
  cumprod(...options: np.ReduceArguments<np.CumsumOptions>): Tensor;

  /** Returns the sum of a diagonal, as `np.trace`. */
  trace(options?: np.TraceOptions): Tensor;

  /** Returns a sorted copy, as `np.sort`. This tensor does not change. */
  sort(options?: np.SortOptions): Tensor;

  /** Returns the indices that would sort this tensor, as `np.argsort`. */
  argsort(options?: np.ArgsortOptions): Tensor;

  /** Returns the indices that would partition this tensor around its `kth` element, as `np.argpartition`. */
  argpartition(kth: number, options?: np.AxisOptions): Tensor;

  /** Returns the indices at which to insert `v` into this sorted vector, as `np.searchsorted`. */
  searchsorted(v: TensorLike, options?: np.SearchsortedOptions): Tensor;

  /** Returns the indices of the elements that are not zero, as `np.nonzero`. */
  nonzero(options?: np.NonzeroOptions): Tensor[];

  /** Converts to `dtype`. Conversion to an integer dtype truncates and saturates floats, and wraps integers. */
  astype(dtype: DType, options?: NoOptions): Tensor;

  /** Returns the same elements in a new shape, given as a list or as separate sizes. One size may be -1. */
  reshape(...shape: Dim[] | [shape: readonly Dim[]]): Tensor;

  /** Permutes the axes, given as a list or separately. By default it reverses them. */
  transpose(...axes: number[] | [axes: readonly number[] | np.TransposeOptions]): Tensor;

  /** This tensor with its axes reversed. */
  get T(): Tensor;

  /** Exchanges two axes. */
  swapaxes(axis1: number, axis2: number): Tensor;

  /** Returns the elements as a vector. */
  ravel(options?: np.RavelOptions): Tensor;

  /** Returns the elements as a vector. It is the same as `ravel`, since tensors never change. */
  flatten(options?: np.RavelOptions): Tensor;

  /** Removes axes of size 1: those given, or all of them. */
  squeeze(options?: np.AxesOptions): Tensor;

  /** Returns a diagonal, as `np.diagonal`. */
  diagonal(options?: np.DiagonalAxesOptions): Tensor;

  /** Repeats each element, as `np.repeat`. */
  repeat(repeats: TensorLike, options?: np.RepeatOptions): Tensor;

  /** Returns the entries at `indices`, as `np.take`. */
  take(indices: TensorLike, options?: np.TakeOptions): Tensor;

  /** Indexes as NumPy's `x[...]` does: `x.get(0, "1:", null)` is `x[0, 1:, None]`. Indices out of range are clamped. */
  get(...index: Index[]): Tensor;

  /** Selects elements to update, as JAX's `x.at[...]` does: `x.at(0, "1:").add(1)` returns a new tensor. */
  at(...index: Index[]): IndexedUpdates;

  /** Iterates over axis 0. */
  [Symbol.iterator](): Iterator<Tensor>;
}
