import { formatElement } from "../../compiler/ir/printer.ts";
import { elementCount, type TensorData } from "../../runtime/arrays.ts";

// A tensor with more values than this shows only the first and last few entries of each axis.
const SUMMARY_THRESHOLD = 64;
const EDGE_ITEMS = 3;

/** The values of a tensor as nested lists, on one line. */
export function formatValues({ data, shape, dtype }: TensorData): string {
  if (data.length === 0) return "[]";
  // Past four axes even three entries from each end would fill a screen.
  const edge = shape.filter((size) => size > 1).length > 4 ? 1 : EDGE_ITEMS;
  const format = (axis: number, start: number): string => {
    if (axis === shape.length) return formatElement(data[start], dtype);
    const [size, stride] = [shape[axis], elementCount(shape.slice(axis + 1))];
    const entries = (first: number, count: number): string[] =>
      Array.from({ length: count }, (_, i) => format(axis + 1, start + (first + i) * stride));
    const summarised = data.length > SUMMARY_THRESHOLD && size > 2 * edge;
    return `[${(summarised ? [...entries(0, edge), "...", ...entries(size - edge, edge)] : entries(0, size)).join(", ")}]`;
  };
  return format(0, 0);
}
