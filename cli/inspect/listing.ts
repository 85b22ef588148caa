import { isDType } from "../../compiler/ir/dtype.ts";
import { widthOf } from "../../formats/bytes/elements.ts";
import { elementCount } from "../../runtime/arrays.ts";
import type { TensorInfo } from "../arrays/array-file.ts";
import { formatBytes, formatCount, formatTable } from "../display/text.ts";

/** One tensor of a file. `bytes` is its uncompressed size, or `null` for a dtype such as string. */
export interface TensorSummary extends TensorInfo {
  readonly name: string;
  readonly size: number;
  readonly bytes: number | null;
}

export function summarizeTensor(name: string, { dtype, shape }: TensorInfo): TensorSummary {
  const size = elementCount(shape);
  return { name, dtype, shape, size, bytes: isDType(dtype) || dtype === "uint64" ? size * widthOf(dtype) : null };
}

export const indent = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`.trimEnd());

/** A line of totals after `title`, and then a line for each tensor. */
export function formatTensors(title: string, tensors: readonly TensorSummary[]): string[] {
  const total = (key: "size" | "bytes"): number => tensors.reduce((sum, tensor) => sum + (tensor[key] ?? 0), 0);
  const totals = [
    formatCount(tensors.length, "tensor"),
    formatCount(total("size"), "value"),
    formatBytes(total("bytes")),
  ];
  const rows = tensors.map(({ name, dtype, shape, size, bytes }) => [
    name,
    dtype,
    `[${shape.join(", ")}]`,
    size.toLocaleString("en"),
    bytes === null ? "" : formatBytes(bytes),
  ]);
  return [`${title} ${totals.join(", ")}`, ...indent(formatTable(rows, 3))];
}
