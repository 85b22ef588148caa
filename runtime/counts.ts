import { TracefuseError } from "./errors.ts";
import type { FunctionManifest } from "./manifest.ts";
import { evaluateSize, formatSizes, type Sizes } from "./sizes.ts";

/** Kernels count and index in int32. */
export const MAX_COUNT = 2 ** 31 - 1;

/** Why `name` cannot run. `what` has `count` elements. */
export const tooManyToCount = (name: string, what: string, count: number): string =>
  `${name} would have to count to ${count} for ${what}. The limit is ${MAX_COUNT}. Work on smaller parts.`;

export function checkCounts({ name, counts = [] }: Pick<FunctionManifest, "name" | "counts">, sizes: Sizes): void {
  for (const { size, text } of counts) {
    const count = evaluateSize(size, sizes);
    if (count <= MAX_COUNT) continue;
    throw new TracefuseError("limit-exceeded", tooManyToCount(name, `${text} with ${formatSizes(sizes)}`, count));
  }
}
