// Numbers, lists and tables as the commands print them.

/** `1,024 values`, or `1 value`. */
export const formatCount = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function formatBytes(bytes: number): string {
  if (bytes < 1e3) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** `value` to this many significant digits, without trailing zeros. */
export const formatSignificant = (value: number, digits: number): string => String(Number(value.toPrecision(digits)));

/** `Its inputs are: a, b.` This ends a message about a name that is not among `names`. */
export const listChoices = (plural: string, names: readonly string[]): string =>
  names.length > 0 ? `Its ${plural} are: ${names.join(", ")}.` : `It has no ${plural}.`;

/** Makes a name from a file safe to print: a terminal would act on its control characters. */
export const escapeControls = (name: string): string =>
  name.replace(/\p{Cc}/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);

/** The lines of a table. The columns from `firstNumeric` on are aligned to the right. */
export function formatTable(rows: readonly (readonly string[])[], firstNumeric = Infinity): string[] {
  const cells = rows.map((row) => row.map(escapeControls));
  const widths = (cells[0] ?? []).map((_, i) => cells.reduce((width, row) => Math.max(width, row[i].length), 0));
  const pad = (cell: string, i: number): string =>
    i < firstNumeric ? cell.padEnd(widths[i]) : cell.padStart(widths[i]);
  return cells.map((row) => row.map(pad).join("  ").trimEnd());
}
