import type { Size } from "../../runtime/manifest.ts";
import { evaluateSize } from "../../runtime/sizes.ts";
import { checkLimit, LIMITS } from "./limits.ts";
import { fail } from "./location.ts";
import { getOrCompute, memoized } from "./maps.ts";

// Symbolic sizes and their arithmetic. A size is a polynomial in canonical form, interned by its text, so `n + n` and
// `2*n` are the same object. See docs/internals/sizes.md.

/** A size: a number, or an expression over named sizes. Equal expressions are one object, so `===` compares them. */
export type Dim = number | SymbolicDim;

export type DimFunction = "floordiv" | "min" | "max";

/** A variable of the polynomial: a named size, `floordiv`, `min` or `max` of two sizes, or a formula in floats. */
type Factor = { readonly text: string } & (
  | { readonly kind: "symbol"; readonly name: string }
  | { readonly kind: "formula"; readonly formula: Size }
  | { readonly kind: DimFunction; readonly left: Dim; readonly right: Dim }
);

interface Monomial {
  readonly coefficient: number;
  /** Sorted by text. */
  readonly factors: readonly Factor[];
}

/** A size that is only known when the compiled function is called, such as `batch` or `2*length + 1`. */
export class SymbolicDim {
  /** A polynomial, highest degree first. */
  readonly terms: readonly Monomial[];
  readonly #text: string;

  constructor(terms: readonly Monomial[], text: string) {
    this.terms = terms;
    this.#text = text;
  }

  add(other: Dim): Dim {
    return addDims(this, checkedOperand("add", other));
  }

  sub(other: Dim): Dim {
    return subDims(this, checkedOperand("sub", other));
  }

  mul(other: Dim): Dim {
    return mulDims(this, checkedOperand("mul", other));
  }

  floorDiv(other: Dim): Dim {
    return floorDivDims(this, checkedOperand("floorDiv", other));
  }

  toString(): string {
    return this.#text;
  }

  [Symbol.toPrimitive](hint: string): string {
    if (hint === "string") return this.#text;
    return fail(
      "not-a-primitive",
      `The size ${this.#text} is symbolic, so JavaScript cannot compute with it. Use dim.add, dim.mul or dim.floorDiv.`,
    );
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.#text;
  }
}

function checkedOperand(method: string, operand: Dim): Dim {
  if (isDim(operand)) return operand;
  return fail("invalid-argument", `dim.${method} needs a whole number or a Dim, but got ${String(operand)}.`);
}

export const isDim = (value: unknown): value is Dim => Number.isSafeInteger(value) || value instanceof SymbolicDim;

const interned = new Map<string, SymbolicDim>();
const RESERVED = new Set(["true", "false", "null", "floordiv", "min", "max", "NaN", "Infinity"]);

function termsOf(dim: Dim): readonly Monomial[] {
  if (typeof dim !== "number") return dim.terms;
  return dim === 0 ? [] : [{ coefficient: dim, factors: [] }];
}
const monomial = (term: Monomial): string => term.factors.map((factor) => factor.text).join("*");
const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

function termText(term: Monomial, position: number): string {
  const size = Math.abs(term.coefficient);
  const body = term.factors.length === 0 ? `${size}` : size === 1 ? monomial(term) : `${size}*${monomial(term)}`;
  if (position === 0) return term.coefficient < 0 ? `-${body}` : body;
  return `${term.coefficient < 0 ? " - " : " + "}${body}`;
}

/** Puts a sum in canonical form: merges like terms, drops zeros, sorts, and interns the result. */
function fromTerms(terms: readonly Monomial[]): Dim {
  const merged = new Map<string, Monomial>();
  for (const term of terms) {
    const key = monomial(term);
    merged.set(key, { factors: term.factors, coefficient: term.coefficient + (merged.get(key)?.coefficient ?? 0) });
  }
  const sorted = [...merged.values()]
    .filter((term) => term.coefficient !== 0)
    .sort((a, b) => b.factors.length - a.factors.length || compareText(monomial(a), monomial(b)));
  if (sorted.length === 0) return 0;
  if (sorted[0].factors.length === 0) return sorted[0].coefficient;
  const text = sorted.map(termText).join("");
  const dim = interned.get(text) ?? newSymbolicDim(sorted, text);
  interned.set(text, dim);
  return dim;
}

function checkSizeLimit(part: keyof typeof LIMITS.size, figure: number): void {
  const claim = () => `A symbolic size would ${part === "nesting" ? `nest ${figure} deep` : `have ${figure} ${part}`}`;
  checkLimit(figure, LIMITS.size[part], claim, "Fix some of the sizes in it.");
}

