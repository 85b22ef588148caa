import type { Importer } from "../artefact/assets.ts";
import type { Link } from "../wasm/frame.ts";
import { spawner, type Thread } from "./spawn.ts";
import { type Letter, type PieceFunction, PROTOCOL } from "./worker.ts";

const { bell, ticket, back, unfinished, failed, kernel, job, letters, pages, words, pieceBits, mostSpins } = PROTOCOL;

const PIECES = 2 ** pieceBits - 1;

/** A browser's main thread may not sleep. */
function maySleep(control: Int32Array): boolean {
  try {
    Atomics.wait(control, failed, 1, 0);
    return true;
  } catch {
    return false;
  }
}

/** Workers that help the calling thread with the pieces of a kernel. Without any, it runs them all itself. */
export class Pool {
  /** How many threads are ready, the caller's included. */
  size = 1;
  readonly #workers: Thread[] = [];
  #control: Int32Array = new Int32Array(words);
  #maySleep = false;
  #instances = 0;
  #collected: FinalizationRegistry<number> | undefined;

  get hasWorkers(): boolean {
    return this.#workers.length > 0;
  }

  /**
   * Adds workers until there are `size` threads. From then on they are sent every new instance, and they count once they
   * have `started`. Where the host has no shared memory, or refuses a worker, the pool stays as it was.
   */
  async grow(size: number, importer: Importer): Promise<{ started?: Promise<void> }> {
    if (size <= this.size) return {};
    const giveUp = (): void => this.shrink(this.size);
    const count = (): void => {
      this.size = size;
    };
    try {
      const spawn = await spawner(importer);
      while (this.#workers.length < size - 1) this.#add(spawn);
      return { started: Promise.all(this.#workers.map(({ ready }) => ready)).then(count, giveUp) };
    } catch {
      giveUp();
      return {};
    }
  }

  #add(spawn: () => Thread): void {
    if (!this.#collected) {
      this.#control = new Int32Array(new SharedArrayBuffer(4 * words));
      this.#maySleep = maySleep(this.#control);
      this.#collected = new FinalizationRegistry((id) => this.#send(() => ({ id })));
    }
    const worker = spawn();
    const control = this.#control;
    worker.send({ control, thread: this.#workers.push(worker), letters: control[letters] });
  }

  /** Stops the workers beyond `size` threads. */
  shrink(size: number): void {
    for (const worker of this.#workers.splice(size - 1)) {
      worker.ready.catch(() => {});
      worker.stop();
    }
    this.size = size;
  }

  /** `link` for a module that has work space for `threads`. Workers take the same tiles as the caller, to give the same bits. */
  linking(threads: number, link: Link, relaxedTiles?: WebAssembly.Module): Link {
    return (module, memory) => {
      const id = ++this.#instances % 2 ** (32 - pieceBits);
      const functions: PieceFunction[] = [];
      const share = (number: number, address: number, count: number): void => {
        functions[number] ??= (exports as unknown as Record<string, PieceFunction>)[`piece ${number}`];
        this.#control[pages] = memory.buffer.byteLength / 65536;
        if (this.size > 1) this.#share(id, number, address, count, functions[number]);
        else for (let piece = 0; piece < count; piece++) functions[number](address, piece, 0);
      };
      const exports = link(module, memory, { share });
      this.#send((thread) => (thread < threads ? { id, module, memory, relaxedTiles } : { id }));
      this.#collected?.register(share, id);
      return exports;
    };
  }

  #send(letterFor: (thread: number) => Letter): void {
    if (this.#workers.length === 0) return;
    for (const [i, worker] of this.#workers.entries()) worker.send(letterFor(i + 1));
    Atomics.add(this.#control, letters, 1);
    this.#ring();
  }

  #ring(): void {
    Atomics.add(this.#control, bell, 1);
    Atomics.notify(this.#control, bell);
  }

  /**
   * Runs `count` pieces, and waits only for those that a worker has begun. The caller takes them from the front and the
   * workers from the back, so that each tends to read what its own core wrote in the kernel before.
   */
  #share(id: number, number: number, address: number, count: number, run: PieceFunction): void {
    const control = this.#control;
    control[kernel] = number;
    control[job] = address;
    control[back] = control[unfinished] = count;
    control[failed] = 0;
    Atomics.store(control, ticket, (id << pieceBits) | count);
    this.#ring();
    let own = 0;
    try {
      for (let seen = Atomics.load(control, ticket); seen & PIECES; seen = Atomics.load(control, ticket)) {
        if (Atomics.compareExchange(control, ticket, seen, seen - 1) === seen) run(address, own++, 0);
      }
    } finally {
      // Even if a piece has thrown, as when the stack is full, no worker may go on writing after the call.
      Atomics.sub(control, unfinished, own + (Atomics.exchange(control, ticket, 0) & PIECES));
      this.#join();
    }
    if (control[failed]) throw new Error("A worker has failed in a kernel.");
  }

  #join(): void {
    const control = this.#control;
    for (let spins = 0; ; spins++) {
      const left = Atomics.load(control, unfinished);
      if (left === 0) return;
      if (spins > mostSpins && this.#maySleep) Atomics.wait(control, unfinished, left);
    }
  }
}
