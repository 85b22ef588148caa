import { formatCount } from "../display/text.ts";
import { refuse } from "../report.ts";
import { isValue } from "./csv-cells.ts";
import type { CsvRow, CsvTable } from "./csv-table.ts";

// Which rows and columns of a table hold its data. Only a header is skipped silently. Every other row is read,
// causes an error, or is mentioned in a note.

export interface Layout {
  readonly header?: CsvRow;
  /** The first row of data, and how many there are. */
  readonly first: CsvRow;
  readonly rowCount: number;
  /** The columns before the data, which are empty or hold the labels of the rows. */
  readonly skipped: number;
  readonly width: number;
  readonly remarks: readonly string[];
}

/** A marker for a missing value, such as `N/A`, or a mistyped number, such as `1.2.3`. Neither names a column. */
const NOT_A_NAME = /^(?:#?N\/?A|null|none|#[A-Z/0]+[!?]|[+-]?[.,]*\d[\d.,]*(?:[^\d.,][\d.,]*)?|[-–—?.])$/i;
/** A number that is not part of a word, as in `5 kg` and unlike `x1`. */
const HOLDS_NUMBER = /(?<![\p{L}\d_])\d/u;

/** Digits without a letter, as in `<0.01`, `(1.5)` and `$1.50`, are data that cannot be read, and not a name. */
const isData = (cell: string): boolean =>
  isValue(cell) || NOT_A_NAME.test(cell) || (/\p{N}/u.test(cell) && !/\p{L}/u.test(cell.replace(/\de[+-]?\d/i, "")));

const firstFilled = (table: CsvTable, row: CsvRow): number => table.findCell(row, (cell) => cell !== "");

/** pandas leaves the column of row labels without a name, and numbers the columns that have none. */
function isPandasHeader(table: CsvTable, row: CsvRow): boolean {
  const [, below] = table.rows(row);
  const isNumbered = table.widthOf(row) > 1 && table.findCell(row, (cell, i) => cell !== `${i ? i - 1 : ""}`) < 0;
  return isNumbered && below !== undefined && firstFilled(table, below) === 0;
}

/** Titles and a header take a few rows. A longer run of rows without a number is data that cannot be read. */
const MAX_HEADINGS = 100;

/** The rows above the first that holds data, apart from empty ones, and that row. */
function splitHeadings(table: CsvTable): { headings: CsvRow[]; firstData: CsvRow } {
  const headings: CsvRow[] = [];
  for (const row of table.rows()) {
    if (firstFilled(table, row) < 0) continue;
    const isHeading = table.findCell(row, isData) < 0 || (headings.length === 0 && isPandasHeader(table, row));
    if (!isHeading) return { headings, firstData: row };
    if (headings.length < MAX_HEADINGS) headings.push(row);
    else return { headings: headings.slice(0, 1), firstData: headings[1] };
  }
  return refuse("invalid-file", `${table.file} holds no numbers.`);
}

/**
 * The first of `headings` that could name the columns. Taking the first makes any words below it an error, so that no
 * bad row is skipped. A title differs from a header in its width or, above a single column, by an empty line after it.
 */
function findHeader(table: CsvTable, headings: readonly CsvRow[], firstData: CsvRow): CsvRow | undefined {
  const widths = headings.map((row) => table.widthOf(row));
  const narrowest = widths.at(-1) ?? 0;
  const widest = Math.max(narrowest, table.widthOf(firstData));
  // A spreadsheet pads a title with empty cells, to the width of the table.
  const isPadded = widths.length === 1 && narrowest === 1 && table.findCell(headings[0], (_, i) => i > 0) > 0;
  if (isPadded && widest > 1 && firstFilled(table, headings[0]) === 0) return undefined;
  const isSetApart = (i: number): boolean => i + 1 < headings.length && headings[i + 1].line > headings[i].line + 1;
  return headings.find((_, i) => widths[i] >= narrowest && widths[i] <= widest && (widths[i] > 1 || !isSetApart(i)));
}

/** The rows below `header`, or from `firstData` on. An empty row above the last filled one counts, and is refused later. */
function surveyRows(table: CsvTable, header: CsvRow | undefined, firstData: CsvRow) {
  let first: CsvRow | undefined;
  let seen = 0;
  let rowCount = 0;
  let margin = Number.POSITIVE_INFINITY;
  let belowBlank: CsvRow | undefined;
  for (const row of table.rows(header ?? firstData)) {
    if (row.start === header?.start) continue;
    first ??= row;
    seen++;
    const filled = firstFilled(table, row);
    if (filled < 0) continue;
    rowCount = seen;
    margin = Math.min(margin, filled);
    if (row.followsBlank) belowBlank ??= row;
  }
  return { first: first ?? firstData, rowCount, margin, belowBlank, emptyAtEnd: seen - rowCount };
}

/** An empty column is a margin, unless the header names it. */
function checkNamedColumns(table: CsvTable, header: CsvRow, first: CsvRow): void {
  const firstCells = table.cells(first);
  const column = table.findCell(header, (name) => firstCells.next().value === "" && name !== "");
  if (column < 0) return;
  for (const row of table.rows(first)) if (table.findCell(row, (cell, i) => i === column && cell !== "") >= 0) return;
  refuse("invalid-file", `${table.file}, line ${first.line}, column ${column + 1}: the column has no values.`);
}

/** A first row of 0, 1, 2 above fractions may be the names that pandas gives to columns. */
function mayNumberColumns(table: CsvTable, first: CsvRow): boolean {
  const [, second] = table.rows(first);
  const counts = table.widthOf(first) > 1 && table.findCell(first, (cell, i) => cell !== String(i)) < 0;
  return counts && second !== undefined && table.findCell(second, (cell) => !/[.,]/.test(cell)) < 0;
}

/** A header is doubtful if it is too short for the table, or has a number in every name. */
const mayBeData = (table: CsvTable, header: CsvRow, width: number): boolean =>
  table.widthOf(header) < width || table.findCell(header, (name) => name !== "" && !HOLDS_NUMBER.test(name)) < 0;

export function layoutOf(table: CsvTable): Layout {
  const { file } = table;
  const { headings, firstData } = splitHeadings(table);
  const header = findHeader(table, headings, firstData);
  const { first, rowCount, margin, belowBlank, emptyAtEnd } = surveyRows(table, header, firstData);
  if (header && table.widthOf(header) > 1) checkNamedColumns(table, header, first);
  const fullWidth = table.widthOf(firstData);
  const hasLabels = header !== undefined && firstFilled(table, header) > margin && table.widthOf(header) === fullWidth;
  const skipped = hasLabels ? margin + 1 : margin;
  const width = fullWidth - skipped;

  const remarks: string[] = [];
  const [top] = table.rows();
  const { line } = header ?? first;
  if (top.line < line) remarks.push(`left out what is above line ${line} of ${file}, where its table begins.`);
  if (header && !hasLabels && mayBeData(table, header, fullWidth)) {
    remarks.push(`read line ${header.line} of ${file} as the names of the columns, and not as data.`);
  }
  if (mayNumberColumns(table, first)) {
    remarks.push(`read line ${first.line} of ${file} as data. If it numbers the columns, remove it.`);
  }
  if (hasLabels) remarks.push(`left out column ${skipped} of ${file}, which has no name.`);
  // A spreadsheet saves a missing value in a single column as a blank line.
  if (belowBlank && width === 1) {
    remarks.push(`left out the blank lines of ${file}, the first above line ${belowBlank.line}. For a gap, write NaN.`);
  }
  if (emptyAtEnd > 0) remarks.push(`left out ${formatCount(emptyAtEnd, "empty row")} at the end of ${file}.`);
  return { header, first, rowCount, skipped, width, remarks };
}
