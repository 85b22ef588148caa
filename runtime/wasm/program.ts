import { statusFailure } from "../checks.ts";
import { readLog } from "../log.ts";
import type { Program } from "../session.ts";
import { evaluateSize, type Sizes } from "../sizes.ts";
import type { Pool } from "../threads/pool.ts";
import { Deadline } from "../timeout.ts";
import type { Resident, WeightStore } from "../weight-store.ts";
import type { WeightRef } from "../weights.ts";
import { type CallLayout, FRAME, type Link, type WasmExports, type WasmFunctionManifest } from "./frame.ts";
import type { Block, Heap } from "./heap.ts";

/** A compiled module, and what a session needs to run it. */
export interface WasmCode {
  readonly module: WebAssembly.Module;
  readonly functions: readonly WasmFunctionManifest[];
  /** How many threads it has work space for. */
  readonly threads?: number;
  /** Weights for the session's store to hold. The program replaces each by the store's own reference. */
  readonly weights?: WeightRef[];
  /** In place of `weights`: a block that already holds the table and the weights, as an artefact's file has them. */
  readonly image?: Block;
  /** What it imports beside the memory, the clock and the threads. */
  readonly imports?: WebAssembly.ModuleImports;
}

/** The block of a weight. It is `filled` once the weight has been written, or computed by `setup`. */
export type WeightBlock = Block & { filled?: boolean };

/** An instance of a module. A call is `fillFrame`, `run`, and `report` if `run` says so. */
export class WasmProgram implements Program {
  readonly functions: readonly WasmFunctionManifest[];
  readonly #heap: Heap;
  readonly #store: WeightStore<WeightBlock>;
  readonly #exports: WasmExports;
  readonly #entries: readonly ((frame: number) => void)[];
  readonly #deadlines: readonly (Deadline | undefined)[];
  /** The clock of the running call. */
  #deadline: Deadline | undefined;
  readonly #weights: WeightRef[];
  readonly #residents: Resident<WeightBlock>[] = [];
  /** The block that begins with the table of weights. */
  #statics: Block | undefined;

  constructor(heap: Heap, store: WeightStore<WeightBlock>, pool: Pool | undefined, code: WasmCode) {
    this.functions = code.functions;
    this.#heap = heap;
    this.#store = store;
    this.#weights = code.weights ?? [];
    this.#statics = code.image;
    this.#deadlines = code.functions.map(({ name, timeLimit }) => timeLimit && new Deadline(name, timeLimit));

    // A loop under a timeout calls `poll` between trips, which leaves it by throwing.
    const imports = { ...code.imports, poll: (loop: number) => this.#deadline?.poll(loop) };
    const link: Link = (module, memory, env) =>
      new WebAssembly.Instance(module, { env: { ...imports, ...env, memory } }).exports as unknown as WasmExports;
    this.#exports = (pool?.linking(code.threads ?? 1, link) ?? link)(code.module, heap.memory);
    this.#entries = code.functions.map((_, position) => this.#exports[position]);
    if (code.image) this.#exports.setup(code.image.address);
    if (this.#weights.length > 0) store.releaseAfter(this, this.#residents);
  }

  /** Brings in the weights that are not resident, and keeps the heap from evicting any during its running call. */
  placeWeights(): void {
    if (this.#weights.length === 0) return;
    const { call } = this.#heap;
    let complete = this.#statics?.live;
    if (this.#statics) this.#statics.lastCall = call;
    for (const { place } of this.#residents) {
      place.lastCall = call;
      complete &&= place.live;
    }
    if (!complete) this.#acquireWeights();
  }

  #acquireWeights(): void {
    const heap = this.#heap;
    const residents = this.#residents;
    // Without a table the program counts as incomplete, should an allocation below fail.
    if (this.#statics) heap.free(this.#statics);
    for (const [i, ref] of this.#weights.entries()) {
      if (residents[i]?.ref) continue;
      const resident = this.#store.acquire(ref, "", () => heap.allocate(ref.bytes));
      resident.place.lastCall = heap.call;
      resident.place.onEvict = this.#store.forget.bind(this.#store, resident);
      residents[i] = resident;
      this.#weights[i] = resident.ref as WeightRef;
    }
    const table = heap.allocate(4 * residents.length);
    // A distance may be negative: the addition in the module wraps around.
    const distances = residents.map(({ place }) => place.address - table.address);
    heap.words.set(distances, table.address / 4);

    const empty = residents.filter(({ place }) => !place.filled);
    for (const { ref, place } of empty)
      ref?.write?.(new Uint8Array(heap.memory.buffer, place.address, ref.bytes).fill(0));
    if (empty.some(({ ref }) => !ref?.write)) this.#exports.setup(table.address);
    for (const { place } of empty) place.filled = true;
    this.#statics = table;
  }

  release(): void {
    if (this.#statics) this.#heap.free(this.#statics);
    this.#store.release(this.#residents);
  }

  /** Writes the words of the frame at `frame` that come before the addresses of the tensors. */
  fillFrame(position: number, frame: number, layout: CallLayout, sizes: Sizes): void {
    const { symbols } = this.functions[position];
    const words = this.#heap.words;
    const first = frame >>> 2;
    words[first + FRAME.status] = 0;
    words[first + FRAME.statics] = this.#statics?.address ?? 0;
    words[first + FRAME.scratch] = frame + layout.scratch;
    for (let i = 0; i < symbols.length; i++) words[first + FRAME.sizes + i] = evaluateSize(symbols[i], sizes);
  }

  /** Runs a function, and says whether it has printed something or failed a check. */
  run(position: number, frame: number, sizes: Sizes): boolean {
    this.#deadline = this.#deadlines[position];
    this.#deadline?.start();
    const entry = this.#entries[position];
    try {
      entry(frame);
    } catch (timeout) {
      // What was printed or has failed by now comes first.
      this.report(position, frame, sizes);
      throw timeout;
    }
    return this.#heap.words[(frame >>> 2) + FRAME.status] !== 0;
  }

  /** Prints what a run has logged, and throws if it has failed. The frame is then ready for another run. */
  report(position: number, frame: number, sizes: Sizes): void {
    const fn = this.functions[position];
    const words = this.#heap.words.subarray(frame >>> 2);
    const status = words[FRAME.status];
    words[FRAME.status] = 0;
    if (fn.log) readLog(fn, words.buffer, words[FRAME.scratch], sizes);
    else if (status !== 0) throw statusFailure(fn.checks, status);
  }
}
