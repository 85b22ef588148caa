import type { Gpu, Outcome } from "./device.ts";
import { KERNEL_MARK } from "./manifest.ts";
import type { SetUp } from "./submission.ts";

/** The bind groups of a pipeline, by their buffers. It holds none of them alive. */
interface BindGroups {
  readonly next: WeakMap<GPUBuffer, BindGroups>;
  group?: GPUBindGroup;
}

interface Pipeline {
  readonly pipeline: GPUComputePipeline;
  readonly groups: BindGroups;
}

/** The kernels of a WGSL module, as far as they have been compiled for one device. */
export class Pipelines {
  /** The code of each kernel. */
  readonly sources: readonly string[];
  readonly #gpu: Gpu;
  readonly #shared: string;
  readonly #pipelines: Pipeline[] = [];

  constructor(gpu: Gpu, code: string) {
    this.#gpu = gpu;
    [this.#shared, ...this.sources] = code.split(KERNEL_MARK);
  }

  has(kernel: number): boolean {
    return kernel in this.#pipelines;
  }

  /** A driver reads the whole module for each pipeline, so each kernel gets a module of its own. */
  describe(kernel: number): GPUComputePipelineDescriptor {
    const module = this.#gpu.device.createShaderModule({ code: this.#shared + KERNEL_MARK + this.sources[kernel] });
    return { layout: "auto", compute: { module } };
  }

  add(kernel: number, pipeline: GPUComputePipeline): void {
    this.#pipelines[kernel] ??= { pipeline, groups: { next: new WeakMap() } };
  }

  /** Makes `kernels` usable at once, and gives what the driver says of them later. */
  compile(kernels: readonly number[]): Outcome {
    const create = (): void => {
      for (const kernel of kernels) this.add(kernel, this.#gpu.device.createComputePipeline(this.describe(kernel)));
    };
    return this.#gpu.watch("compile a kernel", create, "internal");
  }

  readonly setUp: SetUp = (pass, kernel, buffers) => {
    const { pipeline, groups } = this.#pipelines[kernel];
    let node = groups;
    for (const buffer of buffers) {
      const next = node.next.get(buffer) ?? { next: new WeakMap() };
      node.next.set(buffer, next);
      node = next;
    }
    node.group ??= this.#gpu.device.createBindGroup({
      layout: pipeline.getBindGroupLayout(0),
      entries: buffers.map((buffer, binding) => ({ binding, resource: { buffer } })),
    });
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, node.group);
  };
}
