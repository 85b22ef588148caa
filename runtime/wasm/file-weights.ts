import type { Heap } from "./heap.ts";
import type { Setup, WasmWeights, WeightAddresses } from "./program.ts";

/**
 * The weights of an artefact: one block with the layout of the weights file, which begins with the table of offsets.
 */
export class FileWeights implements WasmWeights {
  readonly #heap: Heap;
  readonly #address: number;
  readonly #length: number;

  constructor(heap: Heap, length: number) {
    // The file is not kept, so an evicted weight could not be written again.
    heap.raiseBudget(Infinity);
    this.#heap = heap;
    this.#address = heap.allocate(length).address;
    this.#length = length;
  }

  /** The view is valid until the next allocation. */
  get bytes(): Uint8Array {
    return new Uint8Array(this.#heap.memory.buffer, this.#address, this.#length);
  }

  tableFor(_: unknown, setup: Setup): WeightAddresses {
    setup(this.#address);
    return { address: this.#address };
  }
}
