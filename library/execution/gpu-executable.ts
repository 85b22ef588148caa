import type { Graph } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { BuildOptions } from "../../compiler/options.ts";
import { compileForGpu } from "../../compiler/pipeline.ts";
import { ARRAY_TYPES, storedLength } from "../../runtime/arrays.ts";
import { checkCounts } from "../../runtime/counts.ts";
import { firstFailure, type Gpu, gpuBytes, type Lease, markFilled } from "../../runtime/gpu/device.ts";
import { driveFlow } from "../../runtime/gpu/flow.ts";
import { GpuModule } from "../../runtime/gpu/module.ts";
import { GpuStorage, leaseKeeper } from "../../runtime/gpu/storage.ts";
import { withLogs } from "../../runtime/log.ts";
import { checkedNumber } from "../../runtime/numbers.ts";
import { timedOnGpu } from "../../runtime/timeout.ts";
import { storageOf, Tensor } from "../core/tensor.ts";
import { currentGpu } from "../webgpu.ts";
import type { Compiled } from "./executable.ts";

function copyOnGpu({ gpu, lease, dtype, length }: GpuStorage): Lease {
  const copy = gpu.acquire(gpuBytes(dtype, length));
  const submitted = gpu.inOrder(() =>
    gpu.submit((encoder) => {
      encoder.copyBufferToBuffer(lease.buffer, 0, copy.buffer, 0, gpuBytes(dtype, length));
      return [];
    }),
  );
  const copied = Promise.resolve(submitted)
    .then((collect) => collect())
    .then(
      () => undefined,
      (failure) => failure,
    );
  markFilled(copy, firstFailure([lease.filled, copy.made, copied]));
  return copy;
}

/** Runs on the device of its GPU arguments, or else on the present one. Other arguments are uploaded at each call. */
export function onGpu(graph: Graph, options: BuildOptions): Compiled {
  const build = compileForGpu(graph, options);
  const [manifest] = build.functions;
  const overwritten = new Set(manifest.outputs.map(({ reuses }) => reuses));
  const modules = new WeakMap<Gpu, GpuModule>();

  function moduleOn(gpu: Gpu): GpuModule {
    let module = modules.get(gpu);
    if (!module) {
      module = new GpuModule(
        gpu,
        driveFlow,
        timedOnGpu(withLogs(build)),
        build.code,
        (position) => build.weights[position].sources[0],
      );
      modules.set(gpu, module);
      leaseKeeper.register(module, { gpu, leases: module.constants });
    }
    return module;
  }

  return (leaves, { sizes, results }) => {
    checkCounts(manifest, sizes);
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
    const given: GpuStorage[] = [];
    const inputs = manifest.inputs.map((slot, i) => {
      const source = sources[slot.leaf];
      if (typeof source === "number") return ARRAY_TYPES[slot.dtype].of(checkedNumber(slot, source));
      if (!(source instanceof GpuStorage)) return source.view();
      if (!overwritten.has(i)) return source.lease;
      // The call reads it in another place too, where it must not change.
      if (sources.indexOf(source) !== sources.lastIndexOf(source)) return copyOnGpu(source);
      given.push(source);
      return source.lease;
    });
    const { outputs } = moduleOn(gpu).call(0, inputs, sizes, false);
    for (const storage of given) storage.surrenderLease();
    return results.map((type, i) => {
      const length = storedLength(type.dtype, type.shape);
      return new Tensor(type, new GpuStorage(gpu, type.dtype, length, outputs[i]));
    });
  };
}
