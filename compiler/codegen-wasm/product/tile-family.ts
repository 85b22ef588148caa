import { type Dim, estimateDim } from "../../ir/dim.ts";
import { memoized } from "../../ir/maps.ts";
import { range } from "../../ir/types.ts";
import type { Kernel, Program } from "../../kernels/kernel.ts";
import { attentionTerms } from "../../kernels/work.ts";
import { extentOf } from "../../loops/loops.ts";
import type { Code, Local, TileGenerator, WasmModule } from "../binaryen/builder.ts";
import { multiplyFunction } from "./multiply.ts";
import { elementBytes, type PanelForm, panelColumns, suffixOf, TILE, tileFunction } from "./tiles.ts";

// The tile family is a set of tile shapes. Large products use whichever is fastest on the host
// (`runtime/wasm/tile-probe.ts`). All shapes read the same panels and add the terms of a sum in the same order, so
// the choice changes neither the results nor the weights file.

interface TileShape {
  readonly rows: number;
  readonly panels: number;
}

// A panel is two vectors wide. V8 has 15 vector registers on x64 and 28 on arm64.
export const SHAPES: readonly TileShape[] = [
  // 8 accumulators, with room for the product of a multiply and an add.
  { rows: 4, panels: 1 },
  // 10 hide more of the latency of a fused multiply-add.
  { rows: 5, panels: 1 },
  // 12 just fit x64 with some versions of V8, and spill with others, at half the speed.
  { rows: 6, panels: 1 },
  // 16 and 20 fit arm64. On x64 they spill, unless the revectorizer joins them into 8 and 10 of 256 bits.
  { rows: 4, panels: 2 },
  { rows: 5, panels: 2 },
];

/**
 * The shapes, in the order of their numbers. The first is the one that small products use, and a host without a clock
 * keeps it.
 */
const shapesFor = (fused: boolean): readonly TileShape[] =>
  fused ? [SHAPES[1], SHAPES[0], ...SHAPES.slice(2)] : SHAPES;

// A program with fewer multiplications takes under half a millisecond, and would not repay the code of more tiles.
const LARGE_PROGRAM_TERMS = 2 ** 24;

// A named size is often far below its estimate, as a batch of one is.
const SYMBOLIC_DISCOUNT = 4;

function termsOf(kernel: Kernel): Dim {
  if (kernel.kind === "attention") return attentionTerms(kernel);
  return kernel.kind === "product" ? extentOf([...kernel.outer, ...kernel.inner]) : 0;
}

export const hasLargeProducts = memoized((kernels: Program["kernels"]): boolean => {
  const counted = (terms: Dim): number => (typeof terms === "number" ? terms : estimateDim(terms) / SYMBOLIC_DISCOUNT);
  return kernels.reduce((sum, kernel) => sum + counted(termsOf(kernel)), 0) >= LARGE_PROGRAM_TERMS;
});

/** Whether a product of `program` that has so many `rows` takes the tile family. */
export const takesTileFamily = ({ kernels }: Program, rows: Dim): boolean =>
  estimateDim(rows) >= TILE.rows && hasLargeProducts(kernels);

export const familyName = (form: PanelForm): string => `multiply_family${suffixOf(form)}`;

/**
 * The words of memory in which the runtime stores the number of each chosen shape. Words 0 to 3 are what a load reads
 * if its guard fails.
 */
export const CHOICE_WORDS = { floats: 4, pairs: 5, bytes: 6, doubles: 7 } as const;

export const chosenTile = (w: WasmModule, kind: keyof typeof CHOICE_WORDS): Code =>
  w.access("i32.load", w.i32(0), 4 * CHOICE_WORDS[kind]);

/** A switch on `chosen`, in which case 0 is also the default. */
const switchOn = (w: WasmModule, chosen: Local, cases: readonly Code[][]): Code[] =>
  cases
    .slice(1)
    .reduceRight(
      (otherwise, body, i) => [w.if(w.op("i32.eq", w.get(chosen), w.i32(i + 1)), body, otherwise)],
      cases[0],
    );

/** The parameters of the family's function, and the `column` and `panel` that it has reached. */
type FamilyLocals = Record<
  | "rows"
  | "rowCount"
  | "run"
  | "panels"
  | "columns"
  | "depth"
  | "panelBytes"
  | "result"
  | "resultBytes"
  | "column"
  | "panel",
  Local
>;

const times = (w: WasmModule, value: Local, factor: number): Code => w.op("i32.mul", w.get(value), w.i32(factor));
const hasRows = (w: WasmModule, rowCount: Local, count: number): Code =>
  w.op("i32.ge_s", w.get(rowCount), w.i32(count));

