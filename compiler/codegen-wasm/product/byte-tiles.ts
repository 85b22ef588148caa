import { range } from "../../ir/types.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { VECTOR_BYTES } from "../instructions.ts";
import { VECTORS } from "../quantized/codes.ts";
import {
  below,
  defineInterleaving,
  defineSumming,
  defineWidening,
  plus,
  QUADS,
  ROW_SUM_AT,
  secondPanel,
  splat32,
} from "./byte-operands.ts";
import { multiplyFunction } from "./multiply.ts";
import { chosenTile } from "./tile-family.ts";
import { storeVectors, TILE } from "./tiles.ts";

// Multiplies the rows of `byte-rows.ts` by narrow panels of bytes. The relaxed dot product takes four terms in a lane
// (a quad), where `dot_i16x8_s` takes two (a pair). A row x is bytes minus a zero point, so subtracting some offset m
// makes it bytes again, signed or unsigned as the host needs. For a column of codes b with the zero point z,
//
//   Σ x (b - z)  =  Σ (x - m) b  +  m Σ b  -  z Σ x
//
// All of this is in wrapping int32, so the result has the same bits as the int16 path. Hosts differ in this
// instruction, so the module tests it. If it is missing or inexact, the rows are widened and take the int16 path.

const UNROLL = 8;

// The dot product adds to its sum in place, so 12 accumulators and their 3 operands fit V8's 15 vector registers on
// x64.
const TALL_ROWS = 6;

/**
 * The host picks the tile 0, which is tall, or 1, which is 4 rows by two panels and suits arm64 and V8's revectorizer.
 */
export const BYTE_TILE_COUNT = 2;

export const MULTIPLY_BYTES = "multiply_quads_or_pairs";

/**
 * Tests whether the dot product is exact when its second operand is `extreme`, which is 255 or -128. The answer holds
 * only for the function that this code is in. `extreme` is a parameter, so that no compiler folds the test by its own
 * rules.
 */
function isExactUpTo(w: WasmModule, extreme: Local): Code {
  const sums = w.addByteProducts(splat32(w, 0x80808080), w.op("i8x16.splat", w.get(extreme)), splat32(w, 0));
  return w.op("i32.eq", w.op("i32x4.extract_lane", sums, 0), w.op("i32.mul", w.get(extreme), w.i32(4 * -128)));
}

/**
 * `second_operand_extreme(255, -128)` returns 255 if the host multiplies unsigned bytes exactly, as x64 with VNNI
 * does. It returns -128 if the host multiplies signed bytes exactly, as arm64 with `sdot` does. It returns 0 if pairs
 * of products overflow int16.
 */
function defineProbe(w: WasmModule): void {
  w.defineTyped("second_operand_extreme", ["i32", "i32"], "i32", ([unsigned, signed]) => [
    w.select(isExactUpTo(w, unsigned), w.get(unsigned), w.select(isExactUpTo(w, signed), w.get(signed), w.i32(0))),
  ]);
}

/** The locals of the tile function that is being emitted. */
interface QuadTile {
  readonly w: WasmModule;
  /** The current step of each row and of each panel. The first panel's pointer is also the loop counter. */
  readonly rows: readonly Local[];
  readonly panels: readonly Local[];
  /** The operands of a step: the codes of the panels, and four bytes of one row in every lane. */
  readonly codes: readonly Local[];
  readonly factor: Local;
  /** The accumulators, by row and vector. */
  readonly sums: readonly (readonly Local[])[];
  readonly steps: Local;
  readonly stop: Local;
  /** What `second_operand_extreme` returned. */
  readonly extreme: Local;
}

/** Loads the `i`th of the vectors that are `offset` bytes ahead in the panels. */
const loadFromPanels = ({ w, panels }: QuadTile, offset: number, i: number): Code =>
  w.access("v128.load", w.get(panels[Math.floor(i / VECTORS.length)]), offset + (i % VECTORS.length) * VECTOR_BYTES);

