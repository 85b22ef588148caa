import { range } from "../../ir/types.ts";
import type { AttentionKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Code, Local } from "../binaryen/builder.ts";
import type { EmittedValue, WasmEmitter } from "../emitter.ts";
import { LANES, laneCode, VECTOR_BYTES } from "../instructions.ts";
import { emitCount, type LoopRange } from "../loops.ts";
import { TILE } from "../product/tiles.ts";
import { floatIn } from "./rows.ts";
import { fitsLanes } from "./schedule.ts";

// Finds the keys that a tile of queries can skip. A mask may be a window, bools, or a bias of -10,000, and one rule
// serves all:
//
//   1. No product of a query and a key is beyond ±bound, and a score is monotonic in its product. So the scores at
//      +bound and -bound enclose the true score.
//   2. The lower of those two, for any one key, is a lower bound on the row's greatest score.
//   3. If both scores of a key are far below that lower bound, the key's weight is exactly 0.
//
// Such keys are dropped from both ends of the row. Nothing is dropped unless all queries, keys and values are finite,
// because a hidden NaN or infinity would reach the result through `NaN + -Infinity` or `0 * Infinity`.

// exp(-104) already rounds to 0 in float32.
const VANISHING_GAP = -128;

// With fewer keys than this, looking for hidden ones takes longer than it can save.
const MIN_KEYS = 32;

/** Whether the code of `kernel` should look for keys to leave out. */
export function maySkipKeys({ axes: { key }, formulas }: AttentionKernel): boolean {
  const isShort = typeof key.extent === "number" && key.extent < MIN_KEYS;
  return formulas.diagonal !== undefined && !isShort && fitsLanes(formulas.score, key);
}

/** The greatest magnitude among the floats in `bytes` at `address`, a whole number of vectors. It is NaN if any is. */
export function greatestMagnitude(e: WasmEmitter, address: Expr, bytes: Expr): Expr {
  const { w, k } = e;
  const greatest = e.local("v128");
  const result = e.local("f32");
  e.push(w.set(greatest, w.v128(new Int32Array(LANES))));
  emitCount(e, k.shr(bytes, Math.log2(VECTOR_BYTES)), (i) => {
    const floats = w.access("v128.load", e.scalar(k.add(address, k.mul(i, VECTOR_BYTES))), 0);
    // As integers, magnitudes keep their order, and NaN comes last.
    e.push(w.set(greatest, w.op("i32x4.max_s", w.get(greatest), w.op("f32x4.abs", floats))));
  });
  const lanes = range(0, LANES).map((lane) => laneCode(w, "f32", w.get(greatest), lane));
  e.push(
    w.set(
      result,
      lanes.reduce((a, b) => w.op("f32.max", a, b)),
    ),
  );
  return floatIn(e, result);
}

/**
 * `expr` with the products at `bound` and at `-bound`, for the key at `position`, or `parts` vectors of keys from
 * there.
 */
function atBothBounds(
  e: WasmEmitter,
  { axes, unknowns }: AttentionKernel,
  expr: Expr,
  bound: Expr,
  position: Expr,
  parts: number,
): EmittedValue[] {
  return [bound, e.k.unary("neg", bound)].map((product) =>
    e.withUnrolledCounter(axes.key, position, parts, () =>
      e.withReplacements(new Map([[unknowns.product, product]]), () => (parts > 0 ? e.vector(expr) : e.value(expr))),
    ),
  );
}

/**
 * A lower bound on the greatest score of the current query. It tries the first key and the one on the diagonal, as
 * most masks leave one of them visible.
 */
function scoreFloor(e: WasmEmitter, kernel: AttentionKernel, bound: Expr): Expr {
  const { w, k } = e;
  const { score, diagonal } = kernel.formulas;
  const lastKey = k.sub(e.size(kernel.axes.key.extent), 1);
  const floors = [k.constant("i32", 0), k.max(k.min(diagonal as Expr, lastKey), 0)].map((position) => {
    const [first, second] = atBothBounds(e, kernel, score, bound, position, 0);
    return w.op("f32.min", first.get(0), second.get(0));
  });
  const floor = e.local("f32");
  e.push(w.set(floor, w.op("f32.max", floors[0], floors[1])));
  return floatIn(e, floor);
}

/** Widens the range from `start` to `end` until it holds every key that may have a weight for the current query. */
function includeKeysOfRow(e: WasmEmitter, kernel: AttentionKernel, bound: Expr, start: Local, end: Local): void {
  const { w, k } = e;
  const { score } = kernel.formulas;
  const gap = k.sub(score, scoreFloor(e, kernel, bound));
  const vanishes = k.or(k.compare("lt", gap, VANISHING_GAP), k.compare("eq", score, -Infinity));
  const panel = e.local("i32");
  const parts = TILE.columns / LANES;
  const less = (a: Code, b: Code): Code => w.op("i32.lt_s", a, b);

  /** Moves `panel` by `step` until it is `done`, or a key in it may have a weight. */
  const passHiddenPanels = (step: number, done: () => Code): Code =>
    w.forever((exitIf) => {
      const pass = (): void => {
        const tests = atBothBounds(e, kernel, vanishes, bound, e.fromLocal(panel), parts);
        const vectors = tests.flatMap((test) => range(0, parts).map((part) => test.get(part)));
        const all = vectors.reduce((a, b) => w.op("v128.and", a, b));
        e.push(exitIf(w.op("i32.eqz", w.op("i32x4.all_true", all))), w.increment(panel, step));
      };
      return [exitIf(done()), ...e.nested(pass)];
    });

  e.push(w.set(panel, e.scalar(k.sub(e.size(kernel.axes.key.extent), TILE.columns))));
  e.push(passHiddenPanels(-TILE.columns, () => less(w.get(panel), w.get(end))));
  e.push(w.if(less(w.get(end), w.offset(panel, TILE.columns)), [w.set(end, w.offset(panel, TILE.columns))]));

  const isLastPanel = (): Code => w.op("i32.ge_s", w.offset(panel, TILE.columns), w.get(end));
  e.push(w.set(panel, w.i32(0)));
  e.push(
    passHiddenPanels(TILE.columns, () => w.op("i32.or", w.op("i32.eq", w.get(panel), w.get(start)), isLastPanel())),
  );
  e.push(w.set(start, w.get(panel)));
}

/**
 * The range of keys that a tile needs, in whole panels. It has at least one, so that a fully masked row still comes
 * out as NaN. `bound` bounds the magnitude of every product; if it is not finite, all keys are needed. `eachRow`
 * loops over the tile's queries.
 */
export function neededKeys(
  e: WasmEmitter,
  kernel: AttentionKernel,
  bound: Expr,
  eachRow: (body: () => void) => void,
): LoopRange {
  const { w, k } = e;
  const keys = e.size(kernel.axes.key.extent);
  const start = e.local("i32");
  const end = e.local("i32");
  const search = e.nested(() => {
    e.push(w.set(start, e.scalar(keys)), w.set(end, w.i32(1)));
    eachRow(() => includeKeysOfRow(e, kernel, bound, start, end));
  }, true);
  const applies = k.and(k.isFinite(bound), k.compare("ge", keys, MIN_KEYS));
  e.push(w.if(e.scalar(applies), search, [w.set(start, w.i32(0)), w.set(end, e.scalar(keys))]));
  const wholePanels = k.and(k.add(e.fromLocal(end), TILE.columns - 1), -TILE.columns);
  return { start: e.fromLocal(start), end: k.min(wholePanels, keys) };
}
