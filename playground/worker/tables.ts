import { formatType } from "../../compiler/ir/types.ts";
import { dataOf, type Tensor } from "../../library/core/tensor.ts";
import { elementCount } from "../../runtime/arrays.ts";
import { formatValues } from "../../runtime/format.ts";
import type { Cell, Table } from "../protocol.ts";

/** A longer axis shows this many entries from each end. */
const EDGE = 6;

/** The indices that are shown of an axis of `size`, with `null` for the gap in the middle. */
function shownIndices(size: number): (number | null)[] {
  const range = (start: number, length: number): number[] => Array.from({ length }, (_, i) => start + i);
  return size > 2 * EDGE + 1 ? [...range(0, EDGE), null, ...range(size - EDGE, EDGE)] : range(0, size);
}

export function tableOf(name: string, tensor: Tensor): Table {
  const { dtype, shape, data } = dataOf(tensor);
  const leading = shape.slice(0, -1);
  const width = shape.at(-1) ?? 1;
  const parts = dtype === "complex64" ? 2 : 1;
  const textAt = (i: number): string =>
    formatValues({ dtype, shape: [], data: data.subarray(parts * i, parts * (i + 1)) });

  const rows = tensor.size === 0 ? [] : shownIndices(elementCount(leading));
  const texts = rows.map((row) =>
    row === null ? [] : shownIndices(width).map((i) => (i === null ? null : textAt(row * width + i))),
  );
  const largest = Math.max(0, ...texts.flat().map(Number).filter(Number.isFinite).map(Math.abs));
  const cellOf = (text: string | null): Cell | null =>
    text === null ? null : { text, weight: Number.isFinite(+text / largest) ? +text / largest : 0 };
  const indexOf = (row: number): number[] =>
    leading.map((size, axis) => Math.floor(row / elementCount(leading.slice(axis + 1))) % size);

  return {
    name,
    type: formatType(tensor.type),
    rows: rows.map((row, i) => (row === null ? null : { index: indexOf(row), cells: texts[i].map(cellOf) })),
  };
}
