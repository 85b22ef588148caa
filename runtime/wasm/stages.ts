import { bytesPerElement, copyOf, type TypedArray, viewOf } from "../arrays.ts";
import { checkCounts } from "../counts.ts";
import { bindStage } from "../data-sizes.ts";
import { TracefuseError } from "../errors.ts";
import type { FunctionManifest, StageManifest } from "../manifest.ts";
import { evaluateSize, type Sizes } from "../sizes.ts";
import type { Heap, HeapBlock } from "./heap.ts";
import { MAX_MEMORY_BYTES, roundUp } from "./memory.ts";

/** The host side of one call of a function whose sizes depend on data. The module calls `begin` before each stage. */
export class StagedCall {
  readonly #heap: Heap;
  readonly #fn: FunctionManifest;
  readonly #sizes: Map<string, number>;
  /** The block of each stage. A stage inside a loop reuses its block for as long as that is large enough. */
  readonly #blocks: HeapBlock[] = [];
  /** The locations of the outputs that stages have allocated. */
  readonly #outputs: { address: number; bytes: number }[] = [];

  /** The data sizes are added to `sizes` as they become known. */
  constructor(heap: Heap, fn: FunctionManifest, sizes: Sizes) {
    this.#heap = heap;
    this.#fn = fn;
    this.#sizes = sizes as Map<string, number>;
  }

  begin(number: number, table: number): void {
    const stage = this.#fn.stages?.[number] as StageManifest;
    const { name } = this.#fn;
    const sizes = this.#sizes;
    const first = table >>> 2;
    bindStage(name, stage, sizes, (word) => this.#heap.words[first + word] | 0);

    // A buffer has a negative size only if a condition that is checked before its first use fails.
    const lengths = stage.buffers.map(({ bytes }) => Math.max(evaluateSize(bytes, sizes), 0));
    const totalBytes = lengths.reduce((sum, bytes) => sum + roundUp(bytes), 0);
    let address = this.#allocate(number, stage, totalBytes);
    checkCounts({ name, counts: stage.counts }, sizes);
    const { words } = this.#heap;
    for (const [i, { word, output }] of stage.buffers.entries()) {
      words[first + word] = address;
      if (output !== undefined) this.#outputs[output] = { address, bytes: lengths[i] };
      address += roundUp(lengths[i]);
    }
    for (const { word, size } of stage.formulas) words[first + word] = evaluateSize(size, sizes);
  }

  #allocate(number: number, { what, position }: StageManifest, bytes: number): number {
    const old: HeapBlock | undefined = this.#blocks[number];
    if (old?.bytes >= bytes) return old.address;
    if (old) this.#heap.free(old);
    try {
      if (bytes < MAX_MEMORY_BYTES) {
        this.#blocks[number] = this.#heap.allocate(bytes);
        return this.#blocks[number].address;
      }
    } catch (error) {
      if (!(error instanceof TracefuseError)) throw error;
    }
    const reason = `The data makes ${what} so large that ${this.#fn.name} needs ${bytes} more bytes of memory. WebAssembly allows 4 GiB at most, and the host may allow less.`;
    throw new TracefuseError("out-of-memory", reason, position);
  }

  /** Copies of the outputs whose sizes depend on data, each at its position. */
  outputs(): (TypedArray | undefined)[] {
    return this.#outputs.map(({ address, bytes }, i) => {
      const { dtype } = this.#fn.outputs[i];
      return copyOf(dtype, viewOf(dtype, this.#heap.memory.buffer, address, bytes / bytesPerElement(dtype)));
    });
  }

  free(): void {
    for (const block of this.#blocks) if (block) this.#heap.free(block);
  }
}
