import type { Scalar } from "../../compiler/ir/elements.ts";
import { refuse } from "../report.ts";
import { parseNumber } from "./numbers.ts";

/** A row of a table. `skipped` counts the cells before `cells` that hold no data. */
export interface Row {
  readonly line: number;
  readonly skipped: number;
  readonly cells: readonly string[];
}

type Mark = "." | ",";

/** A number whose thousands are set apart, for each decimal mark. */
const GROUPED = {
  ".": /^[+-]?[1-9]\d{0,2}(?:[,'’\s]\d{3})+(?:\.\d*)?$/,
  ",": /^[+-]?[1-9]\d{0,2}(?:[.'’\s]\d{3})+(?:,\d*)?$/,
};

function parseCell(cell: string, mark: Mark): Scalar | boolean | undefined {
  const text = cell.replace("−", "-");
  const digits = GROUPED[mark].test(text) ? text.replace(mark === "." ? /[,'’\s]/g : /[.'’\s]/g, "") : text;
  if (mark === "," && digits.includes(".")) return undefined;
  return parseNumber(digits.replace(mark, ".")) ?? (/^(?:true|false)$/i.test(text) ? /^t/i.test(text) : undefined);
}

export const isValue = (cell: string): boolean => (parseCell(cell, ".") ?? parseCell(cell, ",")) !== undefined;

function refuseCell(file: string, { line, skipped, cells }: Row, index: number, fault: string): never {
  const found = cells[index] ? JSON.stringify(cells[index].slice(0, 40)) : "The cell";
  return refuse("invalid-file", `${file}, line ${line}, column ${skipped + index + 1}: ${found} ${fault}.`);
}

/** The decimal mark of the first cell that can be read in only one way. `usual` settles a table that has none. */
function decimalMark(rows: readonly Row[], file: string, usual: Mark | undefined): Mark {
  for (const cell of rows.flatMap(({ cells }) => cells)) {
    if (!/[.,]/.test(cell)) continue;
    const [point, comma] = [parseCell(cell, "."), parseCell(cell, ",")];
    if ((point === undefined) !== (comma === undefined)) return point === undefined ? "," : ".";
  }
  for (const row of rows) {
    const index = row.cells.findIndex((cell) => cell.includes(",") && isValue(cell));
    if (index < 0) continue;
    const [fraction, whole] = [",", "."].map((mark) => parseCell(row.cells[index], mark as Mark));
    const fault = `may be ${fraction} or ${whole}. Save the file with decimal points and no thousands separators`;
    return usual ?? refuseCell(file, row, index, fault);
  }
  return ".";
}

/** The values in `rows`, each of which must have `width` of them. */
export function readCells(rows: readonly Row[], width: number, file: string, usual?: Mark): (Scalar | boolean)[] {
  const mark = decimalMark(rows, file, usual);
  const faultOf = (cell: string): string => {
    if (!cell) return "is empty. Write a number, or NaN";
    if (!isValue(cell)) return "is not a number";
    return `does not go with the decimal ${mark === "." ? "points" : "commas"} of the other cells`;
  };
  return rows.flatMap((row) => {
    const surplus = row.cells.findIndex((cell, i) => i >= width && cell !== "");
    if (surplus >= 0) refuseCell(file, row, surplus, `lies beyond the ${width} columns of line ${rows[0].line}`);
    return Array.from({ length: width }, (_, i) => {
      const cell = row.cells[i] ?? refuseCell(file, row, i, `is missing: line ${rows[0].line} has ${width} columns`);
      return parseCell(cell, mark) ?? refuseCell(file, row, i, faultOf(cell));
    });
  });
}
