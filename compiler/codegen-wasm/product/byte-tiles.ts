import { ALIGNMENT } from "../../../runtime/wasm/memory.ts";
import { range } from "../../ir/types.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import { NARROW } from "./narrow-format.ts";
import { chosenTile } from "./tile-family.ts";
import { multiplyFunction, storeVectors, TILE } from "./tiles.ts";

// Multiplies the rows of `byte-rows.ts` by narrow panels of bytes. The relaxed dot product takes four terms in a lane where
// `dot_i16x8_s` takes two. A row x is bytes less a zero point, so some offset m makes it bytes again, signed or unsigned as the
// host wants them. For a column of codes b with the zero point z,
//
//   Σ x (b - z)  =  Σ (x - m) b  +  m Σ b  -  z Σ x
//
// All of it is in wrapping int32, so the result has the bits of the int16 path. The rows are widened for that path if the
// host has no such instruction, or one that is not exact on whole bytes.

const VECTORS = range(0, TILE.columns / LANES);

/** A panel as a tile reads it: `m Σ b` and `z` for each column, and then steps of four terms for each column. */
const QUADS = { zerosAt: 4 * TILE.columns, headerBytes: 8 * TILE.columns, stepBytes: 4 * TILE.columns };

// A row has room for its terms as int16, and then a spare cache line. `Σ x` is this far into that.
const ROW_SUM_AT = 2 * VECTOR_BYTES;

const UNROLL = 8;

// The dot product adds to its sum in place, so 12 accumulators and their 3 operands fit V8's 15 vector registers on x64.
const TALL_ROWS = 6;

/** The host picks the tile 0, which is tall, or 1, which is 4 rows by two panels and suits arm64 and V8's revectorizer. */
export const BYTE_TILE_COUNT = 2;

export const MULTIPLY_BYTES = "multiply_quads_or_pairs";

const splat32 = (w: WasmModule, value: number): Code => w.v128(new Int32Array(LANES).fill(value));
const advance = (w: WasmModule, pointer: Local, bytes: number): Code => w.set(pointer, w.offset(pointer, bytes));
const below = (w: WasmModule, a: Local, b: Local) => (): Code => w.op("i32.lt_u", w.get(a), w.get(b));
const plus = (w: WasmModule, base: Local, count: Local, bytes: number): Code =>
  w.op("i32.add", w.get(base), w.op("i32.mul", w.get(count), w.i32(bytes)));

/**
 * Whether the dot product, in the function that this code is in, is exact for a second operand whose `extreme` is 255 or -128.
 * That comes from a parameter, so that no compiler folds the test by its own rules.
 */
function isExactUpTo(w: WasmModule, extreme: Local): Code {
  const sums = w.addByteProducts(splat32(w, 0x80808080), w.op("i8x16.splat", w.get(extreme)), splat32(w, 0));
  return w.op("i32.eq", w.op("i32x4.extract_lane", sums, 0), w.op("i32.mul", w.get(extreme), w.i32(4 * -128)));
}

/**
 * `second_operand_extreme(255, -128)` gives the first if the host multiplies unsigned bytes exactly, as x64 with VNNI does, and
 * the second if signed ones, as arm64 with `sdot` does. It gives 0 if pairs of products overflow int16.
 */
function defineProbe(w: WasmModule): void {
  w.defineTyped("second_operand_extreme", ["i32", "i32"], "i32", ([unsigned, signed]) => [
    w.select(isExactUpTo(w, unsigned), w.get(unsigned), w.select(isExactUpTo(w, signed), w.get(signed), w.i32(0))),
  ]);
}

/** Runs `body` with `row` at each of `rowCount` rows, which may be none. */
const eachRow = (w: WasmModule, [row, rowCount, rowBytes]: readonly Local[], body: Code[]): Code =>
  w.while(
    () => w.get(rowCount),
    [...body, w.set(row, w.op("i32.add", w.get(row), w.get(rowBytes))), advance(w, rowCount, -1)],
  );

/** The bytes of the whole vectors that hold a row of `pairs`. */
const rowLength = (w: WasmModule, pairs: Local): Code =>
  w.op(
    "i32.and",
    w.op("i32.add", w.op("i32.shl", w.get(pairs), w.i32(1)), w.i32(VECTOR_BYTES - 1)),
    w.i32(-VECTOR_BYTES),
  );

