import { ARRAY_TYPES, storedLength } from "../arrays.ts";
import { checkCounts } from "../counts.ts";
import { TracefuseError } from "../errors.ts";
import { firstFailure, type Gpu, gpuBytes, type Lease, markFilled } from "../gpu/device.ts";
import type { GpuModelManifest } from "../gpu/manifest.ts";
import type { GpuCode, GpuProgram } from "../gpu/program.ts";
import { GpuStorage } from "../gpu/storage.ts";
import { checkedNumber } from "../numbers.ts";
import { type Sizes, shapeOf } from "../sizes.ts";
import type { Storage } from "../storage.ts";
import type { WeightRef } from "../weights.ts";
import { sharedGpuSession } from "./sessions.ts";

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

/** A compiled function, running in the shared session of its GPU arguments' device. Other arguments are uploaded at each call. */
export class JittedGpuFunction {
  readonly #code: GpuCode;
  readonly #defaultGpu: () => Gpu;
  /** The inputs that results are computed in. */
  readonly #overwritten: ReadonlySet<number | undefined>;
  readonly #programs = new Map<Gpu, GpuProgram>();

  /** `defaultGpu` gives the device for a call that has no argument on one. */
  constructor(code: GpuModelManifest & { code: string; weights: readonly WeightRef[] }, defaultGpu: () => Gpu) {
    this.#code = { ...code, weights: [...code.weights] };
    this.#defaultGpu = defaultGpu;
    this.#overwritten = new Set(code.functions[0].outputs.map(({ reuses }) => reuses));
  }

  #programOn(gpu: Gpu): GpuProgram {
    let program = this.#programs.get(gpu);
    if (!program) {
      for (const other of this.#programs.keys()) if (other.lost) this.#programs.delete(other);
      program = sharedGpuSession(gpu).load(this.#code);
      this.#programs.set(gpu, program);
    }
    return program;
  }

  call(leaves: readonly (Storage | number)[], sizes: Sizes): Storage[] {
    const [manifest] = this.#code.functions;
    checkCounts(manifest, sizes);
    const resident = leaves.filter((leaf) => leaf instanceof GpuStorage);
    const gpu = resident[0]?.gpu ?? this.#defaultGpu();
    if (gpu.lost) throw gpu.lostFailure();
    if (resident.some((storage) => storage.gpu !== gpu)) {
      throw new TracefuseError(
        "wrong-device",
        "These tensors are on different WebGPU devices. Move them through the CPU with toCpu() and to().",
      );
    }
    const given: GpuStorage[] = [];
    const inputs = manifest.inputs.map((slot, i) => {
      const leaf = leaves[slot.leaf];
      if (typeof leaf === "number") return ARRAY_TYPES[slot.dtype].of(checkedNumber(slot, leaf));
      if (!(leaf instanceof GpuStorage)) return leaf.view();
      if (!this.#overwritten.has(i)) return leaf.lease;
      // The call reads it in another place too, where it must not change.
      if (leaves.indexOf(leaf) !== leaves.lastIndexOf(leaf)) return copyOnGpu(leaf);
      given.push(leaf);
      return leaf.lease;
    });
    const { outputs } = this.#programOn(gpu).call(0, inputs, sizes, false);
    for (const storage of given) storage.surrenderLease();
    return manifest.outputs.map(
      (slot, i) => new GpuStorage(gpu, slot.dtype, storedLength(slot.dtype, shapeOf(slot, sizes)), outputs[i]),
    );
  }

  release(): void {
    for (const program of this.#programs.values()) program.release();
  }
}
