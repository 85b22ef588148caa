import type { Dim } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import type { AttentionKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import { asLoop } from "../../loops/loops.ts";
import type { Code, Local } from "../binaryen/builder.ts";
import type { Emitter } from "../emitter.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import { emitBlocks, emitCount, emitLoop, emitLoops, type LoopRange } from "../loops.ts";
import { anywhere, emitShared } from "../sharing.ts";
import { copyQuery, emitSoftmax, paddedRowBytes, type RowTile, reserveTile, storeResult, WorkSpace } from "./rows.ts";

// Attention for a few queries, as when a model decodes one token. Nothing is packed: the rows of the keys and values are read
// where they lie, with their features in lanes, and each vector that is loaded serves all the heads of a tile.

// With their operands, this many accumulators fit V8's 15 vector registers on x64.
const ACCUMULATORS = 8;

// The values of this many keys stay in L1 while they are read a few columns at a time.
const VALUE_BLOCK = 16;

/** A grid of vectors that start at zero. */
function accumulators(e: Emitter, rows: number, columns: number): Local[][] {
  const grid = range(0, rows).map(() => range(0, columns).map(() => e.local("v128")));
  e.push(...grid.flat().map((sum) => e.w.set(sum, e.w.v128(new Float32Array(LANES)))));
  return grid;
}

/** Adds `factor` times each of `vectors` to its own of `sums`. */
function accumulate(e: Emitter, sums: readonly Local[], factor: Code, vectors: readonly Code[]): void {
  const { w } = e;
  const held = e.local("v128");
  e.push(w.set(held, factor));
  for (const [i, sum] of sums.entries())
    e.push(w.set(sum, w.op("f32x4.add", w.get(sum), w.op("f32x4.mul", w.get(held), vectors[i]))));
}

/** Leaves the sum of the lanes of `vector` in its first lane. */
function sumLanes({ w }: Emitter, vector: Local): Code[] {
  const addShuffled = (lanes: readonly number[]): Code => {
    const bytes = lanes.flatMap((lane) => range(4 * lane, 4 * lane + 4));
    return w.set(vector, w.op("f32x4.add", w.get(vector), w.op("i8x16.shuffle", w.get(vector), w.get(vector), bytes)));
  };
  return [addShuffled([2, 3, 0, 1]), addShuffled([1, 0, 3, 2])];
}

/** Fills the scores of `tile` with the products of its queries and all keys. */
function multiplyByKeys(e: Emitter, { axes, formulas }: AttentionKernel, tile: RowTile, rows: number): void {
  const { w, k } = e;
  const rowBytes = paddedRowBytes(axes.depth.extent) as number;
  const together = rows === 1 ? 4 : 2;
  const keyCount = e.size(axes.key.extent);
  emitCount(e, k.div(k.add(keyCount, together - 1), together), (step) => {
    const first = k.mul(step, together);
    // A last step that is not full repeats the last key, into the spare room of the row.
    const positions = range(0, together).map((i) => (i === 0 ? first : k.min(k.add(first, i), k.sub(keyCount, 1))));
    const sums = accumulators(e, rows, together);
    emitLoop(e, asLoop(axes.depth), [LANES], (term) => {
      const keys = positions.map((position) => e.at(axes.key, position, 0, () => e.vector(formulas.key)));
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

/** Fills the sums of `tile` with the products of its weights and the values. */
function multiplyByValues(e: Emitter, { axes, formulas }: AttentionKernel, tile: RowTile, rows: number): void {
  const { w, k } = e;
  const steps = [8, 4, 2, 1].filter((parts) => parts * rows <= ACCUMULATORS).map((parts) => parts * LANES);
  const addColumns = (keys: LoopRange | undefined, column: Expr): void => {
    const sums = accumulators(e, rows, e.parts);
    const addKey = (key: Expr): void => {
      const values = e.vector(formulas.value);
      for (const [row, own] of sums.entries()) {
        const weight = w.access("v128.load32_splat", e.scalar(k.add(tile.scores.at(row), k.shl(key, 2))), 0);
        accumulate(
          e,
          own,
          weight,
          own.map((_, part) => values.get(part)),
        );
      }
    };
    emitLoop(e, asLoop(axes.key), [1], addKey, keys);
    for (const [row, own] of sums.entries()) {
      const target = e.value(k.add(tile.sums.at(row), k.shl(column, 2)));
      for (const [part, sum] of own.entries()) {
        const total = w.op("f32x4.add", w.access("v128.load", target.get(0), part * VECTOR_BYTES), w.get(sum));
        e.push(w.access("v128.store", target.get(0), part * VECTOR_BYTES, total));
      }
    }
  };
  e.push(w.zeroFill(e.scalar(tile.sums.start), e.scalar(k.mul(tile.sums.stride, rows))));
  emitBlocks(e, axes.key.extent, VALUE_BLOCK, (keys) =>
    emitLoop(e, asLoop(axes.column), steps, (column) => addColumns(keys, column)),
  );
}

/** Emits `kernel` for `rows` heads of a group at a time. Gives the number of bytes that it needs at `work`. */
export function emitStreamed(e: Emitter, kernel: AttentionKernel, rows: number, work: Expr): Dim {
  const { k } = e;
  const { batch, keyHead, query, member } = kernel.axes;
  const space = new WorkSpace(e, work);
  const tile = reserveTile(space, kernel, rows);
  const outer = [batch, keyHead, query].map(asLoop);

  const attendTile = (members: LoopRange | undefined): void => {
    const last = k.sub(members?.end ?? e.size(member.extent), 1);
    // A last tile that is not full repeats its last head.
    const eachRow = (body: (row: Expr) => void): void =>
      emitCount(e, k.constant("i32", rows), (row) =>
        e.counting(member, k.min(k.add(row, members?.start ?? 0), last), 0, () => body(row)),
      );
    eachRow((row) => copyQuery(e, kernel, tile.queries.at(row)));
    multiplyByKeys(e, kernel, tile, rows);
    eachRow((row) => emitSoftmax(e, kernel, tile.scores.at(row)));
    multiplyByValues(e, kernel, tile, rows);
    eachRow((row) => storeResult(e, kernel, tile.sums.at(row)));
  };
  emitShared(e, [...anywhere(outer), { extent: member.extent, step: rows }], (subranges) =>
    emitLoops(e, outer, () => emitBlocks(e, member.extent, rows, attendTile, subranges[outer.length]), subranges),
  );
  return space.bytes;
}
