import { range } from "../../ir/types.ts";
import type { TargetInfo } from "../../target.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import type { NarrowEncoding } from "./narrow-factor.ts";
import { decodeVector, decodingMask, NARROW } from "./narrow-format.ts";

// The tile functions: the innermost loops of every matmul and convolution. They are separate functions, which all
// kernels share, because an engine switches to optimised code only between calls. A tile does this:
//
//   for each block of 512 terms
//     sums = 0
//     for each term, 8 at a time
//       vectors = panel[term]
//       for each row:  sums[row] += splat(row[term]) * vectors
//     result += sums
//
// A row may be stored as several runs. At the end of each run, the tile loads the pointers to the next.

// 4 rows × 2 vectors: 8 accumulators and their operands fit V8's 15 vector registers on x64.
export const TILE = { rows: 4, columns: 2 * LANES };

// A fused multiply-add needs no register for the product, and has a longer latency to hide, so a fifth row fits and
// pays.
const TALL_TILE_ROWS = 5;

/** The rows of a tile of floats. It does not change the order of a product's sums. */
export const floatTileRows = ({ features }: TargetInfo): number => (features.relaxedSimd ? TALL_TILE_ROWS : TILE.rows);

// A tile's accumulators are added to its result after this many terms, so that a long sum is taken in blocks.
const BLOCK_TERMS = 512;

// V8 checks the stack once for each trip of a loop, and each pointer takes an add. Eight steps share those.
const UNROLL = 8;

/** How many rows the tile family (`tile-family.ts`) takes in one call: five tiles of 4, four of 5, or 6 + 6 + 4 + 4. */
export const FAMILY_ROWS = 20;

/** The size of the row pointers of one run. There is room for `FAMILY_ROWS` of them. */
export const RUN_POINTER_BYTES = 4 * FAMILY_ROWS;

/** The element type of the panels. */
export interface PanelForm {
  /** Two int16 stand in the place of each float, and the sums are int32. */
  readonly pairs?: boolean;
  /** Set for narrow panels. A whole tile that reads one also stores it widened, for the tiles that follow. */
  readonly encoding?: NarrowEncoding;
  /** The factors and the sums are float64. A panel is still two vectors wide, so it has half the columns. */
  readonly doubles?: boolean;
}

export function suffixOf({ pairs, encoding, doubles }: PanelForm): string {
  if (encoding) return `_${encoding}`;
  if (pairs) return "_pairs";
  return doubles ? "_doubles" : "";
}

/** The bytes of a sum, and of one step of a row. */
export const elementBytes = ({ doubles }: PanelForm): number => (doubles ? 8 : 4);

/** The bytes of one step of a panel that is not narrow. */
export const PANEL_STEP_BYTES = 2 * VECTOR_BYTES;

export const panelColumns = (form: PanelForm): number => PANEL_STEP_BYTES / elementBytes(form);

/**
 * Stores `vectors` side by side. V8's revectorizer, which joins two operations of 128 bits into one of 256, starts from
 * stores like these: from one local, the higher first, and with no load between them.
 */
export const storeVectors = (w: WasmModule, address: Local, offset: number, vectors: readonly Local[]): Code[] =>
  vectors
    .map((vector, i) => w.access("v128.store", w.get(address), offset + i * VECTOR_BYTES, w.get(vector)))
    .reverse();

