import { type Dim, exactQuotient } from "../ir/dim.ts";
import { range } from "../ir/types.ts";
import { quotientArithmetic } from "../loops/arithmetic.ts";
import type { Expr } from "../loops/expr.ts";
import type { Loop } from "../loops/loops.ts";
import { tripCount } from "../loops/loops.ts";
import type { Code } from "./binaryen/builder.ts";
import type { Emitter } from "./emitter.ts";
import { LANES } from "./instructions.ts";

/** Part of a loop's range. It begins at a multiple of every step that is taken through it, and only the last part may end off one. */
export interface LoopRange {
  readonly start: Expr;
  readonly end: Expr;
}

/** Calls `body` with 0, `step`, `2 * step` and so on below `extent`, or `within` a part of that, each time with the subrange up to the next. */
export function emitBlocks(
  e: Emitter,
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

/** Calls `body` with each whole number from 0 up to `count`. */
export function emitCount(e: Emitter, count: Expr, body: (counter: Expr) => void): void {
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

/** The steps of a vector loop of `parts` vectors at a time, with its tails. */
export const vectorSteps = (parts: number): number[] => (parts > 1 ? [parts * LANES, LANES, 1] : [LANES, 1]);

/**
 * Runs `loop`, or a subrange of it, with the largest of `steps` for as long as that fits, then with the next. A step above
 * 1 puts the counter in lanes. Steps that can never be taken are left out. `body` is given the counter's first value.
 */
export function emitLoop(
  e: Emitter,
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
  e: Emitter,
  loops: readonly Loop[],
  body: () => void,
  subranges: readonly (LoopRange | undefined)[] = [],
): void {
  if (loops.length === 0) body();
  else emitLoop(e, loops[0], [1], () => emitLoops(e, loops.slice(1), body, subranges.slice(1)), subranges[0]);
}

/** `subrange`, or the whole of `loop`. */
export const rangeOf = (e: Emitter, { extent }: Pick<Loop, "extent">, subrange?: LoopRange): LoopRange =>
  subrange ?? { start: e.k.constant("i32", 0), end: e.size(extent) };

/**
 * Runs `loop`, or a `subrange` of it, `factor` trips at a time and then one at a time. `body` is given the counter's values
 * in those trips, and sets the counter itself with `e.withUnrolledCounter`, so that it can put another loop around them.
 */
export function emitUnrolled(
  e: Emitter,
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

/** Runs `body` inside `loops`, the last of them with `steps`. */
export function emitSweep(
  e: Emitter,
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
function atRow(e: Emitter, rows: readonly Loop[], row: Expr, body: () => void): void {
  const last = rows.at(-1);
  if (!last) return body();
  const { k } = e;
  const before = quotientArithmetic(k, row, last.extent, e.symbol);
  const position = rows.length === 1 ? row : k.sub(row, k.mul(before, e.size(last.extent)));
  e.withCounter(last.variable, position, 0, () => atRow(e, rows.slice(0, -1), before, body));
}

/** The number of `rows` in `block`, or in all, and a function that loops over them. Its body gets a row's position in the block. */
export function rowsIn(e: Emitter, rows: readonly Loop[], block: LoopRange | undefined) {
  const { k } = e;
  const first = block?.start ?? k.constant("i32", 0);
  const rowCount = block ? k.sub(block.end, block.start) : e.size(tripCount(rows));
  const eachRow = (body: (row: Expr) => void): void =>
    emitCount(e, rowCount, (row) => atRow(e, rows, k.add(first, row), () => body(row)));
  return { rowCount, eachRow };
}
