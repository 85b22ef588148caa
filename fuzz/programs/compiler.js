// What the fuzzer needs of the built package: its public surface, and the parts that work on a graph.
export { namedDim, substituteDim, symbolsOf } from "../../dist/compiler/ir/dim.js";
export { DTYPE_NAMES, DTYPES, isFloat, isInexact, isInteger } from "../../dist/compiler/ir/dtype.js";
export { elementsOf, rounded } from "../../dist/compiler/ir/elements.js";
export { atOneCallSite } from "../../dist/compiler/ir/location.js";
export { allOperations } from "../../dist/compiler/ir/operations.js";
export { Emitter } from "../../dist/compiler/ops/emitter.js";
export { newBuilder, PRIMITIVES } from "../../dist/compiler/ops/index.js";
export { evaluate, interpret } from "../../dist/compiler/ops/interpreter.js";
export { decomposition } from "../../dist/compiler/ops/primitives/attention/decompose.js";
export { specialize } from "../../dist/compiler/ops/specialize.js";
export { inline, walk, withoutDeadCode } from "../../dist/compiler/ops/walk.js";
export { passSettings } from "../../dist/compiler/passes/pass.js";
export { tensorOf } from "../../dist/library/core/tensor.js";
export { makeExecutable } from "../../dist/library/execution/executable.js";
export * from "../../dist/library/index.js";
export { dequantize } from "../../dist/library/primitives/dequantize.js";
export { Spec } from "../../dist/library/transforms/tracing.js";
export { elementCount, storedLength } from "../../dist/runtime/arrays.js";
