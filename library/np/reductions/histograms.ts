import { type Dim, isDim, subDims } from "../../../compiler/ir/dim.ts";
import { workingDType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatShape } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { MAX_COUNT } from "../../../runtime/counts.ts";
import { checkCount, checkFlag, checkList, checkOptions, checkSize } from "../../core/arguments.ts";
import { apply } from "../../core/dispatch.ts";
import { cast, resultType, toIndex, toTensor } from "../../core/operands.ts";
import { Tensor, type TensorLike } from "../../core/tensor.ts";
import { runFused, sizeCarrier } from "../../primitives/fused.ts";
import { boolToInt32, checkKind, filled, op, toScalar } from "../../primitives/pointwise.ts";
import { inWorkingDType, reduce } from "../../primitives/reduce.ts";
import { broadcast, flattened, iota, mayMatch, narrow } from "../../primitives/views.ts";
import { ranksInClosed } from "../sorting/bisection.ts";
import { knownLength, sumIntoBins } from "../sorting/compaction.ts";

/** Returns the checked, flattened weights as a list of one tensor, or an empty list if there are none. */
function weightsOf(caller: string, x: Tensor, weights: Tensor | undefined): Tensor[] {
  const { shape } = x.type;
  if (!weights) return [];
  if (!mayMatch(shape, weights.type.shape))
    shapeMismatch(caller, "a weight for each element", [shape, weights.type.shape]);
  return [flattened(broadcast(boolToInt32(weights), shape))];
}

/**
 * Returns the sum of the weights in each of `size` bins. Without weights it counts in integers, which stay exact past
 * 2²⁴.
 */
function totals(bins: Tensor, size: Dim, weights = filled(bins.type.shape, 1, "int32")): Tensor {
  return inWorkingDType(weights, (wide) => sumIntoBins(wide, bins, size));
}

/** Like `totals`, for the bins between `edges`. */
function totalsBetween(edges: Tensor, x: Tensor, weights?: Tensor): Tensor[] {
  const bins = op("sub", ranksInClosed(edges, flattened(x)), 1);
  return [totals(bins, subDims(edges.type.shape[0], 1), weights)];
}

export interface BincountOptions {
  /** What each element adds to its bin: 1 by default. */
  readonly weights?: TensorLike | null;
  /** The minimum number of bins, if `length` is not given. */
  readonly minlength?: number;
  /** The number of bins; larger values are dropped. It is needed under `jit` and `vmap`, and on the GPU. */
  readonly length?: Dim | null;
}

/** Counts how often each integer from 0 up occurs in the vector `x`. Negative values count as 0. */
export function bincount(x: TensorLike, options?: BincountOptions): Tensor {
  const caller = "np.bincount";
  const {
    weights = null,
    minlength = 0,
    length = null,
  } = checkOptions(caller, options, ["weights", "minlength", "length"]);
  const bins = toIndex(caller, x instanceof Tensor && x.dtype === "bool" ? boolToInt32(x) : x);
  if (bins.ndim !== 1) fail("shape-mismatch", `${caller} needs a vector, but got ${formatShape(bins.shape)}.`);
  checkCount(caller, "minlength", minlength);
  const lengthFromData = (): Dim => {
    const largest = op("min", reduce("max", op("max", bins, 0), [0]), MAX_COUNT - 1);
    return knownLength(caller, op("max", op("add", largest, 1), minlength), "length");
  };
  const size = length === null ? lengthFromData() : checkSize(caller, "length", length);
  const terms = weightsOf(caller, bins, weights === null ? undefined : toTensor(caller, weights));
  return runFused("bincount", [sizeCarrier(size), bins, ...terms], ({ type }, given, own) => [
    totals(op("max", given, 0), type.shape[0], own),
  ])[0];
}

export interface BinOptions {
  /** The number of bins of equal width, 10 by default, or the bin edges in ascending order. */
  readonly bins?: TensorLike;
  /** The lower and upper edge, when `bins` is a number. By default they are the minimum and maximum of the data. */
  readonly range?: readonly [TensorLike, TensorLike] | Tensor | null;
  /** What each element adds to its bin: 1 by default. */
  readonly weights?: TensorLike | null;
}

