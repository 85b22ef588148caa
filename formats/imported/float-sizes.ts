import { addDims, type Dim, floorDivDims, formulaDim, isDim, mulDims, subDims, toSize } from "../../compiler/ir/dim.ts";
import type { ByKind, OpKind } from "../../compiler/ir/kinds.ts";
import type { MathFunction, Size } from "../../runtime/manifest.ts";
import { differs, markNonNegative, quotient } from "./size-algebra.ts";

// Floats that are computed from named sizes, as in ceil(height / 7) or int(sqrt(tokens)). Each has a formula, which the
// host evaluates at each call with the model's own rounding. If the float is also a simple fraction, rounding it gives an
// ordinary `Dim`, such as floordiv(height + 6, 7), which the compiler can compare with other sizes.

/** If `rounded` is set, the float is only close to this fraction. Its floor is still right, but further arithmetic is not. */
interface Fraction {
  readonly numerator: Dim;
  readonly denominator: number;
  readonly rounded?: boolean;
}

export interface FloatSize {
  readonly formula: Size;
  readonly fraction?: Fraction;
  /** An upper bound on the ops in the formula. A formula is a tree, so a value that is used twice counts twice. */
  readonly length: number;
}

const MAX_FORMULA_OPS = 2 ** 16;
// A product with a finer fraction, such as 0.7, is rounded in float32, so exact arithmetic would not match the model.
const MAX_DENOMINATOR = 256;

/** Converts a finite number or a size to a float. */
export function floatOf(x: Dim): FloatSize {
  const formula = toSize(x);
  if (typeof x !== "number") return { formula, fraction: { numerator: x, denominator: 1 }, length: 1 };
  for (let denominator = 1; denominator <= MAX_DENOMINATOR; denominator *= 2) {
    if (isDim(x * denominator)) return { formula, fraction: { numerator: x * denominator, denominator }, length: 1 };
  }
  return { formula, length: 1 };
}

type FoldingRules<T, Result> = ByKind<(...operands: T[]) => Result>;

const ROUNDINGS: FoldingRules<Fraction, Dim | undefined> = {
  floor: ({ numerator, denominator }) => floorDivDims(numerator, denominator),
  ceil: ({ numerator, denominator }) => floorDivDims(addDims(numerator, denominator - 1), denominator),
  trunc: ({ numerator, denominator }) => quotient(numerator, denominator),
};

const ON_FRACTIONS: FoldingRules<Fraction, Fraction | undefined> = {
  add: (a, b) => ({
    numerator: addDims(mulDims(a.numerator, b.denominator), mulDims(b.numerator, a.denominator)),
    denominator: a.denominator * b.denominator,
  }),
  sub: (a, b) => ({
    numerator: subDims(mulDims(a.numerator, b.denominator), mulDims(b.numerator, a.denominator)),
    denominator: a.denominator * b.denominator,
  }),
  mul: (a, b) => ({ numerator: mulDims(a.numerator, b.numerator), denominator: a.denominator * b.denominator }),
  neg: (a) => ({ numerator: mulDims(a.numerator, -1), denominator: a.denominator }),
  div: (a, { numerator, denominator }) =>
    typeof numerator === "number" && numerator > 0
      ? {
          numerator: mulDims(a.numerator, denominator),
          denominator: a.denominator * numerator,
          rounded: !Number.isInteger(Math.log2(numerator)),
        }
      : undefined,
};

const minus = (a: Size, b: Size): Size => ["add", a, ["mul", b, -1]];
const MATH: readonly MathFunction[] = [
  "min",
  "max",
  "pow",
  "abs",
  "sign",
  "floor",
  "ceil",
  "trunc",
  "sqrt",
  "log",
  "exp",
];

const FORMULAS: FoldingRules<Size, Size> = {
  ...Object.fromEntries(
    [...MATH, "add", "mul", "div"].map((kind) => [
      kind,
      (...operands: Size[]) => [kind, ...operands] as unknown as Size,
    ]),
  ),
  sub: minus,
  neg: (a) => ["mul", a, -1],
  rem: (a, b) => minus(a, ["mul", b, ["trunc", ["div", a, b]]]),
  // Ties go to the even neighbour.
  round: (a) => ["add", ["floor", ["div", ["add", a, 0.5], 2]], ["ceil", ["div", ["add", a, -0.5], 2]]],
};

// Each is 0 where an operand is NaN.
const less = (a: Size, b: Size): Dim => markNonNegative(formulaDim(["max", ["sign", minus(b, a)], 0]));
const atMost = (a: Size, b: Size): Dim => markNonNegative(formulaDim(["min", ["add", ["sign", minus(b, a)], 1], 1]));
const equal = (a: Size, b: Size): Dim => markNonNegative(mulDims(atMost(a, b), atMost(b, a)));

const COMPARISONS: FoldingRules<Size, Dim> = {
  lt: less,
  gt: (a, b) => less(b, a),
  le: atMost,
  ge: (a, b) => atMost(b, a),
  eq: equal,
  ne: (a, b) => markNonNegative(subDims(1, equal(a, b))),
};

export const truncated = ({ formula, fraction }: FloatSize): Dim =>
  (fraction && quotient(fraction.numerator, fraction.denominator)) ?? formulaDim(formula);

export const isNonZero = ({ formula, fraction }: FloatSize): Dim =>
  fraction ? differs(fraction.numerator, 0) : markNonNegative(subDims(1, equal(formula, 0)));

export const inFloat32 = (x: FloatSize): FloatSize => ({ ...x, formula: ["fround", x.formula] });

/** Applies the elementwise primitive `kind` to floats. Returns a `Dim` if the result is always a whole number. */
export function combineFloats(
  kind: OpKind,
  isFloat32: boolean,
  operands: readonly FloatSize[],
): FloatSize | Dim | undefined {
  const formulas = operands.map(({ formula }) => formula);
  if (COMPARISONS[kind]) return COMPARISONS[kind](...formulas);
  const fractions = operands.flatMap(({ fraction }) => fraction ?? []);
  const areFractions = fractions.length === operands.length;
  if (areFractions && ROUNDINGS[kind]) return ROUNDINGS[kind](...fractions);
  const fraction =
    areFractions && !fractions.some(({ rounded }) => rounded) ? ON_FRACTIONS[kind]?.(...fractions) : undefined;
  if (fraction?.denominator === 1) return fraction.numerator;

  const formula = FORMULAS[kind]?.(...formulas);
  const length = operands.reduce((sum, operand) => sum + 2 * operand.length, 1);
  if (formula === undefined || length > MAX_FORMULA_OPS) return undefined;
  const result = {
    formula,
    fraction: fraction && fraction.denominator <= MAX_DENOMINATOR ** 2 ? fraction : undefined,
    length,
  };
  return isFloat32 ? inFloat32(result) : result;
}
