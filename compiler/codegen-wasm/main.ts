import { LOG } from "../../runtime/log.ts";
import type { Size } from "../../runtime/manifest.ts";
import { FRAME, type WasmFunctionManifest } from "../../runtime/wasm/frame.ts";
import { ALIGNMENT, roundUp } from "../../runtime/wasm/memory.ts";
import { dependsOnData, isDataFormula } from "../ir/data-sizes.ts";
import { addDims, type Dim, maxDim, roundUpDim, toSize } from "../ir/dim.ts";
import type { BufferLocation, Kernel, Program, StageStep } from "../kernels/kernel.ts";
import { dataSymbolsOf } from "../kernels/stages.ts";
import type { LoopNumbers } from "../kernels/time-limit.ts";
import { plainWeight, type WeightTable } from "../kernels/weights.ts";
import { ExprBuilder } from "../loops/builder.ts";
import type { Buffer, Expr } from "../loops/expr.ts";
import type { Code, Local, WasmModule } from "./binaryen/builder.ts";
import { emitSteps, type StepContext } from "./control.ts";
import { WasmEmitter } from "./emitter.ts";
import { storeScalar } from "./memory.ts";
import { Polling } from "./polling.ts";
import { PROBE_BYTES, probedFamilies } from "./product/probes.ts";
import { placeSlots } from "./slots.ts";
import { StageTable } from "./stage-table.ts";

/** How one kernel of a program is called. */
export interface KernelCall {
  readonly name: string;
  readonly workBytes: Dim;
  /** Where its buffers are. A constant that it reads only in packed form has no location. */
  readonly locations: readonly (BufferLocation | undefined)[];
  /** The position of its packed constant among the weights. */
  readonly packed: number | undefined;
  /** The data-dependent sizes that it takes, after the named sizes of the manifest. */
  readonly dataSymbols: readonly Size[];
}

interface MainParts {
  /** One for each kernel of the program. */
  readonly calls: readonly KernelCall[];
  readonly loops: LoopNumbers | undefined;
  readonly table: WeightTable;
  readonly timed: boolean;
}

/** The parts of a call's scratch space, in their order. The stage table, if there is one, comes last. */
interface ScratchLayout {
  readonly logBytes: number;
  /** 0 for a slot that a stage allocates. */
  readonly slotBytes: readonly Dim[];
  /** All kernels use the same work space, so this is the most that any needs. */
  readonly workBytes: Dim;
}

const LOG_HEADER = [LOG.status, LOG.used, LOG.dropped];

/** The address of the weight at `position`. `statics` points at a table of offsets from itself. */
export const weightAddress = (w: WasmModule, statics: Local, position: number): Code =>
  w.op("i32.add", w.get(statics), w.access("i32.load", w.get(statics), 4 * position));

/**
 * Emits the body of a main function, which reads its arguments from a frame (`runtime/wasm/frame.ts`) and calls the
 * kernels.
 */
class MainEmitter implements StepContext {
  readonly #e: WasmEmitter;
  readonly #program: Program;
  readonly #parts: MainParts;
  readonly #stages: StageTable;
  readonly #kernelNumbers: ReadonlyMap<Kernel, number>;
  // The rest are locals of the function.
  readonly #frame: Local;
  readonly #statics: Local;
  readonly #sizes: readonly Local[];
  /** Set if the program prints or asserts: the address of its log, which then holds the status word. */
  readonly #log: Local | undefined;
  readonly #slotAddress: (slot: number) => Code;
  readonly #work: Local;
  readonly #stageTable: Local;

