import type { Session } from "../session.ts";
import { WeightStore } from "../weight-store.ts";
import type { Gpu, Lease } from "./device.ts";
import { type GpuCode, GpuProgram } from "./program.ts";

/** One device, with its weights and its pool of buffers. */
export class GpuSession implements Session<GpuCode> {
  readonly gpu: Gpu;
  readonly weights = new WeightStore<Lease>((lease) => this.gpu.destroy(lease));

  constructor(gpu: Gpu) {
    this.gpu = gpu;
  }

  load(code: GpuCode): GpuProgram {
    return new GpuProgram(this.gpu, this.weights, code);
  }

  /** Queued work still finishes. Whoever created the device must destroy it. */
  close(): void {
    this.gpu.close();
  }
}
