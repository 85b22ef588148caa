import { ARRAY_TYPES, storedLength, type TypedArray } from "../arrays.ts";
import { checkCounts } from "../counts.ts";
import type { Gpu, Lease, Outcome } from "../gpu/device.ts";
import type { GpuProgram } from "../gpu/program.ts";
import { GpuStorage } from "../gpu/storage.ts";
import { checkedNumber } from "../numbers.ts";
import { type Sizes, shapeOf } from "../sizes.ts";
import type { Storage } from "../storage.ts";
import type { WasmFunctionManifest } from "../wasm/frame.ts";
import { type JittedFunction, loadJitted } from "./function.ts";
import { claimGpuBuffers } from "./gpu-appends.ts";
import { isPassedOnce, type Leaves } from "./leaves.ts";

// One call of a function whose tensors stay on the GPU, for `jit` and for `tracefuse/ort`.

/**
 * The starts function, as JSON: a small wasm module that computes where each example's new entries go. It runs on the
 * CPU, because the host must know that before the call.
 */
export interface StartsCode {
  readonly binary: readonly number[];
  readonly functions: readonly WasmFunctionManifest[];
}

export const loadStarts = ({ binary, functions }: StartsCode): JittedFunction =>
  loadJitted({ binary: Uint8Array.from(binary), functions, weights: [], threads: 1 });

/** The indices of the `leaves` that the starts function reads and that are on a GPU. */
export const startsLeavesOnGpu = (starts: StartsCode | undefined, leaves: Leaves): number[] =>
  (starts?.functions[0].inputs ?? []).map(({ leaf }) => leaf).filter((leaf) => leaves[leaf] instanceof GpuStorage);

export interface ResidentCall {
  /** The caller must dispose them. A function whose sizes depend on data has only downloads. */
  readonly results: GpuStorage[];
  readonly outcome: Outcome;
  /** By output, once the call has succeeded. A result that shares the memory of an argument may be missing. */
  downloads(): (TypedArray | undefined)[];
}

/** Returns a storage on `gpu` with the elements of `leaf`, for a result that equals it. */
function aliasOn(gpu: Gpu, leaf: Storage): GpuStorage {
  if (leaf instanceof GpuStorage) return leaf.alias(gpu);
  return new GpuStorage(gpu, leaf.dtype, leaf.length, gpu.upload(leaf.dtype, leaf.view()));
}

/** Queues the first function of `program`. The outputs at `download` are downloaded in the same submit. */
export function callResident(
  program: GpuProgram,
  leaves: Leaves,
  given: Sizes,
  starts: readonly Storage[] | undefined,
  download: readonly number[] = [],
): ResidentCall {
  const { gpu } = program;
  const [fn] = program.functions;
  const { appends = [], aliases = [] } = fn.resident ?? {};
  const results: GpuStorage[] = [];
  // Run recipes now. Running one later would invalidate the views of the inputs before it.
  for (const leaf of leaves) if (typeof leaf !== "number" && leaf.recipe) leaf.array();
  const copies: Lease[] = [];
  const donated: GpuStorage[] = [];
  try {
    const sizes = claimGpuBuffers(gpu, fn, leaves, given, starts, results);
    checkCounts(fn, sizes);
    // The inputs that are read from the buffer of a result.
    const sharedInputs = new Map(appends.map(({ input, output }) => [input, results[output].lease]));
    for (const { input, output } of aliases) {
      results[output] = aliasOn(gpu, leaves[fn.inputs[input].leaf] as Storage);
      if (!sharedInputs.has(input) && results[output].isContiguous) sharedInputs.set(input, results[output].lease);
    }
    const overwritten = new Set(fn.outputs.map(({ reuses }) => reuses));
    const inputs = fn.inputs.map((slot, i): Lease | TypedArray => {
      const leaf = leaves[slot.leaf];
      if (sharedInputs.has(i)) return sharedInputs.get(i) as Lease;
      if (slot.leaf < 0) return new Float32Array(0);
      if (typeof leaf === "number") return ARRAY_TYPES[slot.dtype].of(checkedNumber(slot, leaf));
      if (!(leaf instanceof GpuStorage)) return leaf.view();
      if (overwritten.has(i)) {
        // A donated buffer must not change if another tensor or another input shares it.
        if (!leaf.ownsLease || !isPassedOnce(leaves, leaf)) return leaf.copyOn(gpu);
        donated.push(leaf);
        return leaf.lease;
      }
      if (leaf.isContiguous) return leaf.lease;
      const copy = leaf.copyOn(gpu);
      copies.push(copy);
      return copy;
    });
    const isWritten = (i: number): boolean => !aliases.some(({ output }) => output === i);
    const downloaded = download.filter((i) => isWritten(i) && (results[i]?.isContiguous ?? true));
    const { outputs, outcome, downloads } = program.call(0, inputs, sizes, downloaded);
    for (const storage of donated) storage.surrenderLease();
    for (const [i, lease] of outputs.entries()) {
      const { dtype } = fn.outputs[i];
      if (!isWritten(i)) gpu.release(lease);
      results[i] ??= new GpuStorage(gpu, dtype, storedLength(dtype, shapeOf(fn.outputs[i], sizes)), lease);
    }
    return { results, outcome, downloads: () => fn.outputs.map((_, i) => downloads[downloaded.indexOf(i)]) };
  } catch (error) {
    for (const result of results) result?.dispose();
    throw error;
  } finally {
    for (const lease of copies) gpu.release(lease);
  }
}