  /** Emits the prologue, which reads the frame and lays out the scratch space. */
  constructor(
    e: WasmEmitter,
    frame: Local,
    program: Program,
    parts: MainParts,
    stages: StageTable,
    layout: ScratchLayout,
  ) {
    const { w } = e;
    const { manifest, kernels, slots } = program;
    this.#e = e;
    this.#program = program;
    this.#parts = parts;
    this.#stages = stages;
    this.#kernelNumbers = new Map(kernels.map((kernel, i) => [kernel, i]));
    this.#frame = frame;
    this.#statics = this.#toLocal(this.#word(frame, FRAME.statics));
    this.#sizes = manifest.symbols.map((_, i) => this.#toLocal(this.#word(frame, FRAME.sizes + i)));
    for (const [i, symbol] of manifest.symbols.entries()) e.setSymbol(String(symbol), e.fromLocal(this.#sizes[i]));

    const log = manifest.log && this.#toLocal(this.#word(frame, FRAME.scratch));
    if (log) e.push(...LOG_HEADER.map((word) => storeScalar(w, "int32", [w.get(log), 4 * word], w.i32(0))));
    this.#log = log;
    const firstSlot = this.#toLocal(log ? w.offset(log, layout.logBytes) : this.#word(frame, FRAME.scratch));
    this.#slotAddress = placeSlots(e, firstSlot, layout.slotBytes);
    this.#work = this.#toLocal(this.#slotAddress(slots.length));
    this.#stageTable = this.#work;
    if (stages.stages.length > 0) {
      const workBytes = e.scalar(e.bytes(roundUpDim(layout.workBytes, ALIGNMENT)));
      this.#stageTable = this.#toLocal(w.op("i32.add", w.get(this.#work), workBytes));
      w.importFunction("stage", 2);
    }
  }

  emitBody(): void {
    const e = this.#e;
    const { w } = e;
    const { calls, loops, timed } = this.#parts;
    if (timed) e.push(this.#tick(calls.length), this.#tick(calls.length), this.#tick(calls.length + 1));
    emitSteps(e, new Polling(e, loops), this.#program.steps, this);
    const log = this.#log;
    if (!log) return;
    // The frame's status word tells the runtime whether the log has anything to read.
    const hasEntries = LOG_HEADER.map((word) => this.#word(log, word)).reduce((a, b) => w.op("i32.or", a, b));
    e.push(storeScalar(w, "int32", [w.get(this.#frame), 4 * FRAME.status], hasEntries));
  }

  call(kernel: Kernel): Code {
    const { w } = this.#e;
    const number = this.#kernelNumbers.get(kernel) as number;
    const { name, locations, packed, dataSymbols, workBytes } = this.#parts.calls[number];
    const call = w.call(name, [
      ...locations.map((location) => (location ? this.#addressOf(location) : w.i32(0))),
      dependsOnData(workBytes) ? this.#stageWord(this.#stages.wordOfWorkSpace(kernel, workBytes)) : w.get(this.#work),
      packed === undefined ? w.i32(0) : weightAddress(w, this.#statics, packed),
      ...this.#sizes.map(w.get),
      ...dataSymbols.map((symbol) => this.#stageWord(this.#stages.wordOfSymbol(symbol))),
    ]);
    return this.#parts.timed ? w.block([call, this.#tick(number)]) : call;
  }

  pointer(buffer: Buffer): Code {
    return this.#addressOf(this.#program.locations.get(buffer) as BufferLocation);
  }

  status(): Code {
    return this.#log ? this.#word(this.#log, LOG.status) : this.#word(this.#frame, FRAME.status);
  }

  beginStage(stage: StageStep): Code[] {
    const { w } = this.#e;
    const writeSizes = stage.values.map((value, i) => {
      const offset = 4 * this.#stages.wordOfSymbol(stage.sizes[i]);
      return w.access("i32.store", w.get(this.#stageTable), offset, w.access("i32.load", this.pointer(value), 0));
    });
    return [...writeSizes, w.call("stage", [w.i32(this.#stages.stages.indexOf(stage)), w.get(this.#stageTable)])];
  }

  size(size: Dim): Expr {
    const e = this.#e;
    for (const symbol of dataSymbolsOf([size])) {
      const value = this.#toLocal(this.#stageWord(this.#stages.wordOfSymbol(symbol)));
      e.setSymbol(String(symbol), e.fromLocal(value));
    }
    return e.size(size);
  }

  #addressOf(location: BufferLocation): Code {
    const { w } = this.#e;
    const allocated = this.#stages.wordOfLocation(location);
    if (allocated !== undefined) return this.#stageWord(allocated);
    if (location.kind === "constant")
      return weightAddress(w, this.#statics, this.#parts.table.positionOf(plainWeight(location.data)));
    if (location.kind === "status") return this.#log ? w.get(this.#log) : w.offset(this.#frame, 4 * FRAME.status);
    if (location.kind === "slot") return this.#slotAddress(location.index);
    const firstInput = FRAME.sizes + this.#sizes.length;
    const firstOutput = firstInput + this.#program.manifest.inputs.length;
    return this.#word(this.#frame, (location.kind === "output" ? firstOutput : firstInput) + location.index);
  }

  #word(base: Local, position: number): Code {
    return this.#e.w.access("i32.load", this.#e.w.get(base), 4 * position);
  }

  #stageWord(position: number): Code {
    return this.#word(this.#stageTable, position);
  }

  #toLocal(code: Code): Local {
    const local = this.#e.local("i32");
    this.#e.push(this.#e.w.set(local, code));
    return local;
  }

  #tick(number: number): Code {
    return this.#e.w.call("tick", [this.#e.w.i32(number)]);
  }
}

/** Defines the function that runs `program`, and returns its manifest. */
export function defineMain(w: WasmModule, name: string, program: Program, parts: MainParts): WasmFunctionManifest {
  const { manifest, slots } = program;
  const staged = new StageTable(program);
  const tileFamilies = probedFamilies(w, program);
  const workBytes = [...new Set(parts.calls.map((call) => call.workBytes))]
    .filter((bytes) => !dependsOnData(bytes))
    .reduce(maxDim, tileFamilies ? PROBE_BYTES : 0);
  const logBytes = roundUp(4 * (manifest.log?.words ?? 0));
  const slotBytes = slots.map((bytes, index) =>
    staged.wordOfLocation({ kind: "slot", index }) === undefined ? roundUpDim(bytes, ALIGNMENT) : 0,
  );
  w.define(name, 1, ([frame], local) => {
    const e = new WasmEmitter(w, new ExprBuilder(), local);
    new MainEmitter(e, frame, program, parts, staged, { logBytes, slotBytes, workBytes }).emitBody();
    return e.statements;
  });

  const scratch = [logBytes, ...slotBytes].reduce(addDims, workBytes);
  if (staged.stages.length === 0) return { ...manifest, tileFamilies, scratch: toSize(scratch) };
  const stages = staged.manifests();
  return {
    ...manifest,
    counts: manifest.counts?.filter(({ size }) => !isDataFormula(size)),
    stages,
    tileFamilies,
    scratch: toSize(addDims(scratch, ALIGNMENT + staged.bytes)),
  };
}
