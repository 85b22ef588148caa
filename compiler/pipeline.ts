import type { JittedModule } from "../runtime/jitted.ts";
import { WASM_LIMITS, withWasm } from "./codegen-wasm/module.ts";
import type { Graph } from "./ir/graph.ts";
import type { Program } from "./kernels/kernel.ts";
import { buildProgram } from "./kernels/program.ts";
import type { CompilerOptions } from "./options.ts";
import { legalize, optimize } from "./passes/pipeline.ts";

/** From a graph as it was traced to kernels and a buffer plan. */
export const programOf = (graph: Graph, options: CompilerOptions): Program =>
  buildProgram(legalize(optimize(graph, options)), WASM_LIMITS);

/** The module that `jit` runs. */
export const compileForJit = (graph: Graph, options: CompilerOptions): JittedModule =>
  withWasm([programOf(graph, options)], ({ module, functions, layout, staticBytes }) => ({
    binary: module.binary(),
    manifest: functions[0],
    weights: layout.weights,
    staticBytes,
  }));