const depths = new WeakMap<SymbolicDim, number>();
const depthOf = (dim: Dim): number => (typeof dim === "number" ? 0 : (depths.get(dim) as number));

function newSymbolicDim(terms: readonly Monomial[], text: string): SymbolicDim {
  let depth = 0;
  for (const factor of terms.flatMap(({ factors }) => factors)) {
    if ("left" in factor) depth = Math.max(depth, depthOf(factor.left) + 1, depthOf(factor.right) + 1);
  }
  checkSizeLimit("terms", terms.length);
  checkSizeLimit("factors", terms[0].factors.length);
  checkSizeLimit("nesting", depth);
  checkSizeLimit("characters", text.length);
  const dim = new SymbolicDim(terms, text);
  depths.set(dim, depth);
  return dim;
}

const fromFactor = (factor: Factor): Dim => fromTerms([{ coefficient: 1, factors: [factor] }]);
/** `kind(left, right)` as a factor of its own, for when it cannot be simplified. */
const opaqueCall = (kind: DimFunction, left: Dim, right: Dim): Dim =>
  fromFactor({ kind, left, right, text: `${kind}(${left}, ${right})` });

const nameText = (name: string): string =>
  /^[A-Za-z_]\w*$/.test(name) && !RESERVED.has(name) ? name : `$${JSON.stringify(name)}`;

export const namedDim = (name: string): Dim => fromFactor({ kind: "symbol", name, text: nameText(name) });

const operandsOf = (size: Size): Size[] => (typeof size === "object" ? (size.slice(1) as Size[]) : []);
const hasNames = (size: Size): boolean => typeof size === "string" || operandsOf(size).some(hasNames);

function formulaText(size: Size): string {
  if (typeof size === "object") return `${size[0]}(${operandsOf(size).map(formulaText).join(", ")})`;
  return typeof size === "string" ? nameText(size) : String(size);
}

/**
 * The integer part of `value`, a formula in floats such as `fround(sqrt(n))`. The host evaluates it at each call and
 * passes it to kernels like a named size, so every target gets the same number.
 */
export function formulaDim(value: Size): Dim {
  const formula: Size = ["int", value];
  if (!hasNames(value)) return evaluateSize(formula, new Map());
  return fromFactor({ kind: "formula", formula, text: formulaText(formula) });
}

const mayBeNegative = (size: Size): boolean =>
  typeof size === "object"
    ? size[0] === "log" || operandsOf(size).some(mayBeNegative)
    : typeof size === "number" && size < 0;

/**
 * Caches a commutative `f`, since a model repeats the same few pairs of sizes at every op. At least one operand must be
 * symbolic.
 */
function memoizedCommutative(f: (a: Dim, b: Dim) => Dim): (a: Dim, b: Dim) => Dim {
  const resultsWith = memoized((_: SymbolicDim) => new Map<Dim, Dim>());
  return (a, b) =>
    typeof a === "number"
      ? getOrCompute(resultsWith(b as SymbolicDim), a, () => f(a, b))
      : getOrCompute(resultsWith(a), b, () => f(a, b));
}

const addSymbolic = memoizedCommutative((a, b) => fromTerms([...termsOf(a), ...termsOf(b)]));

const mulTerms = (x: Monomial, y: Monomial): Monomial => ({
  coefficient: x.coefficient * y.coefficient,
  factors: [...x.factors, ...y.factors].sort((p, q) => compareText(p.text, q.text)),
});

const mulSymbolic = memoizedCommutative((a, b) =>
  fromTerms(termsOf(a).flatMap((x) => termsOf(b).map((y) => mulTerms(x, y)))),
);

export function addDims(a: Dim, b: Dim): Dim {
  if (typeof a === "number" && typeof b === "number") return a + b;
  if (a === 0) return b;
  if (b === 0) return a;
  return addSymbolic(a, b);
}

export const subDims = (a: Dim, b: Dim): Dim => addDims(a, mulDims(b, -1));

export function mulDims(a: Dim, b: Dim): Dim {
  if (typeof a === "number" && typeof b === "number") return a * b || 0;
  if (a === 1) return b;
  if (b === 1) return a;
  return mulSymbolic(a, b);
}

export const productOf = (dims: readonly Dim[]): Dim => dims.reduce(mulDims, 1);

function divideTerms(term: Monomial, divisor: Monomial): Monomial | undefined {
  if (term.coefficient % divisor.coefficient !== 0) return undefined;
  const factors = [...term.factors];
  for (const { text } of divisor.factors) {
    const position = factors.findIndex((factor) => factor.text === text);
    if (position < 0) return undefined;
    factors.splice(position, 1);
  }
  return { coefficient: term.coefficient / divisor.coefficient, factors };
}

