export * from "./associative-scan.ts";
export * from "./bit-counts.ts";
export * from "./bits.ts";
export * from "./complex.ts";
export * from "./control/branches.ts";
export * from "./control/loops.ts";
export * from "./cumulative.ts";
export * from "./dynamic-slices.ts";
export * from "./elementwise.ts";
export * from "./layout.ts";
export type { ConvDimensionNumbers } from "./products/conv-layouts.ts";
export {
  type ConvOptions,
  type ConvTransposeOptions,
  conv,
  convGeneralDilated,
  convTranspose,
} from "./products/convolution.ts";
export * from "./products/dot.ts";
export type { Precision, ProductOptions } from "./products/options.ts";
export * from "./reduce.ts";
export * from "./sorting.ts";
