import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkChoice, checkFlag, checkOptions } from "../core/arguments.ts";
import { promote } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { agree, commonShape, mayEqual } from "../primitives/views.ts";
import { determinant, logDeterminant } from "./algorithms/determinant.ts";
import { invert, solveSquare } from "./algorithms/lu.ts";
import { adjoint, asColumn, asScalar, asVector, batchOf, heightOf, transposed } from "./algorithms/matrices.ts";
import { solveLower, solveUpper } from "./algorithms/triangular.ts";
import { checkSquare, routine, toSquare } from "./operands.ts";

/** Checks the two sides of `a x = b`, and calls `solver` with `b` as matrices. */
function solving(caller: string, a: Tensor, b: Tensor, isVector: boolean, solver: (a: Tensor, b: Tensor) => Tensor) {
  const [left, right] = [checkSquare(caller, a), isVector ? asColumn(b) : b];
  if (right.ndim < 2 || !mayEqual(heightOf(left), heightOf(right))) {
    shapeMismatch(caller, "b to have as many rows as a", [a.shape, b.shape]);
  }
  commonShape(caller, [batchOf(left), batchOf(right)]);
  const [square, sides] = agree(left, [left.ndim - 2], right, [right.ndim - 2]);
  const x = solver(checkSquare(caller, square), sides);
  return isVector ? asVector(x) : x;
}

const runSolve = routine(solveSquare);

/** The `x` with `a x = b`, where `b` is one vector, or matrices. A singular `a` gives infinities or NaN. */
export function solve(a: TensorLike, b: TensorLike): Tensor {
  const [left, right] = promote("linalg.solve", [a, b], "float");
  return solving("linalg.solve", left, right, right.ndim === 1, runSolve);
}

export interface SolveTriangularOptions {
  /** Solves with `a` (0 or `"N"`, the default), its transpose (1 or `"T"`) or its conjugate transpose (2 or `"C"`). */
  readonly trans?: 0 | 1 | 2 | "N" | "T" | "C";
  /** Reads the lower triangle of `a`. The default is the upper one. */
  readonly lower?: boolean;
  /** Takes the diagonal to be ones, without reading it. */
  readonly unitDiagonal?: boolean;
}

const runTriangular = routine((a: Tensor, b: Tensor, trans: string, lower: boolean, unitDiagonal: boolean) => {
  if (trans === "N") return (lower ? solveLower : solveUpper)(a, b, unitDiagonal);
  return (lower ? solveUpper : solveLower)(trans === "T" ? transposed(a) : adjoint(a), b, unitDiagonal);
});

/** The `x` with `a x = b` for a triangular `a`. A `b` with one axis fewer than `a` holds vectors. */
export function solveTriangular(a: TensorLike, b: TensorLike, options?: SolveTriangularOptions): Tensor {
  const caller = "linalg.solveTriangular";
  const settings = checkOptions(caller, options, ["trans", "lower", "unitDiagonal"]);
  const { trans = "N", lower = false, unitDiagonal = false } = settings;
  const forms = ["N", "T", "C"];
  const form = checkChoice(caller, "option trans", typeof trans === "number" ? (forms[trans] ?? trans) : trans, forms);
  const flags = [checkFlag(caller, "lower", lower), checkFlag(caller, "unitDiagonal", unitDiagonal)] as const;
  const [left, right] = promote(caller, [a, b], "float");
  const isVector = right.ndim === 1 || right.ndim === left.ndim - 1;
  return solving(caller, left, right, isVector, (x, y) => runTriangular(x, y, form, ...flags));
}

export const runInv = routine(invert);

/** The inverse of a square matrix. A singular one gives infinities or NaN. */
export const inv = (a: TensorLike): Tensor => runInv(toSquare("linalg.inv", a));

const runDet = routine((a: Tensor) => asScalar(determinant(a)));

/** The determinant of a square matrix. */
export const det = (a: TensorLike): Tensor => runDet(toSquare("linalg.det", a));

export interface SlogdetOptions {
  /** The factorisation to use. The default is `"lu"`. */
  readonly method?: "lu" | "qr" | null;
}

const runSlogdet = routine((a: Tensor, method: string) => logDeterminant(a, method).map(asScalar));

/** `[sign, logabsdet]`: the sign of the determinant and the logarithm of its size, which are 0 and -∞ if it is zero. */
export function slogdet(a: TensorLike, options?: SlogdetOptions): [sign: Tensor, logabsdet: Tensor] {
  const caller = "linalg.slogdet";
  const method = checkChoice(caller, "method", checkOptions(caller, options, ["method"]).method ?? "lu", ["lu", "qr"]);
  return runSlogdet(toSquare(caller, a), method) as [Tensor, Tensor];
}
