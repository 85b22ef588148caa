import { fail } from "../../compiler/ir/location.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkChoice, checkFlag, checkOptions, describe } from "../core/arguments.ts";
import { promote } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { commonShape, mayEqual, unifyAxes } from "../primitives/views.ts";
import { determinant, logDeterminant } from "./algorithms/determinant.ts";
import { invert, solveSquare } from "./algorithms/lu.ts";
import { adjoint, asColumn, asScalar, asVector, batchOf, heightOf, transposed } from "./algorithms/matrices.ts";
import { solveLower, solveUpper } from "./algorithms/triangular.ts";
import { checkSquare, linalgFunction, toSquare } from "./operands.ts";

/** Checks the two sides of `a x = b`, and calls `solver` with `b` as matrices. */
function solveChecked(
  caller: string,
  a: Tensor,
  b: Tensor,
  isVector: boolean,
  solver: (a: Tensor, b: Tensor) => Tensor,
) {
  const left = checkSquare(caller, a);
  const right = isVector ? asColumn(b) : b;
  if (right.ndim < 2 || !mayEqual(heightOf(left), heightOf(right))) {
    shapeMismatch(caller, "b to have as many rows as a", [a.shape, b.shape]);
  }
  commonShape(caller, [batchOf(left), batchOf(right)]);
  const [square, sides] = unifyAxes(left, [left.ndim - 2], right, [right.ndim - 2]);
  const x = solver(checkSquare(caller, square), sides);
  return isVector ? asVector(x) : x;
}

const holdsVectors = (a: Tensor, b: Tensor): boolean => b.ndim === 1 || b.ndim === a.ndim - 1;

const runSolve = linalgFunction(solveSquare);

/** Solves `a x = b`, where `b` is one vector, or matrices. A singular `a` gives infinities or NaN. */
export function solve(a: TensorLike, b: TensorLike): Tensor {
  const [left, right] = promote("linalg.solve", [a, b], "float");
  return solveChecked("linalg.solve", left, right, right.ndim === 1, runSolve);
}

export interface SolveTriangularOptions {
  /** Solves with `a` (0 or `"N"`, the default), its transpose (1 or `"T"`) or its conjugate transpose (2 or `"C"`). */
  readonly trans?: 0 | 1 | 2 | "N" | "T" | "C";
  /** Reads the lower triangle of `a`. The default is the upper one. */
  readonly lower?: boolean;
  /** Assumes that the diagonal is all ones, without reading it. */
  readonly unitDiagonal?: boolean;
}

const runTriangular = linalgFunction((a: Tensor, b: Tensor, trans: string, lower: boolean, unitDiagonal: boolean) => {
  if (trans === "N") return (lower ? solveLower : solveUpper)(a, b, unitDiagonal);
  return (lower ? solveUpper : solveLower)(trans === "T" ? transposed(a) : adjoint(a), b, unitDiagonal);
});

/** Solves `a x = b` for a triangular `a`. A `b` with one axis fewer than `a` holds vectors. */
export function solveTriangular(a: TensorLike, b: TensorLike, options?: SolveTriangularOptions): Tensor {
  const caller = "linalg.solveTriangular";
  const settings = checkOptions(caller, options, ["trans", "lower", "unitDiagonal"]);
  const { trans = "N", lower = false, unitDiagonal = false } = settings;
  const forms = ["N", "T", "C"];
  const form = checkChoice(caller, "option trans", typeof trans === "number" ? (forms[trans] ?? trans) : trans, forms);
  const flags = [checkFlag(caller, "lower", lower), checkFlag(caller, "unitDiagonal", unitDiagonal)] as const;
  const [left, right] = promote(caller, [a, b], "float");
  return solveChecked(caller, left, right, holdsVectors(left, right), (x, y) => runTriangular(x, y, form, ...flags));
}

const runChoSolve = linalgFunction((c: Tensor, b: Tensor, lower: boolean) => {
  const l = lower ? c : adjoint(c);
  return solveUpper(adjoint(l), solveLower(l, b, false), false);
});

/**
 * Solves `a x = b`, given `[c, lower]`: a Cholesky factor of `a`, and whether it is the lower one. Only that triangle
 * of `c` is read. A `b` with one axis fewer than `c` holds vectors.
 */
export function choSolve(cAndLower: readonly [c: TensorLike, lower: boolean], b: TensorLike): Tensor {
  const caller = "linalg.choSolve";
  if (!Array.isArray(cAndLower) || cAndLower.length !== 2 || typeof cAndLower[1] !== "boolean") {
    const expected = "a factor and whether it is the lower one, such as [linalg.cholesky(a), true]";
    fail("invalid-argument", `The first argument of ${caller} must be ${expected}, but is ${describe(cAndLower)}.`);
  }
  const [c, lower] = cAndLower;
  const [left, right] = promote(caller, [c, b], "float");
  return solveChecked(caller, left, right, holdsVectors(left, right), (x, y) => runChoSolve(x, y, lower));
}

export const runInv = linalgFunction(invert);

/** Returns the inverse of a square matrix. A singular one gives infinities or NaN. */
export const inv = (a: TensorLike): Tensor => runInv(toSquare("linalg.inv", a));

const runDet = linalgFunction((a: Tensor) => asScalar(determinant(a)));

/** Returns the determinant of a square matrix. */
export const det = (a: TensorLike): Tensor => runDet(toSquare("linalg.det", a));

export interface SlogdetOptions {
  /** The factorisation to use. The default is `"lu"`. */
  readonly method?: "lu" | "qr" | null;
}

const runSlogdet = linalgFunction((a: Tensor, method: string) => logDeterminant(a, method).map(asScalar));

/**
 * Returns `[sign, logabsdet]`: the sign of the determinant and the logarithm of its absolute value. They are 0 and -∞
 * for a singular matrix.
 */
export function slogdet(a: TensorLike, options?: SlogdetOptions): [sign: Tensor, logabsdet: Tensor] {
  const caller = "linalg.slogdet";
  const method = checkChoice(caller, "method", checkOptions(caller, options, ["method"]).method ?? "lu", ["lu", "qr"]);
  return runSlogdet(toSquare(caller, a), method) as [Tensor, Tensor];
}