/** A loop that calls the tile of `shape` along the columns, for as long as enough panels remain. */
function sweepColumns(w: WasmModule, form: PanelForm, locals: FamilyLocals, shape: TileShape): Code {
  const { rows, run, columns, depth, panelBytes, result, resultBytes, column, panel } = locals;
  const more = (): Code => w.op("i32.lt_s", w.offset(column, (shape.panels - 1) * panelColumns(form)), w.get(columns));
  const target = w.op("i32.add", w.get(result), times(w, column, elementBytes(form)));
  const operands = [...[rows, run, panel, depth, panelBytes].map(w.get), target, w.get(resultBytes)];
  return w.while(more, [
    w.call(tileFunction(w, shape.rows, shape.panels, form), operands),
    w.increment(column, shape.panels * panelColumns(form)),
    w.addTo(panel, times(w, panelBytes, shape.panels)),
  ]);
}

/** Multiplies the next `shape.rows` rows by all the columns, and moves past those rows. */
function multiplyRows(w: WasmModule, form: PanelForm, locals: FamilyLocals, shape: TileShape): Code[] {
  const { rows, rowCount, panels, result, resultBytes, column, panel } = locals;
  return [
    w.set(column, w.i32(0)),
    w.set(panel, w.get(panels)),
    sweepColumns(w, form, locals, shape),
    ...(shape.panels > 1 ? [sweepColumns(w, form, locals, { ...shape, panels: 1 })] : []),
    w.increment(rows, 4 * shape.rows),
    w.addTo(result, times(w, resultBytes, shape.rows)),
    w.increment(rowCount, -shape.rows),
  ];
}

/**
 * Whether to use a tile of `height` rows next. Leftover rows go one at a time, which is slow. So a tall tile is not
 * used if the remaining rows divide into tiles of 4 but not into tall ones: 12 rows are 4 + 4 + 4, not 5 + 5 + 1 + 1.
 */
function takesTallTile(w: WasmModule, rowCount: Local, height: number): Code {
  const leavesRows = (size: number): Code => w.op("i32.ne", w.op("i32.rem_u", w.get(rowCount), w.i32(size)), w.i32(0));
  const isNoWorse = w.op("i32.or", leavesRows(TILE.rows), w.op("i32.eqz", leavesRows(height)));
  return w.op("i32.and", hasRows(w, rowCount, height), isNoWorse);
}

/** Multiplies the next rows in tiles of `shape`, or in shorter ones if those suit the remaining rows better. */
function multiplyNextRows(
  w: WasmModule,
  form: PanelForm,
  locals: FamilyLocals,
  shape: TileShape,
  fused: boolean,
): Code[] {
  const { rowCount } = locals;
  const multiply = (rows: number): Code[] => multiplyRows(w, form, locals, { ...shape, rows });
  const short = multiply(TILE.rows);
  // Attention passes five rows, which are faster as one tile. Without a fused multiply-add, that tile may spill
  // registers.
  const rest = fused ? [w.if(w.op("i32.eq", w.get(rowCount), w.i32(5)), multiply(5), short)] : short;
  return shape.rows > TILE.rows ? [w.if(takesTallTile(w, rowCount, shape.rows), multiply(shape.rows), rest)] : rest;
}

/**
 * Like `multiplyFunction`, but the function takes up to `FAMILY_ROWS` rows, and multiplies them in tiles of the
 * chosen shape.
 */
function multiplyFamilyFunction(w: WasmModule, form: Omit<PanelForm, "encoding"> = {}): string {
  const name = familyName(form);
  if (w.has(name)) return name;
  w.define(name, 9, (parameters, local) => {
    const [rows, rowCount, run, panels, columns, depth, panelBytes, result, resultBytes] = parameters;
    const [chosen, column, panel] = range(0, 3).map(() => local("i32"));
    const locals = { rows, rowCount, run, panels, columns, depth, panelBytes, result, resultBytes, column, panel };
    const fused = !form.pairs && w.choosesRelaxed();
    const nextTile = (shape: TileShape): Code[] => multiplyNextRows(w, form, locals, shape, fused);
    return [
      w.set(chosen, chosenTile(w, form.pairs ? "pairs" : form.doubles ? "doubles" : "floats")),
      w.while(() => hasRows(w, rowCount, TILE.rows), switchOn(w, chosen, shapesFor(fused).map(nextTile))),
      w.if(w.get(rowCount), [w.call(multiplyFunction(w, form), parameters.map(w.get))]),
    ];
  });
  return name;
}

/**
 * The generator of the function that multiplies a block of `rows` rows: in the tile family, or in one tile of that
 * height.
 */
export const multiplyGenerator =
  (rows: number, usesTileFamily: boolean, form: PanelForm = {}): TileGenerator =>
  (w) =>
    usesTileFamily ? multiplyFamilyFunction(w, form) : multiplyFunction(w, form, rows);
