import type { JittedModule } from "../runtime/jit/function.ts";
import type { JittedGpuModule } from "../runtime/jit/gpu-function.ts";
import { hostHasRelaxedSimd } from "../runtime/wasm/relaxed-probe.ts";
import { type WasmBuild, withWasm } from "./codegen-wasm/module.ts";
import { checkNoFloat64 } from "./codegen-wgsl/float64.ts";
import { WgslBuild } from "./codegen-wgsl/module.ts";
import { residentPrograms } from "./growth/resident.ts";
import { checkSizeScopes, refuseDataSizes } from "./ir/data-sizes.ts";
import type { Graph } from "./ir/graph.ts";
import { hasLoop } from "./ir/operations.ts";
import { type Phases, runPhases } from "./ir/phases.ts";
import type { Program } from "./kernels/kernel.ts";
import { checkMemory, countLimits } from "./kernels/limits.ts";
import { withComplexSlots } from "./kernels/manifest.ts";
import { buildProgram } from "./kernels/program.ts";
import { checkLoggedSizes } from "./kernels/stages.ts";
import { withTimeLimit } from "./kernels/time-limit.ts";
import type { BuildOptions } from "./options.ts";
import { roundInputs } from "./passes/lower/round-inputs.ts";
import { passSettings } from "./passes/pass.ts";
import { legalize, optimizePhases, prepareForFusion } from "./passes/pipeline.ts";
import { targetNamed, withFeatures, withReservedBuffer } from "./target.ts";

// The compiler's driver. `programPhases` takes a traced graph through the passes, fusion and buffer planning to a
// `Program`. `compileForWasm` and `compileForGpu` then generate its code.

/** Compiles a traced graph to kernels and a buffer plan. */
export function* programPhases(graph: Graph, options: BuildOptions): Phases<Program> {
  const { timeout, donated, rollsBack, debug: watch } = options;
  const requested = withFeatures(targetNamed(options.target, options.device), options.features ?? {});
  if (requested.memory === "bindings" && !options.awaitsResults) {
    refuseDataSizes(
      graph,
      "That compiles on wasm and in artefacts, but not on WebGPU under jit, which must give shapes at once. In np, fix it with the option { size } or { length }.",
    );
  }
  checkSizeScopes(graph);

  const optimized = yield* optimizePhases(graph, options);
  const legalized = yield* legalize(optimized, requested, options);
  if (!requested.features.float64) checkNoFloat64(legalized);

  // A kernel that cannot read a clock runs a long loop in slices, and needs a buffer to save its progress in.
  const savesProgress = !requested.features.clock && legalized.operations.some(hasLoop);
  const target = savesProgress ? withReservedBuffer(requested) : requested;
  const lowered = yield* prepareForFusion(legalized, target, options);
  const prepared = options.rawInputs ? roundInputs(lowered) : lowered;

  const untimed = buildProgram(prepared, target, { donated, rollsBack, watch, verify: passSettings.verify });
  const program = withTimeLimit(untimed, timeout);
  checkMemory(program);
  checkLoggedSizes(program);
  const counts = countLimits(prepared, program);
  return {
    ...program,
    threads: options.threads,
    fastMath: options.fastMath,
    manifest: withComplexSlots({ ...program.manifest, ...(counts.length > 0 && { counts }) }, graph),
  };
}

export const programOf = (graph: Graph, options: BuildOptions): Program => runPhases(programPhases(graph, options));

/** A wasm program for the running engine. It uses relaxed SIMD if the engine has it. */
export function programForThisHost(graph: Graph, options: BuildOptions): Program {
  const relaxedSimd = !options.deterministic && hostHasRelaxedSimd();
  return programOf(graph, { ...options, target: "wasm", features: { relaxedSimd } });
}

export function jittedModuleOf({ module, functions, table }: WasmBuild, options: BuildOptions): JittedModule {
  return { binary: module.binary(), functions, weights: table.weights, threads: options.threads ?? 1 };
}

/** The module that `jit` runs on wasm. */
export const compileForWasm = (graph: Graph, options: BuildOptions): JittedModule =>
  withWasm(residentPrograms(graph, options, programForThisHost), (build) => jittedModuleOf(build, options));

const programForGpu = (graph: Graph, options: BuildOptions): Program =>
  programOf(graph, { ...options, target: "webgpu" });

function gpuModuleOf(program: Program, { deterministic }: BuildOptions): JittedGpuModule {
  const { code, functions, constants, table } = new WgslBuild([program], deterministic ? "by-size" : "timed");
  return { code, functions, constants, weights: table.weights };
}

/** A WebGPU module that never grows a cache in place: every result gets a new buffer. */
export const compileCopyingForGpu = (graph: Graph, options: BuildOptions): JittedGpuModule =>
  gpuModuleOf(programForGpu(graph, options), options);

/**
 * The module that `jit` runs on WebGPU. If it updates a key-value cache in place, a second, small program computes
 * where the new entries start. That one runs in wasm, so that nothing has to be read back from the GPU.
 */
export function compileForGpu(graph: Graph, options: BuildOptions): JittedGpuModule {
  const [main, cacheStarts] = residentPrograms(graph, options, programForGpu, (starts) =>
    programOf(starts, { target: "wasm" }),
  );
  if (!cacheStarts) return gpuModuleOf(main, options);
  const { binary, functions, weights } = withWasm([cacheStarts], (build) => jittedModuleOf(build, {}));
  // If weights decide where entries go, the host would have to run much of the model too.
  if (weights.length > 0) return compileCopyingForGpu(graph, options);
  return { ...gpuModuleOf(main, options), starts: { binary: [...binary], functions } };
}
