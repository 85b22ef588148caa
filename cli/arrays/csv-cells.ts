import type { Scalar } from "../../compiler/ir/elements.ts";
import { refuse } from "../report.ts";
import type { InputArray } from "./array-file.ts";
import type { Layout } from "./csv-layout.ts";
import type { CsvRow, CsvTable } from "./csv-table.ts";
import { parseNumber, TextValues } from "./numbers.ts";

type Mark = "." | ",";

/** For each decimal mark, a number with thousands separators, such as `1,234.5` or `1.234,5`. */
const GROUPED = {
  ".": /^[+-]?[1-9]\d{0,2}(?:[,'’\s]\d{3})+(?:\.\d*)?$/,
  ",": /^[+-]?[1-9]\d{0,2}(?:[.'’\s]\d{3})+(?:,\d*)?$/,
};

function parseCell(cell: string, mark: Mark): Scalar | boolean | undefined {
  // Most cells of a large table are short whole numbers, which need none of what follows.
  if (/^\d{1,15}$/.test(cell)) return Number(cell);
  const text = cell.replace("−", "-");
  const digits = GROUPED[mark].test(text) ? text.replace(mark === "." ? /[,'’\s]/g : /[.'’\s]/g, "") : text;
  if (mark === "," && digits.includes(".")) return undefined;
  return parseNumber(digits.replace(mark, ".")) ?? (/^(?:true|false)$/i.test(text) ? /^t/i.test(text) : undefined);
}

export const isValue = (cell: string): boolean => (parseCell(cell, ".") ?? parseCell(cell, ",")) !== undefined;

function refuseCell({ file }: CsvTable, { line }: CsvRow, index: number, cell: string, fault: string): never {
  const found = cell ? JSON.stringify(cell.slice(0, 40)) : "The cell";
  return refuse("invalid-file", `${file}, line ${line}, column ${index + 1}: ${found} ${fault}.`);
}

/** The decimal mark of the first unambiguous cell. If all are ambiguous, as `1,234` is, the mark is `usual`. */
function decimalMark(table: CsvTable, { first, skipped }: Layout, usual: Mark | undefined): Mark {
  const marks = table.delimiter === "," ? /[."]/ : /[.,]/;
  let ambiguous: { row: CsvRow; index: number; cell: string } | undefined;
  for (const row of table.rows(first)) {
    if (!marks.test(table.text.slice(row.start, row.end))) continue;
    let index = -1;
    for (const cell of table.cells(row)) {
      if (++index < skipped || !/[.,]/.test(cell)) continue;
      const isPointed = parseCell(cell, ".") !== undefined;
      if (isPointed !== (parseCell(cell, ",") !== undefined)) return isPointed ? "." : ",";
      if (isPointed && cell.includes(",")) ambiguous ??= { row, index, cell };
    }
  }
  if (!ambiguous) return ".";
  const { row, index, cell } = ambiguous;
  const advice = "Save the file with decimal points and no thousands separators";
  return (
    usual ?? refuseCell(table, row, index, cell, `may be ${parseCell(cell, ",")} or ${parseCell(cell, ".")}. ${advice}`)
  );
}

/** The data of `table` as a matrix. */
export function readCells(table: CsvTable, layout: Layout, usual?: Mark): InputArray {
  const { header, first, rowCount, skipped, width } = layout;
  const mark = decimalMark(table, layout, usual);
  const faultOf = (cell: string, row: CsvRow): string => {
    if (!cell) return "is empty. Write a number or NaN, or remove the row";
    if (isValue(cell)) return `does not go with the decimal ${mark === "." ? "points" : "commas"} of the other cells`;
    if (!header || row.start !== first.start) return "is not a number";
    return `is not a number. Line ${header.line} is read as the header: begin any other line that is not data with "# "`;
  };
  // Each value takes a character at least, which bounds what a table of uneven rows can make this allocate.
  const values = new TextValues(Math.min(rowCount * width, table.text.length));
  let rowsLeft = rowCount;
  for (const row of table.rows(first)) {
    if (rowsLeft-- === 0) break;
    let index = 0;
    for (const cell of table.cells(row)) {
      if (index >= skipped + width) {
        if (cell) refuseCell(table, row, index, cell, `lies beyond the ${width} columns of line ${first.line}`);
      } else if (index >= skipped) {
        values.push(parseCell(cell, mark) ?? refuseCell(table, row, index, cell, faultOf(cell, row)));
      }
      index++;
    }
    if (index < skipped + width) refuseCell(table, row, index, "", `is missing: the table has ${width} columns`);
  }
  return values.toInput([rowCount, width], table.file);
}
