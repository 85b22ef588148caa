import type { Session } from "../session.ts";
import type { Pool } from "../threads/pool.ts";
import { WeightStore } from "../weight-store.ts";
import { Heap } from "./heap.ts";
import { newMemory } from "./memory.ts";
import { type WasmCode, WasmProgram, type WeightBlock } from "./program.ts";

/** One wasm memory, with its weights and the workers that share it. */
export class WasmSession implements Session<WasmCode> {
  readonly heap: Heap;
  readonly weights = new WeightStore<WeightBlock>((block) => this.heap.free(block));
  /** Set if the memory is a shared one, for modules that were compiled with threads. */
  readonly pool: Pool | undefined;

  constructor(memory = newMemory(), pool?: Pool) {
    this.heap = new Heap(memory);
    this.pool = pool;
  }

  load(code: WasmCode): WasmProgram {
    return new WasmProgram(this.heap, this.weights, this.pool, code);
  }

  /** A memory is freed only by collection. Its workers must let go of it, and so must any view that is still held. */
  close(): void {
    if (this.pool) this.pool.shrink(1);
    // Growing, even by nothing, detaches the views.
    else this.heap.memory.grow(0);
  }
}
