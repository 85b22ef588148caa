import type { Gpu, Outcome } from "./device.ts";
import { KERNEL_MARK } from "./manifest.ts";
import type { BindKernel } from "./submission.ts";

/** A cache of a pipeline's bind groups: a trie with one level for each buffer. It keeps no buffer alive. */
interface BindGroups {
  readonly next: WeakMap<GPUBuffer, BindGroups>;
  group?: GPUBindGroup;
}

interface Pipeline {
  readonly pipeline: GPUComputePipeline;
  readonly groups: BindGroups;
}

/** Compiles the kernels of a WGSL module for one device, on demand. */
export class Pipelines {
  /** The code of each kernel. */
  readonly sources: readonly string[];
  readonly #gpu: Gpu;
  readonly #prelude: string;
  readonly #pipelines: Pipeline[] = [];

  constructor(gpu: Gpu, code: string) {
    this.#gpu = gpu;
    [this.#prelude, ...this.sources] = code.split(KERNEL_MARK);
  }

  has(kernel: number): boolean {
    return kernel in this.#pipelines;
  }

  /** A driver reads the whole module for each pipeline, so each kernel gets a module of its own. */
  describe(kernel: number): GPUComputePipelineDescriptor {
    const module = this.#gpu.device.createShaderModule({ code: this.#prelude + KERNEL_MARK + this.sources[kernel] });
    return { layout: "auto", compute: { module } };
  }

  add(kernel: number, pipeline: GPUComputePipeline): void {
    this.#pipelines[kernel] ??= { pipeline, groups: { next: new WeakMap() } };
  }

  /** Compiles `kernels`. They can be used at once, and the driver reports any error later. */
  compile(kernels: readonly number[]): Outcome {
    const create = (): void => {
      for (const kernel of kernels) this.add(kernel, this.#gpu.device.createComputePipeline(this.describe(kernel)));
    };
    return this.#gpu.captureErrors("compile a kernel", create, "internal");
  }

  readonly bindKernel: BindKernel = (pass, kernel, buffers) => {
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
