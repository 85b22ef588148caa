import { withInheritedOptions } from "../../compiler/inherited-options.ts";
import { NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { fail, locatingErrors } from "../../compiler/ir/location.ts";
import { memoized } from "../../compiler/ir/maps.ts";
import { inputSlotsOf } from "../../compiler/kernels/manifest.ts";
import { watchOperations } from "../../compiler/kernels/watch.ts";
import { interpretWithin } from "../../compiler/ops/interpreter.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import type { BuildOptions, Target } from "../../compiler/options.ts";
import { optimize } from "../../compiler/passes/pipeline.ts";
import { compileCopyingForGpu, compileForGpu, compileForWasm } from "../../compiler/pipeline.ts";
import type { TensorData } from "../../runtime/arrays.ts";
import { capabilitiesOf } from "../../runtime/gpu/capabilities.ts";
import type { Gpu } from "../../runtime/gpu/device.ts";
import type { GpuStorage } from "../../runtime/gpu/storage.ts";
import type { JittedFunction } from "../../runtime/jit/function.ts";
import { JittedGpuFunction } from "../../runtime/jit/gpu-function.ts";
import { loadRecomputing } from "../../runtime/jit/recompute.ts";
import { checkedNumber } from "../../runtime/numbers.ts";
import { dataOf, storageOf, Tensor, tensorOf } from "../core/tensor.ts";
import { availableThreads } from "../threads.ts";
import { currentGpu, startedGpu } from "../webgpu.ts";
import { type CallSizes, callSizesOf, resultTypesAt } from "./call-sizes.ts";

// Connects tensors to compiled code: picks the target for a call, compiles the graph for it once, and runs it.

export type Inputs = readonly (Tensor | number)[];

/** A graph that is ready to run. It takes a number where the graph has a number parameter. */
export interface Executable {
  (inputs: Inputs): Tensor[];
  /** Frees the weights that no other executable uses. A later call loads them again. */
  release(): void;
}

/** A graph compiled for one target, for all values of its named sizes. */
interface Compiled {
  run(inputs: Inputs, call: CallSizes): Tensor[];
  release?(): void;
}

function interpreted(source: Graph, options: BuildOptions): Compiled {
  const graph = watchOperations(optimize(source, options), options.debug);
  const numbers = inputSlotsOf(graph).filter(({ slot }) => slot.number);
  const asData = (input: Tensor | number): TensorData =>
    typeof input === "number" ? { dtype: NUMBER_DTYPE, shape: [], data: Float64Array.of(input) } : dataOf(input);
  const run: Compiled["run"] = (inputs, { sizes }) => {
    for (const { slot } of numbers) checkedNumber(slot, inputs[slot.leaf] as number);
    const results = interpretWithin(options.timeout, specialize(graph, sizes), inputs.map(asData));
    // A result may share its data with an input, and that may be a typed array that the caller goes on to change.
    return results.map((result) => tensorOf({ ...result, data: result.data.slice() }));
  };
  return { run };
}

const inSession = (graph: Graph, compiled: Pick<JittedFunction, "call" | "release">): Compiled => ({
  run(inputs, { sizes, results }) {
    const leaves = inputs.map((input) => (typeof input === "number" ? input : storageOf(input)));
    // A function with stages adds the sizes that it finds in the data, so it gets a copy.
    const callSizes = results ? sizes : new Map(sizes);
    const outputs = compiled.call(leaves, callSizes);
    const types = results ?? resultTypesAt(graph, callSizes);
    return outputs.map((storage, i) => new Tensor(types[i], storage));
  },
  release: () => compiled.release(),
});

/**
 * Caches grow in place, unless the mask that gives the write positions is on the GPU. That case gets code that copies
 * them.
 */
function onGpu(graph: Graph, options: BuildOptions): Compiled {
  const resident = new JittedGpuFunction(compileForGpu(graph, options), currentGpu);
  let copying: JittedGpuFunction | undefined;
  return inSession(graph, {
    call(leaves, sizes) {
      if (resident.accepts(leaves)) return resident.call(leaves, sizes);
      copying ??= new JittedGpuFunction(compileCopyingForGpu(graph, options), currentGpu);
      return copying.call(leaves, sizes);
    },
    release() {
      resident.release();
      copying?.release();
    },
  });
}

function onWasm(graph: Graph, options: BuildOptions): Compiled {
  const module = compileForWasm(graph, { ...options, threads: availableThreads(options.threads) });
  return inSession(graph, loadRecomputing(module));
}

const BACK_ENDS: Record<Target, (graph: Graph, options: BuildOptions) => Compiled> = {
  wasm: onWasm,
  webgpu: onGpu,
  interpreter: interpreted,
};

const isOnGpu = (input: Tensor | number): boolean => typeof input !== "number" && input.device === "webgpu";

/** Where `graph` runs on `inputs`. Without a target in `options`, that is the GPU if any input is there. */
export function targetOf(graph: Graph, options: BuildOptions, inputs: Inputs): Target {
  const resident = inputs.some(isOnGpu);
  const target = options.target ?? (resident ? "webgpu" : "wasm");
  if (resident && target !== "webgpu") {
    fail("wrong-device", `${graph.name} runs on ${target}, but got a tensor that is on the GPU. Use await x.toCpu().`);
  }
  return target;
}

/** The GPU that a call on WebGPU runs on: that of its tensors, or else the current one, if there is any. */
function gpuOf(inputs: Inputs): Gpu | undefined {
  const resident = inputs.find(isOnGpu) as Tensor | undefined;
  return resident ? (storageOf(resident) as GpuStorage).gpu : startedGpu();
}

/** Devices with the same limits and features share their code. */
const codeKeyOf = memoized((gpu: Gpu): string => JSON.stringify(capabilitiesOf(gpu.device)));

/**
 * Returns `graph` as a function, which is compiled for each target on first use. Its inputs must fit the parameters.
 */
export function makeExecutable(graph: Graph, options: BuildOptions): Executable {
  const sizesOf = callSizesOf(graph);
  const compiled: Record<string, Compiled> = {};
  const executable = (inputs: Inputs): Tensor[] =>
    locatingErrors(() => {
      const target = targetOf(graph, options, inputs);
      const call = sizesOf(inputs);
      const gpu = target === "webgpu" ? gpuOf(inputs) : undefined;
      const key = gpu ? codeKeyOf(gpu) : target;
      compiled[key] ??= BACK_ENDS[target](graph, {
        ...withInheritedOptions(graph, options),
        device: gpu && capabilitiesOf(gpu.device),
      });
      return compiled[key].run(inputs, call);
    });
  executable.release = (): void => {
    for (const code of Object.values(compiled)) code.release?.();
  };
  return executable;
}
