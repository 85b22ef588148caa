import type { Importer } from "../artefact/assets.ts";
import type { Instantiator } from "../wasm/frame.ts";
import { PAGE_BYTES } from "../wasm/memory.ts";
import { type PoolWorker, spawner } from "./spawn.ts";
import {
  CONTROL,
  CONTROL_WORDS,
  type InstanceMessage,
  MAX_SPINS,
  PIECE_BITS,
  PIECE_MASK,
  type PieceFunction,
} from "./worker.ts";

const { signal, ticket, back, unfinished, failed, kernel, job, messages, pages } = CONTROL;

/** A browser's main thread may not sleep. */
function maySleep(control: Int32Array): boolean {
  try {
    Atomics.wait(control, failed, 1, 0);
    return true;
  } catch {
    return false;
  }
}

/** A pool of workers that run the pieces of a kernel alongside the calling thread. worker.ts has the protocol. */
export class WorkerPool {
  /** How many threads are ready, the caller's included. */
  size = 1;
  readonly #workers: PoolWorker[] = [];
  #control: Int32Array = new Int32Array(CONTROL_WORDS);
  #maySleep = false;
  #instances = 0;
  #finalizer: FinalizationRegistry<number> | undefined;

  get hasWorkers(): boolean {
    return this.#workers.length > 0;
  }

  /**
   * Adds workers until there are `size` threads. They are told of every instance created from now on, and are used once
   * `started` resolves. If the host has no shared memory, or refuses a worker, the pool stays as it was.
   */
  async grow(size: number, importer: Importer): Promise<{ started?: Promise<void> }> {
    if (size <= this.size) return {};
    const giveUp = (): void => this.shrink(this.size);
    const markReady = (): void => {
      this.size = size;
    };
    try {
      const spawn = await spawner(importer);
      while (this.#workers.length < size - 1) this.#add(spawn);
      return { started: Promise.all(this.#workers.map(({ ready }) => ready)).then(markReady, giveUp) };
    } catch {
      giveUp();
      return {};
    }
  }

  #add(spawn: () => PoolWorker): void {
    if (!this.#finalizer) {
      this.#control = new Int32Array(new SharedArrayBuffer(4 * CONTROL_WORDS));
      this.#maySleep = maySleep(this.#control);
      this.#finalizer = new FinalizationRegistry((id) => this.#send(() => ({ id })));
    }
    const worker = spawn();
    const control = this.#control;
    worker.send({ control, thread: this.#workers.push(worker), messages: control[messages] });
  }

  /** Stops the workers beyond `size` threads. */
  shrink(size: number): void {
    for (const worker of this.#workers.splice(size - 1)) {
      worker.ready.catch(() => {});
      worker.stop();
    }
    this.size = size;
  }

  /**
   * Wraps `instantiator` so that the workers instantiate the module too. The module has scratch space for `threads`
   * threads. Workers use the same `relaxedTiles` as the caller, so that results do not depend on who runs a piece.
   */
  withWorkers(threads: number, instantiator: Instantiator, relaxedTiles?: WebAssembly.Module): Instantiator {
    return (module, memory) => {
      const id = ++this.#instances % 2 ** (32 - PIECE_BITS);
      const functions: PieceFunction[] = [];
      const share = (number: number, address: number, count: number): void => {
        functions[number] ??= (exports as unknown as Record<string, PieceFunction>)[`piece ${number}`];
        if (this.size > 1) {
          this.#control[pages] = memory.buffer.byteLength / PAGE_BYTES;
          this.#runInParallel(id, number, address, count, functions[number]);
        } else for (let piece = 0; piece < count; piece++) functions[number](address, piece, 0);
      };
      const exports = instantiator(module, memory, { share });
      this.#send((thread) => (thread < threads ? { id, module, memory, relaxedTiles } : { id }));
      this.#finalizer?.register(share, id);
      return exports;
    };
  }

  #send(messageFor: (thread: number) => InstanceMessage): void {
    if (this.#workers.length === 0) return;
    for (const [i, worker] of this.#workers.entries()) worker.send(messageFor(i + 1));
    Atomics.add(this.#control, messages, 1);
    this.#wakeWorkers();
  }

  #wakeWorkers(): void {
    Atomics.add(this.#control, signal, 1);
    Atomics.notify(this.#control, signal);
  }

  /**
   * Runs `count` pieces, and waits only for those that a worker has claimed. The caller takes pieces from the front and
   * the workers from the back, so that each tends to read what its own core wrote in the previous kernel.
   */
  #runInParallel(id: number, number: number, address: number, count: number, run: PieceFunction): void {
    const control = this.#control;
    control[kernel] = number;
    control[job] = address;
    control[back] = control[unfinished] = count;
    control[failed] = 0;
    Atomics.store(control, ticket, (id << PIECE_BITS) | count);
    this.#wakeWorkers();
    let ownPieces = 0;
    try {
      for (let seen = Atomics.load(control, ticket); seen & PIECE_MASK; seen = Atomics.load(control, ticket)) {
        if (Atomics.compareExchange(control, ticket, seen, seen - 1) === seen) run(address, ownPieces++, 0);
      }
    } finally {
      // Even if a piece has thrown, as when the stack is full, no worker may go on writing after the call.
      Atomics.sub(control, unfinished, ownPieces + (Atomics.exchange(control, ticket, 0) & PIECE_MASK));
      this.#waitForWorkers();
    }
    if (control[failed]) throw new Error("A worker has failed in a kernel.");
  }

  #waitForWorkers(): void {
    const control = this.#control;
    for (let spins = 0; ; spins++) {
      const left = Atomics.load(control, unfinished);
      if (left === 0) return;
      if (spins > MAX_SPINS && this.#maySleep) Atomics.wait(control, unfinished, left);
    }
  }
}
