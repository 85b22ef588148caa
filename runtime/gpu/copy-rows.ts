import { firstFailure, type Gpu, type Lease, markFilled } from "./device.ts";
import { MAX_GROUPS } from "./submission.ts";

/** Rows to copy from one buffer to another. All lengths count 32-bit words. */
export interface RowCopy {
  readonly from: Lease;
  readonly fromStride: number;
  readonly to: Lease;
  readonly toStride: number;
  /** How many words of each row of `to` are written. */
  readonly length: number;
  /** For each row, how many of those words are copied. The rest are set to zero. */
  readonly kept: readonly number[];
}

const THREADS = 64;

// A kernel does the copying, because there may be millions of short rows: too many for a copy command each.
const SHADER = `
struct RowCopy { fromStride: u32, toStride: u32, length: u32, rows: u32, kept: array<u32> }
@group(0) @binding(0) var<storage> copy: RowCopy;
@group(0) @binding(1) var<storage> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<u32>;
@compute @workgroup_size(${THREADS})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  for (var i = id.x; i < copy.rows * copy.length; i += groups.x * ${THREADS}) {
    let row = i / copy.length;
    let column = i % copy.length;
    var word = 0u;
    if (column < copy.kept[row]) { word = source[row * copy.fromStride + column]; }
    destination[row * copy.toStride + column] = word;
  }
}`;

const pipelines = new WeakMap<GPUDevice, GPUComputePipeline>();

function pipelineOn(device: GPUDevice): GPUComputePipeline {
  const pipeline =
    pipelines.get(device) ??
    device.createComputePipeline({ layout: "auto", compute: { module: device.createShaderModule({ code: SHADER }) } });
  pipelines.set(device, pipeline);
  return pipeline;
}

/** Queues `copies` as one submit. If the work that filled a source fails, so does any read of its destination. */
export function copyRowsOnGpu(gpu: Gpu, copies: readonly RowCopy[]): void {
  if (copies.length === 0) return;
  const { device } = gpu;
  const parameters = copies.map(({ fromStride, toStride, length, kept }) =>
    gpu.upload("uint32", Uint32Array.from([fromStride, toStride, length, kept.length].concat(kept, 0))),
  );
  const encode = (encoder: GPUCommandEncoder): [] => {
    const pipeline = pipelineOn(device);
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    for (const [i, { from, to, length, kept }] of copies.entries()) {
      const entries = [parameters[i], from, to].map(({ buffer }, binding) => ({ binding, resource: { buffer } }));
      pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
      pass.dispatchWorkgroups(Math.min(Math.ceil((kept.length * length + 1) / THREADS), MAX_GROUPS));
    }
    pass.end();
    return [];
  };
  const copied = Promise.resolve(gpu.inOrder(() => gpu.submit(encode)))
    .then((collect) => collect())
    .then(
      () => undefined,
      (failure) => failure,
    );
  for (const [i, { from, to }] of copies.entries()) {
    markFilled(to, firstFailure([from.filled, to.filled, parameters[i].filled, copied]));
    gpu.release(parameters[i]);
  }
}
