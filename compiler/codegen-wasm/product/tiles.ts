import { range } from "../../ir/types.ts";
import type { TargetInfo } from "../../target.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import type { NarrowEncoding } from "./narrow-factor.ts";
import { decodeVector, decodingMask, NARROW } from "./narrow-format.ts";

// The inner loops of every matmul and convolution. They are functions of their own, shared by all kernels, because an
// engine optimises a function only between calls.

// 4 rows × 2 vectors: 8 accumulators and their operands fit V8's 15 vector registers on x64.
export const TILE = { rows: 4, columns: 2 * LANES };

// A fused multiply-add needs no register for the product, and has a longer latency to hide, so a fifth row fits and pays.
const TALL_TILE_ROWS = 5;

/** The rows of a tile of floats. It does not change the order of a product's sums. */
export const floatTileRows = ({ features }: TargetInfo): number => (features.relaxedSimd ? TALL_TILE_ROWS : TILE.rows);

// A lone row takes four panels at once, for the same 8 independent accumulators.
const PANELS_FOR_ONE_ROW = 4;

// A tile's accumulators are added to its result after this many terms, so that a long sum is taken in blocks.
const BLOCK_TERMS = 512;

// V8 checks the stack once for each trip of a loop, and each pointer takes an add. Eight steps share those.
const UNROLL = 8;

/** The rows that the family of tiles (`tile-family.ts`) takes at once: 5 × 4, 4 × 5, or 6 + 6 + 4 + 4. */
export const FAMILY_ROWS = 20;

/** The pointers of one run, one for each row that can be taken at once. */
export const RUN_POINTER_BYTES = 4 * FAMILY_ROWS;

/** What panels hold. */
export interface PanelForm {
  /** Two int16 stand in the place of each float, and the sums are int32. */
  readonly pairs?: boolean;
  /** Set for narrow panels. A whole tile that reads one also stores it widened, for the tiles that follow. */
  readonly encoding?: NarrowEncoding;
  /** The factors and the sums are float64. A panel is still two vectors wide, so it has half the columns. */
  readonly doubles?: boolean;
}

export const suffixOf = ({ pairs, encoding, doubles }: PanelForm): string =>
  encoding ? `_${encoding}` : pairs ? "_pairs" : doubles ? "_doubles" : "";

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

/**
 * `tile(rows, run, panel, depth, panelBytes, result, resultBytes)` multiplies `rowCount` rows by `panelCount` panels. A
 * panel is `depth` steps of `panelColumns` floats. A row is `depth` floats too, in runs of `run` that may lie anywhere:
 * `rows` points at their pointers. That lets a convolution read its windows where they are. A tile that
 * widens its panel takes where to, as a last parameter.
 */
