import { refuse } from "../report.ts";

// Splits CSV text into rows and cells, lazily. CSV libraries return each row as an array of strings, which takes many
// times the size of its text, and one row may be the whole file.

/** A row that is neither a comment nor a blank line. It is `text` from `start` up to `end`. */
export interface CsvRow {
  readonly line: number;
  readonly start: number;
  readonly end: number;
  /** Whether there is a blank line between it and the row above. */
  readonly followsBlank: boolean;
}

/** Spaces up to the end of the line, a comment, or the line in which Excel states the delimiter. */
const SKIPPED_LINE = /(?:(# [^\r\n]*|"?sep=."?)| *)(?=[\r\n]|$)/y;
/** Python's csv module on Windows may end a line in two returns. */
const LINE_END = /\r{1,2}\n|[\r\n]/y;

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** The text of a CSV file, as rows of cells. */
export class CsvTable {
  readonly text: string;
  readonly delimiter: string;
  readonly file: string;

  constructor(text: string, delimiter: string, file: string) {
    this.text = text;
    this.delimiter = delimiter;
    this.file = file;
  }

  /** The rows from `first` on, or else all. */
  *rows(first?: CsvRow): Generator<CsvRow> {
    const { text } = this;
    let start = first?.start ?? 0;
    let followsBlank = false;
    for (let line = first?.line ?? 1; start < text.length; line++) {
      const skipped = matchAt(SKIPPED_LINE, text, start);
      let end = skipped ? start + skipped[0].length : this.#cellEnd(start, line);
      if (skipped) followsBlank ||= skipped[1] === undefined;
      else {
        while (text[end] === this.delimiter) end = this.#cellEnd(end + 1, line);
        yield { line, start, end, followsBlank };
        followsBlank = false;
        line += text.slice(start, end).match(/\r\n?|\n/g)?.length ?? 0;
      }
      start = end + (matchAt(LINE_END, text, end)?.[0].length ?? 0);
    }
  }

  /** The cells of `row`, without their quotes and the spaces around them. */
  *cells(row: CsvRow): Generator<string> {
    for (let start = row.start; start <= row.end; ) {
      const end = this.#cellEnd(start, row.line);
      const cell = this.text.slice(start, end).trim();
      yield cell[0] === '"' && cell.endsWith('"') ? cell.slice(1, -1).trim() : cell;
      start = end + 1;
    }
  }

  /** The index of the first cell of `row` that passes `test`, or -1. */
  findCell(row: CsvRow, test: (cell: string, index: number) => boolean): number {
    let index = 0;
    for (const cell of this.cells(row)) {
      if (test(cell, index)) return index;
      index++;
    }
    return -1;
  }

  /** The number of cells in `row`, apart from any empty ones at its end. */
  widthOf(row: CsvRow): number {
    let count = 0;
    let width = 0;
    for (const cell of this.cells(row)) {
      count++;
      if (cell !== "") width = count;
    }
    return width;
  }

  /** Where the delimiter or the line's end follows the cell that begins at `start`. */
  #cellEnd(start: number, line: number): number {
    const { text, delimiter } = this;
    let at = start;
    while (text[at] === " ") at++;
    if (text[at] === '"') at = this.#quoteEnd(at, line);
    while (at < text.length && text[at] !== delimiter && text[at] !== "\n" && text[at] !== "\r") at++;
    return at;
  }

  #quoteEnd(opening: number, line: number): number {
    const { text } = this;
    let closing = text.indexOf('"', opening + 1);
    while (closing >= 0 && text[closing + 1] === '"') closing = text.indexOf('"', closing + 2);
    const endsCell = `${this.delimiter} \r\n`.includes(text.charAt(closing + 1));
    // A stray quote must not swallow the rows down to the next quoted cell.
    if (closing < 0 || (!endsCell && /[\r\n]/.test(text.slice(opening, closing)))) {
      refuse("invalid-file", `${this.file}, line ${line}: a quote is never closed.`);
    }
    return closing + 1;
  }
}
