import type { GpuModelManifest } from "../runtime/gpu/manifest.ts";
import type { JittedModule } from "../runtime/jitted.ts";
import type { Weight } from "../runtime/manifest.ts";
import { WASM_LIMITS, withWasm } from "./codegen-wasm/module.ts";
import { GPU_LIMITS, WgslBuild } from "./codegen-wgsl/module.ts";
import type { Graph } from "./ir/graph.ts";
import type { Program } from "./kernels/kernel.ts";
import { buildProgram } from "./kernels/program.ts";
import type { BuildOptions } from "./options.ts";
import { legalize, optimize, prepareForGpu, prepareForWasm } from "./passes/pipeline.ts";

/** From a graph as it was traced to kernels and a buffer plan. */
export function programOf(graph: Graph, options: BuildOptions): Program {
  const primitives = legalize(optimize(graph, options), options);
  if (options.target !== "webgpu")
    return buildProgram(prepareForWasm(primitives, options), WASM_LIMITS, options.donated);
  return buildProgram(prepareForGpu(primitives, GPU_LIMITS.buffers, options), GPU_LIMITS, options.donated);
}

/** The module that `jit` runs on wasm. */
export const compileForWasm = (graph: Graph, options: BuildOptions): JittedModule =>
  withWasm([programOf(graph, { ...options, target: "wasm" })], ({ module, functions, layout, staticBytes }) => ({
    binary: module.binary(),
    manifest: functions[0],
    weights: layout.weights,
    staticBytes,
  }));

/** The module that `jit` runs on WebGPU. */
export function compileForGpu(
  graph: Graph,
  options: BuildOptions,
): GpuModelManifest & { code: string; weights: readonly Weight[] } {
  const { code, functions, constants, layout } = new WgslBuild([programOf(graph, { ...options, target: "webgpu" })]);
  return { code, functions, constants, weights: layout.weights };
}