function defineTile(w: WasmModule, name: string, rowCount: number, panelCount: number, form: PanelForm): void {
  const { pairs, encoding } = form;
  const bytes = elementBytes(form);
  const shape = form.doubles ? "f64x2" : "f32x4";
  // A wider tile has longer steps. The few rows that are left over from whole tiles are not worth the code.
  const unroll = rowCount > 1 ? UNROLL / panelCount : panelCount > 1 ? UNROLL / 4 : 1;
  const stepBytes = encoding ? NARROW.stepBytes : PANEL_STEP_BYTES;
  const vectorsInStep = PANEL_STEP_BYTES / VECTOR_BYTES;
  // The sum before which a step is split in two. With several rows, it is the first of one.
  const middle =
    rowCount > 1 ? Math.floor(rowCount / 2) * panelCount * vectorsInStep : (panelCount * vectorsInStep) / 2;
  const widens = encoding !== undefined && rowCount > 1;
  w.define(name, widens ? 8 : 7, ([rows, run, panel, depth, panelBytes, result, resultBytes, wide], local) => {
    const add = (a: Code, b: Code): Code => w.op("i32.add", a, b);
    const times = (a: Local, factor: number): Code => w.op("i32.mul", w.get(a), w.i32(factor));
    const advance = (pointer: Local, bytes: number): Code => w.set(pointer, add(w.get(pointer), w.i32(bytes)));
    const rowPointers = range(0, rowCount).map(() => local("i32"));
    const panelPointers = range(0, panelCount).map((i) => (i === 0 ? panel : local("i32")));
    const vectors = range(0, panelCount * vectorsInStep).map(() => local("v128"));
    const sums = rowPointers.map(() => vectors.map(() => local("v128")));
    const [firstBlockEnd, blockEnd, runEnd, end, stop, unrolledStop, resultRow] = range(0, 7).map(() => local("i32"));
    const factor = local("v128");
    const headers = encoding ? vectors.map(() => local("v128")) : [];
    const mask = encoding && local("v128");
    const before = (limit: Local) => (): Code => w.op("i32.lt_u", w.get(panel), w.get(limit));

    const multiplyAdd = (a: Code, b: Code, sum: Code): Code =>
      pairs ? w.op("i32x4.add", sum, w.op("i32x4.dot_i16x8_s", a, b)) : w.multiplyAdd(a, b, sum, shape);
    const placeOf = (i: number) => ({ panel: panelPointers[Math.floor(i / vectorsInStep)], part: i % vectorsInStep });
    const loadWhole = (i: number, offset: number): Code =>
      w.access("v128.load", w.get(placeOf(i).panel), offset + placeOf(i).part * VECTOR_BYTES);
    const loadVector = (i: number, step: number): Code => {
      const offset = step * stepBytes;
      const decoded = encoding && mask && decodeVector(w, encoding, { ...placeOf(i), offset }, headers[i], mask);
      return w.set(vectors[i], decoded ?? loadWhole(i, offset));
    };
    const loadFactor = (row: number, step: number): Code =>
      w.set(factor, w.access(`v128.load${8 * bytes}_splat`, w.get(rowPointers[row]), step * bytes));
    const storeWidened = (i: number, step: number): Code[] =>
      widens ? [w.access("v128.store", w.get(wide), (step * vectorsInStep + i) * VECTOR_BYTES, w.get(vectors[i]))] : [];
    const readHeaders = (): Code[] =>
      encoding && mask
        ? [
            w.set(mask, decodingMask(w, encoding)),
            ...headers.map((header, i) => w.set(header, loadWhole(i, 0))),
            ...panelPointers.map((pointer) => advance(pointer, NARROW.headerBytes)),
          ]
        : [];
    /** One term for each sum. A vector is loaded just before its first use, and a row's factor likewise. */
    const step = (offset: number, halfway: Code[] = []): Code[] =>
      sums.flatMap((line, row) =>
        line.flatMap((sum, i) => [
          ...(row * line.length + i === middle ? halfway : []),
          ...(row === 0 ? [loadVector(i, offset), ...storeWidened(i, offset)] : []),
          ...(i === 0 ? [loadFactor(row, offset)] : []),
          w.set(sum, multiplyAdd(w.get(factor), w.get(vectors[i]), w.get(sum))),
        ]),
      );
    const advanceAll = (steps: number): Code[] => [
      ...rowPointers.map((pointer) => advance(pointer, steps * bytes)),
      ...panelPointers.map((pointer) => advance(pointer, steps * stepBytes)),
      ...(widens ? [advance(wide, steps * vectorsInStep * VECTOR_BYTES)] : []),
    ];
    // V8 moves all the loads of a basic block to its top. Branches that are never taken keep them among the arithmetic:
    // between steps that avoids spills, and halfway through each it is worth a quarter of the speed on Zen 3.
    const unrolled = (): Code[] => [
      w.set(unrolledStop, add(w.get(stop), w.i32(-(unroll - 1) * stepBytes))),
      // Near the bottom of the memory, that wraps.
      w.set(unrolledStop, w.select(w.op("i32.gt_u", w.get(unrolledStop), w.get(stop)), w.i32(0), w.get(unrolledStop))),
      w.escapable((exitIf) => {
        const barrier = (id: number): Code[] => (id > 0 ? [exitIf(w.op("i32.eq", w.get(panel), w.i32(id)))] : []);
        const steps = range(0, unroll).flatMap((i) => [...barrier(2 * i), ...step(i, barrier(2 * i + 1))]);
        return [w.while(before(unrolledStop), [...steps, ...advanceAll(unroll)])];
      }),
    ];
    const finish = (accumulate: boolean): Code[] =>
      sums.flatMap((line, row) => {
        const earlierSum = (i: number): Code => w.access("v128.load", w.get(resultRow), i * VECTOR_BYTES);
        const addEarlier = (sum: Local, i: number): Code =>
          w.set(sum, w.op(pairs ? "i32x4.add" : `${shape}.add`, earlierSum(i), w.get(sum)));
        return [
          w.set(resultRow, row === 0 ? w.get(result) : add(w.get(resultRow), w.get(resultBytes))),
          ...(accumulate ? line.map(addEarlier) : []),
          ...storeVectors(w, resultRow, 0, line),
        ];
      });
    const ahead = (bytes: Code): Code => add(w.get(panel), bytes);
    const reached = (limit: Local): Code => w.op("i32.eq", w.get(panel), w.get(limit));
    const earlier = (a: Local, b: Local): Code => w.select(w.op("i32.lt_u", w.get(a), w.get(b)), w.get(a), w.get(b));
    const left = (): Code => w.op("i32.sub", w.get(end), w.get(panel));
    const wholeBlock = (): Code => w.i32(BLOCK_TERMS * stepBytes);
    const startBlock = (): Code[] => [
      ...sums.flat().map((sum) => w.set(sum, w.v128(new Float32Array(LANES)))),
      // Near the top of the memory, the end of a whole block would wrap.
      w.set(blockEnd, w.select(w.op("i32.lt_u", left(), wholeBlock()), w.get(end), ahead(wholeBlock()))),
    ];
    const startRun = (): Code[] => [
      ...rowPointers.map((pointer, row) => w.set(pointer, w.access("i32.load", w.get(rows), 4 * row))),
      advance(rows, RUN_POINTER_BYTES),
      w.set(runEnd, ahead(times(run, stepBytes))),
    ];

    return [
      ...panelPointers.slice(1).map((pointer, i) => w.set(pointer, ahead(times(panelBytes, i + 1)))),
      ...readHeaders(),
      w.set(end, ahead(times(depth, stepBytes))),
      ...startBlock(),
      w.set(firstBlockEnd, w.get(blockEnd)),
      w.set(runEnd, w.get(panel)),
      w.doWhile(
        [
          w.if(reached(runEnd), startRun()),
          w.set(stop, earlier(runEnd, blockEnd)),
          ...unrolled(),
          ...(unroll > 1 ? [w.while(before(stop), [...step(0), ...advanceAll(1)])] : []),
          w.if(reached(blockEnd), [w.if(reached(firstBlockEnd), finish(false), finish(true)), ...startBlock()]),
        ],
        before(end)(),
      ),
    ];
  });
}

