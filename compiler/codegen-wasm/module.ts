import type { WasmFunctionManifest } from "../../runtime/wasm/frame.ts";
import { type Dim, toSize } from "../ir/dim.ts";
import { finish, type Phases } from "../ir/phases.ts";
import { type BufferLocation, buffersOf, type Kernel, type Program, statementsOf } from "../kernels/kernel.ts";
import { kernelKey } from "../kernels/print.ts";
import { type LoopNumbers, loopNumbers, routineLoops } from "../kernels/time-limit.ts";
import { plainWeight, WeightTable } from "../kernels/weights.ts";
import type { ExprBuilder } from "../loops/builder.ts";
import { type Buffer, type Expr, reachable } from "../loops/expr.ts";
import { WasmModule } from "./binaryen/builder.ts";
import { emitRoutine } from "./control.ts";
import { emitDepthwise } from "./depthwise/emit.ts";
import { Emitter } from "./emitter.ts";
import { defineMain, type KernelCall, weightAddress } from "./main.ts";
import { emitNest } from "./nest/emit.ts";
import { Polling } from "./polling.ts";
import { emitPrepacking, emitProduct } from "./product/emit.ts";
import { hasShortFactors } from "./product/integer-range.ts";
import { scheduleOf } from "./schedule.ts";
import { kernelsSharingMath } from "./shared-math.ts";
import { defineSharing, isWorthSharing, type Piece } from "./sharing.ts";
import { emitWinograd } from "./winograd/emit.ts";
import { emitWinogradWeights } from "./winograd/weights.ts";

/** Text that is equal for two kernels that one function serves. */
function functionKey(kernel: Kernel, { manifest, locations }: Program, loops?: LoopNumbers): string {
  const polled = loops ? routineLoops(statementsOf(kernel)).map((loop) => loops.get(loop)) : [];
  return `${polled}${JSON.stringify(manifest.symbols)}${hasShortFactors(kernel, locations)}${kernelKey(kernel, locations)}`;
}

/** The function for a kernel. It takes its buffers, its work space, its packed constant and the named sizes. */
interface KernelFunction {
  readonly name: string;
  /** What is called in its place, if threads share it. */
  readonly entry?: string;
  readonly workBytes: Dim;
  /** The function that packs its constant factor, from the buffers at these positions. */
  readonly packing?: {
    readonly name: string;
    readonly layout: string;
    readonly bytes: number;
    readonly sources: readonly number[];
  };
}

/** One module for some programs, which share their weights and any kernels that are alike. */
export class WasmBuild {
  readonly module: WasmModule;
  readonly table = new WeightTable();
  readonly functions: WasmFunctionManifest[] = [];
  /** The name of the function that runs each kernel. */
  readonly functionNames = new Map<Kernel, string>();
  readonly #kernels = new Map<string, KernelFunction>();
  /** For each weight that `setup` computes, by its position: the function, and the positions of its sources. */
  readonly #packings = new Map<number, { name: string; sources: number[] }>();
  readonly #timed: boolean;

  /**
   * A `timed` module imports `env.tick`, and calls it after each kernel with the number of that. A call begins with
   * the ticks that follow those numbers, which have nothing between them and so show what a tick costs.
   */
  constructor(programs: readonly Program[], timed = false) {
    this.module = new WasmModule(programs.some(({ threads = 1 }) => threads > 1));
    const w = this.module;
    this.#timed = timed;
    if (timed) w.importFunction("tick", 1);
  }

  /** Fills the module with the code of the `programs` that it was made for. */
  *emit(programs: readonly Program[]): Phases<void> {
    const w = this.module;
    for (const program of programs) yield* this.#addProgram(program);
    w.define("setup", 1, ([statics]) =>
      [...this.#packings].map(([target, { name, sources }]) =>
        w.call(
          name,
          [...sources, target].map((position) => weightAddress(w, statics, position)),
        ),
      ),
    );
    w.export("setup", "setup");
  }

