import type { TypedArray } from "../arrays.ts";
import { statusFailure } from "../checks.ts";
import { readLog } from "../log.ts";
import type { Program } from "../session.ts";
import { evaluateSize, type Sizes } from "../sizes.ts";
import type { Pool } from "../threads/pool.ts";
import { Deadline } from "../timeout.ts";
import type { WeightRef } from "../weights.ts";
import { type CallLayout, FRAME, type Link, type WasmExports, type WasmFunctionManifest } from "./frame.ts";
import type { Heap } from "./heap.ts";
import { instantiate } from "./relaxed-tiles.ts";
import { StagedCall } from "./stages.ts";
import { tileSetter } from "./tile-probe.ts";

/** A compiled module, and what a session needs to run it. */
export interface WasmCode {
  readonly module: WebAssembly.Module;
  /** Replaces the tile functions of `module`. */
  readonly relaxedTiles?: WebAssembly.Module;
  readonly functions: readonly WasmFunctionManifest[];
  /** How many threads it has work space for. */
  readonly threads?: number;
  readonly weights?: readonly WeightRef[];
  /** What it imports beside the memory, the clock and the threads. */
  readonly imports?: WebAssembly.ModuleImports;
}

/** The `setup` of a module. It takes the address of a table, and computes the weights that are made from others. */
export type Setup = (table: number) => void;

/** Where the code of one program finds its weights. */
export interface WeightTable {
  readonly address: number;
  /** Brings in the weights that are not resident, and keeps the heap from evicting any during its running call. */
  place?(): void;
  release?(): void;
}

/** The weight store of a wasm session. */
export interface WasmWeights {
  tableFor(refs: readonly WeightRef[], setup: Setup): WeightTable;
}

const linkWith =
  (imports: WebAssembly.ModuleImports, relaxedTiles?: WebAssembly.Module): Link =>
  (module, memory, env) =>
    instantiate(module, { ...imports, ...env, memory }, relaxedTiles) as unknown as WasmExports;

/** An instance of a module. A call is `fillFrame`, `run`, and `report` if `run` says so. */
export class WasmProgram implements Program {
  readonly functions: readonly WasmFunctionManifest[];
  readonly #heap: Heap;
  readonly #entries: readonly ((frame: number) => void)[];
  readonly #deadlines: readonly (Deadline | undefined)[] = [];
  /** The clock of the running call. */
  #deadline: Deadline | undefined;
  /** The stages of the running call. */
  declare private staged: StagedCall;
  /** The outputs of the last run whose sizes depend on data. They do not lie where the frame says. */
  declare stagedOutputs: (TypedArray | undefined)[] | undefined;
  /** For each function, what sets the tiles of its products. */
  declare private tileSetters: ReturnType<typeof tileSetter>[][];
  readonly weights: WeightTable;

  constructor(heap: Heap, store: WasmWeights, pool: Pool | undefined, code: WasmCode) {
    this.functions = code.functions;
    this.#heap = heap;
    // biome-ignore lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: this.#deadlines = code.functions.map(({ name, timeLimit }) => timeLimit && new Deadline(name, timeLimit));

    const imports: WebAssembly.ModuleImports = { ...code.imports, poll: this.#poll.bind(this) };
    // biome-ignore lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: imports.stage = (number: number, table: number) => this.staged.begin(number, table);
    const link = linkWith(imports, code.relaxedTiles);
    const exports = (pool?.linking(code.threads ?? 1, link, code.relaxedTiles) ?? link)(code.module, heap.memory);
    this.#entries = code.functions.map((_, position) => exports[position]);
    // biome-ignore lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: this.tileSetters = code.functions.map(({ tileFamilies = [] }) =>
      tileFamilies.map((family) => tileSetter(family, exports as unknown as WebAssembly.Exports, !!code.relaxedTiles)),
    );
    this.weights = store.tableFor(code.weights ?? [], exports.setup);
  }

  /** A loop under a timeout calls this between trips, and is left by its throwing. */
  #poll(loop: number): void {
    this.#deadline?.poll(loop);
  }

  release(): void {
    this.weights.release?.();
  }

  /** Writes the words of the frame at `frame` that come before the addresses of the tensors. */
  fillFrame(position: number, frame: number, layout: CallLayout, sizes: Sizes): void {
    const { symbols } = this.functions[position];
    const words = this.#heap.words;
    const first = frame >>> 2;
    words[first + FRAME.status] = 0;
    words[first + FRAME.statics] = this.weights.address;
    words[first + FRAME.scratch] = frame + layout.scratch;
    for (let i = 0; i < symbols.length; i++) words[first + FRAME.sizes + i] = evaluateSize(symbols[i], sizes);
  }

  /** Runs a function, and says whether it has printed something or failed a check. One with stages adds to `sizes`. */
  run(position: number, frame: number, sizes: Sizes): boolean {
    // biome-ignore lint/correctness/noUnusedLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: for (const setTile of this.tileSetters[position]) {
      setTile(this.#heap.words, this.#heap.words[(frame >>> 2) + FRAME.scratch]);
    }
    this.#deadline = this.#deadlines[position];
    this.#deadline?.start();
    let entry = this.#entries[position];
    // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: {
      const fn = this.functions[position];
      this.stagedOutputs = undefined;
      if (fn.stages) {
        entry = () => {
          this.staged = new StagedCall(this.#heap, fn, sizes);
          try {
            this.#entries[position](frame);
            this.stagedOutputs = this.staged.outputs();
          } finally {
            this.staged.free();
          }
        };
      }
    }
    try {
      entry(frame);
    } catch (interruption) {
      // What was printed or has failed by now comes first.
      this.report(position, frame, sizes);
      throw interruption;
    }
    return this.#heap.words[(frame >>> 2) + FRAME.status] !== 0;
  }

  /** Prints what a run has logged, and throws if it has failed. The frame is then ready for another run. */
  report(position: number, frame: number, sizes: Sizes): void {
    const fn = this.functions[position];
    const words = this.#heap.words.subarray(frame >>> 2);
    const status = words[FRAME.status];
    words[FRAME.status] = 0;
    // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: if (fn.log) readLog(fn, words.buffer, words[FRAME.scratch], sizes);
    if (!fn.log && status !== 0) throw statusFailure(fn.checks, status);
  }
}
