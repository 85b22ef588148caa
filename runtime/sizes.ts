import { TracefuseError } from "./errors.ts";
import type { FunctionManifest, Size, SizeOperator, TensorSlot } from "./manifest.ts";

/** The values of the named sizes in one call. */
export type Sizes = ReadonlyMap<string, number>;

const OPERATORS: Record<SizeOperator, (a: number, b: number) => number> = {
  "+": (a, b) => a + b,
  "*": (a, b) => a * b,
  floordiv: (a, b) => Math.floor(a / (b || 1)),
  min: Math.min,
  max: Math.max,
};

/** NaN if a name in `size` has no value yet. */
export function evaluateSize(size: Size, sizes: Sizes): number {
  if (typeof size !== "object") return typeof size === "number" ? size : (sizes.get(size) ?? Number.NaN);
  return OPERATORS[size[0]](evaluateSize(size[1], sizes), evaluateSize(size[2], sizes)) + 0;
}

export const shapeOf = ({ shape }: TensorSlot, sizes: Sizes): number[] =>
  shape.map((size) => evaluateSize(size, sizes));

export const formatSizes = (sizes: Sizes): string => [...sizes].map(([name, size]) => `${name} = ${size}`).join(", ");

export function checkConditions({ name, conditions, check }: FunctionManifest, sizes: Sizes): void {
  for (const { size, equal, text } of conditions) {
    const value = evaluateSize(size, sizes);
    if (equal ? value !== 0 : value < 0) {
      throw new TracefuseError("shape-mismatch", `${name} needs ${text}, but got ${formatSizes(sizes)}.`);
    }
  }
  check?.(sizes);
}
