// The entry point for the package's types. At run time each namespace is an object of wrapped functions
// (`namespaces.ts`). An object cannot hold types such as `np.SumOptions`, so for the type checker the namespaces are
// the modules themselves.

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
