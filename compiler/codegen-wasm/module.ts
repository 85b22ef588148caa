import type { TypedArray } from "../../runtime/arrays.ts";
import type { Size } from "../../runtime/manifest.ts";
import type { WasmFunctionManifest } from "../../runtime/wasm/frame.ts";
import { dependsOnData, withDataSizesRenumbered } from "../ir/data-sizes.ts";
import { type Dim, maxDim, namedDim, substituteDim } from "../ir/dim.ts";
import { getOrCompute } from "../ir/maps.ts";
import { type Phases, runPhases } from "../ir/phases.ts";
import {
  type BufferLocation,
  buffersOf,
  factorsOf,
  type Kernel,
  type Program,
  statementsOf,
} from "../kernels/kernel.ts";
import { kernelKey } from "../kernels/print.ts";
import type { ScheduleCandidate, Threshold } from "../kernels/scheduling.ts";
import { dataDimsOf, dataSymbolsOf, stagesOf } from "../kernels/stages.ts";
import { type LoopNumbers, loopNumbers, routineLoops } from "../kernels/time-limit.ts";
import { WeightTable } from "../kernels/weights.ts";
import { ExprBuilder } from "../loops/builder.ts";
import type { Buffer, Expr } from "../loops/expr.ts";
import { storeRoots } from "../loops/routine.ts";
import { type ModuleOptions, WasmModule } from "./binaryen/builder.ts";
import { WasmEmitter } from "./emitter.ts";
import { scheduleOf } from "./families.ts";
import type { Prepacking, WasmFamily } from "./family.ts";
import { defineMain, type KernelCall, weightAddress } from "./main.ts";
import { layoutOf, PackedWeights, sourcesOf, type WeightPacking } from "./packed-weights.ts";
import { kernelsSharingMath } from "./shared-math.ts";
import { defineParallelEntry, isWorthParallelizing, type Piece } from "./threads.ts";
import { findTiedWeights, loadsFromPanels, type TiedWeight } from "./tied-weights.ts";

// Builds a wasm module: a function for each distinct kernel, a main function for each program, and `setup`.

/**
 * The data-dependent sizes that the function of `kernel` takes. A program may have hundreds, so it takes only those
 * that it uses.
 */
const dataSymbolsFor = (kernel: Kernel, isStaged: boolean): Size[] =>
  isStaged ? dataSymbolsOf(dataDimsOf(kernel)) : [];

/** `size`, with each symbol of `from` replaced by the symbol at the same position of `to`. */
function withSymbols(size: Dim, from: readonly Size[], to: readonly Size[]): Dim {
  if (from === to || !dependsOnData(size)) return size;
  return substituteDim(size, (name) => (from.includes(name) ? namedDim(to[from.indexOf(name)] as string) : undefined));
}

/** A cache key. Kernels with the same key can share one function. */
function functionKey(
  kernel: Kernel,
  { locations }: Program,
  symbols: readonly Size[],
  loops?: LoopNumbers,
  tied?: TiedWeight,
): string {
  const panels = tied ? `${buffersOf(kernel).indexOf(tied.buffer)} ${layoutOf(tied.prepacking)}` : "";
  const polled = loops ? routineLoops(statementsOf(kernel)).map((loop) => loops.get(loop)) : [];
  return withDataSizesRenumbered(`${panels}${polled}${JSON.stringify(symbols)}${kernelKey(kernel, locations)}`);
}

const locationsOf = (kernel: Kernel, program: Program): BufferLocation[] =>
  buffersOf(kernel).map((buffer) => program.locations.get(buffer) as BufferLocation);

/** The function for a kernel. It takes its buffers, its work space, its packed constant and the named sizes. */
interface KernelFunction {
  readonly name: string;
  /** The wrapper that callers use instead, if the kernel is split among threads or has a fallback schedule. */
  readonly entry?: string;
  readonly workBytes: Dim;
  /** How its constant factor is packed, from the buffers at the positions `sources`. */
  readonly packing?: WeightPacking & { readonly sources: readonly number[] };
  /** The positions of the buffers that it reads only in their packed form. */
  readonly unread?: readonly number[];
}

/** What the code of a kernel depends on, beside its schedule. */
interface KernelEmitContext {
  readonly kernel: Kernel;
  readonly program: Program;
  /** The sizes that its function takes. */
  readonly symbols: readonly Size[];
  readonly loops: LoopNumbers | undefined;
  readonly sharesMath: boolean;
  readonly tied: TiedWeight | undefined;
}

interface WasmBuildOptions extends Pick<ModuleOptions, "replaceableTiles"> {
  /**
   * For profiling. A `timed` module imports `env.tick`, and calls it after each kernel with that kernel's number.
   * Each call starts with a few ticks back to back, numbered after the last kernel, which measure what a tick itself
   * costs.
   */
  readonly timed?: boolean;
}