/** The parameters and locals of the tile function that is being emitted. */
interface Tile {
  readonly w: WasmModule;
  readonly form: PanelForm;
  /** The size of one step of a panel. */
  readonly stepBytes: number;
  /** The address of the row pointers of the next run. */
  readonly rows: Local;
  readonly run: Local;
  readonly result: Local;
  readonly resultBytes: Local;
  /** Set if the tile also stores its narrow panel decoded: where the next step goes. */
  readonly widened: Local | undefined;
  /** The current term of each row, and the current step of each panel. */
  readonly rowPointers: readonly Local[];
  readonly panelPointers: readonly Local[];
  /**
   * The first of `panelPointers`. It doubles as the loop counter, so all the loop bounds are addresses in this panel.
   */
  readonly panel: Local;
  /** The operands of a step: the vectors of the panels, and one row's term in every lane. */
  readonly vectors: readonly Local[];
  readonly factor: Local;
  /** The accumulators, by row and vector. */
  readonly sums: readonly (readonly Local[])[];
  readonly firstBlockEnd: Local;
  readonly blockEnd: Local;
  readonly runEnd: Local;
  readonly end: Local;
  /** The earlier of `runEnd` and `blockEnd`, and where the unrolled loop must stop so as not to pass that. */
  readonly stop: Local;
  readonly unrolledStop: Local;
  readonly resultRow: Local;
  /** For narrow panels, the operands of `decodeVector`. */
  readonly decoding: { encoding: NarrowEncoding; headers: readonly Local[]; mask: Local } | undefined;
}

const VECTORS_IN_STEP = PANEL_STEP_BYTES / VECTOR_BYTES;

const floatShape = ({ doubles }: PanelForm): "f32x4" | "f64x2" => (doubles ? "f64x2" : "f32x4");

const isBefore = ({ w, panel }: Tile, limit: Local): Code => w.op("i32.lt_u", w.get(panel), w.get(limit));
const isAt = ({ w, panel }: Tile, limit: Local): Code => w.op("i32.eq", w.get(panel), w.get(limit));

/** The address `count * bytes` after the current step. */
const ahead = ({ w, panel }: Tile, count: Local, bytes: number): Code =>
  w.op("i32.add", w.get(panel), w.op("i32.mul", w.get(count), w.i32(bytes)));

/** Reads the headers of narrow panels, and moves on to their first step. */
function readHeaders({ w, decoding, panelPointers }: Tile): Code[] {
  if (!decoding) return [];
  const loadHeader = (i: number): Code =>
    w.access("v128.load", w.get(panelPointers[Math.floor(i / VECTORS_IN_STEP)]), (i % VECTORS_IN_STEP) * VECTOR_BYTES);
  return [
    w.set(decoding.mask, decodingMask(w, decoding.encoding)),
    ...decoding.headers.map((header, i) => w.set(header, loadHeader(i))),
    ...panelPointers.map((pointer) => w.increment(pointer, NARROW.headerBytes)),
  ];
}

/** Loads `vectors[i]` from the panels, `step` steps ahead. */
function loadPanelVector(
  { w, stepBytes, panelPointers, vectors, decoding, widened }: Tile,
  i: number,
  step: number,
): Code[] {
  const panel = panelPointers[Math.floor(i / VECTORS_IN_STEP)];
  const part = i % VECTORS_IN_STEP;
  const offset = step * stepBytes;
  const vector = decoding
    ? decodeVector(w, decoding.encoding, { panel, part, offset }, decoding.headers[i], decoding.mask)
    : w.access("v128.load", w.get(panel), offset + part * VECTOR_BYTES);
  const code = [w.set(vectors[i], vector)];
  if (widened)
    code.push(w.access("v128.store", w.get(widened), step * PANEL_STEP_BYTES + i * VECTOR_BYTES, w.get(vectors[i])));
  return code;
}

function multiplyAdd({ w, form, factor }: Tile, vector: Local, sum: Local): Code {
  if (form.pairs) return w.op("i32x4.add", w.get(sum), w.op("i32x4.dot_i16x8_s", w.get(factor), w.get(vector)));
  return w.multiplyAdd(w.get(factor), w.get(vector), w.get(sum), floatShape(form));
}

