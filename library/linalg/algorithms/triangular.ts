import { range } from "../../../compiler/ir/types.ts";
import type { SolveForm } from "../../../compiler/ops/primitives/composite/linalg.ts";
import type { Tensor } from "../../core/tensor.ts";
import { tril } from "../../np/creation/triangles.ts";
import { reverse } from "../../primitives/views.ts";
import { withKernel } from "./composites.ts";
import {
  broadcastBatch,
  countedLoop,
  diagonalOf,
  heightOf,
  identityFor,
  rowAt,
  widthOf,
  withRow,
  zerosFor,
} from "./matrices.ts";
import { withJvpRule } from "./rules.ts";

/** Forward substitution, one row at a time. Every op is linear in `b`, so the backward pass is its transpose. */
function substitute(a: Tensor, b: Tensor, unitDiagonal: boolean): Tensor {
  const below = tril(a, { k: -1 });
  const diagonal = diagonalOf(a);
  const right = broadcastBatch(a, b);
  return countedLoop(heightOf(a), [zerosFor(right, heightOf(b), widthOf(b))], (i, [x]) => {
    const rest = rowAt(right, i).sub(rowAt(below, i).matmul(x));
    return [withRow(x, i, unitDiagonal ? rest : rest.div(rowAt(diagonal, i)))] as const;
  })[0];
}

function solveByKernel(a: Tensor, b: Tensor, unitDiagonal: boolean): Tensor {
  const right = broadcastBatch(a, b);
  const form: SolveForm = { unitDiagonal, transposed: false, batchAxes: range(right.ndim - a.ndim, right.ndim - 2) };
  return withKernel("linalg.triangular_solve", [a, right], (l, y) => [substitute(l, y, unitDiagonal)], form)[0];
}

/** Solves `a x = b`, reading only the lower triangle of `a`. */
export const solveLower: typeof substitute = withJvpRule(
  "triangular_solve",
  solveByKernel,
  ([a, b, unitDiagonal], [da, db]) => {
    const x = solveLower(a, b, unitDiagonal);
    return [x, solveLower(a, db.sub(tril(da, { k: unitDiagonal ? -1 : 0 }).matmul(x)), unitDiagonal)];
  },
);

/** Solves `a x = b`, reading only the upper triangle of `a`. Reversing the unknowns turns it into a lower triangle. */
export function solveUpper(a: Tensor, b: Tensor, unitDiagonal: boolean): Tensor {
  const reverseRows = (x: Tensor): Tensor => reverse(x, [x.ndim - 2]);
  return reverseRows(solveLower(reverse(a, [a.ndim - 2, a.ndim - 1]), reverseRows(b), unitDiagonal));
}

export const invertLower = (a: Tensor, unitDiagonal = false): Tensor =>
  solveLower(a, identityFor(a, heightOf(a)), unitDiagonal);

export const invertUpper = (a: Tensor): Tensor => solveUpper(a, identityFor(a, heightOf(a)), false);
