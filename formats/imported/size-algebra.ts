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

// Scalar ops on whole numbers that depend on named sizes. A bool is a size that is 0 or 1.

let naturals = new Set<Dim>();

/** Calls `f`, and then forgets the sizes that it noted: they hold only where its nodes run. */
export function withOwnSizes<T>(f: () => T): T {
  const outer = naturals;
  naturals = new Set(outer);
  try {
    return f();
  } finally {
    naturals = outer;
  }
}

/** Notes that `size` is not negative, as `height - 2` is not once a tensor has that size. */
export function noteNatural(size: Dim): Dim {
  if (typeof size !== "number") naturals.add(size);
  return size;
}

/** Whether `size` is known not to be negative. */
export function isNatural(size: Dim): boolean {
  if (typeof size === "number") return size >= 0;
  if (naturals.has(size) || lowerBound(size) >= 0) return true;
  return [...naturals].some((natural) => lowerBound(subDims(size, natural)) >= 0);
}

const atMost = (a: Dim, b: Dim): boolean => isNatural(subDims(b, a));
/** The lesser of two sizes, simplified by what has been noted. */
export const least = (a: Dim, b: Dim): Dim => (atMost(a, b) ? a : atMost(b, a) ? b : minDim(a, b));
/** The greater of two sizes, simplified by what has been noted. */
export const most = (a: Dim, b: Dim): Dim => (atMost(a, b) ? b : atMost(b, a) ? a : maxDim(a, b));
const negated = (a: Dim): Dim => mulDims(a, -1);
const not = (a: Dim): Dim => noteNatural(subDims(1, a));
const less = (a: Dim, b: Dim): Dim => noteNatural(least(1, most(0, subDims(b, a))));
export const differs = (a: Dim, b: Dim): Dim => noteNatural(addDims(less(a, b), less(b, a)));

/** Rounds towards zero. */
export function quotient(a: Dim, b: Dim): Dim | undefined {
  if (typeof b === "number" && b < 0) return quotient(negated(a), -b);
  if (b === 0 || !isNatural(b)) return undefined;
  const [above, below] = [most(a, 0), most(negated(a), 0)].map((part) => noteNatural(floorDivDims(part, b)));
  return subDims(above, below);
}

function remainder(a: Dim, b: Dim): Dim | undefined {
  const times = quotient(a, b);
  if (times === undefined) return undefined;
  const rest = subDims(a, mulDims(times, b));
  return isNatural(a) ? noteNatural(rest) : rest;
}

type Rules = ByKind<(...operands: Dim[]) => Dim | undefined>;

const keepingSign =
  (combine: (a: Dim, b: Dim) => Dim) =>
  (a: Dim, b: Dim): Dim =>
    isNatural(a) && isNatural(b) ? noteNatural(combine(a, b)) : combine(a, b);

const ON_WHOLE_NUMBERS: Rules = {
  add: keepingSign(addDims),
  sub: subDims,
  mul: keepingSign(mulDims),
  neg: negated,
  abs: (a) => noteNatural(most(a, negated(a))),
  sign: (a) => subDims(less(0, a), less(a, 0)),
  min: keepingSign(least),
  max: most,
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
  return noteNatural(subDims(a, mulDims(floorDivDims(a, mask + 1), mask + 1)));
}

const ON_INTEGERS: Rules = {
  ...ON_WHOLE_NUMBERS,
  div: quotient,
  rem: remainder,
  shift_right_arithmetic: shiftedRight,
  and: lowBits,
};

const ON_BOOLS: Rules = {
  ...ON_WHOLE_NUMBERS,
  not,
  and: keepingSign(mulDims),
  or: (a, b) => not(mulDims(not(a), not(b))),
  xor: differs,
};

const RULES = { floats: ON_WHOLE_NUMBERS, integers: ON_INTEGERS, bools: ON_BOOLS };

/** The result of the primitive `kind` on whole numbers of some kind, if it is a size too. */
export function combineSizes(kind: OpKind, of: keyof typeof RULES, operands: readonly Dim[]): Dim | undefined {
  return RULES[of][kind]?.(...operands);
}
