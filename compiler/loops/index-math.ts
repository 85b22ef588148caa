import { addDims, type Dim, exactQuotient, foldDim, lowerBound, mulDims, provablyAtMost, subDims } from "../ir/dim.ts";
import type { Shape } from "../ir/types.ts";
import type { Expr } from "./expr.ts";

// Index arithmetic in a canonical affine form, so that views compose and cancel. Reshaping `[6]` to `[2, 3]` splits `i`
// into `i / 3` and `i - 3 * (i / 3)`. Reshaping back computes `3 * (i / 3) + i - 3 * (i / 3)`, which is `i` again.

/** A loop counter that runs from 0 up to `extent`. */
export interface Variable {
  readonly kind: "variable";
  readonly key: string;
  readonly extent: Dim;
}

/** `numerator / divisor`, rounded down. The numerator is not negative wherever the result is used. */
interface Quotient {
  readonly kind: "quotient";
  readonly key: string;
  readonly numerator: Index;
  readonly divisor: Dim;
}

/** A position that is computed from data, as in a gather. */
interface Computed {
  readonly kind: "computed";
  readonly key: string;
  readonly value: Expr;
}

export type Atom = Variable | Quotient | Computed;

export interface IndexTerm {
  readonly atom: Atom;
  readonly scale: Dim;
}

/**
 * A position: a sum of scaled atoms, plus an offset. Equal sums have equal keys. There is no atom for a remainder. It
 * is written `x - d * (x / d)`, so that merging like terms is the only simplification needed.
 */
export interface Index {
  readonly terms: readonly IndexTerm[];
  readonly offset: Dim;
  readonly key: string;
}

let variableCount = 0;

export const newVariable = (extent: Dim): Variable => ({ kind: "variable", key: `v${variableCount++}`, extent });

/**
 * An index whose terms are sorted and not zero. Its key is computed lazily, since most indices are intermediate
 * results.
 */
class OrderedIndex implements Index {
  readonly terms: readonly IndexTerm[];
  readonly offset: Dim;
  #key: string | undefined;

  constructor(terms: readonly IndexTerm[], offset: Dim) {
    this.terms = terms;
    this.offset = offset;
  }

