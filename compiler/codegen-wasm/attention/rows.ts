import { type Dim, mulDims, roundUpDim } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import type { AttentionKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import { atomIndex, type Variable } from "../../loops/index-math.ts";
import { asLoop } from "../../loops/loops.ts";
import { expOfNonPositive } from "../../loops/math/exponential.ts";
import { emitStore } from "../accesses.ts";
import type { Code, Local } from "../binaryen/builder.ts";
import type { WasmEmitter } from "../emitter.ts";
import { LANES, laneCode } from "../instructions.ts";
import { emitBlocks, emitLoop, type LoopRange, vectorSteps } from "../loops.ts";
import { TILE } from "../product/tiles.ts";
import type { WorkSpace } from "../work-space.ts";
import { fitsLanes } from "./schedule.ts";

// What both schedules do with one row: copy its query, turn its products into weights, and store its result.

// A loop along a row takes one panel of keys at a time, so that it can start at any panel.
const PARTS = TILE.columns / LANES;

// The exponentials of a row move into a 64-bit total after this many keys.
const SUM_BLOCK = 1024;

/** The bytes of a row of `length` floats, with room for a whole last tile. */
export const paddedRowBytes = (length: Dim): Dim => mulDims(roundUpDim(length, TILE.columns), 4);

/** Reserves `count` rows of `length` floats. */
export function reserveRows(e: WasmEmitter, space: WorkSpace, count: number, length: Dim): Rows {
  const bytes = paddedRowBytes(length);
  const start = space.reserve(mulDims(bytes, count));
  const stride = e.size(bytes);
  return { start, count, stride, at: (row) => e.k.add(start, e.k.mul(stride, row)) };
}

export interface Rows {
  readonly start: Expr;
  readonly count: number;
  /** The bytes from one row to the next. */
  readonly stride: Expr;
  at(row: Expr | number): Expr;
}

/** The queries, scores and results of the rows that are computed together. */
export interface RowTile {
  readonly queries: Rows;
  readonly scores: Rows;
  readonly sums: Rows;
}

export const reserveTile = (e: WasmEmitter, space: WorkSpace, { axes }: AttentionKernel, rows: number): RowTile => ({
  queries: reserveRows(e, space, rows, axes.depth.extent),
  scores: reserveRows(e, space, rows, axes.key.extent),
  sums: reserveRows(e, space, rows, axes.column.extent),
});

/** The floats from `address` on, as a function of `variable`. */
function floatsAt(e: WasmEmitter, address: Expr, variable: Variable): { element: Expr; store(value: Expr): void } {
  const buffer = e.bufferAt("float32", address);
  const index = atomIndex(variable);
  return { element: e.k.load(buffer, index), store: (value) => emitStore(e, { buffer, index, value }) };
}

const stepsOf = (expr: Expr, variable: Variable): number[] => (fitsLanes(expr, variable) ? vectorSteps(PARTS) : [1]);

/** An expression for a float `local`, which must keep its value to the end of the scope. */
export const floatIn = (e: WasmEmitter, local: Local): Expr =>
  e.bind(e.k.given("local", "f32"), false, () => e.w.get(local));

/** Stores `value` for each of `keys`. Returns the sum of the stored values, or their maximum without any NaN. */
function storeAndReduce(
  e: WasmEmitter,
  key: Variable,
  keys: LoopRange | undefined,
  store: (value: Expr) => void,
  value: Expr,
  reducer: "add" | "pmax",
): Code {
  const { w } = e;
  const identity = reducer === "add" ? 0 : -Infinity;
  const scalar = e.local("f32");
  const vectors = range(0, PARTS).map(() => e.local("v128"));
  const joinVectors = (a: Code, b: Code): Code => w.op(`f32x4.${reducer}`, a, b);
  const join = (next: () => Code): Code =>
    w.set(
      scalar,
      reducer === "add"
        ? w.op("f32.add", w.get(scalar), next())
        : w.select(w.op("f32.lt", w.get(scalar), next()), next(), w.get(scalar)),
    );
  e.push(w.set(scalar, w.op("f32.const", identity)));
  e.push(...vectors.map((vector) => w.set(vector, w.v128(new Float32Array(LANES).fill(identity)))));
  const step = (): void => {
    store(value);
    if (!e.lanes) return e.push(join(() => e.scalar(value)));
    const emitted = e.vector(value);
    e.push(...range(0, e.parts).map((i) => w.set(vectors[i], joinVectors(w.get(vectors[i]), emitted.get(i)))));
  };
  emitLoop(e, asLoop(key), stepsOf(value, key), step, keys);
  e.push(w.set(vectors[0], vectors.map(w.get).reduce(joinVectors)));
  e.push(...range(0, LANES).map((lane) => join(() => laneCode(w, "f32", w.get(vectors[0]), lane))));
  return w.get(scalar);
}

/** Copies the current query to `address`. */
export function copyQuery(e: WasmEmitter, { axes, formulas }: AttentionKernel, address: Expr): void {
  const { store } = floatsAt(e, address, axes.depth);
  emitLoop(e, asLoop(axes.depth), stepsOf(formulas.query, axes.depth), () => store(formulas.query));
}

/**
 * Replaces the query-key products in the row at `address` by their softmax weights. With `keys`, only that range is
 * used.
 */
export function emitSoftmax(e: WasmEmitter, kernel: AttentionKernel, address: Expr, keys?: LoopRange): void {
  const { w, k } = e;
  const { key } = kernel.axes;
  const { formulas, unknowns } = kernel;
  const { element, store } = floatsAt(e, address, key);

  const peak = e.local("f32");
  e.withReplacements(new Map([[unknowns.product, element]]), () =>
    e.push(w.set(peak, storeAndReduce(e, key, keys, store, formulas.score, "pmax"))),
  );
  const greatest = floatIn(e, peak);
  const shift = k.select(k.compare("eq", greatest, -Infinity), 0, greatest);

  const wideTotal = e.local("f64");
  const power = expOfNonPositive(k, k.sub(element, shift));
  const addBlock = (block: LoopRange | undefined): void => {
    const sum = storeAndReduce(e, key, block, store, power, "add");
    e.push(w.set(wideTotal, w.op("f64.add", w.get(wideTotal), w.op("f64.promote", sum))));
  };
  e.push(w.set(wideTotal, w.op("f64.const", 0)));
  emitBlocks(e, key.extent, SUM_BLOCK, addBlock, keys);

  const total = e.local("f32");
  e.push(w.set(total, w.op("f32.demote", w.get(wideTotal))));
  const known = new Map([
    [unknowns.power, element],
    [unknowns.total, floatIn(e, total)],
  ]);
  e.withReplacements(known, () =>
    emitLoop(e, asLoop(key), stepsOf(formulas.weight, key), () => store(formulas.weight), keys),
  );
}

/** Stores the result of the current query, whose weighted sum of the values is at `address`. */
export function storeResult(e: WasmEmitter, { axes, unknowns, stores }: AttentionKernel, address: Expr): void {
  const { column } = axes;
  const [store] = stores;
  e.withReplacements(new Map([[unknowns.sum, floatsAt(e, address, column).element]]), () =>
    emitLoop(e, asLoop(column), stepsOf(store.value, column), () => emitStore(e, store)),
  );
}
