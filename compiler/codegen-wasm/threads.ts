import { ALIGNMENT, roundUp } from "../../runtime/wasm/memory.ts";
import { addDims, type Dim, maxDim, mulDims, roundUpDim } from "../ir/dim.ts";
import { range } from "../ir/types.ts";
import { expressionsOf, type Kernel } from "../kernels/kernel.ts";
import { ExprBuilder } from "../loops/builder.ts";
import { type Expr, reachable } from "../loops/expr.ts";
import type { Variable } from "../loops/index-math.ts";
import type { Loop } from "../loops/loops.ts";
import { storeRoots } from "../loops/routine.ts";
import type { Code, WasmModule } from "./binaryen/builder.ts";
import { WasmEmitter } from "./emitter.ts";
import { emitSweep, type LoopRange } from "./loops.ts";
import { costOf } from "./nest/schedule.ts";

// Splits kernels among threads. The function of a large kernel computes one piece of its outer loops, and
// `runtime/threads/` hands the pieces out.

/** A loop whose trips may run on different threads. It is split only at multiples of `step`. */
export interface ParallelLoop {
  readonly extent: Dim;
  readonly step: number;
}

/**
 * The piece that a kernel's function computes: `number`, out of about `targetCount`. `emitParallel` records the
 * `loops` that it has split.
 */
export interface Piece {
  readonly number: Expr;
  readonly targetCount: Expr;
  loops?: readonly ParallelLoop[];
  /**
   * Set by a schedule that reuses what the thread's previous piece left in the work space. The first word of each
   * work space is then cleared at the start of a call.
   */
  reusesWork?: boolean;
}

// Rough times in nanoseconds: of a multiply-add in a product, of fetching and unpacking a quantized weight, and of a
// unit of `costOf` for one element.
const NANOSECONDS = { multiplyAdd: 0.06, quantizedWeight: 0.03, unit: 0.08 };

// A piece takes at least this long, which is ten times the cost of handing it to a thread. A kernel shorter than two
// pieces is not split.
const PIECE_NANOSECONDS = 10_000;

// How many trips the loop of a routine is assumed to make for each example.
const TYPICAL_TRIPS = 32;

// With this many pieces for each thread, the threads that finish first wait for only a few percent of the kernel's
// time.
const PIECES_PER_THREAD = 16;

/** Marks `loops` as splittable at any trip. */
export const splitAnywhere = (loops: readonly Loop[]): ParallelLoop[] =>
  loops.map(({ extent }) => ({ extent, step: 1 }));

/**
 * Splits each of `loops` into `count` subranges of `length`, outermost first, until there are about `targetCount`
 * pieces.
 */
function splitLoops(
  e: WasmEmitter,
  loops: readonly ParallelLoop[],
  targetCount: Expr,
): { count: Expr; length: Expr }[] {
  const { k } = e;
  // Written this way, the division cannot overflow even if the extent is the largest int32.
  const ceilDiv = (a: Expr, b: Expr | number): Expr => k.add(k.div(k.sub(a, 1), b), 1);
  let missing = targetCount;
  return loops.map(({ extent, step }) => {
    const steps = ceilDiv(e.size(maxDim(extent, 1)), step);
    const each = ceilDiv(steps, missing);
    const count = ceilDiv(steps, each);
    // An inner loop is split only if this one has too few steps.
    missing = k.select(k.compare("lt", steps, missing), ceilDiv(missing, steps), k.constant("i32", 1));
    // If the loop is not split, use its extent: `each * step` is rounded up, and may overflow.
    return { count, length: k.select(k.compare("lt", each, steps), k.mul(each, step), e.size(extent)) };
  });
}

/**
 * Splits `loops` among threads. `body` gets a subrange of each loop, and must run just that. Without threads, or in a
 * small kernel, it gets no subranges and runs the whole loops.
 *
 * A schedule calls this once. The loops must be in nesting order, and none may be a reduction. Code that is emitted
 * outside `body` runs again for each piece, so it may write only to the work space.
 */