  get key(): string {
    if (this.#key !== undefined) return this.#key;
    let key = "";
    for (const { atom, scale } of this.terms) key += `(${scale})${atom.key}`;
    this.#key = `${key}(${this.offset})`;
    return this.#key;
  }
}

function isOrdered(terms: readonly IndexTerm[]): boolean {
  for (let i = 0; i < terms.length; i++) {
    if (terms[i].scale === 0 || (i > 0 && terms[i - 1].atom.key >= terms[i].atom.key)) return false;
  }
  return true;
}

function makeIndex(terms: readonly IndexTerm[], offset: Dim): Index {
  if (isOrdered(terms)) return new OrderedIndex(terms, offset);
  const merged = new Map<string, IndexTerm>();
  for (const { atom, scale } of terms) {
    merged.set(atom.key, { atom, scale: addDims(scale, merged.get(atom.key)?.scale ?? 0) });
  }
  const kept = [...merged.values()].filter((term) => term.scale !== 0);
  kept.sort((a, b) => (a.atom.key < b.atom.key ? -1 : 1));
  return new OrderedIndex(kept, offset);
}

export const constantIndex = (offset: Dim): Index => makeIndex([], offset);
export const ZERO = constantIndex(0);

export const atomIndex = (atom: Atom): Index => makeIndex([{ atom, scale: 1 }], 0);
export const computedIndex = (value: Expr): Index => atomIndex({ kind: "computed", key: `e${value.id}`, value });

const isZero = ({ terms, offset }: Index): boolean => terms.length === 0 && offset === 0;

export function addIndex(a: Index, b: Index): Index {
  if (isZero(a)) return b;
  if (isZero(b)) return a;
  return makeIndex(a.terms.concat(b.terms), addDims(a.offset, b.offset));
}

// A scale may exceed 2³², since targets wrap and the excess cancels. But scales are doubles here, and their sums must
// stay exact.
const MAX_SCALE = 2 ** 48;

/** The largest absolute coefficient of `dim`. */
function magnitude(dim: Dim): number {
  if (typeof dim === "number") return Math.abs(dim);
  return foldDim<number>(dim, {
    number: Math.abs,
    symbol: () => 1,
    add: Math.max,
    mul: (a, b) => a * b,
    min: () => 1,
    max: () => 1,
    floordiv: () => 1,
  });
}

/** `index * scale + offset`. */
export function scaleIndex(index: Index, scale: Dim, offset: Dim = 0): Index {
  if (isZero(index) && offset === 0) return index;
  const room = MAX_SCALE / magnitude(scale);
  const fits = magnitude(index.offset) <= room && index.terms.every((term) => magnitude(term.scale) <= room);
  if (fits && scale === 1 && offset === 0) return index;
  // If the scales would grow too large, wrap `index` in an atom, `index / 1`, so that the kernel sums it before scaling
  // it.
  const scaled = fits ? index : quotientOf(index, 1);
  return makeIndex(
    scaled.terms.map((term) => ({ atom: term.atom, scale: mulDims(term.scale, scale) })),
    addDims(mulDims(scaled.offset, scale), offset),
  );
}

export const shiftIndex = (index: Index, offset: Dim): Index => scaleIndex(index, 1, offset);
export const subIndex = (a: Index, b: Index): Index => addIndex(a, scaleIndex(b, -1));

/** The least and greatest values of `index`, where it is a sum of loop counters with scales of known sign. */
export function boundsOf(index: Index): { low: Dim; high: Dim } | undefined {
  let low = index.offset;
  let high = index.offset;
  for (const { atom, scale } of index.terms) {
    if (atom.kind !== "variable") return undefined;
    const reach = mulDims(scale, subDims(atom.extent, 1));
    if (lowerBound(scale) >= 0) high = addDims(high, reach);
    else if (provablyAtMost(scale, 0)) low = addDims(low, reach);
    else return undefined;
  }
  return { low, high };
}

export function neverNegative(index: Index): boolean {
  const bounds = boundsOf(index);
  return bounds !== undefined && lowerBound(bounds.low) >= 0;
}

export function alwaysBelow(index: Index, limit: Dim): boolean {
  const bounds = boundsOf(index);
  return bounds !== undefined && provablyAtMost(addDims(bounds.high, 1), limit);
}

const quotientOf = (numerator: Index, divisor: Dim): Index =>
  atomIndex({ kind: "quotient", key: `[${numerator.key}/${divisor}]`, numerator, divisor });

/**
 * `floor(index / divisor)`. Terms that are multiples of the divisor are divided exactly: `(8*i + j) / 8` is `i` if `j <
 * 8`.
 */
export function divideIndex(index: Index, divisor: Dim): Index {
  if (divisor === 1) return index;
  if (divisor === 0) return ZERO;
  const wholeTerms = index.terms.map(({ atom, scale }) => ({ atom, scale: exactQuotient(scale, divisor) ?? 0 }));
  const wholeOffset =
    typeof index.offset === "number" && typeof divisor === "number"
      ? Math.floor(index.offset / divisor)
      : (exactQuotient(index.offset, divisor) ?? 0);
  const whole = makeIndex(wholeTerms, wholeOffset);
  const rest = subIndex(index, scaleIndex(whole, divisor));
  if (rest.key === ZERO.key) return whole;
  // Targets use unsigned division, so the rest can be divided separately only if it is never negative.
  if (!neverNegative(rest)) return quotientOf(index, divisor);
  return alwaysBelow(rest, divisor) ? whole : addIndex(whole, quotientOf(rest, divisor));
}

/** The row-major position of `index` in `shape`. */
export const flatten = (index: readonly Index[], shape: Shape): Index =>
  index.reduce((flat, position, axis) => addIndex(scaleIndex(flat, shape[axis]), position), ZERO);

/** The inverse of `flatten`. */
export function unflatten(flat: Index, shape: Shape): Index[] {
  const index = shape.map(() => ZERO);
  const outermost = shape.findIndex((size) => size !== 1);
  if (outermost < 0) return index;
  let rest = flat;
  for (let axis = shape.length - 1; axis > outermost; axis--) {
    const quotient = divideIndex(rest, shape[axis]);
    index[axis] = subIndex(rest, scaleIndex(quotient, shape[axis]));
    rest = quotient;
  }
  index[outermost] = rest;
  return index;
}

/** Creates a loop counter for each axis of `shape` whose size is not 1. Returns them, and the index that they form. */
export function loopsOver(shape: Shape): { variables: Variable[]; index: Index[] } {
  const variables: Variable[] = [];
  const index = shape.map((size) => {
    if (size === 1) return ZERO;
    const counter = newVariable(size);
    variables.push(counter);
    return atomIndex(counter);
  });
  return { variables, index };
}

function atomVariables(atom: Atom): Variable[] {
  if (atom.kind === "variable") return [atom];
  return atom.kind === "quotient" ? variablesOf(atom.numerator) : [...atom.value.variables];
}

export function variablesOf({ terms }: Index): Variable[] {
  const variables: Variable[] = [];
  for (const { atom } of terms) variables.push(...atomVariables(atom));
  return variables;
}

/** The coefficient of `variable` in `index`, ignoring any use inside a quotient or a computed position. */
export const scaleOf = (index: Index, variable: Variable): Dim =>
  index.terms.find((term) => term.atom === variable)?.scale ?? 0;

/** How far `index` moves when `variable` steps by one; undefined when that is not the same for every step. */
export function strideOf(index: Index, variable: Variable): Dim | undefined {
  const isNonlinear = index.terms.some(({ atom }) => atom !== variable && atomVariables(atom).includes(variable));
  return isNonlinear ? undefined : scaleOf(index, variable);
}
