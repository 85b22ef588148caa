export * from "./choice.ts";
export * from "./continuous.ts";
export * from "./discrete.ts";
export * from "./gamma.ts";
export * from "./keys.ts";
export * from "./multivariate-normal.ts";
export * from "./poisson.ts";
export { type PermutationOptions, permutation } from "./shuffling.ts";