export function emitParallel(
  e: WasmEmitter,
  loops: readonly ParallelLoop[],
  body: (subranges: readonly (LoopRange | undefined)[]) => void,
): void {
  const { k, piece } = e;
  if (!piece || loops.length === 0) return body([]);
  piece.loops = loops;
  const splits = splitLoops(e, loops, piece.targetCount);
  const subranges: LoopRange[] = [];
  let rest = piece.number;
  for (let i = loops.length - 1; i >= 0; i--) {
    const { count, length } = splits[i];
    const before = k.binary("div", rest, count);
    const start = k.mul(k.sub(rest, k.mul(before, count)), length);
    subranges[i] = { start, end: k.add(start, k.min(length, k.sub(e.size(loops[i].extent), start))) };
    rest = before;
  }
  body(subranges);
}

/** `emitSweep`, with `loops` split among threads. The last loop is split only between whole vector steps. */
export function emitParallelSweep(
  e: WasmEmitter,
  loops: readonly Loop[],
  steps: readonly number[],
  body: (counter?: Expr) => void,
): void {
  const parallel = loops.map(({ extent }, i) => ({ extent, step: i === loops.length - 1 ? steps[0] : 1 }));
  emitParallel(e, parallel, (subranges) => emitSweep(e, loops, steps, body, subranges));
}

/**
 * The running time of `kernel`, measured in pieces, as a sum. Each summand is `each` times the extents of `variables`.
 */
function timeOf(kernel: Kernel): { each: number; variables: readonly Variable[] }[] {
  const { outer, inner, stores } = kernel;
  const time = (expressions: readonly Expr[]): number =>
    (NANOSECONDS.unit * expressions.reduce((sum, expr) => sum + costOf(expr), stores.length)) / PIECE_NANOSECONDS;
  const variables = [...outer, ...inner];
  if (kernel.kind === "attention") {
    const { depth, column } = kernel.axes;
    const each = NANOSECONDS.multiplyAdd / PIECE_NANOSECONDS;
    return [depth, column].map((other) => ({ each, variables: variables.filter((own) => own !== other) }));
  }
  if (kernel.kind === "routine") return [{ each: TYPICAL_TRIPS * time(expressionsOf(kernel)), variables }];
  if (kernel.kind !== "product") return [{ each: time(expressionsOf(kernel)), variables }];
  const { depth = 0, columns = 0 } = kernel.quantizedFactor ?? {};
  return [
    { each: (depth * columns * NANOSECONDS.quantizedWeight) / PIECE_NANOSECONDS, variables: [] },
    { each: NANOSECONDS.multiplyAdd / PIECE_NANOSECONDS, variables },
    { each: time(reachable(stores.flatMap(storeRoots))), variables: outer },
  ];
}

/**
 * Whether the iterations of `kernel` can run in any order, and may be worth two pieces. With named sizes, each call
 * decides the latter.
 */
export function isWorthParallelizing(kernel: Kernel): boolean {
  if (kernel.kind === "linalg" || kernel.kind === "scatter") return false;
  if (kernel.kind === "routine" && kernel.outer.length === 0) return false;
  if (kernel.stores.some((store) => store.combine || store.condition)) return false;
  const times = timeOf(kernel).map(({ each, variables }) =>
    variables.reduce((time, { extent }) => time * (typeof extent === "number" ? extent : Infinity), each),
  );
  return times.reduce((a, b) => a + b) >= 2;
}

/**
 * How many pieces `kernel` is worth in this call. It is computed in floats, because the number of iterations may
 * exceed 32 bits.
 */
function targetPieceCount(e: WasmEmitter, kernel: Kernel, threads: number): Code {
  const { w } = e;
  const float = (value: number): Code => w.op("f32.const", value);
  const times = (code: Code, { extent }: Variable): Code =>
    w.op("f32.mul", code, w.op("f32.convert_i32_s", e.scalar(e.size(extent))));
  const time = timeOf(kernel)
    .filter(({ each }) => each > 0)
    .map(({ each, variables }) => variables.reduce(times, float(each)))
    .reduce((a, b) => w.op("f32.add", a, b), float(0));
  const bounded = w.op("f32.max", w.op("f32.min", time, float(PIECES_PER_THREAD * threads)), float(1));
  const { k } = e;
  const local = e.local("i32");
  e.push(w.set(local, w.op("i32.trunc_sat_f32_s", bounded)));
  const count = e.fromLocal(local);
  // Two threads finish two halves sooner than three thirds.
  return e.scalar(k.select(k.compare("lt", count, threads), count, k.mul(k.div(count, threads), threads)));
}

/**
 * The function `name` of a kernel. It takes `buffers` pointers, its work space, its packed constant, `symbols`, and a
 * `Piece`.
 */
