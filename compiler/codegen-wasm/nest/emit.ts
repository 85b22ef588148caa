import { bytesPerElement } from "../../../runtime/arrays.ts";
import { type Dim, mulDims, provablyAtMost } from "../../ir/dim.ts";
import { type Kernel, type Reduction, reductionsOf } from "../../kernels/kernel.ts";
import { DTYPE_OF, type Expr, isFloatType, newBuffer, reachable } from "../../loops/expr.ts";
import { addIndex, atomIndex, scaleIndex, strideOf } from "../../loops/index-math.ts";
import { type Loop, tripCount, tripIndex } from "../../loops/loops.ts";
import { type Store, storeRoots } from "../../loops/routine.ts";
import { emitStores } from "../accesses.ts";
import type { WasmEmitter } from "../emitter.ts";
import { emitSweep } from "../loops.ts";
import { emitParallelSweep } from "../threads.ts";
import { emitReductions } from "./reduction.ts";
import type { NestSchedule } from "./schedule.ts";

// With several rows in lanes, at most this many values are cached, so that they stay in L2. Longer rows recompute
// them.
const MAX_INTERLEAVED = 2 ** 16;

/** Whether recomputing `expr` along the loop `last` takes longer than storing and loading it. */
function isCostly(expr: Expr, last: Loop): boolean {
  if (!isFloatType(expr.type) || !expr.variables.has(last.variable)) return false;
  if (expr.op !== "load") return expr.op === "call" || expr.op === "sqrt" || expr.op === "div";
  return strideOf(expr.index, last.variable) !== 1;
}

/** For each sweep along a row, the costly values that it computes first and that a later sweep needs again. */
function worthCaching(kernel: Kernel, last: Loop, sweeps: readonly (readonly Expr[])[]): Expr[][] {
  const inRow = (expr: Expr): boolean => kernel.inner.some((variable) => expr.variables.has(variable));
  const firstSweep = new Map<Expr, number>();
  const cached = new Set<Expr>();
  for (const [sweep, roots] of sweeps.entries()) {
    for (const expr of reachable(roots, (inside) => !inRow(inside) || firstSweep.has(inside))) {
      if (!inRow(expr) || !isCostly(expr, last)) continue;
      if (firstSweep.has(expr)) cached.add(expr);
      else firstSweep.set(expr, sweep);
    }
  }
  return sweeps.map((_, sweep) => [...cached].filter((expr) => firstSweep.get(expr) === sweep));
}

/**
 * Groups `reductions` that can share one sweep along the row. A group has one reducer and type, and needs only the
 * results of earlier groups.
 */
function bySweep(reductions: readonly Reduction[]): Reduction[][] {
  const groups: Reduction[][] = [];
  for (const reduction of reductions) {
    const needed = new Set(reachable([reduction.body]));
    const ready = groups.slice(groups.findLastIndex((group) => group.some(({ result }) => needed.has(result))) + 1);
    const alike = ready.find(
      ([{ reducer, body }]) => reducer === reduction.reducer && body.type === reduction.body.type,
    );
    if (alike) alike.push(reduction);
    else groups.push([reduction]);
  }
  return groups;
}

/**
 * Holds the values of one row that several sweeps need, such as the exponentials of a softmax, which are summed and
 * then scaled. If several rows are in vector lanes, their values are interleaved.
 */
class RowCache {
  /** The bytes of work space that it takes. */
  readonly bytes: Dim;
  /** For each sweep, the stores that fill the cache. */
  readonly stores: readonly (readonly Store[])[];
  readonly #e: WasmEmitter;
  readonly #bufferBytes: Dim;
  readonly #interleaved: boolean;

  constructor(e: WasmEmitter, kernel: Kernel, { outer, inner, outerSteps }: NestSchedule, sweeps: readonly Expr[][]) {
    const [width] = outerSteps;
    const rowsInLanes = width > 1 ? outer[outer.length - 1] : undefined;
    const position = tripIndex(inner);
    const index = rowsInLanes ? addIndex(scaleIndex(position, width), atomIndex(rowsInLanes.variable)) : position;
    const size = mulDims(tripCount(inner), width);
    const fits = !rowsInLanes || provablyAtMost(size, MAX_INTERLEAVED);
    const cached = fits ? worthCaching(kernel, rowsInLanes ?? inner[inner.length - 1], sweeps) : sweeps.map(() => []);
    this.stores = cached.map((values) =>
      values.map((value) => ({ buffer: newBuffer(DTYPE_OF[value.type], size), index, value })),
    );
    const elementBytes = cached.flat().some(({ type }) => type === "f64") ? 8 : 4;
    this.#e = e;
    this.#interleaved = rowsInLanes !== undefined;
    this.#bufferBytes = mulDims(size, elementBytes);
    this.bytes = mulDims(this.#bufferBytes, cached.flat().length);
  }

  /** Places the buffers in the work space, for the rows that start at `firstRow`. */
  placeAt(work: Expr, firstRow: Expr | undefined): void {
    const e = this.#e;
    const { k } = e;
    for (const [i, { buffer }] of this.stores.flat().entries()) {
      let address = k.add(work, e.bytes(mulDims(this.#bufferBytes, i)));
      if (this.#interleaved && firstRow) address = k.sub(address, k.mul(firstRow, bytesPerElement(buffer.dtype)));
      e.setPointer(buffer, address);
    }
  }

  /** Maps each value that the sweeps before `sweep` have cached to the load that reads it back. */
  loadsFor(sweep: number): Map<Expr, Expr> {
    const filled = this.stores.slice(0, sweep).flat();
    return new Map(filled.map(({ buffer, index, value }) => [value, this.#e.k.load(buffer, index)]));
  }
}

/** Emits `kernel` as plain loops. Returns the bytes of work space that it needs. */
export function emitNest(e: WasmEmitter, kernel: Kernel, schedule: NestSchedule, work: Expr): Dim {
  const { outer, inner, outerSteps, innerSteps } = schedule;
  const reductions = schedule.unrolled ? bySweep(reductionsOf(kernel)) : reductionsOf(kernel).map((one) => [one]);
  const storesPerRow = kernel.stores.filter((store) => !store.inner);
  const storesAlongRow = kernel.stores.filter((store) => store.inner);
  const sweeps = [...reductions.map((group) => group.map(({ body }) => body)), storesAlongRow.flatMap(storeRoots)];
  const cache = new RowCache(e, kernel, schedule, sweeps);

  const emitRow = (firstRow?: Expr): void => {
    cache.placeAt(work, firstRow);
    for (const [sweep, group] of reductions.entries()) {
      const fillCache = (): void => emitStores(e, cache.stores[sweep]);
      e.withReplacements(cache.loadsFor(sweep), () => emitReductions(e, group, inner, innerSteps, fillCache));
    }
    emitStores(e, storesPerRow);
    if (storesAlongRow.length === 0) return;
    e.withReplacements(cache.loadsFor(reductions.length), () =>
      emitSweep(e, inner, innerSteps, () => emitStores(e, storesAlongRow)),
    );
  };
  emitParallelSweep(e, outer, outerSteps, emitRow);
  return cache.bytes;
}
