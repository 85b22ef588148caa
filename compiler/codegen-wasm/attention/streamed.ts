import type { Dim } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import type { AttentionKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import { asLoop } from "../../loops/loops.ts";
import type { Code, Local } from "../binaryen/builder.ts";
import type { WasmEmitter } from "../emitter.ts";
import { LANES, shuffleWords, VECTOR_BYTES } from "../instructions.ts";
import { emitBlocks, emitCount, emitLoop, emitLoops, type LoopRange } from "../loops.ts";
import { emitParallel, splitAnywhere } from "../threads.ts";
import { WorkSpace } from "../work-space.ts";
import {
  copyQuery,
  emitSoftmax,
  paddedRowBytes,
  type Rows,
  type RowTile,
  reserveRows,
  reserveTile,
  storeResult,
} from "./rows.ts";

// Attention for a few queries, as when a model decodes one token. Nothing is packed: the rows of the keys and values
// are read in place, with their features in lanes, and each vector that is loaded serves all the heads of a tile.

// The values are summed in blocks of this many keys, which keeps the rounding of a long sum small.
const SUM_BLOCK = 256;

// Two keys share each load of a query or a sum. With more, the reads jump about too much for the processor's
// prefetcher.
const KEYS_TOGETHER = 2;

/** A grid of vectors that start at zero. */
function accumulators(e: WasmEmitter, rows: number, columns: number): Local[][] {
  const grid = range(0, rows).map(() => range(0, columns).map(() => e.local("v128")));
  e.push(...grid.flat().map((sum) => e.w.set(sum, e.w.v128(new Float32Array(LANES)))));
  return grid;
}

/** Adds `factor` times each of `vectors` to its own of `sums`. */
function accumulate(e: WasmEmitter, sums: readonly Local[], factor: Code, vectors: readonly Code[]): void {
  const { w } = e;
  const emitted = e.local("v128");
  e.push(w.set(emitted, factor));
  for (const [i, sum] of sums.entries())
    e.push(w.set(sum, w.op("f32x4.add", w.get(sum), w.op("f32x4.mul", w.get(emitted), vectors[i]))));
}

/** Leaves the sum of the lanes of `vector` in its first lane. */
function sumLanes({ w }: WasmEmitter, vector: Local): Code[] {
  const addShuffled = (lanes: readonly number[]): Code =>
    w.set(vector, w.op("f32x4.add", w.get(vector), shuffleWords(w, w.get(vector), w.get(vector), lanes)));
  return [addShuffled([2, 3, 0, 1]), addShuffled([1, 0, 3, 2])];
}

/** Fills the scores of `tile` with the products of its queries and all keys. */
function multiplyByKeys(e: WasmEmitter, { axes, formulas }: AttentionKernel, tile: RowTile, rows: number): void {
  const { w, k } = e;
  const rowBytes = paddedRowBytes(axes.depth.extent) as number;
  const keyCount = e.size(axes.key.extent);
  emitCount(e, k.div(k.add(keyCount, KEYS_TOGETHER - 1), KEYS_TOGETHER), (step) => {
    const first = k.mul(step, KEYS_TOGETHER);
    // A last step that is not full repeats the last key, into the spare room of the row.
    const positions = range(0, KEYS_TOGETHER).map((i) =>
      i === 0 ? first : k.min(k.add(first, i), k.sub(keyCount, 1)),
    );
    const sums = accumulators(e, rows, KEYS_TOGETHER);
    emitLoop(e, asLoop(axes.depth), [LANES], (term) => {
      const keys = positions.map((position) =>
        e.withUnrolledCounter(axes.key, position, 0, () => e.vector(formulas.key)),
      );
      const queries = k.add(tile.queries.start, k.shl(term, 2));
      for (const [row, own] of sums.entries()) {
        const query = w.access("v128.load", e.scalar(queries), row * rowBytes);
        accumulate(
          e,
          own,
          query,
          keys.map((key) => key.get(0)),
        );
      }
    });
    for (const [row, own] of sums.entries()) {
      const target = k.add(tile.scores.at(row), k.shl(first, 2));
      for (const [i, sum] of own.entries())
        e.push(...sumLanes(e, sum), w.access("v128.store32_lane", e.scalar(target), 4 * i, 0, w.get(sum)));
    }
  });
}

/** Adds the values of `count` keys from `first` on to `sums`, each times its weight in `weights`. */
function addValues(
  e: WasmEmitter,
  kernel: AttentionKernel,
  weights: Rows,
  sums: Rows,
  first: Expr,
  count: number,
): void {
  const { w, k } = e;
  const { axes, formulas } = kernel;
  const rowBytes = paddedRowBytes(axes.column.extent) as number;
  const factors = range(0, sums.count).map((row) =>
    range(0, count).map((i) => {
      const factor = e.local("v128");
      e.push(w.set(factor, w.access("v128.load32_splat", e.scalar(k.add(weights.at(row), k.shl(first, 2))), 4 * i)));
      return factor;
    }),
  );
  emitLoop(e, asLoop(axes.column), [2 * LANES, LANES], (column) => {
    const values = range(0, count).map((i) =>
      e.withUnrolledCounter(axes.key, k.add(first, i), 0, () => e.vector(formulas.value)),
    );
    const target = e.value(k.add(sums.start, k.shl(column, 2)));
    for (const part of range(0, e.parts)) {
      for (const [row, own] of factors.entries()) {
        const offset = row * rowBytes + part * VECTOR_BYTES;
        const terms = own.map((factor, i) => w.op("f32x4.mul", w.get(factor), values[i].get(part)));
        const total = [...terms, w.access("v128.load", target.get(0), offset)].reduce((a, b) =>
          w.op("f32x4.add", a, b),
        );
        e.push(w.access("v128.store", target.get(0), offset, total));
      }
    }
  });
}

/**
 * Fills the sums of `tile` with the products of its weights and the values. The sums are in L1 rather than in
 * registers, so that the values are read in memory order. That is twice as fast once the key-value cache outgrows the
 * processor's caches.
 */
function multiplyByValues(e: WasmEmitter, kernel: AttentionKernel, tile: RowTile, blockSums: Rows): void {
  const { w, k } = e;
  const keys = kernel.axes.key.extent;
  const bytes = e.value(k.mul(blockSums.stride, blockSums.count));
  e.push(w.zeroFill(e.scalar(tile.sums.start), bytes.get(0)));
  emitBlocks(e, keys, SUM_BLOCK, (block) => {
    const start = block?.start ?? k.constant("i32", 0);
    const length = k.sub(block?.end ?? e.size(keys), start);
    const steps = k.div(length, KEYS_TOGETHER);
    const done = k.mul(steps, KEYS_TOGETHER);
    const add = (offset: Expr, count: number): void =>
      addValues(e, kernel, tile.scores, blockSums, k.add(start, offset), count);
    e.push(w.zeroFill(e.scalar(blockSums.start), bytes.get(0)));
    emitCount(e, steps, (step) => add(k.mul(step, KEYS_TOGETHER), KEYS_TOGETHER));
    emitCount(e, k.sub(length, done), (i) => add(k.add(done, i), 1));
    addRows(e, tile.sums, blockSums);
  });
}

/** Adds `terms` to `sums`, which has as many rows of the same length. */
function addRows(e: WasmEmitter, sums: Rows, terms: Rows): void {
  const { w, k } = e;
  emitCount(e, k.div(k.mul(sums.stride, sums.count), VECTOR_BYTES), (i) => {
    const vectorOf = ({ start }: Rows): Code => e.scalar(k.add(start, k.mul(i, VECTOR_BYTES)));
    const total = w.op(
      "f32x4.add",
      w.access("v128.load", vectorOf(sums), 0),
      w.access("v128.load", vectorOf(terms), 0),
    );
    e.push(w.access("v128.store", vectorOf(sums), 0, total));
  });
}

/** Emits `kernel` for `rows` heads of a group at a time. Returns the bytes of work space that it needs. */
export function emitStreamed(e: WasmEmitter, kernel: AttentionKernel, rows: number, work: Expr): Dim {
  const { k } = e;
  const { batch, keyHead, query, member } = kernel.axes;
  const space = new WorkSpace(e, work);
  const tile = reserveTile(e, space, kernel, rows);
  const blockSums = reserveRows(e, space, rows, kernel.axes.column.extent);
  const outer = [batch, keyHead, query].map(asLoop);

  const attendTile = (members: LoopRange | undefined): void => {
    const last = k.sub(members?.end ?? e.size(member.extent), 1);
    // A last tile that is not full repeats its last head.
    const eachRow = (body: (row: Expr) => void): void =>
      emitCount(e, k.constant("i32", rows), (row) =>
        e.withCounter(member, k.min(k.add(row, members?.start ?? 0), last), 0, () => body(row)),
      );
    eachRow((row) => copyQuery(e, kernel, tile.queries.at(row)));
    multiplyByKeys(e, kernel, tile, rows);
    eachRow((row) => emitSoftmax(e, kernel, tile.scores.at(row)));
    multiplyByValues(e, kernel, tile, blockSums);
    eachRow((row) => storeResult(e, kernel, tile.sums.at(row)));
  };
  emitParallel(e, [...splitAnywhere(outer), { extent: member.extent, step: rows }], (subranges) =>
    emitLoops(e, outer, () => emitBlocks(e, member.extent, rows, attendTile, subranges[outer.length]), subranges),
  );
  return space.bytes;
}