/** Points at each row, and starts its sums at `m Σ b - z Σ x`. */
function startSums(tile: QuadTile, firstRow: Local, rowBytes: Local, pairs: Local): Code[] {
  const { w, rows, factor, sums } = tile;
  const correction = (i: number): Code =>
    w.op(
      "i32x4.sub",
      loadFromPanels(tile, 0, i),
      w.op("i32x4.mul", loadFromPanels(tile, QUADS.zerosAt, i), w.get(factor)),
    );
  return rows.flatMap((row, r) => [
    w.set(row, r === 0 ? w.get(firstRow) : w.op("i32.add", w.get(rows[r - 1]), w.get(rowBytes))),
    w.set(factor, w.access("v128.load32_splat", plus(w, row, pairs, 4), ROW_SUM_AT)),
    ...sums[r].map((sum, i) => w.set(sum, correction(i))),
  ]);
}

type AddProducts = (tile: QuadTile, codes: Local, sum: Local) => Code;

const addWholeBytes: AddProducts = ({ w, factor }, codes, sum) =>
  w.addByteProducts(w.get(codes), w.get(factor), w.get(sum));

/** Multiplies by the low 7 bits and by the top bit separately, which is exact on every host. */
const addSplitBytes: AddProducts = ({ w, factor, extreme }, codes, sum) => {
  const low = w.op("v128.and", w.get(factor), splat32(w, 0x7f7f7f7f));
  const top = w.addByteProducts(w.get(codes), w.op("i8x16.shr_u", w.get(factor), w.i32(7)), splat32(w, 0));
  const topValue = w.op("i32x4.splat", w.op("i32.and", w.get(extreme), w.i32(-128)));
  return w.op("i32x4.add", w.addByteProducts(w.get(codes), low, w.get(sum)), w.op("i32x4.mul", top, topValue));
};

/** Adds four terms to each sum, from `step` steps ahead. */
function multiplyStep(tile: QuadTile, step: number, add: AddProducts): Code[] {
  const { w, rows, codes, factor, sums } = tile;
  return [
    ...codes.map((code, i) => w.set(code, loadFromPanels(tile, QUADS.headerBytes + step * QUADS.stepBytes, i))),
    ...rows.flatMap((row, r) => [
      w.set(factor, w.access("v128.load32_splat", w.get(row), 4 * step)),
      ...sums[r].map((sum, i) => w.set(sum, add(tile, codes[i], sum))),
    ]),
  ];
}

const advance = ({ w, rows, panels }: QuadTile, steps: number): Code[] => [
  ...rows.map((row) => w.increment(row, 4 * steps)),
  ...panels.map((panel) => w.increment(panel, steps * QUADS.stepBytes)),
];

const stopAfter = ({ w, panels, stop }: QuadTile, steps: Code): Code =>
  w.set(stop, w.op("i32.add", w.get(panels[0]), w.op("i32.mul", steps, w.i32(QUADS.stepBytes))));

/** Takes `count` steps, one at a time. */
function singleSteps(tile: QuadTile, count: Code, add: AddProducts): Code[] {
  const { w, panels, stop } = tile;
  return [
    stopAfter(tile, count),
    w.while(below(w, panels[0], stop), [...multiplyStep(tile, 0, add), ...advance(tile, 1)]),
  ];
}

/** Takes all the steps, `UNROLL` at a time and then the remainder. */
function unrolledSteps(tile: QuadTile): Code[] {
  const { w, panels, steps, stop } = tile;
  // As in `tiles.ts`, a branch that is never taken stops V8 from moving all the loads to the top.
  const unrolled = w.escapable((exitIf) => {
    const barrier = (n: number): Code[] => (n > 0 ? [exitIf(w.op("i32.eq", w.get(panels[0]), w.i32(n)))] : []);
    const body = range(0, UNROLL).flatMap((n) => [...barrier(n), ...multiplyStep(tile, n, addWholeBytes)]);
    return [w.while(below(w, panels[0], stop), [...body, ...advance(tile, UNROLL)])];
  });
  return [
    stopAfter(tile, w.op("i32.and", w.get(steps), w.i32(-UNROLL))),
    unrolled,
    ...singleSteps(tile, w.op("i32.and", w.get(steps), w.i32(UNROLL - 1)), addWholeBytes),
  ];
}

/**
 * Defines `tile_quads_RxP(firstRow, rowBytes, pairs, quads, result, resultBytes, extreme)`, which multiplies R rows of bytes
 * by P interleaved panels.
 *
 * It repeats the test for exactness, because an engine's compilers can disagree: on arm64, V8's optimising compiler is exact
 * and its baseline compiler is not. Until the tile is optimised too, it uses `addSplitBytes`.
 */