export interface HistogramOptions extends BinOptions {
  /** Whether to scale the bins so that their area is 1. */
  readonly density?: boolean | null;
}

/** Returns the lower and upper edge of the bins. A reversed `range` throws, at run time if it holds tensors. */
function outerEdges(caller: string, a: Tensor, range: BinOptions["range"]): Tensor[] {
  const toBound = (bound: unknown): Tensor => toScalar(caller, "range", bound as TensorLike, workingDType(a.dtype));
  if (range === undefined || range === null) {
    const isEmpty = a.shape.includes(0);
    return (isEmpty ? [0, 1] : [reduce("min", flattened(a), [0]), reduce("max", flattened(a), [0])]).map(toBound);
  }
  const bounds = checkList(caller, "range", range instanceof Tensor ? [...range] : range, 2);
  const [low, high] = bounds.map(toBound);
  const rule = `The range of ${caller} must not start above its end`;
  if (typeof bounds[0] === "number" && typeof bounds[1] === "number") {
    if (bounds[0] > bounds[1]) fail("invalid-option", `${rule}, but got [${bounds.join(", ")}].`);
    return [low, high];
  }
  const passed = apply("assert", [op("not", op("gt", low, high))], { message: `${rule}.` });
  // On the GPU a failed assertion is reported only through values that depend on it.
  return [op("select", passed, low, 0), high];
}

function edgesOf(caller: string, a: Tensor, { bins = 10, range }: BinOptions): Tensor {
  checkKind(caller, a, ["float"]);
  if (!isDim(bins)) {
    const edges = toTensor(caller, bins, a.dtype);
    if (edges.ndim === 1 && edges.shape[0] !== 0) return edges;
    return fail(
      "invalid-option",
      `The bins of ${caller} must be a whole number that is known while tracing, or a vector of edges.`,
    );
  }
  if (typeof bins === "number" && bins < 1)
    fail("invalid-option", `${caller} needs at least one bin, but got ${bins}.`);
  const [low, high] = outerEdges(caller, a, range);
  const { dtype } = low;
  // As in NumPy, an empty range is widened by 0.5 on each side.
  const margin = op("mul", cast(op("eq", low, high), dtype), 0.5);
  const indices = iota([subDims(bins, -1)], 0);
  const fractions = op("select", op("eq", indices, bins), 1, op("div", cast(indices, dtype), bins));
  const fromLow = op("mul", op("sub", low, margin), op("sub", 1, fractions));
  const fromHigh = op("mul", op("add", high, margin), fractions);
  return cast(op("add", fromLow, fromHigh), a.dtype);
}

/** Returns the edges of the bins that `histogram` uses. */
export function histogramBinEdges(x: TensorLike, options?: BinOptions): Tensor {
  const caller = "np.histogramBinEdges";
  const a = toTensor(caller, x, resultType(caller, [x], "float"));
  return edgesOf(caller, a, checkOptions(caller, options, ["bins", "range", "weights"]));
}

/**
 * Returns the number of elements in each bin, as floats, and the bin edges. A bin includes its lower edge, and the last
 * bin also its upper edge.
 */
export function histogram(x: TensorLike, options?: HistogramOptions): [counts: Tensor, edges: Tensor] {
  const caller = "np.histogram";
  const {
    weights = null,
    density,
    ...binning
  } = checkOptions(caller, options, ["bins", "range", "weights", "density"]);
  const dtype = resultType(caller, weights === null ? [x] : [x, weights], "float");
  const a = toTensor(caller, x, dtype);
  const edges = edgesOf(caller, a, binning);
  const count = subDims(edges.type.shape[0], 1);
  const terms = weightsOf(caller, a, weights === null ? undefined : toTensor(caller, weights, workingDType(dtype)));
  const counts = cast(runFused("histogram", [edges, a, ...terms], totalsBetween)[0], workingDType(dtype));
  if (!checkFlag(caller, "density", density ?? false)) return [cast(counts, dtype), edges];
  const widths = cast(op("sub", narrow(edges, 0, 1, count), narrow(edges, 0, 0, count)), counts.dtype);
  return [cast(op("div", op("div", counts, widths), reduce("sum", counts, [0])), dtype), edges];
}