/** Adds one term to each sum. Each operand is loaded just before its first use. `halfway` goes in the middle. */
function multiplyStep(tile: Tile, step: number, halfway: Code[] = []): Code[] {
  const { w, form, rowPointers, vectors, factor, sums } = tile;
  const bytes = elementBytes(form);
  // With several rows, the middle falls between two rows.
  const middle = sums.length > 1 ? Math.floor(sums.length / 2) * vectors.length : vectors.length / 2;
  const code: Code[] = [];
  for (const [row, rowSums] of sums.entries()) {
    for (const [i, sum] of rowSums.entries()) {
      if (row * vectors.length + i === middle) code.push(...halfway);
      if (row === 0) code.push(...loadPanelVector(tile, i, step));
      if (i === 0)
        code.push(w.set(factor, w.access(`v128.load${8 * bytes}_splat`, w.get(rowPointers[row]), step * bytes)));
      code.push(w.set(sum, multiplyAdd(tile, vectors[i], sum)));
    }
  }
  return code;
}

const advance = ({ w, form, stepBytes, rowPointers, panelPointers, widened }: Tile, steps: number): Code[] => [
  ...rowPointers.map((pointer) => w.increment(pointer, steps * elementBytes(form))),
  ...panelPointers.map((pointer) => w.increment(pointer, steps * stepBytes)),
  ...(widened ? [w.increment(widened, steps * PANEL_STEP_BYTES)] : []),
];

/**
 * A wider tile has longer steps, so it unrolls fewer. Single rows are only the remainder, and are not worth much code.
 */
function unrollFactor({ rowPointers, panelPointers }: Tile): number {
  if (rowPointers.length > 1) return UNROLL / panelPointers.length;
  return panelPointers.length > 1 ? UNROLL / 4 : 1;
}

/** The innermost loop: takes steps up to `stop`, several at a time and then one at a time. */
function multiplyUntilStop(tile: Tile): Code[] {
  const { w, stepBytes, panel, stop, unrolledStop } = tile;
  const unroll = unrollFactor(tile);
  // V8 moves all the loads of a basic block to its top. Branches that are never taken keep them among the arithmetic.
  // One between steps avoids spills, and one halfway through each step is worth a quarter of the speed on Zen 3.
  const unrolled = w.escapable((exitIf) => {
    const barrier = (id: number): Code[] => (id > 0 ? [exitIf(w.op("i32.eq", w.get(panel), w.i32(id)))] : []);
    const steps = range(0, unroll).flatMap((i) => [...barrier(2 * i), ...multiplyStep(tile, i, barrier(2 * i + 1))]);
    return [w.while(() => isBefore(tile, unrolledStop), [...steps, ...advance(tile, unroll)])];
  });
  const code = [
    w.set(unrolledStop, w.op("i32.add", w.get(stop), w.i32(-(unroll - 1) * stepBytes))),
    // Near the bottom of the memory, that subtraction wraps around.
    w.set(unrolledStop, w.select(w.op("i32.gt_u", w.get(unrolledStop), w.get(stop)), w.i32(0), w.get(unrolledStop))),
    unrolled,
  ];
  if (unroll > 1) code.push(w.while(() => isBefore(tile, stop), [...multiplyStep(tile, 0), ...advance(tile, 1)]));
  return code;
}

/** Loads the pointers to the next run of each row. */
function startRun(tile: Tile): Code[] {
  const { w, stepBytes, rows, run, rowPointers, runEnd } = tile;
  return [
    ...rowPointers.map((pointer, row) => w.set(pointer, w.access("i32.load", w.get(rows), 4 * row))),
    w.increment(rows, RUN_POINTER_BYTES),
    w.set(runEnd, ahead(tile, run, stepBytes)),
  ];
}

/** Clears the sums for the next `BLOCK_TERMS` steps. */
function startBlock({ w, stepBytes, panel, sums, blockEnd, end }: Tile): Code[] {
  const blockBytes = BLOCK_TERMS * stepBytes;
  // Compare the bytes that are left, because near the top of the memory `panel + blockBytes` wraps around.
  const isLast = w.op("i32.lt_u", w.op("i32.sub", w.get(end), w.get(panel)), w.i32(blockBytes));
  return [
    ...sums.flat().map((sum) => w.set(sum, w.v128(new Float32Array(LANES)))),
    w.set(blockEnd, w.select(isLast, w.get(end), w.offset(panel, blockBytes))),
  ];
}