  /** Defines a function whose first parameters point at `buffers`. `body` gets the `extra` ones that follow. */
  #define(
    name: string,
    k: ExprBuilder,
    buffers: readonly Buffer[],
    extra: number,
    body: (e: Emitter, extras: Expr[]) => void,
  ): void {
    this.module.define(name, buffers.length + extra, (parameters, local) => {
      const e = new Emitter(this.module, k, local);
      const values = parameters.map((parameter) => e.fromLocal(parameter));
      for (const [i, buffer] of buffers.entries()) e.setPointer(buffer, values[i]);
      body(e, values.slice(buffers.length));
      return e.statements;
    });
  }

  #kernelFunction(
    kernel: Kernel,
    program: Program,
    loops: LoopNumbers | undefined,
    sharesMath: boolean,
  ): KernelFunction {
    const symbols = program.manifest.symbols.map(String);
    const buffers = buffersOf(kernel);
    const name = `kernel_${this.#kernels.size}_${(kernel.kind === "routine" ? kernel.ops[0] : kernel.ops.findLast((op) => op.kind !== "reshape"))?.kind ?? "copy"}`;
    const schedule = scheduleOf(kernel, program);
    let workBytes: Dim = 0;
    const { threads = 1 } = program;
    const shared = threads > 1 && isWorthSharing(kernel);
    let piece: Piece | undefined;
    this.#define(name, kernel.builder, buffers, (shared ? 4 : 2) + symbols.length, (e, [work, packed, ...sizes]) => {
      e.sharesMath = sharesMath;
      if (shared) e.piece = piece = { wanted: sizes[symbols.length], number: sizes[symbols.length + 1] };
      for (const [i, symbol] of symbols.entries()) e.setSymbol(symbol, sizes[i]);
      if (kernel.kind === "routine") emitRoutine(e, new Polling(e, loops), kernel);
      else if (schedule.kind === "nest") workBytes = emitNest(e, kernel, schedule, work);
      else if (kernel.kind !== "product") return;
      else if (schedule.kind === "tiled") workBytes = emitProduct(e, kernel, schedule, work, packed);
      else if (schedule.kind === "winograd") workBytes = emitWinograd(e, kernel, schedule, work, packed);
      else if (schedule.kind === "depthwise") workBytes = emitDepthwise(e, kernel, schedule, work);
    });

    let packing: KernelFunction["packing"];
    const pack = (factor: Expr, bytes: number, emit: (e: Emitter, packed: Expr) => void): void => {
      const sources = [...new Set(reachable([factor]).flatMap((expr) => (expr.op === "load" ? expr.buffer : [])))];
      packing = {
        name: `pack_${name}`,
        layout: functionKey(kernel, program),
        bytes,
        sources: sources.map((source) => buffers.indexOf(source)),
      };
      this.#define(packing.name, kernel.builder, sources, 1, (e, [packed]) => emit(e, packed));
    };
    if (schedule.kind === "tiled" && schedule.prepacked)
      pack(schedule.columnFactor, schedule.prepacked.bytes, (e, packed) => emitPrepacking(e, schedule, packed));
    if (schedule.kind === "winograd")
      pack(schedule.weights, schedule.packedBytes, (e, packed) => emitWinogradWeights(e, schedule, packed));
    const own = { name, number: this.#kernels.size, buffers: buffers.length, symbols, workBytes, loops: piece?.loops };
    return { name, workBytes, packing, ...(shared && defineSharing(this.module, kernel, own, threads)) };
  }

  /** The position among the weights of a kernel's packed constant. */
  #packedPosition({ packing }: KernelFunction, locations: readonly BufferLocation[]): number | undefined {
    if (!packing) return undefined;
    const plain = packing.sources.map((i) =>
      plainWeight((locations[i] as Extract<BufferLocation, { kind: "constant" }>).data),
    );
    const sources = plain.flatMap((weight) => weight.sources);
    const position = this.table.positionOf({ sources, layout: packing.layout, bytes: packing.bytes });
    this.#packings.set(position, { name: packing.name, sources: plain.map((weight) => this.table.positionOf(weight)) });
    return position;
  }

  *#addProgram(program: Program): Phases<void> {
    const w = this.module;
    const loops = loopNumbers(program);
    const calls: KernelCall[] = [];
    const keys = program.kernels.map((kernel) => functionKey(kernel, program, loops));
    const firsts = new Map(program.kernels.map((kernel, i) => [keys[i], kernel] as const).reverse());
    const sharingMath = kernelsSharingMath([...firsts.values()]);
    for (const [i, kernel] of program.kernels.entries()) {
      const locations = buffersOf(kernel).map((buffer) => program.locations.get(buffer) as BufferLocation);
      const code = this.#kernels.get(keys[i]) ?? this.#kernelFunction(kernel, program, loops, sharingMath.has(kernel));
      this.#kernels.set(keys[i], code);
      this.functionNames.set(kernel, code.name);
      calls.push({
        name: code.entry ?? code.name,
        workBytes: code.workBytes,
        locations,
        packed: this.#packedPosition(code, locations),
      });
      yield;
    }
    const name = `main_${this.functions.length}`;
    const scratch = defineMain(w, name, program, { calls, loops, table: this.table, timed: this.#timed });
    w.export(name, String(this.functions.length));
    this.functions.push({ ...program.manifest, scratch: toSize(scratch) });
  }
}

/** Builds a module, and frees it once `use` has taken what it wants. */
export function withWasm<T>(programs: readonly Program[], use: (build: WasmBuild) => T, timed = false): T {
  const build = new WasmBuild(programs, timed);
  try {
    finish(build.emit(programs));
    return use(build);
  } finally {
    build.module.dispose();
  }
}
