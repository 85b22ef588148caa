import { productOf } from "../../compiler/ir/dim.ts";
import { type DType, workingDType } from "../../compiler/ir/dtype.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkChoice, checkOptions, checkShape } from "../core/arguments.ts";
import { cast, resultType, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { cholesky, eigh, svd } from "../linalg/index.ts";
import { einsum, expandDims } from "../np/index.ts";
import { op } from "../primitives/pointwise.ts";
import { commonShape, mayMatch } from "../primitives/views.ts";
import { jitWhenLarge } from "../transforms/large-calls.ts";
import { normal, type SampleOptions } from "./continuous.ts";
import { checkSampleType, FLOAT_TYPES } from "./sampling.ts";
import { checkKey } from "./threefry.ts";

export interface MultivariateNormalOptions extends SampleOptions {
  /**
   * How the covariance is factored. "cholesky", the default, gives NaN for a singular covariance; the others accept
   * one.
   */
  readonly method?: "cholesky" | "eigh" | "svd";
}

/**
 * Rounding can make the eigenvalues of a singular covariance slightly negative, so those count as 0. A clearly negative
 * one gives NaN.
 */
function scaledColumns(vectors: Tensor, variances: Tensor): Tensor {
  const noise = variances
    .abs()
    .max(-1, { keepdims: true })
    .mul(variances.dtype === "float64" ? -1e-13 : -1e-5);
  return vectors.mul(expandDims(op("select", variances.less(noise), variances, op("max", variances, 0)).sqrt(), -2));
}

/** Each returns a factor `f` for which `f fᵀ` is the covariance. */
const FACTORS = {
  cholesky: (cov: Tensor) => cholesky(cov),
  eigh: (cov: Tensor) => {
    const [values, vectors] = eigh(cov);
    return scaledColumns(vectors, values);
  },
  svd: (cov: Tensor) => {
    const [vectors, values] = svd(cov);
    return scaledColumns(vectors, values);
  },
};

const correlated = jitWhenLarge(
  ({ key, mean, factor }: Record<string, Tensor>, { shape, dtype }: { shape: Shape; dtype: DType }) =>
    cast(einsum("...j,...ij->...i", normal(key, { shape, dtype: mean.dtype }), factor).add(mean), dtype),
);

/**
 * Draws normal vectors with a `mean` of `[..., n]` and a covariance `cov` of `[..., n, n]`. `shape` does not include
 * their last axis.
 */
export function multivariateNormal(
  key: TensorLike,
  mean: TensorLike,
  cov: TensorLike,
  options?: MultivariateNormalOptions,
): Tensor {
  const caller = "random.multivariateNormal";
  const checked = checkKey(caller, key);
  const settings = checkOptions(caller, options, ["shape", "dtype", "method"]);
  const { shape, dtype = resultType(caller, [mean, cov], "float"), method = "cholesky" } = settings;
  const factorOf = FACTORS[checkChoice(caller, "method", method, ["cholesky", "eigh", "svd"])];
  const wide = workingDType(checkSampleType(caller, dtype, FLOAT_TYPES));
  const centre = toTensor(caller, mean, wide);
  const covariance = toTensor(caller, cov, wide);
  const shapes = [centre.type.shape, covariance.type.shape];
  const vector = shapes[0].slice(-1);
  if (centre.ndim === 0 || !mayMatch(shapes[1].slice(-2), [...vector, ...vector])) {
    shapeMismatch(caller, "a mean of [..., n] and a covariance of [..., n, n]", shapes);
  }
  const own = commonShape(caller, [shapes[0].slice(0, -1), shapes[1].slice(0, -2)]);
  const batch = shape === undefined || shape === null ? own : checkShape(caller, shape);
  if (!mayMatch(commonShape(caller, [own, batch]), batch)) {
    shapeMismatch(caller, "a shape to which the leading axes of the mean and the covariance broadcast", [batch, own]);
  }
  const sizes = [...batch, ...vector];
  return correlated(
    productOf(sizes),
    { key: checked, mean: centre, factor: factorOf(covariance) },
    { shape: sizes, dtype },
  );
}
