import { productOf } from "../../../compiler/ir/dim.ts";
import { type DType, workingDType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkDType, checkFlag, checkOptions } from "../../core/arguments.ts";
import { apply } from "../../core/dispatch.ts";
import { cast, resultType, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { fromParts, partsOf } from "../../primitives/complex-arithmetic.ts";
import { checkKind, toScalar } from "../../primitives/pointwise.ts";
import { reduce } from "../../primitives/reduce.ts";
import { iota, join, mayEqual, mayMatch, reshape, transpose } from "../../primitives/views.ts";
import { conj } from "../elementwise/complex.ts";

export interface CorrcoefOptions {
  /** Additional variables, laid out like the first argument. */
  readonly y?: TensorLike;
  /** Whether each row is a variable and each column an observation. The default is true. */
  readonly rowvar?: boolean;
  /** The dtype of the result, a float. */
  readonly dtype?: DType;
}

export interface CovOptions extends CorrcoefOptions {
  /** Divides by the number of observations `n` instead of `n - 1`. */
  readonly bias?: boolean;
  /** The divisor is the number of observations minus `ddof`. It overrides `bias`. */
  readonly ddof?: TensorLike;
  /** How often each observation was made, as integers. */
  readonly fweights?: TensorLike;
  /** The importance of each observation. */
  readonly aweights?: TensorLike;
}

/** Returns the covariance matrix in the working dtype, and the dtype to round it to. */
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
  const x = join(groups, 0);
  if (fweights !== undefined && resultType(caller, [fweights], "integer").includes("float"))
    fail("dtype-mismatch", `The option fweights of ${caller} must hold integers. Use aweights for fractions.`);
  const [frequency, importance] = [fweights, aweights].map((weights) => {
    const w = weights === undefined ? undefined : toTensor(caller, weights, x.dtype);
    if (w && !mayMatch(w.type.shape, [count]))
      shapeMismatch(caller, "a weight for each observation", [x.shape, w.shape]);
    return w && cast(w.abs(), x.dtype);
  });
  const w = frequency && importance ? frequency.mul(importance) : (frequency ?? importance);
  const weighted = (values: Tensor): Tensor => (w ? values.mul(w) : values);
  const total = w ? reduce("sum", w, [0]) : toTensor(caller, count, x.dtype);
  const correction = toScalar(caller, "ddof", ddof ?? (checkFlag(caller, "bias", bias) ? 0 : 1), x.dtype);
  const degreesOfFreedom = total.sub(
    importance ? correction.mul(reduce("sum", weighted(importance), [0])).div(total) : correction,
  );
  const centred = x.sub(reshape(reduce("sum", weighted(x), [1]).div(total), [x.type.shape[0], 1]));
  return [centred.matmul(conj(weighted(centred)).T).div(degreesOfFreedom), dtype];
}

const squeezed = (matrix: Tensor): Tensor => (matrix.type.shape[0] === 1 ? reshape(matrix, []) : matrix);

/** Returns the covariance of each pair of variables, or a scalar for one variable. */
export function cov(m: TensorLike, options?: CovOptions): Tensor {
  const settings = checkOptions("np.cov", options, ["y", "rowvar", "bias", "ddof", "fweights", "aweights", "dtype"]);
  const [matrix, dtype] = covariance("np.cov", m, settings);
  return cast(squeezed(matrix), dtype);
}

/** Returns Pearson's correlation of each pair of variables, from -1 to 1. */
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
