import { range } from "../../ir/types.ts";
import type { Buffer, Expr } from "../../loops/expr.ts";
import { atomIndex, constantIndex } from "../../loops/index-math.ts";
import { asLoop } from "../../loops/loops.ts";
import { emitStore } from "../accesses.ts";
import type { Code, Local } from "../binaryen/builder.ts";
import type { WasmEmitter } from "../emitter.ts";
import { LANES } from "../instructions.ts";
import { emitCount, emitLoop, emitLoops, vectorSteps } from "../loops.ts";
import { floorsAddress } from "./floors.ts";
import { pointsOf, type WinogradSchedule } from "./schedule.ts";

// The rounding error of a plain sum is proportional to Σ|input × weight|. Winograd's transforms mix every pixel of a
// tile with every tap. So their error is proportional to the tile's largest input times the norm of the feature's
// weights, even if that input meets only zero weights.
//
// A result is therefore kept only if Σ|input × weight| is proven to reach a floor, which is a fraction of that
// product (`floors.ts`). Usually the result itself reaches the floor, which is proof enough. If not, the plain sum is
// started, and abandoned as soon as the magnitudes of its terms reach the floor. If they never do, or the result is
// not finite, the plain sum replaces the result.

/** Stores at `target` the largest magnitude in the pixels of a tile, which are at `pointers`. */
export function emitMaxMagnitude(
  e: WasmEmitter,
  { form, channels }: WinogradSchedule,
  pointers: Expr,
  target: Expr,
): void {
  const { w, k } = e;
  const largest = e.local("v128");
  // Magnitudes are compared by their bits, which puts NaN above infinity.
  const larger = (a: Code, b: Code): Code => w.op("i32x4.max_s", a, b);
  e.push(w.set(largest, w.v128(new Int32Array(LANES))));
  emitCount(e, k.constant("i32", pointsOf(form)), (point) => {
    const pointer = k.load(e.bufferAt("int32", k.add(pointers, k.shl(point, 2))), constantIndex(0));
    const magnitude = k.magnitudeBits(k.load(e.bufferAt("float32", pointer), atomIndex(channels.variable)));
    emitLoop(e, channels, vectorSteps(4), () => {
      const emitted = e.vector(magnitude);
      const parts = range(0, e.parts).map((part) => emitted.get(part));
      e.push(w.set(largest, [...parts, w.get(largest)].reduce(larger)));
    });
  });
  const lanes = range(0, LANES).map((lane) => w.op("i32x4.splat", w.op("i32x4.extract_lane", w.get(largest), lane)));
  e.push(w.access("i32.store", e.scalar(target), 0, w.op("i32x4.extract_lane", lanes.reduce(larger), 0)));
}

/** Sums the terms of the current features and gives that to `store`, unless their magnitudes reach `needed` first. */
function emitPlainSum(e: WasmEmitter, schedule: WinogradSchedule, needed: Expr, store: (sum: Expr) => void): void {
  const { w, k } = e;
  const { axes, channels, input, weights } = schedule;
  const sum = e.local("v128");
  const magnitudes = e.local("v128");
  const add = (total: Local, term: Expr): void =>
    e.push(w.set(total, w.op("f32x4.add", w.get(total), e.vector(term).get(0))));
  const limit = e.vector(needed);
  e.push(...[sum, magnitudes].map((total) => w.set(total, w.v128(new Float32Array(LANES)))));

  const sumUnlessProven = (exitIf: (condition: Code) => Code): void => {
    emitLoops(e, [channels, ...axes.map(({ tap }) => asLoop(tap))], () => {
      const term = k.mul(input, weights);
      add(sum, term);
      add(magnitudes, k.unary("abs", term));
      e.push(exitIf(w.op("i32x4.all_true", w.op("f32x4.ge", w.get(magnitudes), limit.get(0)))));
    });
    const vector = e.lanes !== undefined;
    store(
      e.bind(k.given("sum", "f32"), vector, () => (vector ? w.get(sum) : w.op("f32x4.extract_lane", w.get(sum), 0))),
    );
  };
  e.push(w.escapable((exitIf) => e.nested(() => sumUnlessProven(exitIf), true)));
}

/**
 * Replaces those `sums` of one pixel that may be less accurate than plain ones. `emitMaxMagnitude` has stored at
 * `maxMagnitude`.
 */
export function emitGuard(
  e: WasmEmitter,
  schedule: WinogradSchedule,
  sums: Buffer,
  maxMagnitude: Expr,
  packed: Expr,
): void {
  const { w, k } = e;
  const index = atomIndex(schedule.features.variable);
  const floors = e.bufferAt("float32", floorsAddress(e, schedule, packed));
  const floor = k.mul(k.load(floors, index), k.load(e.bufferAt("float32", maxMagnitude), constantIndex(0)));
  const magnitude = k.unary("abs", k.load(sums, index));
  const finite = k.compare("lt", magnitude, Infinity);
  const proven = k.and(finite, k.compare("ge", magnitude, floor));
  // No sum reaches a floor of NaN, so a result that is not finite is always replaced.
  const needed = k.select(proven, k.constant("f32", 0), k.select(finite, floor, Number.NaN));

  emitLoop(e, schedule.features, [LANES, 1], () => {
    const doubtful = w.op("i32.eqz", w.op("i32x4.all_true", e.vector(proven).get(0)));
    const store = (value: Expr): void => emitStore(e, { buffer: sums, index, value });
    e.push(
      w.if(
        doubtful,
        e.nested(() => emitPlainSum(e, schedule, needed, store), true),
      ),
    );
  });
}
