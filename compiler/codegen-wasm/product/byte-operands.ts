import { ALIGNMENT } from "../../../runtime/wasm/memory.ts";
import { range } from "../../ir/types.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import { NARROW } from "./narrow-format.ts";
import { TILE } from "./tiles.ts";

// Prepares the operands of the tiles in `byte-tiles.ts`: sums or widens the rows, and interleaves a panel.

const VECTORS = range(0, TILE.columns / LANES);

/** A panel as a tile reads it: `m Σ b` and `z` for each column, and then steps of four terms for each column. */
export const QUADS = { zerosAt: 4 * TILE.columns, headerBytes: 8 * TILE.columns, stepBytes: 4 * TILE.columns };

// A row has room for its terms as int16, followed by an extra cache line. `Σ x` is stored at this offset in that
// line.
export const ROW_SUM_AT = 2 * VECTOR_BYTES;

export const splat32 = (w: WasmModule, value: number): Code => w.v128(new Int32Array(LANES).fill(value));

export const below = (w: WasmModule, a: Local, b: Local) => (): Code => w.op("i32.lt_u", w.get(a), w.get(b));

export const plus = (w: WasmModule, base: Local, count: Local, bytes: number): Code =>
  w.op("i32.add", w.get(base), w.op("i32.mul", w.get(count), w.i32(bytes)));

/** Runs `body` with `row` at each of `rowCount` rows, which may be none. */
const eachRow = (w: WasmModule, [row, rowCount, rowBytes]: readonly Local[], body: Code[]): Code =>
  w.while(() => w.get(rowCount), [...body, w.addTo(row, w.get(rowBytes)), w.increment(rowCount, -1)]);

/** The bytes of the whole vectors that hold a row of `pairs`. */
const rowLength = (w: WasmModule, pairs: Local): Code =>
  w.op(
    "i32.and",
    w.op("i32.add", w.op("i32.shl", w.get(pairs), w.i32(1)), w.i32(VECTOR_BYTES - 1)),
    w.i32(-VECTOR_BYTES),
  );

/** `widen_rows(firstRow, rowCount, rowBytes, pairs, zero)` overwrites each row with x as int16, from its end. */
export function defineWidening(w: WasmModule): void {
  w.define("widen_rows", 5, (parameters, local) => {
    const [row, , , pairs, zero] = parameters;
    const [from, to] = range(0, 2).map(() => local("i32"));
    const zeros = local("v128");
    const widen = (half: number): Code => {
      const words = w.access("v128.load8x8_u", w.get(from), (half * VECTOR_BYTES) / 2);
      return w.access("v128.store", w.get(to), half * VECTOR_BYTES, w.op("i16x8.sub", words, w.get(zeros)));
    };
    const step = [w.increment(from, -VECTOR_BYTES), w.increment(to, -2 * VECTOR_BYTES), widen(1), widen(0)];
    return [
      w.set(zeros, w.op("i16x8.splat", w.get(zero))),
      eachRow(w, parameters, [
        w.set(from, w.op("i32.add", w.get(row), rowLength(w, pairs))),
        w.set(to, w.op("i32.add", w.get(from), rowLength(w, pairs))),
        w.doWhile(step, below(w, row, from)()),
      ]),
    ];
  });
}

/**
 * `sum_rows(firstRow, rowCount, rowBytes, pairs, bias, zero)` stores `Σ x` for each row, and subtracts `bias`, 0 or
 * 128, from its bytes.
 */
