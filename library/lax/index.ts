export * from "./bits.ts";
export * from "./convolution.ts";
export * from "./elementwise.ts";
export * from "./layout.ts";
export * from "./products.ts";
