import { ARRAY_TYPES, storedLength, type TypedArray } from "../arrays.ts";
import { bindArguments, bindSizes } from "../artefact/arguments.ts";
import { preparedViews } from "../artefact/prepared.ts";
import type { TensorSlot } from "../manifest.ts";
import { type Sizes, selectVariant, shapeOf } from "../sizes.ts";
import { unflatten } from "../structure.ts";
import type { carryOnGpu, PreparedOnGpu } from "./carried.ts";
import type { GpuFunctionManifest, GpuModelManifest } from "./manifest.ts";
import type { GpuModule } from "./module.ts";

/** The methods of an artefact. Each uploads, runs and downloads in one submit. `carry` is there if any has state. */
export function createGpuModel(manifest: GpuModelManifest, module: GpuModule, carry?: typeof carryOnGpu): object {
  /** The variants of a method take the same arguments, so any of them serves as `declared`. */
  function method(declared: GpuFunctionManifest) {
    async function execute(
      position: number,
      inputs: readonly TypedArray[],
      sizes: Sizes,
    ): Promise<readonly TypedArray[]> {
      const { outputs, outcome, downloads } = module.call(position, inputs, sizes, true);
      for (const output of outputs) module.gpu.release(output);
      const failure = await outcome;
      if (failure) throw failure;
      return downloads;
    }

    const call = async (...args: unknown[]): Promise<unknown> => {
      const { inputs, sizes } = bindArguments(declared, args);
      const position = selectVariant(manifest.functions, declared.name, sizes);
      const fn = manifest.functions[position];
      const data = await execute(position, inputs, sizes);
      const results = fn.outputs.map((slot, i) => ({ dtype: slot.dtype, shape: shapeOf(slot, sizes), data: data[i] }));
      return unflatten(fn.signature.result, results);
    };

    call.prepare = (given?: Record<string, number>) => {
      const sizes = bindSizes(declared, given);
      const position = selectVariant(manifest.functions, declared.name, sizes);
      const fn = manifest.functions[position];
      const allocate = (slot: TensorSlot): TypedArray =>
        new ARRAY_TYPES[slot.dtype](storedLength(slot.dtype, shapeOf(slot, sizes)));
      const [inputs, outputs] = [fn.inputs.map(allocate), fn.outputs.map(allocate)];
      const { convertNumbers, carries, ...views } = preparedViews(fn, inputs, outputs);
      if (carry && carries.length > 0) {
        const queue: PreparedOnGpu["queue"] = (buffers) => {
          convertNumbers();
          return module.call(position, buffers, sizes, false);
        };
        return { ...views, ...carry({ gpu: module.gpu, fn, inputs, outputs, carries, queue, zeroViews: views.reset }) };
      }
      const run = async (): Promise<void> => {
        convertNumbers();
        for (const [i, data] of (await execute(position, inputs, sizes)).entries()) outputs[i].set(data);
      };
      return { ...views, run, async readState() {} };
    };
    return call;
  }

  return Object.fromEntries(manifest.functions.map((fn) => [fn.name, method(fn)]));
}
