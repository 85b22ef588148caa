import { TracefuseError } from "./errors.ts";
import type { FunctionManifest } from "./manifest.ts";
import { evaluateSize, formatSizes, type Sizes } from "./sizes.ts";

// The entry of the code that an artefact carries if its named sizes can make a count too large while its memory still fits.

/** Kernels count and index in int32. */
export const MAX_COUNT = 2 ** 31 - 1;

/** Why `name` cannot run. `what` has `count` elements. */
export const tooManyToCount = (name: string, what: string, count: number): string =>
  `${name} would have to count to ${count} for ${what}. The limit is ${MAX_COUNT}. Work on smaller parts.`;

export function checkCounts({ name, counts = [] }: FunctionManifest, sizes: Sizes): void {
  for (const { size, text } of counts) {
    const count = evaluateSize(size, sizes);
    if (count <= MAX_COUNT) continue;
    throw new TracefuseError("limit-exceeded", tooManyToCount(name, `${text} with ${formatSizes(sizes)}`, count));
  }
}

/** `manifest`, in which each function checks its counts on entry. */
export const withCounts = <M extends { readonly functions: readonly FunctionManifest[] }>(manifest: M): M => ({
  ...manifest,
  functions: manifest.functions.map((fn) => ({ ...fn, check: checkCounts.bind(null, fn) })),
});
