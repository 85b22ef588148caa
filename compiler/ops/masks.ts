// Helpers that split and merge lists of operands or results. The transforms use a mask to say which operands have a
// tangent, are batched, and so on.

/** One flag for each input, or for each output. */
export type Mask = readonly boolean[];

/** The items whose flag is true. */
export const whereTrue = <T>(items: readonly T[], mask: Mask): T[] => items.filter((_, i) => mask[i]);

/** The items whose flag is false. */
export const whereFalse = <T>(items: readonly T[], mask: Mask): T[] => items.filter((_, i) => !mask[i]);

export const unionMasks = (a: Mask, b: Mask): boolean[] => a.map((flag, i) => flag || Boolean(b[i]));

export const countTrue = (mask: Mask): number => mask.filter(Boolean).length;

/** The inverse of `whereTrue` and `whereFalse`: `mergeByMask([true, false, true], [a, b], [x])` is `[a, x, b]`. */
export function mergeByMask<T, U = undefined>(mask: Mask, ifTrue: readonly T[], ifFalse: readonly U[] = []): (T | U)[] {
  let i = 0;
  let j = 0;
  return mask.map((flag) => (flag ? ifTrue[i++] : ifFalse[j++]));
}

/**
 * Splits off pieces of the given lengths, and then the rest: `splitList([a, b, c, d], 1, 2)` is `[[a], [b, c], [d]]`.
 */
export function splitList<T>(items: readonly T[], ...lengths: number[]): T[][] {
  const rest = [...items];
  return [...lengths.map((length) => rest.splice(0, length)), rest];
}

/** `items` without the entries that are `undefined`, such as symbolic zeros. */
export const definedOnly = <T>(items: readonly (T | undefined)[]): T[] => items.filter((item) => item !== undefined);
