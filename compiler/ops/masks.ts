// Lists of operands or results, picked apart and put together again.

/** One flag for each input, or for each output. */
export type Mask = readonly boolean[];

export const kept = <T>(items: readonly T[], mask: Mask): T[] => items.filter((_, i) => mask[i]);

export const dropped = <T>(items: readonly T[], mask: Mask): T[] => items.filter((_, i) => !mask[i]);

export const either = (a: Mask, b: Mask): boolean[] => a.map((flag, i) => flag || Boolean(b[i]));

export const countOf = (mask: Mask): number => mask.filter(Boolean).length;

/** The inverse of `kept` and `dropped`. */
export function merged<T, U = undefined>(mask: Mask, set: readonly T[], unset: readonly U[] = []): (T | U)[] {
  let i = 0;
  let j = 0;
  return mask.map((flag) => (flag ? set[i++] : unset[j++]));
}

/** `items` cut into runs of the given lengths, and then the rest. */
export function runs<T>(items: readonly T[], ...lengths: number[]): T[][] {
  const rest = [...items];
  return [...lengths.map((length) => rest.splice(0, length)), rest];
}

/** Those of `items` that are there. */
export const present = <T>(items: readonly (T | undefined)[]): T[] => items.filter((item) => item !== undefined);