export interface PieceFunction {
  readonly name: string;
  readonly number: number;
  readonly buffers: number;
  readonly symbols: readonly string[];
  readonly workBytes: Dim;
  readonly loops: readonly ParallelLoop[] | undefined;
  readonly reusesWork: boolean | undefined;
}

// With threads, a kernel's work space starts with the job: the kernel's arguments, followed by the target number of
// pieces. Each thread's own work space comes after that.

const argumentCount = ({ buffers, symbols }: PieceFunction): number => buffers + 2 + symbols.length;
const jobBytes = (fn: PieceFunction): number => roundUp(4 * (argumentCount(fn) + 1));
const threadBytes = ({ workBytes }: PieceFunction): Dim => roundUpDim(workBytes, ALIGNMENT);

/** The offset of the work space of `thread`. */
const threadOffset = (fn: PieceFunction, thread: number): Dim =>
  addDims(jobBytes(fn), mulDims(threadBytes(fn), thread));

function bindSizes(e: WasmEmitter, { buffers, symbols }: PieceFunction, args: readonly Expr[]): void {
  for (const [i, symbol] of symbols.entries()) e.setSymbol(symbol, args[buffers + 2 + i]);
}

/** Defines and exports `piece_of_NAME(job, piece, thread)`, which a thread calls to run one piece. */
function definePieceRunner(w: WasmModule, fn: PieceFunction): void {
  const name = `piece_of_${fn.name}`;
  w.define(name, 3, ([job, piece, thread], local) => {
    const e = new WasmEmitter(w, new ExprBuilder(), local);
    const { k } = e;
    const jobWord = (i: number): Expr =>
      e.bind(k.given("word", "i32"), false, () => w.access("i32.load", w.get(job), 4 * i));
    const args = range(0, argumentCount(fn) + 1).map(jobWord);
    bindSizes(e, fn, args);
    const firstWorkSpace = k.add(e.fromLocal(job), jobBytes(fn));
    args[fn.buffers] = k.add(firstWorkSpace, k.mul(e.fromLocal(thread), e.bytes(threadBytes(fn))));
    e.push(w.call(fn.name, [...args.map((arg) => e.scalar(arg)), w.get(piece)]));
    return e.statements;
  });
  w.export(name, `piece ${fn.number}`);
}

/**
 * Defines the function that the program calls in place of `fn`. It counts the pieces, and either posts them to the
 * threads or, if there is only one, runs it directly. Returns its name, and the bytes of work space for all threads
 * together.
 */
export function defineParallelEntry(
  w: WasmModule,
  kernel: Kernel,
  fn: PieceFunction,
  threads: number,
): { entry: string; workBytes: Dim } {
  definePieceRunner(w, fn);
  const entry = `share_${fn.name}`;
  w.importFunction("share", 3);
  w.define(entry, argumentCount(fn), (parameters, local) => {
    const e = new WasmEmitter(w, new ExprBuilder(), local);
    const job = parameters[fn.buffers];
    const targetCount = local("i32");
    const args = parameters.map((parameter) => e.fromLocal(parameter));
    bindSizes(e, fn, args);
    e.push(w.set(targetCount, targetPieceCount(e, kernel, threads)));
    const counts = splitLoops(e, fn.loops ?? [], e.fromLocal(targetCount)).map(({ count }) => count);
    const pieces = e.value(counts.reduce((a, b) => e.k.mul(a, b), e.k.constant("i32", 1)));

    const operands = [...parameters, targetCount];
    const writeJob = operands.map((operand, i) => w.access("i32.store", w.get(job), 4 * i, w.get(operand)));
    const clearFirstWord = (offset: Dim): Code[] =>
      fn.reusesWork ? [w.access("i32.store", w.op("i32.add", w.get(job), e.scalar(e.bytes(offset))), 0, w.i32(0))] : [];
    const inParallel = [
      ...writeJob,
      ...range(0, threads).flatMap((thread) => clearFirstWord(threadOffset(fn, thread))),
      w.call("share", [w.i32(fn.number), w.get(job), pieces.get(0)]),
    ];
    const directly = [...clearFirstWord(0), w.call(fn.name, [...operands.map(w.get), w.i32(0)])];
    e.push(w.if(w.op("i32.gt_s", pieces.get(0), w.i32(1)), inParallel, directly));
    return e.statements;
  });
  return { entry, workBytes: threadOffset(fn, threads) };
}
