import { fail } from "../../compiler/ir/location.ts";
import { checkChoice, checkFlag, checkList, checkOptions } from "../core/arguments.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { eigenSystem, eigenvalues } from "./algorithms/eigh.ts";
import {
  adjoint,
  asVector,
  columnIndices,
  diagonalLength,
  heightOf,
  hermitianPart,
  rowIndices,
  select,
  widthOf,
} from "./algorithms/matrices.ts";
import { fullSvd, reducedSvd, singularValues } from "./algorithms/svd.ts";
import { linalgFunction, toMatrices, toSquare } from "./operands.ts";

export interface EighOptions {
  /** Which triangle is read when `symmetrizeInput` is false: `"L"`, the default, or `"U"`. */
  readonly UPLO?: "L" | "U" | null;
  /** Whether `a` is first averaged with its conjugate transpose, as it is by default. */
  readonly symmetrizeInput?: boolean;
}

/** Returns which part of the input defines the symmetric matrix: "L", "U" or "both". */
function sourceOf(caller: string, options?: EighOptions): string {
  const { UPLO, symmetrizeInput = true } = checkOptions(caller, options, ["UPLO", "symmetrizeInput"]);
  const triangle = checkChoice(caller, "option UPLO", UPLO ?? "L", ["L", "U"]);
  return checkFlag(caller, "symmetrizeInput", symmetrizeInput) ? "both" : triangle;
}

function symmetricFrom(a: Tensor, source: string): Tensor {
  if (source === "both") return hermitianPart(a);
  const lower = source === "L" ? a : adjoint(a);
  return select(rowIndices(a).less(columnIndices(a)), adjoint(lower), lower);
}

const runEigh = linalgFunction((a: Tensor, source: string): [Tensor, Tensor] => {
  const [values, vectors] = eigenSystem(symmetricFrom(a, source));
  return [asVector(values), vectors];
});

/**
 * Returns `[values, vectors]` of a symmetric or Hermitian matrix: the eigenvalues in ascending order, and the
 * eigenvectors as columns.
 */
export const eigh = (a: TensorLike, options?: EighOptions): [values: Tensor, vectors: Tensor] =>
  runEigh(toSquare("linalg.eigh", a), sourceOf("linalg.eigh", options));

const runEigvalsh = linalgFunction((a: Tensor, source: string) => asVector(eigenvalues(symmetricFrom(a, source))));

/** Returns the eigenvalues of a symmetric or Hermitian matrix, in ascending order. */
export const eigvalsh = (a: TensorLike, options?: EighOptions): Tensor =>
  runEigvalsh(toSquare("linalg.eigvalsh", a), sourceOf("linalg.eigvalsh", options));

export interface HermitianOptions {
  /** Treats the matrix as Hermitian, by averaging it with its conjugate transpose. */
  readonly hermitian?: boolean;
}

/** Converts the argument of a function that has the option `hermitian`. */
export const toMaybeSymmetric = (caller: string, a: TensorLike, hermitian: unknown = false): Tensor =>
  checkFlag(caller, "hermitian", hermitian) ? hermitianPart(toSquare(caller, a)) : toMatrices(caller, a);

export interface SvdOptions extends HermitianOptions {
  /** Whether `u` and `vh` are square, as they are by default. Otherwise they have one vector for each value. */
  readonly fullMatrices?: boolean;
  /** With false, returns only the singular values. */
  readonly computeUv?: boolean;
  /** As in JAX on a CPU, this can only be the whole range, `[0, min(rows, columns)]`. */
  readonly subsetByIndex?: readonly [number, number] | null;
}

export const runSvdvals = linalgFunction((a: Tensor) => asVector(singularValues(a)));

const runSvd = linalgFunction((a: Tensor, full: boolean) => {
  const [u, values, v] = full && heightOf(a) !== widthOf(a) ? fullSvd(a) : reducedSvd(a);
  return [u, asVector(values), adjoint(v)];
});

/** Returns `[u, s, vh]` with `u diag(s) vh = a`, where the singular values `s` are in descending order. */
export function svd(a: TensorLike, options: SvdOptions & { readonly computeUv: false }): Tensor;
export function svd(
  a: TensorLike,
  options?: SvdOptions & { readonly computeUv?: true },
): [u: Tensor, s: Tensor, vh: Tensor];
export function svd(a: TensorLike, options?: SvdOptions): Tensor | [u: Tensor, s: Tensor, vh: Tensor];
export function svd(a: TensorLike, options?: SvdOptions): Tensor | Tensor[] {
  const caller = "linalg.svd";
  const settings = checkOptions(caller, options, ["fullMatrices", "computeUv", "hermitian", "subsetByIndex"]);
  const { fullMatrices = true, computeUv = true, hermitian, subsetByIndex } = settings;
  const x = toMaybeSymmetric(caller, a, hermitian);
  if (subsetByIndex != null) {
    const [first, end] = checkList(caller, "option subsetByIndex", subsetByIndex, 2);
    if (first !== 0 || end !== diagonalLength(x)) {
      fail("invalid-option", `The subsetByIndex of ${caller} must be [0, ${diagonalLength(x)}]. Slice the results.`);
    }
  }
  checkFlag(caller, "fullMatrices", fullMatrices);
  return checkFlag(caller, "computeUv", computeUv) ? runSvd(x, fullMatrices) : runSvdvals(x);
}

/** Returns the singular values, in descending order. */
export const svdvals = (x: TensorLike): Tensor => runSvdvals(toMatrices("linalg.svdvals", x));
