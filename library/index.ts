export { SymbolicDim as Dim } from "../compiler/ir/dim.ts";
export type { DType } from "../compiler/ir/dtype.ts";
export { Graph } from "../compiler/ir/graph.ts";
export {
  createTracingEngine,
  registerTracingEngineFactory,
  setDefaultTracingEngine,
  type TracingEngine,
  type TracingEngineFactory,
} from "../compiler/tracing/engines.ts";
export { namedScope } from "../compiler/tracing/scopes.ts";
export { type ErrorCode, TracefuseError } from "../runtime/errors.ts";
export { Tensor, type TensorLike } from "./core/tensor.ts";
export { parseIR } from "./ir-text.ts";
export { type GradOptions, grad, jvp, valueAndGrad, vjp } from "./transforms/autodiff.ts";
export { type JitOptions, jit } from "./transforms/jit.ts";
export { type Spec, spec, trace } from "./transforms/tracing.ts";
export * as tree from "./tree.ts";
