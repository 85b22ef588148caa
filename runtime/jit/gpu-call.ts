import { ARRAY_TYPES, storedLength, type TypedArray } from "../arrays.ts";
import { checkCounts } from "../counts.ts";
import type { Lease, Outcome } from "../gpu/device.ts";
import type { GpuProgram } from "../gpu/program.ts";
import { GpuStorage } from "../gpu/storage.ts";
import { checkedNumber } from "../numbers.ts";
import { type Sizes, shapeOf } from "../sizes.ts";
import type { Storage } from "../storage.ts";
import type { WasmFunctionManifest } from "../wasm/frame.ts";
import { type JittedFunction, loadJitted } from "./function.ts";
import { claimGpuBuffers } from "./gpu-appends.ts";

// One call of a function whose tensors stay on the GPU, for `jit` and for `tracefuse/ort`.

type Leaves = readonly (Storage | number)[];

/** A small wasm module, as JSON. It works out where each example's new entries go, which the host must know before a call. */
export interface StartsCode {
  readonly binary: readonly number[];
  readonly functions: readonly WasmFunctionManifest[];
}

export const loadStarts = ({ binary, functions }: StartsCode): JittedFunction =>
  loadJitted({ binary: Uint8Array.from(binary), functions, weights: [], threads: 1 });

/** The positions among `leaves` of those that `starts` reads and that are on a GPU. */
export const startsLeavesOnGpu = (starts: StartsCode | undefined, leaves: Leaves): number[] =>
  (starts?.functions[0].inputs ?? []).map(({ leaf }) => leaf).filter((leaf) => leaves[leaf] instanceof GpuStorage);

export interface ResidentCall {
  /** They are the caller's to dispose. A function whose sizes depend on data has none. */
  readonly results: GpuStorage[];
  readonly outcome: Outcome;
  /** By output, once the call has succeeded. A result that shares the memory of an argument may be missing. */
  downloads(): (TypedArray | undefined)[];
}

/** Queues the first function of `program`. The outputs at `wanted` are downloaded in the same submit. */
export function callResident(
  program: GpuProgram,
  leaves: Leaves,
  given: Sizes,
  starts: readonly Storage[] | undefined,
  wanted: readonly number[] = [],
): ResidentCall {
  const { gpu } = program;
  const [fn] = program.functions;
  const { appends = [], aliases = [] } = fn.resident ?? {};
  const results: GpuStorage[] = [];
  // Running a recipe below would spoil the views of the inputs before it.
  for (const leaf of leaves) if (typeof leaf !== "number" && leaf.recipe) leaf.array();
  const copies: Lease[] = [];
  const donated: GpuStorage[] = [];
  try {
    const sizes = claimGpuBuffers(gpu, fn, leaves, given, starts, results);
    checkCounts(fn, sizes);
    const prepared = new Map(appends.map(({ input, output }) => [input, results[output].lease]));
    for (const { input, output } of aliases) {
      const leaf = leaves[fn.inputs[input].leaf] as Storage;
      const { dtype, length } = leaf;
      results[output] =
        leaf instanceof GpuStorage
          ? leaf.alias(gpu)
          : new GpuStorage(gpu, dtype, length, gpu.upload(dtype, leaf.view()));
      if (!prepared.has(input) && results[output].isContiguous) prepared.set(input, results[output].lease);
    }
    const overwritten = new Set(fn.outputs.map(({ reuses }) => reuses));
    const inputs = fn.inputs.map((slot, i): Lease | TypedArray => {
      const leaf = leaves[slot.leaf];
      if (prepared.has(i)) return prepared.get(i) as Lease;
      if (slot.leaf < 0) return new Float32Array(0);
      if (typeof leaf === "number") return ARRAY_TYPES[slot.dtype].of(checkedNumber(slot, leaf));
      if (!(leaf instanceof GpuStorage)) return leaf.view();
      if (!overwritten.has(i)) return leaf.isContiguous ? leaf.lease : copies[copies.push(leaf.copyOn(gpu)) - 1];
      // Another tensor has the buffer too, or the call reads it in another place, where it must not change.
      if (!leaf.ownsLease || leaves.indexOf(leaf) !== leaves.lastIndexOf(leaf)) return leaf.copyOn(gpu);
      donated.push(leaf);
      return leaf.lease;
    });
    const isWritten = (i: number): boolean => !aliases.some(({ output }) => output === i);
    const downloaded = wanted.filter((i) => isWritten(i) && (results[i]?.isContiguous ?? true));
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
