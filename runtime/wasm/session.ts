import type { Session } from "../session.ts";
import type { WorkerPool } from "../threads/pool.ts";
import { Heap } from "./heap.ts";
import { type WasmCode, WasmProgram, type WasmWeights } from "./program.ts";

/** One wasm memory, with its weights and the workers that share it. */
export class WasmSession<Weights extends WasmWeights = WasmWeights> implements Session<WasmCode> {
  readonly heap: Heap;
  readonly weights: Weights;
  /** Set if the memory is a shared one, for modules that were compiled with threads. */
  readonly pool: WorkerPool | undefined;

  constructor(memory: WebAssembly.Memory, newWeights: (heap: Heap) => Weights, pool?: WorkerPool) {
    this.heap = new Heap(memory);
    this.weights = newWeights(this.heap);
    this.pool = pool;
  }

  load(code: WasmCode): WasmProgram {
    return new WasmProgram(this.heap, this.weights, this.pool, code);
  }

  /** Stops the workers. The host frees a memory only when nothing refers to it, and a worker always would. */
  close(): void {
    this.pool?.shrink(1);
  }
}
