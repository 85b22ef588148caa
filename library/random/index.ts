export * from "./choice.ts";
export * from "./continuous.ts";
export * from "./discrete.ts";
export * from "./keys.ts";
export { type PermutationOptions, permutation } from "./shuffling.ts";
