export * from "./bits.ts";
export * from "./control/branches.ts";
export * from "./control/dynamic-slices.ts";
export * from "./control/loops.ts";
export * from "./convolution.ts";
export * from "./elementwise.ts";
export * from "./layout.ts";
export * from "./products.ts";
