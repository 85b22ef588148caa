import { type Dim, exactQuotient } from "../ir/dim.ts";
import { range } from "../ir/types.ts";
import { quotientArithmetic } from "../loops/arithmetic.ts";
import type { Expr } from "../loops/expr.ts";
import { type Loop, tripCount } from "../loops/loops.ts";
import type { Code } from "./binaryen/builder.ts";
import type { WasmEmitter } from "./emitter.ts";
import { LANES } from "./instructions.ts";

// Helpers that emit wasm loops: counted, blocked, vectorized and unrolled.

/**
 * Part of a loop's range. `start` is a multiple of every step that the loop takes, and so is `end`, unless it is the
 * end of the loop.
 */
export interface LoopRange {
  readonly start: Expr;
  readonly end: Expr;
}

/**
 * Loops over `extent`, or the part of it `within`, in blocks of `step`. `body` gets the range of the current block.
 * If one block covers the whole extent, no loop is emitted, and `body` gets `within`, which may be undefined.
 */
export function emitBlocks(
  e: WasmEmitter,
  extent: Dim,
  step: number,
  body: (subrange: LoopRange | undefined) => void,
  within?: LoopRange,
): void {
  if (typeof extent === "number" && extent <= step) {
    body(within);
    return;
  }
  const { w, k } = e;
  const counter = e.local("i32");
  const end = within?.end ?? e.size(extent);
  const statements = e.nested(() => {
    const start = e.fromLocal(counter);
    // `start + step` may pass the largest int32.
    const stop = k.add(start, k.min(k.sub(end, start), step));
    body({ start, end: stop });
    e.push(w.set(counter, e.scalar(stop)));
  });
  const more = (): Code => w.op("i32.lt_s", w.get(counter), e.scalar(end));
  const loop = w.while(more, statements);
  e.push(w.set(counter, within ? e.scalar(within.start) : w.i32(0)), loop);
}

/** Emits `for (counter = 0; counter < count; counter++) body(counter)`. */
export function emitCount(e: WasmEmitter, count: Expr, body: (counter: Expr) => void): void {
  const { w } = e;
  const counter = e.local("i32");
  const end = e.value(count);
  const statements = e.nested(() => {
    body(e.fromLocal(counter));
    e.push(w.increment(counter, 1));
  });
  e.push(
    w.set(counter, w.i32(0)),
    w.while(() => w.op("i32.lt_s", w.get(counter), end.get(0)), statements),
  );
}

/**
 * The steps of a loop that takes `parts` vectors at a time, followed by those of its remainder loops: `[16, 4, 1]`
 * for 4 parts.
 */
export const vectorSteps = (parts: number): number[] => (parts > 1 ? [parts * LANES, LANES, 1] : [LANES, 1]);

/**
 * Emits `loop`, or a subrange of it, as one wasm loop for each of `steps`. With `[16, 4, 1]`, it takes 16 values at a
 * time while that many are left, then 4, then 1. A step above 1 vectorizes the counter. A step that can never be
 * taken is left out. `body` gets the counter's value in the first lane.
 */
export function emitLoop(
  e: WasmEmitter,
  loop: Loop,
  steps: readonly number[],
  body: (counter: Expr) => void,
  subrange?: LoopRange,
): void {
  const { w, k } = e;
  const { variable, extent } = loop;
  const counter = e.local("i32");
  const end = subrange?.end ?? e.size(extent);
  e.push(w.set(counter, subrange ? e.scalar(subrange.start) : w.i32(0)));
  let remaining = extent;
  for (const step of steps) {
    const trips = typeof remaining === "number" ? Math.floor(remaining / step) : undefined;
    if (trips === 0) continue;
    const limit = e.value(step === 1 ? end : k.sub(end, step - 1));
    const more = (): Code => w.op("i32.lt_s", w.get(counter), limit.get(0));
    const statements = e.nested(() => {
      const first = e.fromLocal(counter);
      e.withCounter(variable, first, step === 1 ? 0 : step / LANES, () => body(first));
      e.push(w.increment(counter, step));
    });
    if (subrange || trips === undefined) e.push(w.while(more, statements));
    else e.push(trips === 1 ? w.block(statements) : w.doWhile(statements, more()));
    if (exactQuotient(extent, step) !== undefined) return;
    if (typeof remaining === "number") remaining %= step;
  }
}

/** Runs `body` inside `loops`, or the `subranges` of them, one value at a time. */
export function emitLoops(
  e: WasmEmitter,
  loops: readonly Loop[],
  body: () => void,
  subranges: readonly (LoopRange | undefined)[] = [],
): void {
  if (loops.length === 0) body();
  else emitLoop(e, loops[0], [1], () => emitLoops(e, loops.slice(1), body, subranges.slice(1)), subranges[0]);
}

/** `subrange`, or the whole of `loop`. */
export const rangeOf = (e: WasmEmitter, { extent }: Pick<Loop, "extent">, subrange?: LoopRange): LoopRange =>
  subrange ?? { start: e.k.constant("i32", 0), end: e.size(extent) };

/**
 * Runs `loop`, or a `subrange` of it, `factor` trips at a time and then one at a time. `body` is given the counter's
 * values in those trips, and sets the counter itself with `e.withUnrolledCounter`, so that it can put another loop
 * around them.
 */
export function emitUnrolled(
  e: WasmEmitter,
  loop: Loop,
  factor: number,
  body: (counters: readonly Expr[]) => void,
  subrange?: LoopRange,
): void {
  const { k } = e;
  const { start, end } = rangeOf(e, loop, subrange);
  const groups = k.div(k.sub(end, start), factor);
  emitCount(e, groups, (group) => body(range(0, factor).map((i) => k.add(k.add(start, k.mul(group, factor)), i))));
  if (typeof loop.extent === "number" && loop.extent % factor === 0) return;
  const rest = k.add(start, k.mul(groups, factor));
  emitCount(e, k.sub(end, rest), (i) => body([k.add(rest, i)]));
}

/** Runs `body` inside `loops`. The innermost takes `steps`, and so may be vectorized. */
export function emitSweep(
  e: WasmEmitter,
  loops: readonly Loop[],
  steps: readonly number[],
  body: (counter?: Expr) => void,
  subranges: readonly (LoopRange | undefined)[] = [],
): void {
  const last = loops.at(-1);
  emitLoops(
    e,
    loops.slice(0, -1),
    last ? () => emitLoop(e, last, steps, body, subranges[loops.length - 1]) : body,
    subranges,
  );
}

/** Runs `body` with the counters of `rows` set to the row-major position `row`. */
function atRow(e: WasmEmitter, rows: readonly Loop[], row: Expr, body: () => void): void {
  const last = rows.at(-1);
  if (!last) return body();
  const { k } = e;
  const before = quotientArithmetic(k, row, last.extent, e.symbol);
  const position = rows.length === 1 ? row : k.sub(row, k.mul(before, e.size(last.extent)));
  e.withCounter(last.variable, position, 0, () => atRow(e, rows.slice(0, -1), before, body));
}

/**
 * The number of `rows` in `block`, or in all, and a function that loops over them. Its body gets a row's position in
 * the block.
 */
export function rowsIn(e: WasmEmitter, rows: readonly Loop[], block: LoopRange | undefined) {
  const { k } = e;
  const first = block?.start ?? k.constant("i32", 0);
  const rowCount = block ? k.sub(block.end, block.start) : e.size(tripCount(rows));
  const eachRow = (body: (row: Expr) => void): void =>
    emitCount(e, rowCount, (row) => atRow(e, rows, k.add(first, row), () => body(row)));
  return { rowCount, eachRow };
}
