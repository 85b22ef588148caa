import type { Graph } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { sizeOf } from "../../compiler/ir/types.ts";
import type { CompilerOptions } from "../../compiler/options.ts";
import { compileForGpu } from "../../compiler/pipeline.ts";
import { ARRAY_TYPES } from "../../runtime/arrays.ts";
import { firstFailure, type Gpu } from "../../runtime/gpu/device.ts";
import { GpuModule } from "../../runtime/gpu/module.ts";
import { GpuStorage, leaseKeeper } from "../../runtime/gpu/storage.ts";
import { checkedNumber } from "../../runtime/numbers.ts";
import { currentGpu } from "../webgpu.ts";
import type { Executable } from "./executable.ts";
import { storageOf, Tensor } from "./tensor.ts";

const NO_SIZES = new Map<string, number>();

/** Runs on the device of its GPU arguments, or else on the present one. Other arguments are uploaded at each call. */
export function onGpu(graph: Graph, options: CompilerOptions): Executable {
  const build = compileForGpu(graph, options);
  const [manifest] = build.functions;
  const weights = new Map(build.weights.map(({ offset, bytes }) => [offset, bytes]));
  const modules = new WeakMap<Gpu, GpuModule>();

  function moduleOn(gpu: Gpu): GpuModule {
    let module = modules.get(gpu);
    if (!module) {
      module = new GpuModule(gpu, build, build.code, (offset) => weights.get(offset) as Uint8Array);
      modules.set(gpu, module);
      leaseKeeper.register(module, { gpu, leases: module.constants });
    }
    return module;
  }

  return (leaves) => {
    const sources = leaves.map((leaf) => (typeof leaf === "number" ? leaf : storageOf(leaf)));
    const resident = sources.filter((source) => source instanceof GpuStorage);
    const gpu = resident[0]?.gpu ?? currentGpu();
    if (gpu.lost) throw gpu.lostFailure();
    if (resident.some((storage) => storage.gpu !== gpu)) {
      fail(
        "wrong-device",
        "These tensors are on different WebGPU devices. Move them through the CPU with toCpu() and to().",
      );
    }
    const inputs = manifest.inputs.map((slot) => {
      const source = sources[slot.leaf];
      if (typeof source === "number") return ARRAY_TYPES[slot.dtype].of(checkedNumber(slot, source));
      return source instanceof GpuStorage ? source.lease : source.view();
    });
    const { outputs, outcome } = moduleOn(gpu).call(0, inputs, NO_SIZES, false);
    // What was computed from a failed result has failed too.
    const inherited = firstFailure([...resident.map((storage) => storage.outcome), outcome]);
    return graph.results.map(({ type }, i) => {
      const length = sizeOf(type) as number;
      return new Tensor(type, new GpuStorage(gpu, type.dtype, length, outputs[i], inherited));
    });
  };
}
