import { estimateDim } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkInteger, checkList, checkOptions, type NoOptions } from "../core/arguments.ts";
import { cast, promote, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { toWorkingDType } from "../primitives/reduce.ts";
import { mayEqual } from "../primitives/views.ts";
import { heightOf, identityFor, transposed } from "./algorithms/matrices.ts";
import { checkMatrices, checkSquare, toSquare } from "./operands.ts";
import { runInv } from "./systems.ts";

/** Raises a square matrix to an integer power, by repeated squaring. A negative power uses the inverse. */
export function matrixPower(a: TensorLike, n: number): Tensor {
  const caller = "linalg.matrixPower";
  const exponent = checkInteger(caller, "exponent", n);
  const base = exponent < 0 ? toSquare(caller, a) : checkSquare(caller, toTensor(caller, a));
  let square = exponent < 0 ? runInv(toWorkingDType(base)) : toWorkingDType(base);
  let result: Tensor | undefined;
  for (let rest = Math.abs(exponent); rest > 0; rest = Math.floor(rest / 2)) {
    if (rest % 2 === 1) result = result ? result.matmul(square) : square;
    if (rest > 1) square = square.matmul(square);
  }
  return cast(result ?? identityFor(square, heightOf(square)), base.dtype);
}

/** Returns `x` with its last two axes exchanged. */
export const matrixTranspose = (x: TensorLike): Tensor =>
  transposed(checkMatrices("linalg.matrixTranspose", toTensor("linalg.matrixTranspose", x)));

/**
 * Solves the matrix chain problem: for each range of factors, where to split it for the fewest multiplications. Factor
 * i is `sizes[i] × sizes[i + 1]`.
 */
function cheapestSplits(sizes: readonly number[]): number[][] {
  const count = sizes.length - 1;
  const newTable = (): number[][] => Array.from({ length: count }, () => Array<number>(count).fill(0));
  const costs = newTable();
  const splits = newTable();
  for (let first = count - 2; first >= 0; first--) {
    for (let last = first + 1; last < count; last++) {
      costs[first][last] = Infinity;
      for (let split = first; split < last; split++) {
        const cost = costs[first][split] + costs[split + 1][last] + sizes[first] * sizes[split + 1] * sizes[last + 1];
        if (cost < costs[first][last]) {
          costs[first][last] = cost;
          splits[first][last] = split;
        }
      }
    }
  }
  return splits;
}

/** Returns the product of two or more matrices, in the cheapest order. The first and the last may be vectors. */
export function multiDot(arrays: readonly TensorLike[], options?: NoOptions): Tensor {
  const caller = "linalg.multiDot";
  checkOptions(caller, options, []);
  const given = checkList(caller, "arrays", arrays) as TensorLike[];
  if (given.length < 2) fail("invalid-argument", `${caller} needs two or more arrays, but got ${given.length}.`);
  const factors = promote(caller, given);
  const shapes = factors.map((factor) => factor.type.shape);
  const end = factors.length - 1;
  const fits = (i: number): boolean =>
    (shapes[i].length === 2 || (shapes[i].length === 1 && (i === 0 || i === end))) &&
    (i === 0 || mayEqual(shapes[i - 1][shapes[i - 1].length - 1], shapes[i][0]));
  if (!shapes.every((_, i) => fits(i))) shapeMismatch(caller, "a chain of matrices whose inner sizes agree", shapes);
  const sizes = [shapes[0].at(-2) ?? 1, ...shapes.slice(1).map(([height]) => height), shapes[end][1] ?? 1];
  const splits = cheapestSplits(sizes.map(estimateDim));
  const product = (first: number, last: number): Tensor =>
    first === last
      ? toWorkingDType(factors[first])
      : product(first, splits[first][last]).matmul(product(splits[first][last] + 1, last));
  return cast(product(0, end), factors[0].dtype);
}