function defineTile(w: WasmModule, height: number, width: 1 | 2): void {
  w.define(`tile_quads_${height}x${width}`, 7, (parameters, local) => {
    const [firstRow, rowBytes, pairs, quads, result, resultBytes, extreme] = parameters;
    const rows = range(0, height).map(() => local("i32"));
    const panels = width === 1 ? [quads] : [quads, local("i32")];
    const codes = range(0, width * VECTORS.length).map(() => local("v128"));
    const sums = rows.map(() => codes.map(() => local("v128")));
    const factor = local("v128");
    const steps = local("i32");
    const tile: QuadTile = { w, rows, panels, codes, sums, factor, steps, stop: local("i32"), extreme };
    const sumWith = (loops: Code[]): Code[] => [
      ...startSums(tile, firstRow, rowBytes, pairs),
      ...loops,
      ...sums.flatMap((line) => [...storeVectors(w, result, 0, line), w.set(result, plus(w, result, resultBytes, 1))]),
    ];
    return [
      w.set(steps, w.op("i32.shr_u", w.offset(pairs, 1), w.i32(1))),
      ...panels.slice(1).map((panel) => w.set(panel, secondPanel(w, quads, pairs))),
      w.if(
        isExactUpTo(w, extreme),
        sumWith(unrolledSteps(tile)),
        sumWith(singleSteps(tile, w.get(steps), addSplitBytes)),
      ),
    ];
  });
}

/** The parameters of the function that multiplies bytes, in their order. */
const PARAMETERS = [
  "rows",
  "rowCount",
  "run",
  "panels",
  "columns",
  "pairs",
  "panelBytes",
  "result",
  "resultBytes",
  "quads",
  "tilePointerBytes",
  "rowBytes",
  "zero",
] as const;

/** The locals with which it walks over the tiles. `offset` is the `m` of the formula above. */
const LOCALS = ["tiledRows", "extreme", "bias", "offset", "firstRow", "row", "column", "panel"] as const;

type Variables = Record<(typeof PARAMETERS | typeof LOCALS)[number], Local>;

const named = <Name extends string>(names: readonly Name[], localAt: (i: number) => Local) =>
  Object.fromEntries(names.map((name, i) => [name, localAt(i)])) as Record<Name, Local>;

const after = (w: WasmModule, base: Local, count: Local, bytes: Local): Code =>
  w.op("i32.add", w.get(base), w.op("i32.mul", w.get(count), w.get(bytes)));

/** Calls the tile at the current row and column, and moves down to the next. */
function runTile(w: WasmModule, variables: Variables, height: number, width: number): Code[] {
  const { firstRow, row, rowBytes, pairs, quads, result, resultBytes, column, extreme } = variables;
  const source = after(w, firstRow, row, rowBytes);
  const target = w.op("i32.add", after(w, result, row, resultBytes), w.op("i32.shl", w.get(column), w.i32(2)));
  const operands = [source, w.get(rowBytes), w.get(pairs), w.get(quads), target, w.get(resultBytes), w.get(extreme)];
  return [w.call(`tile_quads_${height}x${width}`, operands), w.increment(row, height)];
}

const interleaveNextPanel = (w: WasmModule, { panel, pairs, offset, panelBytes }: Variables, target: Code): Code[] => [
  w.call("interleave_panel", [w.get(panel), w.get(pairs), w.get(offset), target]),
  w.addTo(panel, w.get(panelBytes)),
];

/** Multiplies the rows by the next two panels, in tiles of 4 rows. */
function multiplyTwoPanels(w: WasmModule, variables: Variables): Code[] {
  const { quads, pairs, row, tiledRows, column } = variables;
  return [
    ...interleaveNextPanel(w, variables, w.get(quads)),
    ...interleaveNextPanel(w, variables, secondPanel(w, quads, pairs)),
    w.set(row, w.i32(0)),
    w.doWhile(runTile(w, variables, TILE.rows, 2), below(w, row, tiledRows)()),
    w.increment(column, 2 * TILE.columns),
  ];
}