/** Returns `a / b` if `b` divides `a` at all sizes, by long division of polynomials, and otherwise `undefined`. */
export function exactQuotient(a: Dim, b: Dim): Dim | undefined {
  if (b === 0) return undefined;
  if (typeof a === "number" && typeof b === "number") return a % b === 0 ? a / b || 0 : undefined;
  const [lead] = termsOf(b);
  let quotient: Dim = 0;
  for (let rest = a; rest !== 0; ) {
    const term = divideTerms(termsOf(rest)[0], lead);
    if (!term) return undefined;
    const step = fromTerms([term]);
    quotient = addDims(quotient, step);
    rest = subDims(rest, mulDims(step, b));
  }
  return quotient;
}

export function floorDivDims(a: Dim, b: Dim): Dim {
  if (b === 0) fail("invalid-argument", `Cannot divide the size ${a} by zero.`);
  if (typeof b !== "number") return exactQuotient(a, b) ?? opaqueCall("floordiv", a, b);
  if (typeof a === "number") return Math.floor(a / b);
  if (b < 0) return floorDivDims(mulDims(a, -1), -b);
  // Move multiples of the divisor out, so that equal sizes get equal forms: floordiv(2*n + 3, 2) is n + 1.
  const whole = fromTerms(a.terms.map((term) => ({ ...term, coefficient: Math.floor(term.coefficient / b) })));
  const rest = subDims(a, mulDims(whole, b));
  return typeof rest === "number" ? whole : addDims(whole, opaqueCall("floordiv", rest, b));
}

export const ceilDivDims = (a: Dim, b: number): Dim => floorDivDims(addDims(a, b - 1), b);
export const roundUpDim = (a: Dim, multiple: number): Dim => mulDims(ceilDivDims(a, multiple), multiple);

function factorLowerBound(factor: Factor): number {
  if (factor.kind === "symbol") return 0;
  if (factor.kind === "formula") return mayBeNegative(factor.formula) ? -Infinity : 0;
  const left = lowerBound(factor.left);
  const right = lowerBound(factor.right);
  if (factor.kind === "floordiv") return left >= 0 && right >= 0 ? 0 : -Infinity;
  return Math[factor.kind](left, right);
}

/** A number that `dim` is never below, given that named sizes are not negative. */
export const lowerBound = (dim: Dim): number => (typeof dim === "number" ? dim : symbolicLowerBound(dim));

const symbolicLowerBound = memoized((dim: SymbolicDim): number => {
  let bound = 0;
  for (const { coefficient, factors } of dim.terms) {
    const bounds = factors.map(factorLowerBound);
    if (factors.length > 0 && (coefficient < 0 || bounds.some((factor) => factor < 0))) return -Infinity;
    bound += bounds.reduce((product, factor) => product * factor, coefficient);
  }
  return bound;
});

export const provablyAtMost = (a: Dim, b: Dim): boolean => lowerBound(subDims(b, a)) >= 0;

function minOrMax(kind: "min" | "max", a: Dim, b: Dim): Dim {
  if (provablyAtMost(a, b)) return kind === "min" ? a : b;
  if (provablyAtMost(b, a)) return kind === "min" ? b : a;
  return `${a}` < `${b}` ? opaqueCall(kind, a, b) : opaqueCall(kind, b, a);
}

export const minDim = (a: Dim, b: Dim): Dim => minOrMax("min", a, b);
export const maxDim = (a: Dim, b: Dim): Dim => minOrMax("max", a, b);
export const distanceBetween = (a: Dim, b: Dim): Dim => maxDim(subDims(a, b), subDims(b, a));

/** The callbacks with which `foldDim` translates a size into something else, such as a kernel expression. */
export interface DimAlgebra<T> extends Record<DimFunction | "add" | "mul", (a: T, b: T) => T> {
  number(value: number): T;
  symbol(name: string): T;
  /** If this is left out, a formula is passed to `symbol` under the name `String(formula)`. */
  formula?(formula: Size): T;
}

export function foldDim<T>(dim: Dim, algebra: DimAlgebra<T>): T {
  if (typeof dim === "number") return algebra.number(dim);
  const factor = (f: Factor): T => {
    if (f.kind === "symbol") return algebra.symbol(f.name);
    if (f.kind === "formula") return algebra.formula ? algebra.formula(f.formula) : algebra.symbol(String(f.formula));
    return algebra[f.kind](foldDim(f.left, algebra), foldDim(f.right, algebra));
  };
  const term = ({ coefficient, factors }: Monomial): T => {
    const parts = factors.map(factor);
    if (coefficient !== 1 || parts.length === 0) parts.push(algebra.number(coefficient));
    return parts.reduce((a, b) => algebra.mul(a, b));
  };
  return dim.terms.map(term).reduce((a, b) => algebra.add(a, b));
}

