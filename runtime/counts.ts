import { TracefuseError } from "./errors.ts";
import type { FunctionManifest } from "./manifest.ts";
import { evaluateSize, formatSizes, type Sizes } from "./sizes.ts";

/** Kernels count and index in int32. */
export const MAX_COUNT = 2 ** 31 - 1;

/** The error message for a function `name` in which `what` has more than `MAX_COUNT` elements. */
export const tooManyToCount = (name: string, what: string, count: number): string =>
  `${name} would have to count to ${count} for ${what}. The limit is ${MAX_COUNT}. Work on smaller parts.`;

/** Throws if a loop count or an index of the function would overflow int32 at these `sizes`. */
export function checkCounts({ name, counts = [] }: Pick<FunctionManifest, "name" | "counts">, sizes: Sizes): void {
  for (const { size, text } of counts) {
    const count = evaluateSize(size, sizes);
    if (count <= MAX_COUNT) continue;
    throw new TracefuseError("limit-exceeded", tooManyToCount(name, `${text} with ${formatSizes(sizes)}`, count));
  }
}
