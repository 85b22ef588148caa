import { provablyAtMost } from "../../compiler/ir/dim.ts";
import { checkChoice, checkFlag, checkOptions } from "../core/arguments.ts";
import { cast } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { choleskyFactor } from "./algorithms/cholesky.ts";
import { lowerOf, luFactors, upperOf } from "./algorithms/lu.ts";
import {
  adjoint,
  asVector,
  heightOf,
  hermitianPart,
  isComplex,
  rowIndices,
  transposed,
  widthOf,
} from "./algorithms/matrices.ts";
import { completeQr, rawQr, reducedQr } from "./algorithms/qr.ts";
import { linalgFunction, toMatrices, toSquare } from "./operands.ts";

export interface CholeskyOptions {
  /** Returns the upper factor, which is the conjugate transpose of the lower one. */
  readonly upper?: boolean;
  /** Whether `a` is first averaged with its conjugate transpose, as it is by default. Otherwise one triangle is read. */
  readonly symmetrizeInput?: boolean;
}

const runCholesky = linalgFunction((a: Tensor, upper: boolean, symmetrize: boolean) => {
  const lower = choleskyFactor(symmetrize ? hermitianPart(a) : a);
  return upper ? adjoint(lower) : lower;
});

/** Returns the Cholesky factor: the lower triangular `l` with `l lᴴ = a`. It is NaN unless `a` is positive definite. */
export function cholesky(a: TensorLike, options?: CholeskyOptions): Tensor {
  const caller = "linalg.cholesky";
  const { upper = false, symmetrizeInput = true } = checkOptions(caller, options, ["upper", "symmetrizeInput"]);
  const symmetrize = checkFlag(caller, "symmetrizeInput", symmetrizeInput);
  return runCholesky(toSquare(caller, a), checkFlag(caller, "upper", upper), symmetrize);
}

export interface LuOptions {
  /** Returns `[p l, u]` in place of `[p, l, u]`. */
  readonly permuteL?: boolean;
}

const runLu = linalgFunction((a: Tensor, permuteL: boolean) => {
  const [packed, order] = luFactors(a);
  const p = cast(rowIndices(a).equal(transposed(order)), isComplex(a) ? "float32" : a.dtype);
  return permuteL ? [p.matmul(lowerOf(packed)), upperOf(packed)] : [p, lowerOf(packed), upperOf(packed)];
});

/**
 * Returns `[p, l, u]` with `p l u = a`: a permutation, a lower triangle with a unit diagonal, and an upper triangle.
 */
export function lu(a: TensorLike, options?: LuOptions): Tensor[] {
  const { permuteL = false } = checkOptions("linalg.lu", options, ["permuteL"]);
  return runLu(toMatrices("linalg.lu", a), checkFlag("linalg.lu", "permuteL", permuteL));
}

const QR_MODES = ["reduced", "complete", "r", "raw"] as const;

export interface QrOptions {
  /** `"reduced"`, the default; `"complete"` for a square `q`; `"r"` for `r` alone; `"raw"` for LAPACK's `[h, tau]`. */
  readonly mode?: (typeof QR_MODES)[number];
}

const runQr = linalgFunction((a: Tensor, mode: string) => {
  if (mode === "raw") {
    const [packed, scales] = rawQr(a);
    return [transposed(packed), asVector(scales)];
  }
  if (mode === "complete" && !provablyAtMost(heightOf(a), widthOf(a))) return completeQr(a);
  return mode === "r" ? reducedQr(a)[1] : reducedQr(a);
});

/** Returns `[q, r]` with `q r = a`, where `q` has orthonormal columns and `r` is upper triangular. */
export function qr(a: TensorLike, options: { readonly mode: "r" }): Tensor;
export function qr(a: TensorLike, options?: { readonly mode?: "reduced" | "complete" | "raw" }): [q: Tensor, r: Tensor];
export function qr(a: TensorLike, options?: QrOptions): Tensor | [q: Tensor, r: Tensor];
export function qr(a: TensorLike, options?: QrOptions): Tensor | Tensor[] {
  const { mode = "reduced" } = checkOptions("linalg.qr", options, ["mode"]);
  return runQr(toMatrices("linalg.qr", a), checkChoice("linalg.qr", "mode", mode, QR_MODES));
}