/** The name of the tile of `rows` rows by `panels` panels, which is added to the module on first use. */
export function tileFunction(w: WasmModule, rows: number, panels: number, form: PanelForm): string {
  const name = `tile_${rows}x${panels}${suffixOf(form)}`;
  if (!w.has(name)) defineTile(w, name, rows, panels, form);
  return name;
}

/**
 * The name of `multiply(rows, rowCount, run, panels, columns, depth, panelBytes, result, resultBytes)`, which is added to the
 * module on first use. It multiplies up to `tileRows` rows by as many panels as hold `columns`.
 *
 * For narrow panels it takes any number of rows, and two more parameters: work space for one widened panel, and the bytes
 * from the pointers of one tile to those of the next.
 */
export function multiplyFunction(w: WasmModule, form: PanelForm = {}, tileRows = TILE.rows): string {
  const isTall = tileRows > TILE.rows;
  const name = `multiply${isTall ? "_tall" : ""}${suffixOf(form)}`;
  // It is worth a relaxed copy even if another function has already added it, or its tiles.
  if (!form.pairs) w.choosesRelaxed();
  if (w.has(name)) return name;
  const tile = (rows: number, panels: number, own = form): string => tileFunction(w, rows, panels, own);

  w.define(name, form.encoding ? 11 : 9, (parameters, local) => {
    const [rows, rowCount, run, panels, columns, depth, panelBytes, result, resultBytes, wide, tileBytes] = parameters;
    const column = local("i32");
    const panel = local("i32");
    const increase = (target: Local, by: Code): Code => w.set(target, w.op("i32.add", w.get(target), by));
    const sweep = (height: number, count: number): Code => {
      const more = (): Code =>
        w.op("i32.lt_s", w.op("i32.add", w.get(column), w.i32((count - 1) * panelColumns(form))), w.get(columns));
      const columnBytes = w.op("i32.shl", w.get(column), w.i32(Math.log2(elementBytes(form))));
      const target = w.op("i32.add", w.get(result), columnBytes);
      return w.while(more, [
        w.call(tile(height, count), [...[rows, run, panel, depth, panelBytes].map(w.get), target, w.get(resultBytes)]),
        increase(column, w.i32(count * panelColumns(form))),
        increase(panel, w.op("i32.mul", w.get(panelBytes), w.i32(count))),
      ]);
    };
    const restart = (): Code[] => [w.set(column, w.i32(0)), w.set(panel, w.get(panels))];
    const rowByRow = w.doWhile(
      [
        ...restart(),
        sweep(1, PANELS_FOR_ONE_ROW),
        sweep(1, 1),
        increase(rows, w.i32(4)),
        increase(result, w.get(resultBytes)),
        increase(rowCount, w.i32(-1)),
      ],
      w.get(rowCount),
    );
    if (!form.encoding) {
      const inTilesOf = (height: number, otherwise: Code): Code =>
        w.if(w.op("i32.ge_s", w.get(rowCount), w.i32(height)), [...restart(), sweep(height, 1)], [otherwise]);
      const upToFour = inTilesOf(TILE.rows, rowByRow);
      return [isTall ? inTilesOf(tileRows, upToFour) : upToFour];
    }

    const hasTile = (count: Local) => (): Code => w.op("i32.ge_s", w.get(count), w.i32(TILE.rows));
    const [source, target, left] = range(0, 3).map(() => local("i32"));
    const nextTile = (pointers: Local, sums: Local, count: Local): Code[] => [
      increase(pointers, w.get(tileBytes)),
      increase(sums, w.op("i32.mul", w.get(resultBytes), w.i32(TILE.rows))),
      increase(count, w.i32(-TILE.rows)),
    ];
    const runTile = (own: PanelForm, from: Local, ...extra: Local[]): Code[] => [
      w.call(tile(TILE.rows, 1, own), [source, run, from, depth, panelBytes, target, resultBytes, ...extra].map(w.get)),
      ...nextTile(source, target, left),
    ];
    // The first tile widens the panel as it goes, so fetching it overlaps with arithmetic. The others find it in L1.
    const onePanel = [
      w.set(source, w.get(rows)),
      w.set(target, w.op("i32.add", w.get(result), w.op("i32.shl", w.get(column), w.i32(2)))),
      w.set(left, w.get(rowCount)),
      ...runTile(form, panel, wide),
      w.while(hasTile(left), runTile({ pairs: form.pairs }, wide)),
      increase(column, w.i32(TILE.columns)),
      increase(panel, w.get(panelBytes)),
    ];
    return [
      ...restart(),
      w.if(hasTile(rowCount)(), [w.doWhile(onePanel, w.op("i32.lt_s", w.get(column), w.get(columns)))]),
      w.while(hasTile(rowCount), nextTile(rows, result, rowCount)),
      w.if(w.get(rowCount), [rowByRow]),
    ];
  });
  return name;
}
