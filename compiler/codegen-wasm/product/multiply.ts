import type { Code, Local, NewLocal, WasmModule } from "../binaryen/builder.ts";
import { elementBytes, type PanelForm, panelColumns, suffixOf, TILE, tileFunction } from "./tiles.ts";

// The functions that a kernel calls to multiply a block of rows by a block of panels. They loop over tile functions.

/** The parameters of a multiply function, and the locals with which it walks along the panels. */
interface Multiply {
  readonly w: WasmModule;
  readonly form: PanelForm;
  /** The address of the row pointers. */
  readonly rows: Local;
  readonly rowCount: Local;
  readonly run: Local;
  readonly panels: Local;
  readonly columns: Local;
  readonly depth: Local;
  readonly panelBytes: Local;
  readonly result: Local;
  readonly resultBytes: Local;
  /** The current column, and the address of its panel. */
  readonly column: Local;
  readonly panel: Local;
}

// A single row takes four panels at once, which gives it the same 8 independent accumulators as a whole tile.
const PANELS_FOR_ONE_ROW = 4;

const toFirstPanel = ({ w, column, panel, panels }: Multiply): Code[] => [
  w.set(column, w.i32(0)),
  w.set(panel, w.get(panels)),
];

/** Calls the tile of `height` rows by `panelCount` panels for as long as that many panels are left. */
function sweepPanels(multiply: Multiply, height: number, panelCount: number): Code {
  const { w, form, rows, run, columns, depth, panelBytes, result, resultBytes, column, panel } = multiply;
  const lastPanelColumn = (): Code => w.op("i32.add", w.get(column), w.i32((panelCount - 1) * panelColumns(form)));
  const target = w.op("i32.add", w.get(result), w.op("i32.shl", w.get(column), w.i32(Math.log2(elementBytes(form)))));
  const operands = [...[rows, run, panel, depth, panelBytes].map(w.get), target, w.get(resultBytes)];
  return w.while(
    () => w.op("i32.lt_s", lastPanelColumn(), w.get(columns)),
    [
      w.call(tileFunction(w, height, panelCount, form), operands),
      w.increment(column, panelCount * panelColumns(form)),
      w.addTo(panel, w.op("i32.mul", w.get(panelBytes), w.i32(panelCount))),
    ],
  );
}

/** Multiplies the rows that do not fill a tile, one at a time. There must be at least one. */
function multiplyRowByRow(multiply: Multiply): Code {
  const { w, rows, rowCount, result, resultBytes } = multiply;
  const oneRow = [
    ...toFirstPanel(multiply),
    sweepPanels(multiply, 1, PANELS_FOR_ONE_ROW),
    sweepPanels(multiply, 1, 1),
    w.increment(rows, 4),
    w.addTo(result, w.get(resultBytes)),
    w.increment(rowCount, -1),
  ];
  return w.doWhile(oneRow, w.get(rowCount));
}

/** Multiplies up to `tileRows` rows, in the tallest tile that they fill. */
function multiplyPlainPanels(multiply: Multiply, tileRows: number): Code[] {
  const { w, rowCount } = multiply;
  const inTilesOf = (height: number, otherwise: Code): Code => {
    const fillsTile = w.op("i32.ge_s", w.get(rowCount), w.i32(height));
    return w.if(fillsTile, [...toFirstPanel(multiply), sweepPanels(multiply, height, 1)], [otherwise]);
  };
  const upToFour = inTilesOf(TILE.rows, multiplyRowByRow(multiply));
  return [tileRows > TILE.rows ? inTilesOf(tileRows, upToFour) : upToFour];
}

/**
 * Multiplies any number of rows, one panel at a time. The first tile decodes the panel and stores it at `widened` as it
 * goes, so the fetch from memory overlaps with arithmetic. The other tiles read the widened panel from L1.
 */
function multiplyNarrowPanels(multiply: Multiply, widened: Local, tilePointerBytes: Local, local: NewLocal): Code[] {
  const { w, form, rows, rowCount, run, columns, depth, panelBytes, result, resultBytes, column, panel } = multiply;
  const rowByRow = multiplyRowByRow(multiply);
  const tileRows = local("i32");
  const tileResult = local("i32");
  const rowsLeft = local("i32");
  const fillsTile = (count: Local) => (): Code => w.op("i32.ge_s", w.get(count), w.i32(TILE.rows));
  const skipTile = (pointers: Local, sums: Local, count: Local): Code[] => [
    w.addTo(pointers, w.get(tilePointerBytes)),
    w.addTo(sums, w.op("i32.mul", w.get(resultBytes), w.i32(TILE.rows))),
    w.increment(count, -TILE.rows),
  ];
  const runTile = (tileForm: PanelForm, source: Local, ...extra: Local[]): Code[] => {
    const operands = [tileRows, run, source, depth, panelBytes, tileResult, resultBytes, ...extra];
    return [
      w.call(tileFunction(w, TILE.rows, 1, tileForm), operands.map(w.get)),
      ...skipTile(tileRows, tileResult, rowsLeft),
    ];
  };
  const onePanel = [
    w.set(tileRows, w.get(rows)),
    w.set(tileResult, w.op("i32.add", w.get(result), w.op("i32.shl", w.get(column), w.i32(2)))),
    w.set(rowsLeft, w.get(rowCount)),
    ...runTile(form, panel, widened),
    w.while(fillsTile(rowsLeft), runTile({ pairs: form.pairs }, widened)),
    w.increment(column, TILE.columns),
    w.addTo(panel, w.get(panelBytes)),
  ];
  return [
    ...toFirstPanel(multiply),
    w.if(fillsTile(rowCount)(), [w.doWhile(onePanel, w.op("i32.lt_s", w.get(column), w.get(columns)))]),
    w.while(fillsTile(rowCount), skipTile(rows, result, rowCount)),
    w.if(w.get(rowCount), [rowByRow]),
  ];
}

/**
 * Defines `multiply(rows, rowCount, run, panels, columns, depth, panelBytes, result, resultBytes)` on first use, and returns
 * its name. It multiplies up to `tileRows` rows by the panels that hold `columns` columns.
 *
 * For narrow panels it takes any number of rows, and two more parameters: work space for one widened panel, and the distance
 * in bytes between the row pointers of one tile and those of the next.
 */
export function multiplyFunction(w: WasmModule, form: PanelForm = {}, tileRows = TILE.rows): string {
  const name = `multiply${tileRows > TILE.rows ? "_tall" : ""}${suffixOf(form)}`;
  // Mark the function for a relaxed copy, even if it or its tiles are already in the module.
  if (!form.pairs) w.choosesRelaxed();
  if (w.has(name)) return name;
  w.define(name, form.encoding ? 11 : 9, (parameters, local) => {
    const [rows, rowCount, run, panels, columns, depth, panelBytes, result, resultBytes, widened, tilePointerBytes] =
      parameters;
    const named = { rows, rowCount, run, panels, columns, depth, panelBytes, result, resultBytes };
    const multiply: Multiply = { w, form, ...named, column: local("i32"), panel: local("i32") };
    if (form.encoding) return multiplyNarrowPanels(multiply, widened, tilePointerBytes, local);
    return multiplyPlainPanels(multiply, tileRows);
  });
  return name;
}