/** `widen_rows(firstRow, rowCount, rowBytes, pairs, zero)` overwrites each row with x as int16, from its end. */
function defineWidening(w: WasmModule): void {
  w.define("widen_rows", 5, (parameters, local) => {
    const [row, , , pairs, zero] = parameters;
    const [from, to] = range(0, 2).map(() => local("i32"));
    const zeros = local("v128");
    const widen = (half: number): Code => {
      const words = w.access("v128.load8x8_u", w.get(from), (half * VECTOR_BYTES) / 2);
      return w.access("v128.store", w.get(to), half * VECTOR_BYTES, w.op("i16x8.sub", words, w.get(zeros)));
    };
    const step = [advance(w, from, -VECTOR_BYTES), advance(w, to, -2 * VECTOR_BYTES), widen(1), widen(0)];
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

/** `sum_rows(firstRow, rowCount, rowBytes, pairs, bias, zero)` notes `Σ x` for each row, and takes `bias`, 0 or 128, off its bytes. */
function defineSumming(w: WasmModule): void {
  w.define("sum_rows", 6, (parameters, local) => {
    const [row, , , pairs, bias, zero] = parameters;
    const [at, end] = range(0, 2).map(() => local("i32"));
    const [biases, bytes, sum] = range(0, 3).map(() => local("v128"));
    const quadSums = w.op("i32x4.extadd_pairwise_i16x8_s", w.op("i16x8.extadd_pairwise_i8x16_u", w.get(bytes)));
    const step = [
      w.set(bytes, w.access("v128.load", w.get(at), 0)),
      w.access("v128.store", w.get(at), 0, w.op("v128.xor", w.get(bytes), w.get(biases))),
      w.set(sum, w.op("i32x4.add", w.get(sum), quadSums)),
      advance(w, at, VECTOR_BYTES),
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
function defineInterleaving(w: WasmModule): void {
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
      advance(w, panel, 2 * NARROW.stepBytes),
      advance(w, to, QUADS.stepBytes),
    ];
    const zerosOf = (i: number): Code =>
      w.op("i32x4.shr_s", w.access("v128.load", w.get(panel), i * VECTOR_BYTES), w.i32(16));
    const timesOffset = (sum: Local): Code => w.op("i32x4.mul", w.get(sum), w.op("i32x4.splat", w.get(offset)));
    return [
      ...VECTORS.map((i) => w.access("v128.store", w.get(quads), QUADS.zerosAt + i * VECTOR_BYTES, zerosOf(i))),
      advance(w, panel, NARROW.headerBytes),
      w.set(ones, splat32(w, 0x01010101)),
      w.set(to, w.get(quads)),
      w.set(lastPair, w.op("i32.sub", plus(w, panel, pairs, NARROW.stepBytes), w.i32(NARROW.stepBytes))),
      w.while(below(w, panel, lastPair), step(w.access("v128.load", w.get(panel), NARROW.stepBytes))),
      w.if(w.op("i32.and", w.get(pairs), w.i32(1)), step(splat32(w, 0))),
      ...sums.map((sum, i) => w.access("v128.store", w.get(quads), i * VECTOR_BYTES, timesOffset(sum))),
    ];
  });
}

/** Where a second interleaved panel lies. The work space has room for two panels of int16, each with a spare cache line. */
const secondPanel = (w: WasmModule, quads: Local, pairs: Local): Code =>
  w.op("i32.add", plus(w, quads, pairs, 4 * TILE.columns), w.i32(ALIGNMENT));

/**
 * `tile_quads_RxP(firstRow, rowBytes, pairs, quads, result, resultBytes, extreme)` multiplies R rows of bytes by P interleaved panels.
 *
 * It repeats the probe, because an engine's compilers can disagree: on arm64, V8's optimising one is exact and its baseline
 * one is not. Until the tile is optimised too, it takes the top bit of each byte apart from the rest, which is always exact.
 */
function defineTile(w: WasmModule, height: number, width: 1 | 2): void {
  w.define(
    `tile_quads_${height}x${width}`,
    7,
    ([firstRow, rowBytes, pairs, quads, result, resultBytes, extreme], local) => {
      const rows = range(0, height).map(() => local("i32"));
      const panels = width === 1 ? [quads] : [quads, local("i32")];
      const codes = range(0, width * VECTORS.length).map(() => local("v128"));
      const sums = rows.map(() => codes.map(() => local("v128")));
      const factor = local("v128");
      const [steps, stop] = range(0, 2).map(() => local("i32"));
      const header = (at: number, i: number): Code =>
        w.access("v128.load", w.get(panels[Math.floor(i / VECTORS.length)]), at + (i % VECTORS.length) * VECTOR_BYTES);
      const startRow = (row: Local, r: number): Code[] => [
        w.set(row, r === 0 ? w.get(firstRow) : w.op("i32.add", w.get(rows[r - 1]), w.get(rowBytes))),
        w.set(factor, w.access("v128.load32_splat", plus(w, row, pairs, 4), ROW_SUM_AT)),
        ...sums[r].map((sum, i) =>
          w.set(sum, w.op("i32x4.sub", header(0, i), w.op("i32x4.mul", header(QUADS.zerosAt, i), w.get(factor)))),
        ),
      ];
      const addWhole = (code: Local, sum: Local): Code => w.addByteProducts(w.get(code), w.get(factor), w.get(sum));
      const addInParts = (code: Local, sum: Local): Code => {
        const low = w.op("v128.and", w.get(factor), splat32(w, 0x7f7f7f7f));
        const top = w.addByteProducts(w.get(code), w.op("i8x16.shr_u", w.get(factor), w.i32(7)), splat32(w, 0));
        const topValue = w.op("i32x4.splat", w.op("i32.and", w.get(extreme), w.i32(-128)));
        return w.op("i32x4.add", w.addByteProducts(w.get(code), low, w.get(sum)), w.op("i32x4.mul", top, topValue));
      };
      const step = (n: number, add = addWhole): Code[] => [
        ...codes.map((code, i) => w.set(code, header(QUADS.headerBytes + n * QUADS.stepBytes, i))),
        ...rows.flatMap((row, r) => [
          w.set(factor, w.access("v128.load32_splat", w.get(row), 4 * n)),
          ...sums[r].map((sum, i) => w.set(sum, add(codes[i], sum))),
        ]),
      ];
      const advanceAll = (count: number): Code[] => [
        ...rows.map((row) => advance(w, row, 4 * count)),
        ...panels.map((panel) => advance(w, panel, count * QUADS.stepBytes)),
      ];
      // As in the other tiles, a branch that is never taken stops V8 from moving all the loads to the top.
      const unrolled = w.escapable((exitIf) => {
        const barrier = (n: number): Code[] => (n > 0 ? [exitIf(w.op("i32.eq", w.get(quads), w.i32(n)))] : []);
        const body = range(0, UNROLL).flatMap((n) => [...barrier(n), ...step(n)]);
        return [w.while(below(w, quads, stop), [...body, ...advanceAll(UNROLL)])];
      });
      const stopAfter = (count: Code): Code =>
        w.set(stop, w.op("i32.add", w.get(quads), w.op("i32.mul", count, w.i32(QUADS.stepBytes))));
      const sumBy = (loops: Code[]): Code[] => [
        ...rows.flatMap(startRow),
        ...loops,
        ...sums.flatMap((line) => [
          ...storeVectors(w, result, 0, line),
          w.set(result, plus(w, result, resultBytes, 1)),
        ]),
      ];
      const whole = [
        stopAfter(w.op("i32.and", w.get(steps), w.i32(-UNROLL))),
        unrolled,
        stopAfter(w.op("i32.and", w.get(steps), w.i32(UNROLL - 1))),
        w.while(below(w, quads, stop), [...step(0), ...advanceAll(1)]),
      ];
      const inParts = [
        stopAfter(w.get(steps)),
        w.while(below(w, quads, stop), [...step(0, addInParts), ...advanceAll(1)]),
      ];
      return [
        w.set(steps, w.op("i32.shr_u", w.offset(pairs, 1), w.i32(1))),
        ...panels.slice(1).map((panel) => w.set(panel, secondPanel(w, quads, pairs))),
        w.if(isExactUpTo(w, extreme), sumBy(whole), sumBy(inParts)),
      ];
    },
  );
}

/**
 * The name of a function like `multiplyFunction`'s for narrow panels of bytes, whose rows are bytes too. It has two more parameters:
 * the bytes from one packed row to the next, and their zero point. It overwrites the rows.
 */
export function multiplyBytesFunction(w: WasmModule): string {
  const name = MULTIPLY_BYTES;
  if (w.has(name)) return name;
  const inPairs = multiplyFunction(w, { pairs: true, encoding: "bytes" });
  defineWidening(w);
  w.define(name, 13, (parameters, local) => {
    const [
      rows,
      rowCount,
      ,
      panels,
      columns,
      pairs,
      panelBytes,
      result,
      resultBytes,
      quads,
      tileBytes,
      rowBytes,
      zero,
    ] = parameters;
    const firstPointer = (): Code => w.access("i32.load", w.get(rows), 0);
    const remainingRows = w.if(w.get(rowCount), [
      w.call("widen_rows", [firstPointer(), ...[rowCount, rowBytes, pairs, zero].map(w.get)]),
      w.call(inPairs, parameters.slice(0, -2).map(w.get)),
    ]);
    if (!w.choosesRelaxed()) return [remainingRows];
    for (const define of [defineProbe, defineSumming, defineInterleaving]) define(w);
    for (const height of [TILE.rows, TALL_ROWS]) defineTile(w, height, 1);
    defineTile(w, TILE.rows, 2);

    const [tiledRows, extreme, bias, offset, firstRow, row, column, panel] = range(0, 8).map(() => local("i32"));
    const after = (base: Local, count: Local, bytes: Local): Code =>
      w.op("i32.add", w.get(base), w.op("i32.mul", w.get(count), w.get(bytes)));
    const runTile = (height: number, width = 1): Code[] => {
      const target = w.op("i32.add", after(result, row, resultBytes), w.op("i32.shl", w.get(column), w.i32(2)));
      const operands = [after(firstRow, row, rowBytes), ...[rowBytes, pairs, quads].map(w.get), target];
      return [
        w.call(`tile_quads_${height}x${width}`, [...operands, w.get(resultBytes), w.get(extreme)]),
        advance(w, row, height),
      ];
    };
    // Tiles of 6 rows, until 4 or 8 are left.
    const rowsLeft = (): Code => w.op("i32.sub", w.get(tiledRows), w.get(row));
    const isShort = w.op("i32.or", ...[1, 2].map((count) => w.op("i32.eq", rowsLeft(), w.i32(count * TILE.rows))));
    const interleaveNext = (target: Code): Code[] => [
      w.call("interleave_panel", [...[panel, pairs, offset].map(w.get), target]),
      w.set(panel, w.op("i32.add", w.get(panel), w.get(panelBytes))),
    ];
    const twoPanels = [
      ...interleaveNext(w.get(quads)),
      ...interleaveNext(secondPanel(w, quads, pairs)),
      w.set(row, w.i32(0)),
      w.doWhile(runTile(TILE.rows, 2), below(w, row, tiledRows)()),
      advance(w, column, 2 * TILE.columns),
    ];
    const hasTwoPanels = (): Code => w.op("i32.lt_u", w.offset(column, TILE.columns), w.get(columns));
    const onePanel = [
      ...interleaveNext(w.get(quads)),
      w.set(row, w.i32(0)),
      w.doWhile([w.if(isShort, runTile(TILE.rows), runTile(TALL_ROWS))], below(w, row, tiledRows)()),
      advance(w, column, TILE.columns),
    ];
    const tiles = w.op("i32.div_u", w.get(tiledRows), w.i32(TILE.rows));
    const inQuads = w.escapable((exitIf) => [
      w.set(tiledRows, w.op("i32.and", w.get(rowCount), w.i32(-TILE.rows))),
      exitIf(w.op("i32.eqz", w.get(tiledRows))),
      w.set(extreme, w.call("second_operand_extreme", [w.i32(255), w.i32(-128)], "i32")),
      exitIf(w.op("i32.eqz", w.get(extreme))),
      w.set(bias, w.select(w.op("i32.lt_s", w.get(extreme), w.i32(0)), w.i32(128), w.i32(0))),
      w.set(firstRow, firstPointer()),
      w.set(offset, w.op("i32.sub", w.get(bias), w.get(zero))),
      w.call("sum_rows", [firstRow, tiledRows, rowBytes, pairs, bias, zero].map(w.get)),
      w.set(panel, w.get(panels)),
      w.if(chosenTile(w, "bytes"), [w.while(hasTwoPanels, twoPanels)]),
      w.while(below(w, column, columns), onePanel),
      w.set(rows, w.op("i32.add", w.get(rows), w.op("i32.mul", tiles, w.get(tileBytes)))),
      w.set(result, after(result, tiledRows, resultBytes)),
      w.set(rowCount, w.op("i32.sub", w.get(rowCount), w.get(tiledRows))),
    ]);
    return [inQuads, remainingRows];
  });
  return name;
}
