import { type Dim, isDim, subDims } from "../../../compiler/ir/dim.ts";
import { workingDType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatShape } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { MAX_COUNT } from "../../../runtime/counts.ts";
import { checkCount, checkFlag, checkList, checkOptions, checkSize } from "../../core/arguments.ts";
import { cast, resultType, toIndex, toTensor } from "../../core/operands.ts";
import { Tensor, type TensorLike } from "../../core/tensor.ts";
import { fused, sizeCarrier } from "../../primitives/fused.ts";
import { checkKind, filled, numeric, op, toScalar } from "../../primitives/pointwise.ts";
import { inWorkingDType, reduce } from "../../primitives/reduce.ts";
import { broadcast, flattened, iota, mayMatch, narrow } from "../../primitives/views.ts";
import { ranksInClosed } from "../sorting/bisection.ts";
import { binned, knownLength } from "../sorting/compaction.ts";

/** What each element of `x` adds to its bin, as a list of one vector, or of none without `weights`. */
function weightsOf(caller: string, x: Tensor, weights: Tensor | undefined): Tensor[] {
  const { shape } = x.type;
  if (!weights) return [];
  if (!mayMatch(shape, weights.type.shape))
    shapeMismatch(caller, "a weight for each element", [shape, weights.type.shape]);
  return [flattened(broadcast(numeric(weights), shape))];
}

/** The sum of the weights in each of `size` bins. Without weights the sums are integers, which stay exact past 2²⁴. */
function totals(bins: Tensor, size: Dim, weights = filled(bins.type.shape, 1, "int32")): Tensor {
  return inWorkingDType(weights, (wide) => binned(wide, bins, size));
}

/** `totals`, for the bins between `edges`. */
function totalsBetween(edges: Tensor, x: Tensor, weights?: Tensor): Tensor[] {
  const bins = op("sub", ranksInClosed(edges, flattened(x)), 1);
  return [totals(bins, subDims(edges.type.shape[0], 1), weights)];
}

export interface BincountOptions {
  /** What each element adds to its bin: 1 by default. */
  readonly weights?: TensorLike | null;
  /** The least number of bins, where `length` is not given. */
  readonly minlength?: number;
  /** The number of bins; larger values are dropped. It is needed under `jit` and `vmap`, and on the GPU. */
  readonly length?: Dim | null;
}

/** How often each whole number from 0 up stands in the vector `x`. A negative one counts as 0. */
export function bincount(x: TensorLike, options?: BincountOptions): Tensor {
  const caller = "np.bincount";
  const {
    weights = null,
    minlength = 0,
    length = null,
  } = checkOptions(caller, options, ["weights", "minlength", "length"]);
  const bins = toIndex(caller, x instanceof Tensor && x.dtype === "bool" ? numeric(x) : x);
  if (bins.ndim !== 1) fail("shape-mismatch", `${caller} needs a vector, but got ${formatShape(bins.shape)}.`);
  checkCount(caller, "minlength", minlength);
  const needed = (): Dim =>
    knownLength(
      caller,
      op("max", op("add", op("min", reduce("max", op("max", bins, 0), [0]), MAX_COUNT - 1), 1), minlength),
      "length",
    );
  const size = length === null ? needed() : checkSize(caller, "length", length);
  const terms = weightsOf(caller, bins, weights === null ? undefined : toTensor(caller, weights));
  return fused("bincount", [sizeCarrier(size), bins, ...terms], ({ type }, given, own) => [
    totals(op("max", given, 0), type.shape[0], own),
  ])[0];
}

export interface BinOptions {
  /** The number of bins of one width, 10 by default, or the rising edges of the bins. */
  readonly bins?: TensorLike;
  /** The outer edges, for a number of bins. By default they are the least and the greatest element. */
  readonly range?: readonly [TensorLike, TensorLike] | Tensor | null;
  /** What each element adds to its bin: 1 by default. */
  readonly weights?: TensorLike | null;
}

export interface HistogramOptions extends BinOptions {
  /** Whether to scale the bins so that their area is 1. */
  readonly density?: boolean | null;
}

function edgesOf(caller: string, a: Tensor, { bins = 10, range = null }: BinOptions): Tensor {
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
  const extremes = (): TensorLike[] =>
    a.shape.includes(0) ? [0, 1] : (["min", "max"] as const).map((extreme) => reduce(extreme, flattened(a), [0]));
  const bounds =
    range === null ? extremes() : checkList(caller, "range", range instanceof Tensor ? [...range] : range, 2);
  const dtype = workingDType(a.dtype);
  const [low, high] = bounds.map((bound) => toScalar(caller, "range", bound as TensorLike, dtype));
  const margin = op("mul", cast(op("eq", low, high), dtype), 0.5);
  const places = iota([subDims(bins, -1)], 0);
  const shares = op("select", op("eq", places, bins), 1, op("div", cast(places, dtype), bins));
  const edges = op(
    "add",
    op("mul", op("sub", low, margin), op("sub", 1, shares)),
    op("mul", op("add", high, margin), shares),
  );
  return cast(edges, a.dtype);
}

/** The edges of the bins that `histogram` uses. */
export function histogramBinEdges(x: TensorLike, options?: BinOptions): Tensor {
  const caller = "np.histogramBinEdges";
  const a = toTensor(caller, x, resultType(caller, [x], "float"));
  return edgesOf(caller, a, checkOptions(caller, options, ["bins", "range", "weights"]));
}

/** How many elements fall in each bin, as floats, and the edges of the bins. A bin holds its lower edge, and the last both. */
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
  const counts = cast(fused("histogram", [edges, a, ...terms], totalsBetween)[0], workingDType(dtype));
  if (!checkFlag(caller, "density", density ?? false)) return [cast(counts, dtype), edges];
  const widths = cast(op("sub", narrow(edges, 0, 1, count), narrow(edges, 0, 0, count)), counts.dtype);
  return [cast(op("div", op("div", counts, widths), reduce("sum", counts, [0])), dtype), edges];
}
