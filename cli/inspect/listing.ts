import { isDType } from "../../compiler/ir/dtype.ts";
import { widthOf } from "../../formats/bytes/elements.ts";
import { elementCount } from "../../runtime/arrays.ts";
import type { Listed } from "../arrays/array-file.ts";
import { counted, formatBytes } from "../report.ts";

/** One tensor of a file. `bytes` is what its elements take unpacked, where its dtype tells. */
export interface TensorFacts extends Listed {
  readonly name: string;
  readonly size: number;
  readonly bytes: number | null;
}

export function factsOf(name: string, { dtype, shape }: Listed): TensorFacts {
  const size = elementCount(shape);
  return { name, dtype, shape, size, bytes: isDType(dtype) || dtype === "uint64" ? size * widthOf(dtype) : null };
}

/** A name from a file, with nothing in it that a terminal would act on. */
export const printable = (name: string): string =>
  name.replace(/\p{Cc}/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);

/** Indented lines with aligned columns. Those from `firstNumber` on are aligned to the right. */
export function formatRows(rows: readonly (readonly string[])[], firstNumber = Number.POSITIVE_INFINITY): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = (cells[0] ?? []).map((_, i) => cells.reduce((width, row) => Math.max(width, row[i].length), 0));
  const pad = (cell: string, i: number): string =>
    i < firstNumber ? cell.padEnd(widths[i]) : cell.padStart(widths[i]);
  return cells.map((row) => `  ${row.map(pad).join("  ")}`.trimEnd());
}

/** A line of totals after `title`, and then a line for each tensor. */
export function formatTensors(title: string, tensors: readonly TensorFacts[]): string[] {
  const total = (key: "size" | "bytes"): number => tensors.reduce((sum, tensor) => sum + (tensor[key] ?? 0), 0);
  const totals = [counted(tensors.length, "tensor"), counted(total("size"), "value"), formatBytes(total("bytes"))];
  const rows = tensors.map(({ name, dtype, shape, size, bytes }) => [
    name,
    dtype,
    `[${shape.join(", ")}]`,
    size.toLocaleString("en"),
    bytes === null ? "" : formatBytes(bytes),
  ]);
  return [`${title} ${totals.join(", ")}`, ...formatRows(rows, 3)];
}
