import { bytesPerElement } from "../../../runtime/arrays.ts";
import type { DType } from "../../ir/dtype.ts";
import { type Kernel, type Reduction, reductionsOf } from "../../kernels/kernel.ts";
import { DTYPE_OF, type Expr, identityOf, type LoadExpr, reachable } from "../../loops/expr.ts";
import { atomIndex } from "../../loops/index-math.ts";
import type { Loop } from "../../loops/loops.ts";
import { type Store, storeRoots } from "../../loops/routine.ts";
import { emitStore, emitStores } from "../accesses.ts";
import type { WasmEmitter } from "../emitter.ts";
import { emitBlocks, emitLoop, emitLoops, emitUnrolled, type LoopRange, rangeOf } from "../loops.ts";
import { emitParallel, splitAnywhere } from "../threads.ts";
import { Accumulator, BLOCK_TERMS } from "./reduction.ts";
import type { NestSchedule } from "./schedule.ts";

// A reduction down the columns of a matrix, with the loops interchanged so that memory is read in order:
//
//   for each block of columns
//     for each group of rows
//       for each column: totals[column] += x[row, column] + x[row + 1, column] + …
//
// Walking down a column defeats the prefetcher, and at a stride of a power of two all its lines fall in a few cache sets.
// Each column still takes its terms in the same order, so the result has the same bits.

// The totals of a block stay in L1, and each row of it is long enough to be prefetched.
const BLOCK_COLUMNS = 4096;

// A thread takes at least this much of each row.
const MIN_SHARED_COLUMNS = 256;

// This many terms share one load and store of their total.
const ROWS_AT_ONCE = 4;

/** One block of columns, and the arrays in the work space that hold a value for each of them. */
class ColumnBlock {
  workBytes = 0;
  readonly #e: WasmEmitter;
  readonly #work: Expr;
  readonly #columns: Loop;
  readonly #rows: Loop;
  readonly #steps: readonly number[];
  readonly #subrange: LoopRange | undefined;
  /** Each value that is in the work space, and the load that reads it. */
  readonly #stored = new Map<Expr, Expr>();

  constructor(e: WasmEmitter, { outer, inner, outerSteps }: NestSchedule, work: Expr, subrange: LoopRange | undefined) {
    this.#e = e;
    this.#work = work;
    this.#columns = outer[outer.length - 1];
    this.#rows = inner[0];
    this.#steps = outerSteps;
    this.#subrange = subrange;
  }

  reduce(reduction: Reduction): void {
    const { k } = this.#e;
    const { result, reducer, body } = reduction;
    const { extent } = this.#rows;
    this.#hoist([body]);
    const totals = this.#allocate(DTYPE_OF[body.type]);
    const isShort = typeof extent === "number" && extent <= BLOCK_TERMS;
    if (reducer !== "add" || body.type !== "f32" || isShort) {
      this.#accumulate(reduction, totals);
    } else {
      const wide = this.#allocate("float64");
      this.#fill(wide, k.constant("f64", 0), [1]);
      emitBlocks(this.#e, extent, BLOCK_TERMS, (rows) => {
        this.#accumulate(reduction, totals, rows);
        this.#fill(wide, k.add(wide, k.convert(totals, "f64")), [1]);
      });
      this.#fill(totals, k.convert(wide, "f32"), [1]);
    }
    this.#stored.set(result, totals);
  }

  store(stores: readonly Store[]): void {
    const e = this.#e;
    const storeAll = (some: readonly Store[]): void => {
      if (some.length > 0) this.#forEachColumn(() => emitStores(e, some));
    };
    storeAll(stores.filter((store) => !store.inner));
    const inRows = stores.filter((store) => store.inner);
    if (inRows.length === 0) return;
    this.#hoist(inRows.flatMap(storeRoots));
    emitLoops(e, [this.#rows], () => storeAll(inRows));
  }

  #accumulate(reduction: Reduction, totals: LoadExpr, rows?: LoopRange): void {
    const e = this.#e;
    const { reducer, body } = reduction;
    const addRows = (counters: readonly Expr[]): void => {
      const vector = e.lanes !== undefined;
      const total = new Accumulator(e, reduction, vector ? e.parts : 0);
      const add = (term: Expr): void => {
        const value = vector ? e.vector(term) : e.value(term);
        for (const part of total.parts) total.add(part, () => value.get(part));
      };
      total.reset();
      add(totals);
      for (const row of counters) e.withUnrolledCounter(this.#rows.variable, row, 0, () => add(body));
      const value = e.bind(e.k.given("total", body.type), vector, (part) => total.get(part));
      emitStore(e, { buffer: totals.buffer, index: totals.index, value });
    };
    this.#fill(totals, e.k.constant(body.type, identityOf(reducer, DTYPE_OF[body.type])));
    emitUnrolled(e, this.#rows, ROWS_AT_ONCE, (counters) => this.#forEachColumn(() => addRows(counters)), rows);
  }

  /** Precomputes the parts of `roots` that are the same in every row, such as the reciprocal of a column's sum. */
  #hoist(roots: readonly Expr[]): void {
    const isInvariant = (expr: Expr): boolean => !expr.variables.has(this.#rows.variable);
    for (const expr of reachable(roots, isInvariant).filter(isInvariant)) {
      if (expr.op === "load" || !expr.variables.has(this.#columns.variable) || this.#stored.has(expr)) continue;
      const values = this.#allocate(DTYPE_OF[expr.type]);
      this.#fill(values, expr);
      this.#stored.set(expr, values);
    }
  }

  /** Allocates one value for each column, and returns the load of the current column's. */
  #allocate(dtype: DType): LoadExpr {
    const e = this.#e;
    const { k } = e;
    const { start } = rangeOf(e, this.#columns, this.#subrange);
    const bytes = bytesPerElement(dtype);
    const buffer = e.bufferAt(dtype, k.sub(k.add(this.#work, this.workBytes), k.mul(start, bytes)));
    this.workBytes += BLOCK_COLUMNS * bytes;
    return k.load(buffer, atomIndex(this.#columns.variable)) as LoadExpr;
  }

  #fill({ buffer, index }: LoadExpr, value: Expr, steps = this.#steps): void {
    this.#forEachColumn(() => emitStore(this.#e, { buffer, index, value }), steps);
  }

  #forEachColumn(body: () => void, steps = this.#steps): void {
    this.#e.withReplacements(this.#stored, () => emitLoop(this.#e, this.#columns, steps, body, this.#subrange));
  }
}

/** Emits `kernel` with its one inner loop outside its last outer one. Returns the bytes of work space that it needs. */
export function emitStreamed(e: WasmEmitter, kernel: Kernel, schedule: NestSchedule, work: Expr): number {
  const batch = schedule.outer.slice(0, -1);
  const { extent } = schedule.outer[batch.length];
  let workBytes = 0;
  const emitBlock = (columns: LoopRange | undefined): void => {
    const block = new ColumnBlock(e, schedule, work, columns);
    for (const reduction of reductionsOf(kernel)) block.reduce(reduction);
    block.store(kernel.stores);
    workBytes = block.workBytes;
  };
  emitParallel(e, [...splitAnywhere(batch), { extent, step: MIN_SHARED_COLUMNS }], (subranges) =>
    emitLoops(e, batch, () => emitBlocks(e, extent, BLOCK_COLUMNS, emitBlock, subranges[batch.length]), subranges),
  );
  return workBytes;
}