export const DIM_FUNCTIONS = { floordiv: floorDivDims, min: minDim, max: maxDim };

function substituteInFormula(size: Size, lookup: (name: string) => Dim | undefined): Size {
  if (typeof size !== "object") return typeof size === "string" ? toSize(lookup(size) ?? namedDim(size)) : size;
  const operands = operandsOf(size).map((operand) => substituteInFormula(operand, lookup));
  return [size[0], ...(operands as [Size])];
}

/** Replaces the named sizes for which `lookup` has a value. */
export function substituteDim(dim: Dim, lookup: (name: string) => Dim | undefined): Dim {
  if (typeof dim === "number") return dim;
  return foldDim<Dim>(dim, {
    min: minDim,
    max: maxDim,
    // As at run time: a divisor is 0 only where the quotient is not used, or its tensor is empty.
    floordiv: (a, b) => floorDivDims(a, b === 0 ? 1 : b),
    number: (value) => value,
    symbol: (name) => lookup(name) ?? namedDim(name),
    formula: (formula) => formulaDim(substituteInFormula(operandsOf(formula)[0], lookup)),
    add: addDims,
    mul: mulDims,
  });
}

/** The formulas in floats that `dim` is made of. */
export const formulasOf = (dim: Dim): Size[] =>
  termsOf(dim)
    .flatMap(({ factors }) => factors)
    .flatMap((factor) => {
      if ("left" in factor) return [...formulasOf(factor.left), ...formulasOf(factor.right)];
      return factor.kind === "formula" ? [factor.formula] : [];
    });

/** The named sizes that `dim` mentions. */
export function symbolsOf(dim: Dim): string[] {
  const names = new Set<string>();
  substituteDim(dim, (name) => void names.add(name));
  return [...names];
}

// The value that cost models assume for a named size.
const TYPICAL_SIZE = 256;

// A size that is divided by more than this cannot be typical: almost nothing would be left of it.
const LARGE_STRIDE = 64;

// A division that rounds up, by at least this much, counts tiles or blocks. It is no evidence that the size is large.
const MIN_BLOCK_SIZE = 8;

function countsBlocks(numerator: Dim, divisor: number): boolean {
  const constant =
    typeof numerator === "number" ? undefined : numerator.terms.find(({ factors }) => factors.length === 0);
  return divisor >= MIN_BLOCK_SIZE && constant?.coefficient === divisor - 1;
}

/** The largest total divisor of a named size in `dim`. After audio convolutions with strides 5, 8 and 8 it is 320. */
function strideIn(dim: Dim): number {
  if (typeof dim === "number") return 1;
  const strideOf = (factor: Factor): number => {
    if (factor.kind === "symbol" || factor.kind === "formula") return 1;
    const { kind, left, right } = factor;
    if (kind !== "floordiv" || typeof right !== "number") return Math.max(strideIn(left), strideIn(right));
    return strideIn(left) * (countsBlocks(left, right) ? 1 : right);
  };
  return Math.max(1, ...dim.terms.flatMap(({ factors }) => factors.map(strideOf)));
}

/**
 * `dim` with every named size set to the same typical value. Unlike those of `estimateDim`, the results for two sizes
 * can be compared.
 */
export const atTypicalSizes = (dim: Dim): number => substituteDim(dim, () => TYPICAL_SIZE) as number;

/**
 * A plausible value of `dim`, for cost models only. A named size that is divided by a large stride, such as a number of
 * audio samples, is assumed to be correspondingly large.
 */
export const estimateDim = (dim: Dim): number => (typeof dim === "number" ? dim : estimateSymbolic(dim));

const estimateSymbolic = memoized((dim: SymbolicDim): number => {
  const stride = strideIn(dim);
  if (stride <= LARGE_STRIDE) return atTypicalSizes(dim);
  return substituteDim(dim, () => (stride * TYPICAL_SIZE) / 4) as number;
});

/** Converts `dim` to the JSON expression that a manifest stores and the runtime evaluates. */
export const toSize = (dim: Dim): Size =>
  foldDim<Size>(dim, {
    number: (value) => value,
    symbol: (name) => name,
    formula: (formula) => formula,
    add: (a, b) => ["add", a, b],
    mul: (a, b) => ["mul", a, b],
    floordiv: (a, b) => ["floordiv", a, b],
    min: (a, b) => ["min", a, b],
    max: (a, b) => ["max", a, b],
  });