/** Multiplies the rows by the next panel, in tiles of 6 rows until 4 or 8 are left. */
function multiplyOnePanel(w: WasmModule, variables: Variables): Code[] {
  const { quads, row, tiledRows, column } = variables;
  const rowsLeftAre = (count: number): Code =>
    w.op("i32.eq", w.op("i32.sub", w.get(tiledRows), w.get(row)), w.i32(count));
  const isShort = w.op("i32.or", rowsLeftAre(TILE.rows), rowsLeftAre(2 * TILE.rows));
  const nextTile = w.if(isShort, runTile(w, variables, TILE.rows, 1), runTile(w, variables, TALL_ROWS, 1));
  return [
    ...interleaveNextPanel(w, variables, w.get(quads)),
    w.set(row, w.i32(0)),
    w.doWhile([nextTile], below(w, row, tiledRows)()),
    w.increment(column, TILE.columns),
  ];
}

/**
 * If the host's dot product is exact, multiplies all whole groups of 4 rows with it, and moves the parameters past
 * them.
 */
function multiplyInQuads(w: WasmModule, variables: Variables): Code {
  const { rows, rowCount, panels, columns, pairs, result, resultBytes, tilePointerBytes, rowBytes, zero } = variables;
  const { tiledRows, extreme, bias, offset, firstRow, column, panel } = variables;
  const twoPanels = multiplyTwoPanels(w, variables);
  const onePanel = multiplyOnePanel(w, variables);
  const hasTwoPanels = (): Code => w.op("i32.lt_u", w.offset(column, TILE.columns), w.get(columns));
  const tiles = w.op("i32.div_u", w.get(tiledRows), w.i32(TILE.rows));
  return w.escapable((exitIf) => [
    w.set(tiledRows, w.op("i32.and", w.get(rowCount), w.i32(-TILE.rows))),
    exitIf(w.op("i32.eqz", w.get(tiledRows))),
    w.set(extreme, w.call("second_operand_extreme", [w.i32(255), w.i32(-128)], "i32")),
    exitIf(w.op("i32.eqz", w.get(extreme))),
    w.set(bias, w.select(w.op("i32.lt_s", w.get(extreme), w.i32(0)), w.i32(128), w.i32(0))),
    w.set(firstRow, w.access("i32.load", w.get(rows), 0)),
    w.set(offset, w.op("i32.sub", w.get(bias), w.get(zero))),
    w.call("sum_rows", [firstRow, tiledRows, rowBytes, pairs, bias, zero].map(w.get)),
    w.set(panel, w.get(panels)),
    w.if(chosenTile(w, "bytes"), [w.while(hasTwoPanels, twoPanels)]),
    w.while(below(w, column, columns), onePanel),
    w.addTo(rows, w.op("i32.mul", tiles, w.get(tilePointerBytes))),
    w.set(result, after(w, result, tiledRows, resultBytes)),
    w.set(rowCount, w.op("i32.sub", w.get(rowCount), w.get(tiledRows))),
  ]);
}

/**
 * Like `multiplyFunction` for narrow panels of bytes, but the rows are bytes too. The function has two more parameters:
 * the distance in bytes between packed rows, and their zero point. It overwrites the rows.
 */
export function multiplyBytesFunction(w: WasmModule): string {
  const name = MULTIPLY_BYTES;
  if (w.has(name)) return name;
  const multiplyPairs = multiplyFunction(w, { pairs: true, encoding: "bytes" });
  defineWidening(w);
  w.define(name, PARAMETERS.length, (locals, local) => {
    const parameters = named(PARAMETERS, (i) => locals[i]);
    const { rows, rowCount, rowBytes, pairs, zero } = parameters;
    const remainingRows = w.if(w.get(rowCount), [
      w.call("widen_rows", [w.access("i32.load", w.get(rows), 0), ...[rowCount, rowBytes, pairs, zero].map(w.get)]),
      w.call(multiplyPairs, locals.slice(0, -2).map(w.get)),
    ]);
    if (!w.choosesRelaxed()) return [remainingRows];
    defineProbe(w);
    defineSumming(w);
    defineInterleaving(w);
    defineTile(w, TILE.rows, 1);
    defineTile(w, TALL_ROWS, 1);
    defineTile(w, TILE.rows, 2);
    return [multiplyInQuads(w, { ...parameters, ...named(LOCALS, () => local("i32")) }), remainingRows];
  });
  return name;
}
