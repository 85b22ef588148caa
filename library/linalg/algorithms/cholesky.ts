import { expectingNaN } from "../../../compiler/ir/location.ts";
import type { Tensor } from "../../core/tensor.ts";
import { tril } from "../../np/creation/triangles.ts";
import { real } from "../../np/elementwise/complex.ts";
import { withKernel } from "./composites.ts";
import {
  adjoint,
  columnAt,
  columnIndices,
  countedLoop,
  diagonalOf,
  divideByReal,
  heightOf,
  onDiagonal,
  orNaN,
  reduceColumns,
  rowAt,
  select,
  withRow,
  zerosFor,
} from "./matrices.ts";
import { withJvpRule } from "./rules.ts";
import { solveLower } from "./triangular.ts";

/** Builds the transpose of the factor, so that each step reads and writes whole rows. */
function factor(a: Tensor): Tensor {
  const n = heightOf(a);
  const [upper] = countedLoop(n, [zerosFor(a, n, n)], (j, [done]) => {
    const rest = rowAt(adjoint(a), j).sub(adjoint(columnAt(done, j)).matmul(done));
    const root = real(columnAt(rest, j)).sqrt();
    const columns = columnIndices(a);
    return [
      withRow(done, j, select(columns.greater(j), divideByReal(rest, root), select(columns.equal(j), root, 0))),
    ] as const;
  });
  return tril(orNaN(reduceColumns("min", diagonalOf(real(upper)).greater(0)), adjoint(upper)));
}

/** Returns the lower factor, from the lower triangle of `a`. It is NaN unless `a` is positive definite. */
export const choleskyFactor: typeof factor = withJvpRule(
  "cholesky",
  (a: Tensor) => expectingNaN(() => withKernel("linalg.cholesky", [a], (x) => [factor(x)])[0]),
  ([a], [da]) => {
    const l = choleskyFactor(a);
    const whitened = adjoint(solveLower(l, adjoint(solveLower(l, da, false)), false));
    return [l, l.matmul(select(onDiagonal(a), whitened.mul(0.5), tril(whitened)))];
  },
);
