import type { TypedArray } from "../arrays.ts";
import { statusFailure } from "../checks.ts";
import { readLog } from "../log.ts";
import type { LoadedProgram } from "../session.ts";
import { evaluateSize, type Sizes } from "../sizes.ts";
import type { WorkerPool } from "../threads/pool.ts";
import { Deadline } from "../timeout.ts";
import type { WeightRef } from "../weights.ts";
import { type CallLayout, FRAME, type Instantiator, type WasmExports, type WasmFunctionManifest } from "./frame.ts";
import type { Heap } from "./heap.ts";
import { instantiate } from "./relaxed-tiles.ts";
import { StagedCall } from "./stages.ts";
import { tileSetter } from "./tile-probe.ts";

// scripts/build.js drops the statements labelled OPTIONAL from artefacts that do not need them.

/** A compiled module, and what a session needs to run it. */
export interface WasmCode {
  readonly module: WebAssembly.Module;
  /** Replaces the tile functions of `module`. */
  readonly relaxedTiles?: WebAssembly.Module;
  readonly functions: readonly WasmFunctionManifest[];
  /** How many threads it has scratch space for. */
  readonly threads?: number;
  readonly weights?: readonly WeightRef[];
  /** Imports other than those for the memory, timeouts and threads. */
  readonly imports?: WebAssembly.ModuleImports;
}

/** A module's `setup` function. It takes the address of the weight table, and computes the derived weights. */
export type Setup = (table: number) => void;

/** Where the code of one program finds its weights. */
export interface WeightAddresses {
  readonly address: number;
  /** Loads any weights that are not in memory, and protects them all from eviction during the running call. */
  place?(): void;
  release?(): void;
}

/** The weight store of a wasm session. */
export interface WasmWeights {
  tableFor(refs: readonly WeightRef[], setup: Setup): WeightAddresses;
}

const instantiatorWith =
  (imports: WebAssembly.ModuleImports, relaxedTiles?: WebAssembly.Module): Instantiator =>
  (module, memory, env) =>
    instantiate(module, { ...imports, ...env, memory }, relaxedTiles) as unknown as WasmExports;

/** An instance of a module. To call a function: `fillFrame`, then `run`, then `report` if `run` returned true. */
export class WasmProgram implements LoadedProgram {
  readonly functions: readonly WasmFunctionManifest[];
  readonly #heap: Heap;
  readonly #entries: readonly ((frame: number) => void)[];
  readonly #deadlines: readonly (Deadline | undefined)[] = [];
  /** The timeout of the running call. */
  #deadline: Deadline | undefined;
  /** The stages of the running call. */
  declare private staged: StagedCall;
  /** The last run's outputs whose sizes depend on data. The frame does not hold their addresses. */
  declare stagedOutputs: (TypedArray | undefined)[] | undefined;
  /** For each function, the callbacks that select its matmul tiles. */
  declare private tileSetters: ReturnType<typeof tileSetter>[][];
  readonly weights: WeightAddresses;

  constructor(heap: Heap, store: WasmWeights, pool: WorkerPool | undefined, code: WasmCode) {
    this.functions = code.functions;
    this.#heap = heap;
    OPTIONAL: this.#deadlines = code.functions.map(({ name, timeLimit }) => timeLimit && new Deadline(name, timeLimit));

    const imports: WebAssembly.ModuleImports = { ...code.imports };
    // A loop with a timeout calls this between iterations. Throwing is what stops the loop.
    OPTIONAL: imports.poll = (loop: number) => this.#deadline?.poll(loop);
    OPTIONAL: imports.stage = (number: number, table: number) => this.staged.begin(number, table);
    const instantiator = instantiatorWith(imports, code.relaxedTiles);
    const withWorkers = pool?.withWorkers(code.threads ?? 1, instantiator, code.relaxedTiles);
    const exports = (withWorkers ?? instantiator)(code.module, heap.memory);
    this.#entries = code.functions.map((_, position) => exports[position]);
    OPTIONAL: this.tileSetters = code.functions.map(({ tileFamilies = [] }) =>
      tileFamilies.map((family) => tileSetter(family, exports as unknown as WebAssembly.Exports, !!code.relaxedTiles)),
    );
    this.weights = store.tableFor(code.weights ?? [], exports.setup);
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

  /**
   * Runs a function, and returns whether it printed or failed a check. Sizes found in the data are added to `sizes`.
   */
  run(position: number, frame: number, sizes: Sizes): boolean {
    OPTIONAL: for (const setTile of this.tileSetters[position]) {
      setTile(this.#heap.words, this.#heap.words[(frame >>> 2) + FRAME.scratch]);
    }
    let entry = this.#entries[position];
    OPTIONAL: {
      this.#deadline = this.#deadlines[position];
      this.#deadline?.start();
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
      // Report earlier prints and failed checks before the timeout or trap.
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
    OPTIONAL: if (fn.log) readLog(fn, words.buffer, words[FRAME.scratch], sizes);
    if (!fn.log && status !== 0) throw statusFailure(fn.checks, status);
  }
}