/** Stores the sums of a block in the result, or adds them to it. */
function storeSums({ w, form, sums, result, resultBytes, resultRow }: Tile, mode: "store" | "add"): Code[] {
  const shape = form.pairs ? "i32x4" : floatShape(form);
  const addStored = (sum: Local, i: number): Code =>
    w.set(sum, w.op(`${shape}.add`, w.access("v128.load", w.get(resultRow), i * VECTOR_BYTES), w.get(sum)));
  return sums.flatMap((rowSums, row) => [
    row === 0 ? w.set(resultRow, w.get(result)) : w.addTo(resultRow, w.get(resultBytes)),
    ...(mode === "add" ? rowSums.map(addStored) : []),
    ...storeVectors(w, resultRow, 0, rowSums),
  ]);
}

/** The loop over the depth. Each trip goes as far as the end of the current run or block. */
function multiplyRuns(tile: Tile): Code {
  const { w, firstBlockEnd, blockEnd, runEnd, end, stop } = tile;
  const trip = [
    w.if(isAt(tile, runEnd), startRun(tile)),
    w.set(stop, w.select(w.op("i32.lt_u", w.get(runEnd), w.get(blockEnd)), w.get(runEnd), w.get(blockEnd))),
    ...multiplyUntilStop(tile),
    w.if(isAt(tile, blockEnd), [
      w.if(isAt(tile, firstBlockEnd), storeSums(tile, "store"), storeSums(tile, "add")),
      ...startBlock(tile),
    ]),
  ];
  return w.doWhile(trip, isBefore(tile, end));
}

/**
 * Defines `name(rows, run, panel, depth, panelBytes, result, resultBytes)`, which multiplies `rowCount` rows by
 * `panelCount` panels. A panel is `depth` steps of `panelColumns` floats. A row is `depth` floats, in runs of `run`
 * floats that may be anywhere in memory: `rows` is the address of the pointers to them. That lets a convolution read
 * its windows in place. A tile that widens its panel takes the address to store it at as a last parameter.
 */
function defineTile(w: WasmModule, name: string, rowCount: number, panelCount: number, form: PanelForm): void {
  const { encoding } = form;
  const widens = encoding !== undefined && rowCount > 1;
  w.define(name, widens ? 8 : 7, ([rows, run, panel, depth, panelBytes, result, resultBytes, widened], local) => {
    const rowPointers = range(0, rowCount).map(() => local("i32"));
    const panelPointers = [panel, ...range(1, panelCount).map(() => local("i32"))];
    const vectors = range(0, panelCount * VECTORS_IN_STEP).map(() => local("v128"));
    const tile: Tile = {
      ...{ w, form, rows, run, panel, result, resultBytes, widened, rowPointers, panelPointers, vectors },
      stepBytes: encoding ? NARROW.stepBytes : PANEL_STEP_BYTES,
      sums: rowPointers.map(() => vectors.map(() => local("v128"))),
      firstBlockEnd: local("i32"),
      blockEnd: local("i32"),
      runEnd: local("i32"),
      end: local("i32"),
      stop: local("i32"),
      unrolledStop: local("i32"),
      resultRow: local("i32"),
      factor: local("v128"),
      decoding: encoding && { encoding, headers: vectors.map(() => local("v128")), mask: local("v128") },
    };
    return [
      ...panelPointers.slice(1).map((pointer, i) => w.set(pointer, ahead(tile, panelBytes, i + 1))),
      ...readHeaders(tile),
      w.set(tile.end, ahead(tile, depth, tile.stepBytes)),
      ...startBlock(tile),
      w.set(tile.firstBlockEnd, w.get(tile.blockEnd)),
      w.set(tile.runEnd, w.get(panel)),
      multiplyRuns(tile),
    ];
  });
}

/** Defines the tile of `rows` rows by `panels` panels on first use, and returns its name. */
export function tileFunction(w: WasmModule, rows: number, panels: number, form: PanelForm): string {
  const name = `tile_${rows}x${panels}${suffixOf(form)}`;
  if (!w.has(name)) defineTile(w, name, rows, panels, form);
  return name;
}
