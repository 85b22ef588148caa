import { type DType, elementCount, type TensorData } from "./arrays.ts";

/** A tensor with more values than this shows only the first and last few entries of each axis. */
export const SUMMARY_THRESHOLD = 64;

/** How many entries a summary shows from each end of an axis. Past four axes even three would fill a screen. */
export const edgeOf = (shape: readonly unknown[]): number => (shape.filter((size) => size !== 1).length > 4 ? 1 : 3);

export const formatNumber = (value: number): string => (Object.is(value, -0) ? "-0" : String(value));

/** The shortest text that reads back as `value`. */
export function formatElement(value: number, dtype: DType): string {
  if (dtype === "bool") return value ? "true" : "false";
  if (dtype === "float64" || dtype.includes("int") || !Number.isFinite(value) || value === 0)
    return formatNumber(value);
  for (let digits = 1; ; digits++) {
    const candidate = Number(value.toPrecision(digits));
    if (Math.fround(candidate) === value) return String(candidate);
  }
}

function formatComplex(re: number, im: number): string {
  const imaginary = formatElement(im, "float32");
  return `${formatElement(re, "float32")}${imaginary.startsWith("-") ? "" : "+"}${imaginary}j`;
}

/**
 * Formats a tensor as nested lists, on one line. `stored` is the shape of `data`, which is smaller than `shape` if the
 * entries that a summary leaves out were never stored.
 */
export function formatValues({ data, shape, dtype }: TensorData, stored = shape, edge = edgeOf(shape)): string {
  const count = elementCount(shape);
  if (count === 0) return "[]";
  const format = (axis: number, start: number): string => {
    if (axis === shape.length) {
      return dtype === "complex64"
        ? formatComplex(data[2 * start], data[2 * start + 1])
        : formatElement(data[start], dtype);
    }
    const size = stored[axis];
    const stride = elementCount(stored.slice(axis + 1));
    const entries = (first: number, length: number): string[] =>
      Array.from({ length }, (_, i) => format(axis + 1, start + (first + i) * stride));
    const isSummarised = count > SUMMARY_THRESHOLD && shape[axis] > 2 * edge;
    const shown = isSummarised ? [...entries(0, edge), "...", ...entries(size - edge, edge)] : entries(0, size);
    return `[${shown.join(", ")}]`;
  };
  return format(0, 0);
}