export function defineSumming(w: WasmModule): void {
  w.define("sum_rows", 6, (parameters, local) => {
    const [row, , , pairs, bias, zero] = parameters;
    const [at, end] = range(0, 2).map(() => local("i32"));
    const [biases, bytes, sum] = range(0, 3).map(() => local("v128"));
    const quadSums = w.op("i32x4.extadd_pairwise_i16x8_s", w.op("i16x8.extadd_pairwise_i8x16_u", w.get(bytes)));
    const step = [
      w.set(bytes, w.access("v128.load", w.get(at), 0)),
      w.access("v128.store", w.get(at), 0, w.op("v128.xor", w.get(bytes), w.get(biases))),
      w.set(sum, w.op("i32x4.add", w.get(sum), quadSums)),
      w.increment(at, VECTOR_BYTES),
    ];
    const ofBytes = range(0, LANES)
      .map((lane) => w.op("i32x4.extract_lane", w.get(sum), lane))
      .reduce((a, b) => w.op("i32.add", a, b));
    const total = w.op("i32.sub", ofBytes, w.op("i32.mul", rowLength(w, pairs), w.get(zero)));
    return [
      w.set(biases, w.op("i8x16.splat", w.get(bias))),
      eachRow(w, parameters, [
        w.set(at, w.get(row)),
        w.set(end, w.op("i32.add", w.get(row), rowLength(w, pairs))),
        w.set(sum, splat32(w, 0)),
        w.doWhile(step, below(w, at, end)()),
        w.access("i32.store", plus(w, row, pairs, 4), ROW_SUM_AT, total),
      ]),
    ];
  });
}

/** `interleave_panel(panel, pairs, offset, quads)` writes a narrow panel in the form of `QUADS`. */
export function defineInterleaving(w: WasmModule): void {
  w.define("interleave_panel", 4, ([panel, pairs, offset, quads], local) => {
    const [to, lastPair] = range(0, 2).map(() => local("i32"));
    const [first, second, quad, ones] = range(0, 4).map(() => local("v128"));
    const sums = VECTORS.map(() => local("v128"));
    // Two bytes of the first step, then two of the second, for each column of the vector.
    const lanesOf = (vector: number): number[] =>
      range(0, VECTOR_BYTES).map((i) => 8 * vector + 2 * (i >> 2) + (i & 1) + (i & 2 ? VECTOR_BYTES : 0));
    const step = (secondPair: Code): Code[] => [
      w.set(first, w.access("v128.load", w.get(panel), 0)),
      w.set(second, secondPair),
      ...sums.flatMap((sum, i) => [
        w.set(quad, w.op("i8x16.shuffle", w.get(first), w.get(second), lanesOf(i))),
        w.access("v128.store", w.get(to), QUADS.headerBytes + i * VECTOR_BYTES, w.get(quad)),
        w.set(sum, w.addByteProducts(w.get(quad), w.get(ones), w.get(sum))),
      ]),
      w.increment(panel, 2 * NARROW.stepBytes),
      w.increment(to, QUADS.stepBytes),
    ];
    const zerosOf = (i: number): Code =>
      w.op("i32x4.shr_s", w.access("v128.load", w.get(panel), i * VECTOR_BYTES), w.i32(16));
    const timesOffset = (sum: Local): Code => w.op("i32x4.mul", w.get(sum), w.op("i32x4.splat", w.get(offset)));
    return [
      ...VECTORS.map((i) => w.access("v128.store", w.get(quads), QUADS.zerosAt + i * VECTOR_BYTES, zerosOf(i))),
      w.increment(panel, NARROW.headerBytes),
      w.set(ones, splat32(w, 0x01010101)),
      w.set(to, w.get(quads)),
      w.set(lastPair, w.op("i32.sub", plus(w, panel, pairs, NARROW.stepBytes), w.i32(NARROW.stepBytes))),
      w.while(below(w, panel, lastPair), step(w.access("v128.load", w.get(panel), NARROW.stepBytes))),
      w.if(w.op("i32.and", w.get(pairs), w.i32(1)), step(splat32(w, 0))),
      ...sums.map((sum, i) => w.access("v128.store", w.get(quads), i * VECTOR_BYTES, timesOffset(sum))),
    ];
  });
}

/**
 * Where a second interleaved panel lies. The work space has room for two panels of int16, each with a extra cache line.
 */
export const secondPanel = (w: WasmModule, quads: Local, pairs: Local): Code =>
  w.op("i32.add", plus(w, quads, pairs, 4 * TILE.columns), w.i32(ALIGNMENT));