/** One module for several programs, which share their weights and any identical kernels. */
export class WasmBuild {
  readonly module: WasmModule;
  readonly table = new WeightTable();
  readonly functions: WasmFunctionManifest[] = [];
  /** The name of the function that runs each kernel. */
  readonly functionNames = new Map<Kernel, string>();
  /** Each function, with the symbols of the kernel that it was made for. */
  readonly #kernels = new Map<string, KernelFunction & { readonly symbols: readonly Size[] }>();
  readonly #packed = new PackedWeights(this.table);
  readonly #timed: boolean;
  /** How many kernel functions have been split among threads so far. */
  #parallelCount = 0;

  constructor(programs: readonly Program[], { timed = false, replaceableTiles }: WasmBuildOptions = {}) {
    const shared = programs.some(({ threads = 1 }) => threads > 1);
    const relaxedSimd = programs.every(({ target }) => target.features.relaxedSimd);
    this.module = new WasmModule({ shared, relaxedSimd, replaceableTiles });
    this.#timed = timed;
    if (timed) this.module.importFunction("tick", 1);
  }

  /** Fills the module with the code of the `programs` that it was made for. */
  *emit(programs: readonly Program[]): Phases<void> {
    const w = this.module;
    const tiedWeights = findTiedWeights(programs);
    for (const program of programs) yield* this.#addProgram(program, tiedWeights);
    const setupSteps = this.#packed.assignPackers();
    w.define("setup", 1, ([statics]) =>
      setupSteps.map(({ name, sources, target }) =>
        w.call(
          name,
          [...sources, target].map((position) => weightAddress(w, statics, position)),
        ),
      ),
    );
    w.export("setup", "setup");
    w.exportTable();
  }

