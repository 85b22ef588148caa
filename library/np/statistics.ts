import { productOf } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { axesOf, pick } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/checks.ts";
import { checkAxes, checkDType, checkFlag, checkOptions } from "../core/arguments.ts";
import { fromParts, partsOf } from "../core/complex-arithmetic.ts";
import { apply } from "../core/dispatch.ts";
import { cast, promote, resultType, toTensor } from "../core/operands.ts";
import { checkKind, numeric, op, toBool, toScalar } from "../core/pointwise.ts";
import { type Axis, reduce, workingDType } from "../core/reduce.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { broadcast, iota, mayEqual, mayMatch, reshape, transpose } from "../core/views.ts";
import { extreme, average as plainMean } from "./reduction-forms.ts";
import { plan, readOptions } from "./reduction-plan.ts";
import type { ReduceArguments, ReduceOptions } from "./reductions.ts";

export type AlongAxesOptions = Omit<ReduceOptions, "where">;

/** How many elements are not zero, as int32. */
export function countNonzero(x: TensorLike, ...options: ReduceArguments<AlongAxesOptions>): Tensor {
  const caller = "np.countNonzero";
  const counted = numeric(toBool(caller, x));
  const { axes, finish } = plan(caller, counted, readOptions(caller, options, []));
  return finish(reduce("sum", counted, axes));
}

/** The greatest element less the least. */
export function ptp(x: TensorLike, ...options: ReduceArguments<AlongAxesOptions>): Tensor {
  const a = checkKind("np.ptp", toTensor("np.ptp", x), ["signed", "unsigned", "float"]);
  const settings = readOptions("np.ptp", options, []);
  return op("sub", extreme("np.ptp", "max", a, settings), extreme("np.ptp", "min", a, settings));
}

export interface AverageOptions extends AlongAxesOptions {
  /** A weight for each element, or for each entry of the axes that are reduced. */
  readonly weights?: TensorLike;
  /** Gives `[average, sum of the weights]`. */
  readonly returned?: boolean;
}

/** `weights` in the shape of `x`. */
function spreadWeights(caller: string, weights: Tensor, x: Tensor, axis: Axis | undefined): Tensor {
  const [own, { shape }] = [weights.type.shape, x.type];
  if (mayMatch(own, shape)) return broadcast(weights, shape);
  const axes = axis === undefined || axis === null ? undefined : checkAxes(caller, axis, x.ndim);
  if (!axes || !mayMatch(own, pick(shape, axes)))
    return shapeMismatch(caller, "weights in the shape of the tensor, or of the option axis", [shape, own]);
  const ordered = transpose(
    broadcast(weights, pick(shape, axes)),
    axesOf(axes).sort((i, j) => axes[i] - axes[j]),
  );
  return broadcast(
    reshape(
      ordered,
      shape.map((size, i) => (axes.includes(i) ? size : 1)),
    ),
    shape,
  );
}

/** The weighted mean. */
export function average(x: TensorLike, ...options: ReduceArguments<AverageOptions & { returned?: false }>): Tensor;
export function average(
  x: TensorLike,
  ...options: ReduceArguments<AverageOptions & { returned: true }>
): [average: Tensor, totalWeight: Tensor];
export function average(x: TensorLike, ...options: ReduceArguments<AverageOptions>): Tensor | Tensor[];
export function average(x: TensorLike, ...options: ReduceArguments<AverageOptions>): Tensor | Tensor[] {
  const caller = "np.average";
  const {
    weights,
    returned = false,
    ...settings
  } = readOptions<AverageOptions>(caller, options, ["weights", "returned"]);
  const withTotal = checkFlag(caller, "returned", returned);
  const operands = promote(caller, weights === undefined ? [x] : [x, weights], "float");
  const [a, given] = operands.map((operand) => cast(operand, workingDType(operand.dtype)));
  const { axes, count, finish } = plan(caller, a, settings);
  const w = given && spreadWeights(caller, given, a, settings.axis);
  const total = (): Tensor => (w ? finish(reduce("sum", w, axes)) : count(a.dtype));
  const mean = w ? finish(reduce("sum", a.mul(w), axes)).div(total()) : plainMean(caller, a, settings);
  const { dtype } = operands[0];
  return withTotal ? [cast(mean, dtype), cast(broadcast(total(), mean.type.shape), dtype)] : cast(mean, dtype);
}

export interface CorrcoefOptions {
  /** More variables, laid out in the same way. */
  readonly y?: TensorLike;
  /** Whether each row is a variable and each column an observation. The default is true. */
  readonly rowvar?: boolean;
  /** The dtype of the result, a float. */
  readonly dtype?: DType;
}

