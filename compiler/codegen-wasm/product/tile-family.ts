import { type Dim, estimateDim } from "../../ir/dim.ts";
import { memoized } from "../../ir/maps.ts";
import { range } from "../../ir/types.ts";
import type { Kernel, Program } from "../../kernels/kernel.ts";
import { attentionTerms } from "../../kernels/work.ts";
import { extentOf } from "../../loops/loops.ts";
import type { Code, Local, TileGenerator, WasmModule } from "../binaryen/builder.ts";
import { multiplyFunction } from "./multiply.ts";
import { elementBytes, type PanelForm, panelColumns, suffixOf, TILE, tileFunction } from "./tiles.ts";

// Large products take whichever of a family of tiles is fastest on the host (`runtime/wasm/tile-probe.ts`). Every tile adds
// the terms of a sum in the same order and reads the same panels, so the choice changes neither a bit nor a file.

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

/** The shapes by their numbers. The first, which a host without a clock keeps, is that of smaller products. */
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

/** Whether a product of `program` that has so many `rows` takes the family of tiles. */
export const takesTileFamily = ({ kernels }: Program, rows: Dim): boolean =>
  estimateDim(rows) >= TILE.rows && hasLargeProducts(kernels);

export const familyName = (form: PanelForm): string => `multiply_family${suffixOf(form)}`;

/** The words of the memory that hold the numbers of the chosen tiles. A load whose guard fails reads the first four. */
export const CHOICE_WORDS = { floats: 4, pairs: 5, bytes: 6, doubles: 7 } as const;

export const chosenTile = (w: WasmModule, kind: keyof typeof CHOICE_WORDS): Code =>
  w.access("i32.load", w.i32(0), 4 * CHOICE_WORDS[kind]);

/** Runs the code of the one of `cases` whose number `chosen` holds, or else that of the case 0. */
const switchOn = (w: WasmModule, chosen: Local, cases: readonly Code[][]): Code[] =>
  cases
    .slice(1)
    .reduceRight(
      (otherwise, body, i) => [w.if(w.op("i32.eq", w.get(chosen), w.i32(i + 1)), body, otherwise)],
      cases[0],
    );

/** The name of a function like `multiplyFunction`'s that takes up to `FAMILY_ROWS` rows, in tiles of the chosen shape. */
export function multiplyFamilyFunction(w: WasmModule, form: Omit<PanelForm, "encoding"> = {}): string {
  const name = familyName(form);
  if (w.has(name)) return name;
  w.define(name, 9, (parameters, local) => {
    const [rows, rowCount, run, panels, columns, depth, panelBytes, result, resultBytes] = parameters;
    const [chosen, column, panel] = range(0, 3).map(() => local("i32"));
    const times = (value: Local, factor: number): Code => w.op("i32.mul", w.get(value), w.i32(factor));
    const rowsAre = (test: "eq" | "ge_s", count: number): Code => w.op(`i32.${test}`, w.get(rowCount), w.i32(count));

    const sweep = (height: number, width: number): Code => {
      const more = (): Code => w.op("i32.lt_s", w.offset(column, (width - 1) * panelColumns(form)), w.get(columns));
      const target = w.op("i32.add", w.get(result), times(column, elementBytes(form)));
      const operands = [...[rows, run, panel, depth, panelBytes].map(w.get), target, w.get(resultBytes)];
      return w.while(more, [
        w.call(tileFunction(w, height, width, form), operands),
        w.increment(column, width * panelColumns(form)),
        w.addTo(panel, times(panelBytes, width)),
      ]);
    };
    const multiplyRows = (height: number, width: number): Code[] => [
      w.set(column, w.i32(0)),
      w.set(panel, w.get(panels)),
      sweep(height, width),
      ...(width > 1 ? [sweep(height, 1)] : []),
      w.increment(rows, 4 * height),
      w.addTo(result, times(resultBytes, height)),
      w.increment(rowCount, -height),
    ];
    // Rows that are left over go one at a time, which is slow. So tall tiles stop where tiles of 4 rows would leave none,
    // unless they would leave none themselves: 12 rows are 4 + 4 + 4, not 5 + 5 + 1 + 1.
    const takesTall = (height: number): Code => {
      const leaves = (size: number): Code => w.op("i32.ne", w.op("i32.rem_u", w.get(rowCount), w.i32(size)), w.i32(0));
      const isNoWorse = w.op("i32.or", leaves(TILE.rows), w.op("i32.eqz", leaves(height)));
      return w.op("i32.and", rowsAre("ge_s", height), isNoWorse);
    };
    const fused = !form.pairs && w.choosesRelaxed();
    const nextTile = ({ rows: height, panels: width }: TileShape): Code[] => {
      const short = multiplyRows(TILE.rows, width);
      // Five rows, as attention brings them, are better in one tile. Without a fused multiply-add that may spill.
      const rest = fused ? [w.if(rowsAre("eq", 5), multiplyRows(5, width), short)] : short;
      return height > TILE.rows ? [w.if(takesTall(height), multiplyRows(height, width), rest)] : rest;
    };

    return [
      w.set(chosen, chosenTile(w, form.pairs ? "pairs" : form.doubles ? "doubles" : "floats")),
      w.while(() => rowsAre("ge_s", TILE.rows), switchOn(w, chosen, shapesFor(fused).map(nextTile))),
      w.if(w.get(rowCount), [w.call(multiplyFunction(w, form), parameters.map(w.get))]),
    ];
  });
  return name;
}

/** What multiplies a block of `rows` rows: the family of tiles, or one tile of that height. */
export const multiplyGenerator =
  (rows: number, usesTileFamily: boolean, form: PanelForm = {}): TileGenerator =>
  (w) =>
    usesTileFamily ? multiplyFamilyFunction(w, form) : multiplyFunction(w, form, rows);
