import { axesOf } from "../../../compiler/ir/types.ts";
import type { Tensor } from "../../core/tensor.ts";
import { whileLoop } from "../../lax/control/loops.ts";
import { argsort } from "../../np/sorting/sort.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { reduce } from "../../primitives/reduce.ts";
import {
  abs1,
  absSquared,
  countedLoop,
  divideByReal,
  heightOf,
  multiplyByReal,
  rowIndices,
  safeDivisor,
  select,
  takeRows,
} from "./matrices.ts";

// Jacobi's method, for eigenvalues and for singular values. In round r, row i is paired with row (r - i) mod n. Those
// pairs are disjoint, so a round is a few operations on whole matrices, and a sweep of n rounds meets every pair once.

// Convergence is quadratic, and takes about 10 sweeps. The limit only guarantees termination.
const MAX_SWEEPS = 60;

/** One round of plane rotations: for each row, its partner row and the coefficients. */
export interface JacobiRound {
  readonly partners: Tensor;
  readonly tangent: Tensor;
  readonly sine: Tensor;
  /** `1 - cosine`. */
  readonly versine: Tensor;
}

/** Returns the smaller of the rotations that zero `coupling`, the off-diagonal entry of each Hermitian 2 × 2 block. */
export function rotationFor(partners: Tensor, diagonal: Tensor, coupling: Tensor): JacobiRound {
  const gap = takeRows(diagonal, partners).sub(diagonal).mul(0.5);
  const size = safeDivisor(op("max", gap.abs(), abs1(coupling)));
  const x = gap.abs().div(size);
  const y = divideByReal(coupling, size);
  const slope = divideByReal(y, safeDivisor(x.add(x.square().add(absSquared(y)).sqrt())));
  const forward = select(gap.equal(0), rowIndices(partners).less(partners), gap.greater(0));
  const tangent = select(forward, slope, slope.neg());
  const secant = absSquared(tangent).add(1).sqrt();
  return {
    partners,
    tangent,
    sine: divideByReal(tangent, secant),
    versine: absSquared(tangent).div(secant.mul(secant.add(1))),
  };
}

/**
 * The rotation is written as a correction to `x`, because a cosine that rounds to 1 would make the rows grow each
 * round.
 */
export const rotateRows = (x: Tensor, { partners, sine, versine }: JacobiRound): Tensor =>
  x.sub(sine.mul(takeRows(x, partners)).add(multiplyByReal(x, versine)));

/** Sweeps until one changes nothing. `round` returns the next state, and for each row whether it was rotated. */
export function sweep(
  initial: readonly Tensor[],
  round: (partners: Tensor, state: readonly Tensor[]) => { next: Tensor[]; rotated: Tensor },
): readonly Tensor[] {
  const n = heightOf(initial[0]);
  if (n === 1 || initial[0].shape.includes(0)) return initial;
  const once = (state: readonly Tensor[]): Tensor[] =>
    countedLoop<Tensor[]>(n, [filled([], 0, "bool"), ...state], (r, [changed, ...current]) => {
      const difference = r.sub(rowIndices(current[0]));
      const { next, rotated } = round(select(difference.less(0), difference.add(n), difference), current);
      return [op("or", changed, reduce("max", rotated, axesOf(rotated.shape))), ...next];
    });
  const start: Tensor[] = [filled([], 0, "int32"), filled([], 1, "bool"), ...initial];
  return whileLoop(
    ([count, changed]) => op("and", changed, count.less(MAX_SWEEPS)),
    ([count, , ...state]) => [count.add(1), ...once(state)],
    start,
  ).slice(2);
}

/** Sorts a column of `values`, and reorders `rows` to match. */
export function sortByValues(values: Tensor, rows: Tensor, descending: boolean): [values: Tensor, rows: Tensor] {
  const order = argsort(values, { axis: -2, descending });
  return [takeRows(values, order), takeRows(rows, order)];
}
