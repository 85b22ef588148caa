import {
  addDims,
  type Dim,
  floorDivDims,
  lowerBound,
  maxDim,
  minDim,
  mulDims,
  subDims,
} from "../../compiler/ir/dim.ts";
import type { ByKind, OpKind } from "../../compiler/ir/kinds.ts";

// Integer and boolean ops on symbolic sizes, for folding. A bool is a size that is 0 or 1, so `a < b` is
// `min(1, max(0, b - a))`. The results are simplified with a set of sizes that are known to be non-negative.

let nonNegative = new Set<Dim>();

/** Calls `f`, and then forgets which sizes it marked non-negative: that holds only where its nodes run. */
export function withSizeScope<T>(f: () => T): T {
  const outer = nonNegative;
  nonNegative = new Set(outer);
  try {
    return f();
  } finally {
    nonNegative = outer;
  }
}

/** Marks `size` as non-negative. For example, `height - 2` is non-negative once a tensor has an axis of that size. */
export function markNonNegative(size: Dim): Dim {
  if (typeof size !== "number") nonNegative.add(size);
  return size;
}

/** Whether `size` is known not to be negative. */
export function isNonNegative(size: Dim): boolean {
  if (typeof size === "number") return size >= 0;
  if (nonNegative.has(size) || lowerBound(size) >= 0) return true;
  return [...nonNegative].some((known) => lowerBound(subDims(size, known)) >= 0);
}

const atMost = (a: Dim, b: Dim): boolean => isNonNegative(subDims(b, a));

/** `minDim`, simplified with the sizes that are known to be non-negative. */
export function minSize(a: Dim, b: Dim): Dim {
  if (atMost(a, b)) return a;
  return atMost(b, a) ? b : minDim(a, b);
}

/** `maxDim`, simplified with the sizes that are known to be non-negative. */
export function maxSize(a: Dim, b: Dim): Dim {
  if (atMost(a, b)) return b;
  return atMost(b, a) ? a : maxDim(a, b);
}

const negated = (a: Dim): Dim => mulDims(a, -1);
const not = (a: Dim): Dim => markNonNegative(subDims(1, a));
const less = (a: Dim, b: Dim): Dim => markNonNegative(minSize(1, maxSize(0, subDims(b, a))));
export const differs = (a: Dim, b: Dim): Dim => markNonNegative(addDims(less(a, b), less(b, a)));

/** Rounds towards zero. */
export function quotient(a: Dim, b: Dim): Dim | undefined {
  if (typeof b === "number" && b < 0) return quotient(negated(a), -b);
  if (b === 0 || !isNonNegative(b)) return undefined;
  const positivePart = maxSize(a, 0);
  const negativePart = maxSize(negated(a), 0);
  const above = markNonNegative(floorDivDims(positivePart, b));
  const below = markNonNegative(floorDivDims(negativePart, b));
  return subDims(above, below);
}

function remainder(a: Dim, b: Dim): Dim | undefined {
  const times = quotient(a, b);
  if (times === undefined) return undefined;
  const rest = subDims(a, mulDims(times, b));
  return isNonNegative(a) ? markNonNegative(rest) : rest;
}

type SizeRules = ByKind<(...operands: Dim[]) => Dim | undefined>;

const keepingSign =
  (combine: (a: Dim, b: Dim) => Dim) =>
  (a: Dim, b: Dim): Dim =>
    isNonNegative(a) && isNonNegative(b) ? markNonNegative(combine(a, b)) : combine(a, b);

const ON_WHOLE_NUMBERS: SizeRules = {
  add: keepingSign(addDims),
  sub: subDims,
  mul: keepingSign(mulDims),
  neg: negated,
  abs: (a) => markNonNegative(maxSize(a, negated(a))),
  sign: (a) => subDims(less(0, a), less(a, 0)),
  min: keepingSign(minSize),
  max: maxSize,
  lt: less,
  gt: (a, b) => less(b, a),
  le: (a, b) => not(less(b, a)),
  ge: (a, b) => not(less(a, b)),
  ne: differs,
  eq: (a, b) => not(differs(a, b)),
  select: (condition, a, b) => addDims(b, mulDims(condition, subDims(a, b))),
};

// The library divides by a power of two with a shift, and takes the remainder with a mask of the low bits.
const shiftedRight = (a: Dim, bits: Dim): Dim | undefined =>
  typeof bits === "number" && bits >= 0 && bits < 31 ? keepingSign(floorDivDims)(a, 2 ** bits) : undefined;

function lowBits(a: Dim, mask: Dim): Dim | undefined {
  if (typeof mask !== "number" || mask < 0 || mask >= 2 ** 30 || (mask & (mask + 1)) !== 0) return undefined;
  return markNonNegative(subDims(a, mulDims(floorDivDims(a, mask + 1), mask + 1)));
}

const ON_INTEGERS: SizeRules = {
  ...ON_WHOLE_NUMBERS,
  div: quotient,
  rem: remainder,
  shift_right_arithmetic: shiftedRight,
  and: lowBits,
};

const ON_BOOLS: SizeRules = {
  ...ON_WHOLE_NUMBERS,
  not,
  and: keepingSign(mulDims),
  or: (a, b) => not(mulDims(not(a), not(b))),
  xor: differs,
};

const RULES = { floats: ON_WHOLE_NUMBERS, integers: ON_INTEGERS, bools: ON_BOOLS };

/** Applies the primitive `kind` to whole numbers of one family of dtypes. Returns `undefined` if the result is not a size. */
export function combineSizes(kind: OpKind, of: keyof typeof RULES, operands: readonly Dim[]): Dim | undefined {
  return RULES[of][kind]?.(...operands);
}