export interface CovOptions extends CorrcoefOptions {
  /** Divides by the number of observations, not by one less. */
  readonly bias?: boolean;
  /** The divisor is the number of observations less this. It overrides `bias`. */
  readonly ddof?: TensorLike;
  /** How often each observation was made, as integers. */
  readonly fweights?: TensorLike;
  /** The importance of each observation. */
  readonly aweights?: TensorLike;
}

function conjugate(x: Tensor): Tensor {
  if (x.dtype !== "complex64") return x;
  const [re, im] = partsOf(x);
  return fromParts([re, im.neg()]);
}

/** The covariance matrix in the working dtype, and the dtype to round it to. */
function covariance(caller: string, m: TensorLike, options: CovOptions): [Tensor, DType] {
  const { y, rowvar = true, bias = false, ddof, fweights, aweights } = options;
  const given = y === undefined ? [m] : [m, y];
  const dtype = options.dtype === undefined ? resultType(caller, given, "float") : checkDType(caller, options.dtype);
  const byRows = checkFlag(caller, "rowvar", rowvar);
  const groups = given.map((group, i) => {
    const x = checkKind(caller, toTensor(caller, group, workingDType(dtype)), ["float", "complex"]);
    if (x.ndim > 2) shapeMismatch(caller, "at most two axes", [x.shape]);
    if (x.ndim < 2) return reshape(x, [1, productOf(x.type.shape)]);
    return byRows || (i > 0 && x.type.shape[0] === 1) ? x : transpose(x, [1, 0]);
  });
  const count = groups[0].type.shape[1];
  if (!groups.every((group) => mayEqual(group.type.shape[1], count)))
    shapeMismatch(
      caller,
      "as many observations in y",
      groups.map(({ shape }) => shape),
    );
  const x = groups.length === 1 ? groups[0] : apply("concatenate", groups, { axis: 0 });
  if (fweights !== undefined && resultType(caller, [fweights], "integer").includes("float"))
    fail("dtype-mismatch", `The option fweights of ${caller} must hold integers. Use aweights for fractions.`);
  const [often, importance] = [fweights, aweights].map((weights) => {
    const w = weights === undefined ? undefined : toTensor(caller, weights, x.dtype);
    if (w && !mayMatch(w.type.shape, [count]))
      shapeMismatch(caller, "a weight for each observation", [x.shape, w.shape]);
    return w && cast(w.abs(), x.dtype);
  });
  const w = often && importance ? often.mul(importance) : (often ?? importance);
  const weighted = (values: Tensor): Tensor => (w ? values.mul(w) : values);
  const total = w ? reduce("sum", w, [0]) : toTensor(caller, count, x.dtype);
  const lost = toScalar(caller, "ddof", ddof ?? (checkFlag(caller, "bias", bias) ? 0 : 1), x.dtype);
  const freedom = total.sub(importance ? lost.mul(reduce("sum", weighted(importance), [0])).div(total) : lost);
  const centred = x.sub(reshape(reduce("sum", weighted(x), [1]).div(total), [x.type.shape[0], 1]));
  return [centred.matmul(conjugate(weighted(centred)).T).div(freedom), dtype];
}

const squeezed = (matrix: Tensor): Tensor => (matrix.type.shape[0] === 1 ? reshape(matrix, []) : matrix);

/** The covariance of each pair of variables, or a scalar for one variable. */
export function cov(m: TensorLike, options?: CovOptions): Tensor {
  const settings = checkOptions("np.cov", options, ["y", "rowvar", "bias", "ddof", "fweights", "aweights", "dtype"]);
  const [matrix, dtype] = covariance("np.cov", m, settings);
  return cast(squeezed(matrix), dtype);
}

/** Pearson's correlation of each pair of variables, from -1 to 1. */
export function corrcoef(x: TensorLike, options?: CorrcoefOptions): Tensor {
  const caller = "np.corrcoef";
  const [matrix, dtype] = covariance(caller, x, checkOptions(caller, options, ["y", "rowvar", "dtype"]));
  const [size] = matrix.type.shape;
  if (size === 1) return cast(squeezed(matrix.div(matrix)), dtype);
  const positions = iota([size], 0);
  const deviations = apply("gather", [matrix, positions, positions], { axes: [0, 1] }).sqrt();
  const ratios = matrix.div(reshape(deviations, [size, 1])).div(deviations);
  if (dtype !== "complex64") return cast(ratios.clip(-1, 1), dtype);
  const [re, im] = partsOf(ratios);
  return fromParts([re.clip(-1, 1), im.clip(-1, 1)]);
}
