import { LOG } from "../../runtime/log.ts";
import type { Size } from "../../runtime/manifest.ts";
import { FRAME, type WasmFunctionManifest } from "../../runtime/wasm/frame.ts";
import { ALIGNMENT, roundUp } from "../../runtime/wasm/memory.ts";
import { dependsOnData, isDataFormula } from "../ir/data-sizes.ts";
import { addDims, type Dim, maxDim, roundUpDim, toSize } from "../ir/dim.ts";
import type { BufferLocation, Program } from "../kernels/kernel.ts";
import { dataSymbolsOf } from "../kernels/stages.ts";
import type { LoopNumbers } from "../kernels/time-limit.ts";
import { plainWeight, type WeightTable } from "../kernels/weights.ts";
import { ExprBuilder } from "../loops/builder.ts";
import type { Buffer } from "../loops/expr.ts";
import type { Code, Local, WasmModule } from "./binaryen/builder.ts";
import { emitSteps } from "./control.ts";
import { Emitter } from "./emitter.ts";
import { storeScalar } from "./memory.ts";
import { Polling } from "./polling.ts";
import { PROBE_BYTES, probedFamilies } from "./product/probes.ts";
import { placeSlots } from "./slots.ts";
import { StageTable } from "./stage-table.ts";

/** How one kernel of a program is called. */
export interface KernelCall {
  readonly name: string;
  readonly workBytes: Dim;
  /** Where its buffers are, but for constants that it reads only packed. */
  readonly locations: readonly (BufferLocation | undefined)[];
  /** The position of its packed constant among the weights. */
  readonly packed: number | undefined;
  /** The sizes from data that it takes after those of the manifest. */
  readonly dataSymbols: readonly Size[];
}

interface MainParts {
  /** One for each kernel of the program. */
  readonly calls: readonly KernelCall[];
  readonly loops: LoopNumbers | undefined;
  readonly table: WeightTable;
  readonly timed: boolean;
}

/** The address of the weight at `position` in the table that `statics` points at. */
export const weightAddress = (w: WasmModule, statics: Local, position: number): Code =>
  w.op("i32.add", w.get(statics), w.access("i32.load", w.get(statics), 4 * position));

/** Defines the function that reads a frame and runs the steps of `program`. Gives its manifest. */
export function defineMain(
  w: WasmModule,
  name: string,
  program: Program,
  { calls, loops, table, timed }: MainParts,
): WasmFunctionManifest {
  const { manifest, slots } = program;
  const staged = new StageTable(program);
  const tileFamilies = probedFamilies(w, program);
  const workBytes = [...new Set(calls.map((call) => call.workBytes))]
    .filter((bytes) => !dependsOnData(bytes))
    .reduce(maxDim, tileFamilies ? PROBE_BYTES : 0);
  const logBytes = roundUp(4 * (manifest.log?.words ?? 0));
  const slotBytes = slots.map((bytes, index) =>
    staged.wordOfLocation({ kind: "slot", index }) === undefined ? roundUpDim(bytes, ALIGNMENT) : 0,
  );

  w.define(name, 1, ([frame], local) => {
    const e = new Emitter(w, new ExprBuilder(), local);
    const word = (position: number): Code => w.access("i32.load", w.get(frame), 4 * position);
    const keep = (code: Code): Local => {
      const kept = local("i32");
      e.push(w.set(kept, code));
      return kept;
    };
    const statics = keep(word(FRAME.statics));
    const sizes = manifest.symbols.map((_, i) => keep(word(FRAME.sizes + i)));
    for (const [i, symbol] of manifest.symbols.entries()) e.setSymbol(String(symbol), e.fromLocal(sizes[i]));
    // A log opens the scratch space, and has the status word.
    const log = manifest.log && keep(word(FRAME.scratch));
    const header = log ? [LOG.status, LOG.used, LOG.dropped] : [];
    const logWord = (position: number): Code => w.access("i32.load", w.get(log as Local), 4 * position);
    for (const position of header) e.push(storeScalar(w, "int32", [w.get(log as Local), 4 * position], w.i32(0)));
    const slot = placeSlots(e, log ? keep(w.offset(log, logBytes)) : keep(word(FRAME.scratch)), slotBytes);
    const work = keep(slot(slots.length));
    // The table of the stages follows the work space.
    const hasStages = staged.stages.length > 0;
    const stageTable = hasStages
      ? keep(w.op("i32.add", w.get(work), e.scalar(e.bytes(roundUpDim(workBytes, ALIGNMENT)))))
      : work;
    const stageWord = (position: number): Code => w.access("i32.load", w.get(stageTable), 4 * position);
    if (hasStages) w.importFunction("stage", 2);

    const firstInput = FRAME.sizes + sizes.length;
    const pointer = (location: BufferLocation): Code => {
      const allocated = staged.wordOfLocation(location);
      if (allocated !== undefined) return stageWord(allocated);
      if (location.kind === "constant") return weightAddress(w, statics, table.positionOf(plainWeight(location.data)));
      if (location.kind === "status") return log ? w.get(log) : w.offset(frame, 4 * FRAME.status);
      if (location.kind === "slot") return slot(location.index);
      return word(firstInput + (location.kind === "output" ? manifest.inputs.length : 0) + location.index);
    };
    const numbers = new Map(program.kernels.map((kernel, i) => [kernel, i]));
    const tick = (number: number): Code => w.call("tick", [w.i32(number)]);
    if (timed) e.push(tick(calls.length), tick(calls.length), tick(calls.length + 1));
    const addressOf = (buffer: Buffer): Code => pointer(program.locations.get(buffer) as BufferLocation);
    emitSteps(e, new Polling(e, loops), program.steps, {
      pointer: addressOf,
      beginStage: (stage) => [
        ...stage.values.map((value, i) => {
          const offset = 4 * staged.wordOfSymbol(stage.sizes[i]);
          return w.access("i32.store", w.get(stageTable), offset, w.access("i32.load", addressOf(value), 0));
        }),
        w.call("stage", [w.i32(staged.stages.indexOf(stage)), w.get(stageTable)]),
      ],
      size(size) {
        for (const symbol of dataSymbolsOf([size])) {
          e.setSymbol(String(symbol), e.fromLocal(keep(stageWord(staged.wordOfSymbol(symbol)))));
        }
        return e.size(size);
      },
      status: () => (log ? logWord(LOG.status) : word(FRAME.status)),
      call: (kernel) => {
        const number = numbers.get(kernel) as number;
        const { name, locations, packed, dataSymbols, workBytes: own } = calls[number];
        const run = w.call(name, [
          ...locations.map((location) => (location ? pointer(location) : w.i32(0))),
          dependsOnData(own) ? stageWord(staged.wordOfWorkSpace(kernel, own)) : w.get(work),
          packed === undefined ? w.i32(0) : weightAddress(w, statics, packed),
          ...sizes.map(w.get),
          ...dataSymbols.map((symbol) => stageWord(staged.wordOfSymbol(symbol))),
        ]);
        return timed ? w.block([run, tick(number)]) : run;
      },
    });
    if (log) {
      // The frame's own status word tells the runtime whether there is anything to read.
      const news = header.map(logWord).reduce((a, b) => w.op("i32.or", a, b));
      e.push(storeScalar(w, "int32", [w.get(frame), 4 * FRAME.status], news));
    }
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
