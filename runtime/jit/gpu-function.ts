import { TracefuseError } from "../errors.ts";
import type { Gpu } from "../gpu/device.ts";
import type { GpuModelManifest } from "../gpu/manifest.ts";
import type { GpuCode, GpuProgram } from "../gpu/program.ts";
import { GpuStorage } from "../gpu/storage.ts";
import type { Sizes } from "../sizes.ts";
import type { Storage } from "../storage.ts";
import type { WeightRef } from "../weights.ts";
import type { JittedFunction } from "./function.ts";
import { callResident, loadStarts, type StartsCode, startsLeavesOnGpu } from "./gpu-call.ts";
import type { Leaves } from "./leaves.ts";
import { sharedGpuSession } from "./sessions.ts";

export interface JittedGpuModule extends GpuModelManifest {
  readonly code: string;
  readonly weights: readonly WeightRef[];
  readonly starts?: StartsCode;
}

/**
 * Calls a compiled function on the device of its GPU arguments, in that device's shared session. Arguments on the CPU
 * are uploaded at each call.
 */
export class JittedGpuFunction {
  readonly #code: GpuCode;
  readonly #defaultGpu: () => Gpu;
  readonly #startsCode: StartsCode | undefined;
  readonly #starts: JittedFunction | undefined;
  readonly #programs = new Map<Gpu, GpuProgram>();

  /** `defaultGpu` returns the device for a call that has no argument on one. */
  constructor(code: JittedGpuModule, defaultGpu: () => Gpu) {
    this.#code = { ...code, weights: [...code.weights] };
    this.#defaultGpu = defaultGpu;
    this.#startsCode = code.starts;
    this.#starts = code.starts && loadStarts(code.starts);
  }

  /** Returns false if it would have to read one of `leaves` back from the GPU to know where to write a cache. */
  accepts(leaves: Leaves): boolean {
    return startsLeavesOnGpu(this.#startsCode, leaves).length === 0;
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

  call(leaves: Leaves, sizes: Sizes): Storage[] {
    const resident = leaves.filter((leaf) => leaf instanceof GpuStorage);
    const gpu = resident[0]?.gpu ?? this.#defaultGpu();
    if (gpu.lost) throw gpu.lostFailure();
    if (resident.some((storage) => storage.gpu !== gpu)) {
      throw new TracefuseError(
        "wrong-device",
        "These tensors are on different WebGPU devices. Move them through the CPU with toCpu() and to().",
      );
    }
    return callResident(this.#programOn(gpu), leaves, sizes, this.#starts?.call(leaves, sizes)).results;
  }

  release(): void {
    for (const program of this.#programs.values()) program.release();
  }
}
