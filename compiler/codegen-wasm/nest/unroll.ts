import { range } from "../../ir/types.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Loop } from "../../loops/loops.ts";
import type { Emitter } from "../emitter.ts";
import { emitCount, type LoopRange } from "../loops.ts";

/** `subrange`, or the whole of `loop`. */
export const rangeOf = (e: Emitter, { extent }: Loop, subrange?: LoopRange): LoopRange =>
  subrange ?? { start: e.k.constant("i32", 0), end: e.size(extent) };

/**
 * Runs `loop`, or a `subrange` of it, `factor` trips at a time and then one at a time. `body` is given the counter's values
 * in those trips, and sets the counter itself with `e.at`, so that it can put another loop around them.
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
