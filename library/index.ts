import "../compiler/codegen-wasm/binaryen/load.ts";
import "./install.ts";

export { SymbolicDim as Dim } from "../compiler/ir/dim.ts";
export type { DType } from "../compiler/ir/dtype.ts";
export { Graph } from "../compiler/ir/graph.ts";
export type { PassDump } from "../compiler/passes/pass.ts";
export {
  createTracingEngine,
  registerTracingEngineFactory,
  setDefaultTracingEngine,
  type TracingEngine,
  type TracingEngineFactory,
} from "../compiler/tracing/engines.ts";
export { namedScope } from "../compiler/tracing/scopes.ts";
export { type ErrorCode, TracefuseError } from "../runtime/errors.ts";
export { tuneWebGpu } from "../runtime/gpu/tuning/queue.ts";
export { checkNumerics } from "./check-numerics.ts";
export { type CompileOptions, compile } from "./compile.ts";
export { Tensor, type TensorLike } from "./core/tensor.ts";
export type {} from "./host-types.ts";
export type { Index } from "./indexing/parse.ts";
export { inferProperties, type OpProperties, type TensorProperties } from "./infer-properties.ts";
export { parseIR } from "./ir-text.ts";
export { debug, lax, linalg, nn, np, optim, random, special, tf } from "./namespaces.ts";
export type { PositionalOptions } from "./public-calls/positional.ts";
export { initThreads } from "./threads.ts";
export { type GradOptions, grad, jvp, valueAndGrad, vjp } from "./transforms/autodiff.ts";
export { type CheckGradsOptions, checkGrads } from "./transforms/check-grads.ts";
export { checkpoint } from "./transforms/checkpoint.ts";
export { customJvp, customVjp, type VjpRules } from "./transforms/custom.ts";
export { hessian, jacfwd, jacrev } from "./transforms/jacobian.ts";
export { type JitOptions, type Jitted, jit } from "./transforms/jit.ts";
export { type GradientRule, registerGradient } from "./transforms/register-gradient.ts";
export { GradientTape, type GradientTapeOptions } from "./transforms/tape.ts";
export { type Spec, spec, trace } from "./transforms/tracing.ts";
export { type VmapOptions, vmap } from "./transforms/vmap.ts";
export * as tree from "./tree.ts";
export { initWebGpu } from "./webgpu.ts";
