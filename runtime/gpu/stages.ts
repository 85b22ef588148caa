import { storedLength } from "../arrays.ts";
import { checkCounts } from "../counts.ts";
import { bindStage } from "../data-sizes.ts";
import type { StageManifest } from "../manifest.ts";
import { evaluateSize, type Sizes, shapeOf } from "../sizes.ts";
import { type Download, type Gpu, type Lease, USAGE } from "./device.ts";
import type { GpuFunctionManifest } from "./manifest.ts";
import { type BufferTable, uniformValues } from "./submission.ts";

/** The host side of one call of a function whose sizes depend on data. `begin` is called before each stage. */
export class GpuStages {
  readonly #gpu: Gpu;
  readonly #fn: GpuFunctionManifest;
  readonly #sizes: Map<string, number>;
  readonly #table: BufferTable;
  readonly #downloads: Download[];
  readonly #borrowed: Set<Lease>;

  /**
   * Each stage updates `table` and `downloads`, which must end with all the outputs. It adds the sizes that it finds to
   * `sizes`, and the buffers that it acquires to `borrowed`.
   */
  constructor(
    gpu: Gpu,
    fn: GpuFunctionManifest,
    sizes: Sizes,
    table: BufferTable,
    downloads: Download[],
    borrowed: Set<Lease>,
  ) {
    this.#gpu = gpu;
    this.#fn = fn;
    this.#sizes = sizes as Map<string, number>;
    this.#table = table;
    this.#downloads = downloads;
    this.#borrowed = borrowed;
    const values = this.#uniformValues();
    if (values.length === 0) return;
    table.sizes = [gpu.upload("int32", values, USAGE.uniform)];
    borrowed.add(table.sizes[0]);
  }

  /** A size that is not known yet is 0. */
  #uniformValues(): Int32Array<ArrayBuffer> {
    const { symbols, dataSymbols = [] } = this.#fn;
    return uniformValues([...symbols, ...dataSymbols], this.#sizes);
  }

  /** Begins a stage, whose sizes have been read back as `values`. */
  begin(number: number, values: readonly number[]): void {
    const { name, stages, outputs } = this.#fn;
    const stage = stages?.[number] as StageManifest;
    const sizes = this.#sizes;
    bindStage(name, stage, sizes, (word) => values[word]);
    checkCounts({ name, counts: stage.counts }, sizes);
    for (const { word, bytes, output } of stage.buffers) {
      const leases = (output === undefined ? this.#table.slot : this.#table.output) as Lease[];
      const needed = evaluateSize(bytes, sizes);
      if (leases[word].bytes < needed) {
        leases[word] = this.#gpu.acquire(needed);
        this.#borrowed.add(leases[word]);
      }
      if (output === undefined) continue;
      const { dtype } = outputs[output];
      const length = storedLength(dtype, shapeOf(outputs[output], sizes));
      this.#downloads[this.#downloads.length - outputs.length + output] = { lease: leases[word], dtype, length };
    }
    // The dispatches that read the old sizes have been submitted, and this call is at the head of the queue, so it can
    // write directly.
    const [uniform] = this.#table.sizes;
    if (uniform) this.#gpu.device.queue.writeBuffer(uniform.buffer, 0, this.#uniformValues());
  }
}
