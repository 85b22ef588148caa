import { bindArguments, bindSizes } from "../arguments.ts";
import { shapeOf } from "../sizes.ts";
import { unflatten } from "../structure.ts";
import type { GpuFunctionManifest, GpuModelManifest } from "./manifest.ts";
import type { GpuModule } from "./module.ts";
import { prepareOnGpu } from "./prepared.ts";

/** The methods of an artefact. Each uploads, runs and downloads in one submit. */
export function createGpuModel(manifest: GpuModelManifest, module: GpuModule): object {
  function method(fn: GpuFunctionManifest, position: number) {
    const call = async (...args: unknown[]): Promise<unknown> => {
      const { inputs, sizes } = bindArguments(fn, args);
      const { outputs, outcome, downloads } = module.call(position, inputs, sizes, true);
      for (const output of outputs) module.gpu.release(output);
      const [failure, ...data] = await Promise.all([outcome, ...downloads]);
      if (failure) throw failure;
      const results = fn.outputs.map((slot, i) => ({ dtype: slot.dtype, shape: shapeOf(slot, sizes), data: data[i] }));
      return unflatten(fn.signature.result, results);
    };
    call.prepare = (sizes?: Record<string, number>) => prepareOnGpu(module, fn, position, bindSizes(fn, sizes));
    return call;
  }

  return Object.fromEntries(manifest.functions.map((fn, position) => [fn.name, method(fn, position)]));
}
