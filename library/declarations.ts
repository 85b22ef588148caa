// The types of the package. At run time each namespace is a guarded copy of its module, and an object cannot hold types
// such as `np.SumOptions`, so here the modules themselves take those names.

export * as debug from "./debug/index.ts";
export * as image from "./image/index.ts";
export * from "./index.ts";
export * as lax from "./lax/index.ts";
export * as linalg from "./linalg/index.ts";
export * as nn from "./nn/index.ts";
export * as np from "./np/index.ts";
export * as ops from "./ops.ts";
export * as optim from "./optim/index.ts";
export * as random from "./random/index.ts";
export * as signal from "./signal/index.ts";
export * as special from "./special.ts";
export * as tf from "./tf/index.ts";
