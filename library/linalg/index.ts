export * from "./factorizations.ts";
export * from "./least-squares.ts";
export * from "./norms.ts";
export * from "./products.ts";
export { type EighOptions, eigh, eigvalsh, type HermitianOptions, type SvdOptions, svd, svdvals } from "./spectra.ts";
export {
  choSolve,
  det,
  inv,
  type SlogdetOptions,
  type SolveTriangularOptions,
  slogdet,
  solve,
  solveTriangular,
} from "./systems.ts";
