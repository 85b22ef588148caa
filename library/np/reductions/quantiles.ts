import { productOf } from "../../../compiler/ir/dim.ts";
import { workingDType } from "../../../compiler/ir/dtype.ts";
import { expectingNaN, fail } from "../../../compiler/ir/location.ts";
import { axesOf, omit, pick } from "../../../compiler/ir/types.ts";
import { checkAxes, checkChoice, checkFlag, checkOptions, isPlainObject } from "../../core/arguments.ts";
import { apply } from "../../core/dispatch.ts";
import { cast, resultType, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { cumulate } from "../../primitives/cumulative.ts";
import { runFused } from "../../primitives/fused.ts";
import { checkKind, op, toFloat } from "../../primitives/pointwise.ts";
import { type Axis, reduce } from "../../primitives/reduce.ts";
import { orderBy, permuteAlong } from "../../primitives/sort.ts";
import { iota, reshape, transpose } from "../../primitives/views.ts";
import { stack, unstack } from "../shapes/joining.ts";
import { broadcastWeights } from "./plan.ts";

const METHODS = ["linear", "lower", "higher", "midpoint", "nearest", "inverted_cdf"] as const;
type Method = (typeof METHODS)[number];

export interface MedianOptions {
  /** All axes by default. */
  readonly axis?: Axis;
  readonly keepdims?: boolean;
}

export interface QuantileOptions extends MedianOptions {
  /** How to interpolate between two elements. The default is `"linear"`. */
  readonly method?: Method;
  /** How much each element counts, for `"inverted_cdf"`. They have the shape of the tensor, or of the axes reduced. */
  readonly weights?: TensorLike | null;
}

// In the helpers below, the data is a matrix with one row for each reduction, and `q` is a column. Their results have
// the shape `[quantiles, rows]`.

/**
 * Returns the elements of `rows` at the ranks `places` of their sorted `order`. The ranks are clamped below `counts`.
 */
function elementsAt(rows: Tensor, order: Tensor, places: Tensor, counts: Tensor): Tensor {
  const ranks = op("min", cast(places, "int32"), op("sub", counts, 1));
  const read = (matrix: Tensor, columns: Tensor): Tensor =>
    apply("gather", [matrix, iota(columns.type.shape, columns.ndim - 1), columns], { axes: [0, 1] });
  return read(rows, read(order, ranks));
}

function unweighted(rows: Tensor, q: Tensor, counts: Tensor, method: Method): Tensor {
  // Read the order only once, so that the pass `SelectInsteadOfSorting` can replace the sort with one selection.
  const at = (places: Tensor): Tensor => elementsAt(rows, orderBy(1, [rows]), places, counts);
  if (method === "inverted_cdf") return at(op("sub", op("ceil", op("mul", q, cast(counts, q.dtype))), 1));
  const place = op("mul", q, cast(op("sub", counts, 1), q.dtype));
  const below = op("floor", place);
  const above = op("ceil", place);
  if (method === "lower" || method === "higher") return at(method === "lower" ? below : above);
  const fraction = op("sub", place, below);
  if (method === "nearest") return at(op("select", op("le", fraction, 0.5), below, above));
  const [low, high] = unstack(cast(at(stack([below, above])), q.dtype));
  // A quantile that falls on an element is that element. Interpolating could overflow, or multiply infinity by 0.
  const isOnElement = op("eq", fraction, 0);
  const [start, end] = [low, high].map((element) => op("select", isOnElement, 0, element));
  const between =
    method === "midpoint"
      ? op("mul", op("add", start, end), 0.5)
      : op("add", op("mul", start, op("sub", 1, fraction)), op("mul", end, fraction));
  return op("select", isOnElement, low, between);
}

/** Returns the first element at which the running total of the weights reaches the fraction `q` of their sum. */
function weighted(rows: Tensor, weights: Tensor, q: Tensor, counts: Tensor): Tensor {
  const order = orderBy(1, [rows]);
  const totals = cumulate("sum", permuteAlong(op("select", op("is_nan", rows), 0, weights), order, 1), 1);
  const threshold = op("mul", q, reduce("max", totals, [1]));
  const short = op("lt", totals, reshape(threshold, [...threshold.type.shape, 1]));
  return elementsAt(rows, order, reduce("sum", cast(short, "int32"), [2]), counts);
}

function quantilesOf(
  caller: string,
  x: TensorLike,
  fractions: TensorLike,
  options: QuantileOptions,
  { whole = 1, skipNaN = false } = {},
): Tensor {
  const { axis, keepdims = false, method = "linear", weights } = options;
  checkFlag(caller, "keepdims", keepdims);
  checkChoice(caller, "method", method, METHODS);
  const a = checkKind(caller, toFloat(caller, x), ["float"]);
  const { shape } = a.type;
  const axes = axis === undefined || axis === null ? axesOf(shape) : checkAxes(caller, axis, a.ndim);
  const length = productOf(pick(shape, axes));
  if (length === 0) fail("invalid-argument", `${caller} needs at least one element along its axes, but got none.`);
  const asRows = (tensor: Tensor): Tensor =>
    reshape(transpose(tensor, [...omit(axesOf(shape), axes), ...axes]), [productOf(omit(shape, axes)), length]);

  const dtype = workingDType(resultType(caller, [a, fractions], "float"));
  const given = checkKind(caller, toTensor(caller, fractions, dtype), ["float"]);
  const q = reshape(whole === 1 ? given : op("div", given, whole), [productOf(given.type.shape), 1]);
  const isWeighted = weights !== undefined && weights !== null;
  if (isWeighted && method !== "inverted_cdf")
    fail("invalid-option", `${caller} takes weights only with the method "inverted_cdf".`);

  const ofRows = (rows: Tensor, shares: Tensor, rowWeights?: Tensor): Tensor[] => {
    // NaN is sorted last, so these counts leave it out.
    const counts = reduce("sum", cast(op("not", op("is_nan", rows)), "int32"), [1]);
    const found = rowWeights ? weighted(rows, rowWeights, shares, counts) : unweighted(rows, shares, counts, method);
    if (skipNaN) return [found];
    return [expectingNaN(() => op("select", op("lt", counts, rows.type.shape[1]), Number.NaN, found))];
  };
  const [found] = isWeighted
    ? ofRows(asRows(a), q, asRows(broadcastWeights(caller, toTensor(caller, weights, dtype), a, axes)))
    : runFused(`quantile ${method} ${skipNaN}`, [asRows(a), q], ofRows);
  const kept = keepdims ? shape.map((size, i) => (axes.includes(i) ? 1 : size)) : omit(shape, axes);
  return reshape(cast(found, a.dtype), [...given.type.shape, ...kept]);
}

const quantileOptions = (caller: string, options: QuantileOptions | undefined): QuantileOptions =>
  checkOptions(caller, options, ["axis", "keepdims", "method", "weights"]);

function medianOf(caller: string, x: TensorLike, given: MedianOptions | Axis | undefined, skipNaN = false): Tensor {
  const options = isPlainObject(given)
    ? checkOptions(caller, given as MedianOptions, ["axis", "keepdims"])
    : { axis: given as Axis };
  return quantilesOf(caller, x, 0.5, { ...options, method: "midpoint" }, { skipNaN });
}

/** Returns the middle element, or the mean of the middle two. It is NaN if any element is NaN. */
export const median = (x: TensorLike, options?: MedianOptions | Axis): Tensor => medianOf("np.median", x, options);

/** Returns the median of the elements that are not NaN. */
export const nanmedian = (x: TensorLike, options?: MedianOptions | Axis): Tensor =>
  medianOf("np.nanmedian", x, options, true);

/** Returns the value below which the fraction `q` of the elements lie. The axes of `q` come first in the result. */
export const quantile = (x: TensorLike, q: TensorLike, options?: QuantileOptions): Tensor =>
  quantilesOf("np.quantile", x, q, quantileOptions("np.quantile", options));

/** Returns the quantiles of the elements that are not NaN. */
export const nanquantile = (x: TensorLike, q: TensorLike, options?: QuantileOptions): Tensor =>
  quantilesOf("np.nanquantile", x, q, quantileOptions("np.nanquantile", options), { skipNaN: true });

/** Returns the value below which `q` percent of the elements lie. The axes of `q` come first in the result. */
export const percentile = (x: TensorLike, q: TensorLike, options?: QuantileOptions): Tensor =>
  quantilesOf("np.percentile", x, q, quantileOptions("np.percentile", options), { whole: 100 });

/** Returns the percentiles of the elements that are not NaN. */
export const nanpercentile = (x: TensorLike, q: TensorLike, options?: QuantileOptions): Tensor =>
  quantilesOf("np.nanpercentile", x, q, quantileOptions("np.nanpercentile", options), { whole: 100, skipNaN: true });
