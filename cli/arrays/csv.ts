import Papa from "papaparse";
import { refuse } from "../report.ts";
import { type ArrayFile, type Input, loneArray } from "./array-file.ts";
import { isValue, type Row, readCells } from "./csv-cells.ts";
import { fromText } from "./numbers.ts";

/** A comma comes after the others, since beside them it is a decimal mark. */
const DELIMITERS = ["\t", ";", "|", ",", " "];
const SAMPLED_LINES = 50;
/** What stands for a missing value, or is a number with a slip in it, and so does not name a column. */
const NOT_A_NAME = /^(?:#?N\/?A|null|none|#[A-Z/0]+[!?]|[+-]?[.,]*\d[\d.,]*(?:[^\d.,][\d.,]*)?|[-?])$/i;

const widthOf = ({ cells }: Row): number => cells.findLastIndex((cell) => cell !== "") + 1;
const isHeading = ({ cells }: Row): boolean => !cells.some((cell) => isValue(cell) || NOT_A_NAME.test(cell));

/** The delimiter that sets apart the numbers of the last lines, or failing that those of the first. */
function delimiterOf(text: string): string {
  const stated = /^"?sep=(.)"?$/m.exec(text.slice(0, 10))?.[1];
  if (stated) return stated;
  const lines = text.split("\n").filter((line) => /\d|true|false|nan|inf/i.test(line) && !line.startsWith("# "));
  const sample = lines
    .slice(Number(lines.length > 1))
    .slice(-SAMPLED_LINES)
    .map((line) => line.trim().replace(/"[^"]*"/g, "0"));
  const uses = (delimiter: string): number => sample.filter((line) => line.includes(delimiter)).length;
  return DELIMITERS.find((delimiter) => 2 * uses(delimiter) > sample.length) ?? ",";
}

/** The rows that are not blank. */
function splitRows(text: string, delimiter: string, file: string): Row[] {
  const source = delimiter === " " ? text.replace(/^ +/gm, "").replace(/ +/g, " ") : text;
  const { data, errors } = Papa.parse<string[]>(source.replace(/^# .*$/gm, ""), { delimiter, newline: "\n" });
  let next = 1;
  const rows = data.map((cells): Row => {
    const line = next;
    next += cells.join("").split("\n").length;
    // A quote after a space does not count as one in CSV.
    return { line, skipped: 0, cells: cells.map((cell) => cell.trim().replace(/^"(.*)"$/, "$1")) };
  });
  const unclosed = errors.find(({ code }) => code === "MissingQuotes");
  if (unclosed) refuse("invalid-file", `${file}, line ${rows[unclosed.row ?? 0].line}: a quote is never closed.`);
  return rows.filter((row) => widthOf(row) > 0);
}

/** A table as a matrix and, if it has one row or one column, before that as a vector or a single value. */
function readingsOf(rows: readonly Row[], file: string, usual?: ",", remark?: string): Input[] {
  const width = widthOf(rows[0]);
  const matrix = { ...fromText(readCells(rows, width, file, usual), [rows.length, width], file), remark };
  const count = matrix.data.length;
  const shapes = count === 1 ? [[], [1]] : width === 1 || rows.length === 1 ? [[count]] : [];
  return [...shapes.map((shape) => ({ ...matrix, shape })), matrix];
}

function readTable(text: string, file: string): Input[] {
  const delimiter = delimiterOf(text);
  const all = splitRows(text, delimiter, file);
  // pandas leaves the column of row labels without a name, and numbers the columns that have none.
  const isNumbered = ({ cells }: Row): boolean =>
    cells.length > 1 && cells.every((cell, i) => cell === `${i ? i - 1 : ""}`);
  const isPandas = all.length > 1 && isNumbered(all[0]) && all[1].cells[0] !== "";
  const start = all.findIndex((row, i) => !isHeading(row) && !(isPandas && i === 0));
  if (start < 0) refuse("invalid-file", `${file} holds no numbers.`);
  const [header, body] = [all[start - 1] as Row | undefined, all.slice(start)];

  // An empty column is a margin, unless the header names it.
  const isUnfilled = (name: string, i: number): boolean => name !== "" && body.every(({ cells }) => cells[i] === "");
  const unfilled = header && widthOf(header) > 1 ? header.cells.findIndex(isUnfilled) : -1;
  if (unfilled >= 0) {
    refuse("invalid-file", `${file}, line ${body[0].line}, column ${unfilled + 1}: the column has no values.`);
  }
  let skipped = 0;
  while (body.every(({ cells }) => cells[skipped] === "")) skipped++;
  const hasLabels = header?.cells[skipped] === "" && widthOf(header) === widthOf(body[0]);
  if (hasLabels) skipped++;
  const rows = body.map((row) => ({ ...row, skipped, cells: row.cells.slice(skipped) }));
  const usual = delimiter === ";" ? "," : undefined;
  if (hasLabels) return readingsOf(rows, file, usual, `left out column ${skipped} of ${file}, which has no name.`);

  // With one column there is no semicolon to show that its commas are decimal ones.
  const joined = rows.map((row) => ({ ...row, cells: [row.cells.join(",")] }));
  const mayBeOneColumn =
    delimiter === "," &&
    (header ? header.cells.length === 1 : rows.length > 1) &&
    rows.some(({ cells }) => cells.length === 2) &&
    joined.every(({ cells }) => /^[+-]?\d+(?:,\d+)?(?:e[+-]?\d+)?$/i.test(cells[0]));
  if (!mayBeOneColumn) return readingsOf(rows, file, usual, numberedRemark(rows, file));
  const column = readingsOf(joined, file, ",", `read ${file} as one column with decimal commas.`);
  if (rows.some(({ cells }) => cells.length === 1)) return column;
  return header ? [...column, ...readingsOf(rows, file)] : [...readingsOf(rows, file), ...column];
}

/** A first row of 0, 1, 2 above fractions may be the names that pandas gives to columns. */
function numberedRemark([first, second]: readonly Row[], file: string): string | undefined {
  const counts = first.cells.length > 1 && first.cells.every((cell, i) => cell === String(i));
  if (!counts || !second?.cells.every((cell) => /[.,]/.test(cell))) return undefined;
  return `read line ${first.line} of ${file} as data. If it numbers the columns, remove it.`;
}

/** A table of numbers, as a spreadsheet, pandas or `numpy.savetxt` saves it. */
export function openCsv(text: string, file: string): ArrayFile {
  const readings = readTable(text.replace(/\r\n?/g, "\n"), file);
  const table = { ...readings[0], readings };
  return loneArray(file, "CSV", table, () => table);
}
