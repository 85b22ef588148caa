export * from "./clipping.ts";
export * from "./combining.ts";
export { type AdamOptions, type RmsOptions, scaleByAdam, scaleByRms, scaleByStddev, trace } from "./moments.ts";
export * from "./optimizers.ts";
export type { Scalar, Schedule } from "./scalars.ts";
export * from "./scaling.ts";
export * from "./schedules.ts";
export type { GradientTransformation, OptState } from "./transformation.ts";
