import { type Dim, exactQuotient } from "../ir/dim.ts";
import type { Expr } from "../loops/expr.ts";
import type { Loop } from "../loops/loops.ts";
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
    e.push(w.set(counter, w.op("i32.add", w.get(counter), w.i32(1))));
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
      e.counting(variable, first, step === 1 ? 0 : step / LANES, () => body(first));
      e.push(w.set(counter, w.op("i32.add", w.get(counter), w.i32(step))));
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
