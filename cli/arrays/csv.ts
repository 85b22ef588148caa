import { type ArrayFile, type InputArray, loneArray } from "./array-file.ts";
import { readCells } from "./csv-cells.ts";
import { type Layout, layoutOf } from "./csv-layout.ts";
import { CsvTable } from "./csv-table.ts";

/** In order of preference. In a file that also has tabs or semicolons, a comma is a decimal mark. */
const DELIMITERS = ["\t", ";", "|", ",", " "];
const SAMPLED = { lines: 50, lineLength: 4096 };

/** Guesses the delimiter from the last lines that hold numbers, since the first lines may be titles. */
function delimiterOf(text: string): string {
  const stated = /^"?sep=(.)"?$/m.exec(text.slice(0, 10))?.[1];
  if (stated) return stated;
  const holdsValues = (line: string): boolean => /\d|true|false|nan|inf/i.test(line) && !line.startsWith("# ");
  const lines: string[] = [];
  for (const [line] of text.matchAll(/[^\r\n]+/g)) {
    if (holdsValues(line) && lines.push(line) > SAMPLED.lines + 1) lines.shift();
  }
  const sample = lines.slice(Number(lines.length > 1)).map((line) =>
    line
      .slice(0, SAMPLED.lineLength)
      .trim()
      .replace(/"[^"]*(?:"|$)/g, "0"),
  );
  const uses = (delimiter: string): number => sample.filter((line) => line.includes(delimiter)).length;
  return DELIMITERS.find((delimiter) => 2 * uses(delimiter) > sample.length) ?? ",";
}

/** The possible shapes of a table: a scalar if it has one cell, a vector if it has one row or column, and a matrix. */
function readingsOf(table: CsvTable, layout: Layout, usual?: ",", remark?: string): InputArray[] {
  const { rowCount, width, remarks } = layout;
  const matrix = { ...readCells(table, layout, usual), remarks: remark ? [...remarks, remark] : remarks };
  const count = rowCount * width;
  const shapes: number[][] = [];
  if (count === 1) shapes.push([]);
  if (width === 1 || rowCount === 1) shapes.push([count]);
  return [...shapes.map((shape) => ({ ...matrix, shape })), matrix];
}

/** Whether rows such as `1,5` are one column with decimal commas, and not two columns. */
function hasDecimalCommas(table: CsvTable, { header, first, rowCount }: Layout): "no" | "maybe" | "yes" {
  if (table.delimiter !== "," || (!header && rowCount < 2)) return "no";
  const forms = new Set<"whole" | "fraction">();
  for (const row of table.rows()) {
    if (row.start < first.start) {
      if (table.findCell(row, (_, i) => i > 0) > 0) return "no";
      continue;
    }
    const match = /^\s*(?:[+-]?\d+(,\d+)?(?:e[+-]?\d+)?|(""))\s*$/i.exec(table.text.slice(row.start, row.end));
    if (!match) return "no";
    if (!match[2]) forms.add(match[1] ? "fraction" : "whole");
  }
  if (!forms.has("fraction")) return "no";
  return forms.has("whole") ? "yes" : "maybe";
}

function readTable(text: string, file: string): InputArray[] {
  const table = new CsvTable(text, delimiterOf(text), file);
  const layout = layoutOf(table);
  const columns = (): InputArray[] => readingsOf(table, layout, table.delimiter === ";" ? "," : undefined);
  const decimalCommas = hasDecimalCommas(table, layout);
  if (decimalCommas === "no") return columns();
  const single = new CsvTable(text, ";", file);
  const column = readingsOf(single, layoutOf(single), ",", `read ${file} as one column with decimal commas.`);
  if (decimalCommas === "yes") return column;
  return layout.header ? [...column, ...columns()] : [...columns(), ...column];
}

/** A table of numbers, as a spreadsheet, pandas or `numpy.savetxt` saves it. */
export function openCsv(text: string, file: string): ArrayFile {
  const readings = readTable(text, file);
  const table = { ...readings[0], readings };
  return loneArray(file, "CSV", table, () => table);
}