  /** Defines a function whose first parameters point at `buffers`. `body` gets the `extra` ones that follow. */
  #define(
    name: string,
    k: ExprBuilder,
    buffers: readonly Buffer[],
    extra: number,
    body: (e: WasmEmitter, extras: Expr[]) => void,
  ): void {
    this.module.define(name, buffers.length + extra, (parameters, local) => {
      const e = new WasmEmitter(this.module, k, local);
      const values = parameters.map((parameter) => e.fromLocal(parameter));
      for (const [i, buffer] of buffers.entries()) e.setPointer(buffer, values[i]);
      body(e, values.slice(buffers.length));
      return e.statements;
    });
  }

  #packingOf(name: string, kernel: Kernel, prepacking: Prepacking): Pick<KernelFunction, "packing" | "unread"> {
    const { factor, emit } = prepacking;
    const sources = sourcesOf(factor);
    const define = (): string => {
      if (!this.module.has(name)) this.#define(name, kernel.builder, sources, 1, (e, [packed]) => emit(e, packed));
      return name;
    };
    const others = [...factorsOf(kernel).filter((other) => other !== factor), ...kernel.stores.flatMap(storeRoots)];
    const stillRead = prepacking.keepsPlain ? sources : others.flatMap(sourcesOf);
    const positionOf = (buffer: Buffer): number => buffersOf(kernel).indexOf(buffer);
    return {
      packing: { ...prepacking, define, sources: sources.map(positionOf) },
      unread: sources.filter((source) => !stillRead.includes(source)).map(positionOf),
    };
  }

  /** Defines the function `name`, which runs a kernel with one schedule. */
  #scheduledFunction(
    name: string,
    { family, schedule }: ScheduleCandidate<WasmFamily>,
    context: KernelEmitContext,
  ): KernelFunction {
    const { kernel, program, loops, sharesMath, tied } = context;
    const symbols = context.symbols.map(String);
    const buffers = buffersOf(kernel);
    let workBytes: Dim = 0;
    const { threads = 1 } = program;
    // Only the calling thread can look at the clock.
    const polls = loops !== undefined && kernel.kind === "routine";
    const parallel = threads > 1 && !polls && isWorthParallelizing(kernel);
    let piece: Piece | undefined;
    this.#define(name, kernel.builder, buffers, (parallel ? 4 : 2) + symbols.length, (e, [work, packed, ...sizes]) => {
      e.sharesMath = sharesMath;
      if (parallel) piece = { targetCount: sizes[symbols.length], number: sizes[symbols.length + 1] };
      e.piece = piece;
      for (const [i, symbol] of symbols.entries()) e.setSymbol(symbol, sizes[i]);
      e.withReplacements(tied ? loadsFromPanels(e, kernel, tied, packed) : new Map(), () => {
        workBytes = family.emit(schedule, kernel, { e, work, packed, loops });
      });
    });

    const prepacking = family.prepacking?.(schedule);
    const packed = prepacking && this.#packingOf(`pack_${name}`, kernel, prepacking);
    if (!parallel) return { name, workBytes, ...packed };
    const own = {
      name,
      number: this.#parallelCount++,
      buffers: buffers.length,
      symbols,
      workBytes,
      loops: piece?.loops,
      reusesWork: piece?.reusesWork,
    };
    return { name, ...packed, ...defineParallelEntry(this.module, kernel, own, threads) };
  }

  /** Defines a wrapper that calls `small` for sizes below the threshold, and `usual` otherwise. */
  #withFallback(
    usual: KernelFunction,
    small: KernelFunction,
    { size, least }: Threshold,
    context: KernelEmitContext,
  ): KernelFunction {
    if (usual.packing && small.packing) throw new Error("A kernel can have only one prepacked constant.");
    const entry = `choose_${usual.name}`;
    const { symbols } = context;
    const firstSize = buffersOf(context.kernel).length + 2;
    this.#define(entry, new ExprBuilder(), [], firstSize + symbols.length, (e, parameters) => {
      for (const [i, symbol] of symbols.entries()) e.setSymbol(String(symbol), parameters[firstSize + i]);
      const call = (callee: KernelFunction) => e.nested(() => e.call(callee.entry ?? callee.name, parameters));
      e.push(e.w.if(e.scalar(e.k.compare("lt", e.size(size), least)), call(small), call(usual)));
    });
    const workBytes = maxDim(usual.workBytes, small.workBytes);
    return { name: usual.name, entry, workBytes, packing: usual.packing ?? small.packing };
  }

  #kernelFunction(context: KernelEmitContext): KernelFunction {
    const { kernel, program } = context;
    const mainOp = kernel.kind === "routine" ? kernel.ops[0] : kernel.ops.findLast((op) => op.kind !== "reshape");
    const name = `kernel_${this.#kernels.size}_${mainOp?.kind ?? "copy"}`;
    const { fallback, ...chosen } = scheduleOf(kernel, program);
    const usual = this.#scheduledFunction(name, chosen, context);
    if (!fallback) return usual;
    return this.#withFallback(usual, this.#scheduledFunction(`small_${name}`, fallback, context), fallback, context);
  }

  /** The position among the weights of a kernel's packed constant. */
  #packedPosition(
    { packing }: Pick<KernelFunction, "packing">,
    locations: readonly BufferLocation[],
  ): number | undefined {
    if (!packing) return undefined;
    const constantAt = (i: number): TypedArray => (locations[i] as Extract<BufferLocation, { kind: "constant" }>).data;
    return this.#packed.positionOf(packing, packing.sources.map(constantAt));
  }

  /** The position among the weights of the panels that a gather shares with a product. */
  #tiedPosition({ product, program, prepacking }: TiedWeight, name: string): number | undefined {
    return this.#packedPosition(this.#packingOf(`pack_${name}`, product, prepacking), locationsOf(product, program));
  }

  /** Returns how to call a kernel. Its function is defined first, unless one with the same `key` exists. */
  #callOf(context: KernelEmitContext, key: string, dataSymbols: readonly Size[]): KernelCall {
    const { kernel, program, symbols, tied } = context;
    const fn = getOrCompute(this.#kernels, key, () => ({ ...this.#kernelFunction(context), symbols }));
    this.functionNames.set(kernel, fn.name);
    const locations = locationsOf(kernel, program);
    const unread = tied ? [buffersOf(kernel).indexOf(tied.buffer)] : fn.unread;
    return {
      name: fn.entry ?? fn.name,
      workBytes: withSymbols(fn.workBytes, fn.symbols, symbols),
      locations: locations.map((location, i) => (unread?.includes(i) ? undefined : location)),
      packed: tied ? this.#tiedPosition(tied, fn.name) : this.#packedPosition(fn, locations),
      dataSymbols,
    };
  }

  *#addProgram(program: Program, tiedWeights: ReadonlyMap<Kernel, TiedWeight>): Phases<void> {
    const w = this.module;
    const loops = loopNumbers(program);
    const isStaged = stagesOf(program.steps).length > 0;
    const kernels = program.kernels.map((kernel) => {
      const dataSymbols = dataSymbolsFor(kernel, isStaged);
      const symbols = [...program.manifest.symbols, ...dataSymbols];
      const tied = tiedWeights.get(kernel);
      return { kernel, dataSymbols, symbols, tied, key: functionKey(kernel, program, symbols, loops, tied) };
    });
    // Only the first kernel with each key is emitted, so only that one counts towards the budget for inlined math.
    const firstByKey = new Map(kernels.toReversed().map(({ key, kernel }) => [key, kernel]));
    const sharingMath = kernelsSharingMath([...firstByKey.values()]);

    const calls: KernelCall[] = [];
    for (const { kernel, dataSymbols, symbols, tied, key } of kernels) {
      const context = { kernel, program, symbols, loops, tied, sharesMath: sharingMath.has(kernel) };
      calls.push(this.#callOf(context, key, dataSymbols));
      yield;
    }
    const name = `main_${this.functions.length}`;
    const manifest = defineMain(w, name, program, { calls, loops, table: this.table, timed: this.#timed });
    w.export(name, String(this.functions.length));
    this.functions.push(manifest);
  }
}

/** Builds a module, passes it to `use`, and frees it. */
export function withWasm<T>(programs: readonly Program[], use: (build: WasmBuild) => T, timed = false): T {
  const build = new WasmBuild(programs, { timed });
  try {
    runPhases(build.emit(programs));
    return use(build);
  } finally {
    build.module.dispose();
  }
}
