import {
  addDims,
  type Dim,
  floorDivDims,
  isDim,
  lowerBound,
  maxDim,
  minDim,
  mulDims,
  subDims,
} from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";

// Scalar ops on values that depend on named sizes. A bool is a size that is 0 or 1.

/** A float that was made of sizes. Once `rounded`, it is only near the quotient, which still gives its floor. */
export interface Ratio {
  readonly over: Dim;
  readonly under: number;
  readonly rounded?: boolean;
}

/** What is known of one element. A `bigint` is too large to be a size. */
export type Element = Dim | Ratio | bigint | undefined;

let naturals = new Set<Dim>();

/** Calls `f` with no memory of the sizes that earlier calls noted. */
export function withOwnSizes<T>(f: () => T): T {
  const outer = naturals;
  naturals = new Set();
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
  return lowerBound(size) >= 0 || [...naturals].some((natural) => lowerBound(subDims(size, natural)) >= 0);
}

const atMost = (a: Dim, b: Dim): boolean => isNatural(subDims(b, a));
/** The lesser of two sizes, simplified by what has been noted. */
export const least = (a: Dim, b: Dim): Dim => (atMost(a, b) ? a : atMost(b, a) ? b : minDim(a, b));
/** The greater of two sizes, simplified by what has been noted. */
export const most = (a: Dim, b: Dim): Dim => (atMost(a, b) ? b : atMost(b, a) ? a : maxDim(a, b));
const negated = (a: Dim): Dim => mulDims(a, -1);
const not = (a: Dim): Dim => noteNatural(subDims(1, a));
const less = (a: Dim, b: Dim): Dim => noteNatural(least(1, most(0, subDims(b, a))));
const differs = (a: Dim, b: Dim): Dim => noteNatural(addDims(less(a, b), less(b, a)));

/** Rounds towards zero. */
function quotient(a: Dim, b: Dim): Dim | undefined {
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

type Rules<T> = Readonly<Record<string, ((...operands: T[]) => Element) | undefined>>;

const keepingSign =
  (combine: (a: Dim, b: Dim) => Dim) =>
  (a: Dim, b: Dim): Dim =>
    isNatural(a) && isNatural(b) ? noteNatural(combine(a, b)) : combine(a, b);

const ON_WHOLE_NUMBERS: Rules<Dim> = {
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

const ON_INTEGERS: Rules<Dim> = { ...ON_WHOLE_NUMBERS, div: quotient, rem: remainder };

const ON_BOOLS: Rules<Dim> = {
  ...ON_WHOLE_NUMBERS,
  not,
  and: keepingSign(mulDims),
  or: (a, b) => not(mulDims(not(a), not(b))),
  xor: differs,
};

// A scale such as 0.7 is rounded in float32, and so is each product with it, so that no formula gives the floor.
const FINEST_STEP = 256;

function ratioOf(x: Element): Ratio | undefined {
  if (isDim(x as unknown)) return { over: x as Dim, under: 1 };
  if (typeof x !== "number") return typeof x === "object" ? (x as Ratio) : undefined;
  for (let under = 2; under <= FINEST_STEP; under *= 2) if (isDim(x * under)) return { over: x * under, under };
  return undefined;
}

const ratio = (over: Dim, under: number, rounded = false): Element => (under === 1 ? over : { over, under, rounded });

const ROUNDINGS: Rules<Ratio> = {
  floor: ({ over, under }) => floorDivDims(over, under),
  ceil: ({ over, under }) => floorDivDims(addDims(over, under - 1), under),
  trunc: ({ over, under }) => quotient(over, under),
};

const ON_RATIOS: Rules<Ratio> = {
  add: (a, b) => ratio(addDims(mulDims(a.over, b.under), mulDims(b.over, a.under)), a.under * b.under),
  sub: (a, b) => ratio(subDims(mulDims(a.over, b.under), mulDims(b.over, a.under)), a.under * b.under),
  mul: (a, b) => ratio(mulDims(a.over, b.over), a.under * b.under),
  neg: (a) => ratio(negated(a.over), a.under),
  div: (a, { over, under }) =>
    typeof over === "number" && over > 0
      ? ratio(mulDims(a.over, under), a.under * over, !Number.isInteger(Math.log2(over)))
      : undefined,
};

const isWideFloat = (dtype: DType): boolean => dtype === "float32" || dtype === "float64";
const isWideInteger = (dtype: DType): boolean => dtype === "int32" || dtype === "int64";

/** `x` as `to`, where `x` depends on sizes. */
export function converted(x: Element, to: DType): Element {
  const value = ratioOf(x);
  if (!value || isWideFloat(to)) return value && x;
  if (to === "bool") return differs(value.over, 0);
  return isWideInteger(to) ? quotient(value.over, value.under) : undefined;
}

/** The result of the elementwise primitive `kind` on `operands` of `dtype`, some of which are no plain numbers. */
export function combined(kind: string, dtype: DType, operands: readonly Element[]): Element {
  const [a, b] = operands;
  if (kind === "select" && typeof a === "number") return operands[a ? 1 : 2];
  if (kind === "and" && operands.includes(0)) return 0;
  if ((kind === "min" || kind === "max") && [a, b].some((x) => typeof x === "bigint")) {
    const [huge, size] = (typeof a === "bigint" ? [a, b] : [b, a]) as [bigint, Element];
    return size !== undefined && huge > 0n === (kind === "max") ? huge : size;
  }
  const rules = dtype === "bool" ? ON_BOOLS : isWideInteger(dtype) ? ON_INTEGERS : ON_WHOLE_NUMBERS;
  if (rules === ON_WHOLE_NUMBERS && !isWideFloat(dtype)) return undefined;
  if (rules[kind] && operands.every(isDim)) return rules[kind](...(operands as Dim[]));
  const ratios = operands.map(ratioOf);
  if (!isWideFloat(dtype) || ratios.includes(undefined)) return undefined;
  const rule = ROUNDINGS[kind] ?? (ratios.some((x) => x?.rounded) ? undefined : ON_RATIOS[kind]);
  return rule?.(...(ratios as Ratio[]));
}
