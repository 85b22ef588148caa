import { maxDim } from "../../../compiler/ir/dim.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor } from "../../core/tensor.ts";
import { stopGradient } from "../../lax/elementwise.ts";
import { op } from "../../primitives/pointwise.ts";
import {
  adjoint,
  divideByReal,
  heightOf,
  multiplyByReal,
  reduceColumns,
  safeDivisor,
  select,
  transposed,
  widthOf,
} from "./matrices.ts";
import { withJvpRule } from "./rules.ts";
import { limitsOf } from "./scaling.ts";

// The pseudo-inverse is smooth where singular values repeat, although the singular vectors are not. So its derivative
// is written in terms of the matrix, and the tangents of the vectors are never read.

/** A matrix with its reduced SVD. `kept` is a bool column that says which of the values are inverted. */
export interface TruncatedSvd {
  readonly a: Tensor;
  readonly u: Tensor;
  readonly values: Tensor;
  readonly v: Tensor;
  readonly kept: Tensor;
}

const reciprocalsOf = ({ values, kept }: TruncatedSvd): Tensor => select(kept, safeDivisor(values).reciprocal(), 0);

/** Returns the term that the rule of Golub and Pereyra lacks when the dropped singular values are not zero. */
function truncationTangent(svd: TruncatedSvd, da: Tensor): Tensor {
  const { a, kept } = svd;
  // If the dropped values are only rounding error, this term is zero, and a second derivative must not go through the
  // vectors.
  const rounding = toTensor("linalg", maxDim(heightOf(a), widthOf(a)), svd.values.dtype).mul(limitsOf(a.dtype).epsilon);
  const matters = reduceColumns("max", select(kept, 0, svd.values)).greater(
    reduceColumns("max", svd.values).mul(rounding),
  );
  const [u, values, v] = [svd.u, svd.values, svd.v].map((x) => select(matters, x, stopGradient(x)));

  // Each pair of a kept and a dropped value adds one entry.
  const mixed = kept.notEqual(transposed(kept));
  const large = select(mixed, op("max", values, transposed(values)), 1);
  const small = select(mixed, op("min", values, transposed(values)), 0);
  const ratio = small.div(large);
  const within = adjoint(u).matmul(da).matmul(v);
  const coupling = multiplyByReal(within.add(multiplyByReal(adjoint(within), ratio)), ratio);
  return v.matmul(divideByReal(divideByReal(coupling, large.sub(small)), large.add(small))).matmul(adjoint(u));
}

/** Returns the tangent of the pseudo-inverse `p`, by the rule of Golub and Pereyra. */
function inverseTangent(svd: TruncatedSvd, p: Tensor, da: Tensor): Tensor {
  const { a } = svd;
  const left = p.matmul(adjoint(p)).matmul(adjoint(da));
  const right = adjoint(da).matmul(adjoint(p)).matmul(p);
  const inside = left
    .matmul(a)
    .add(p.matmul(da))
    .matmul(p)
    .add(p.matmul(a.matmul(right)));
  return left.add(right).sub(inside).add(truncationTangent(svd, da));
}

export const pseudoInverse: (svd: TruncatedSvd) => Tensor = withJvpRule(
  "pinv",
  (svd: TruncatedSvd) => svd.v.matmul(reciprocalsOf(svd).mul(adjoint(svd.u))),
  ([svd], [{ a: da }]) => {
    const p = pseudoInverse(svd);
    return [p, inverseTangent(svd, p, da)];
  },
);

/** Returns `pseudoInverse(svd) b`. The factors are applied one at a time, which keeps the residual small. */
export const leastSquares: (svd: TruncatedSvd, b: Tensor) => Tensor = withJvpRule(
  "lstsq",
  (svd: TruncatedSvd, b: Tensor) => svd.v.matmul(reciprocalsOf(svd).mul(adjoint(svd.u).matmul(b))),
  ([svd, b], [{ a: da }, db]) => {
    const p = pseudoInverse(svd);
    return [leastSquares(svd, b), inverseTangent(svd, p, da).matmul(b).add(p.matmul(db))];
  },
);
