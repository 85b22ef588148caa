export { tanh } from "../np/elementwise/transcendental.ts";
export * from "./activations.ts";
export * from "./attention.ts";
export * from "./glu.ts";
export * from "./logsumexp.ts";
export * from "./normalization.ts";
export * from "./one-hot.ts";
export * from "./pooling.ts";
export * from "./softmax.ts";
