import { addDims, type Dim, floorDivDims, formulaDim, isDim, mulDims, subDims, toSize } from "../../compiler/ir/dim.ts";
import type { ByKind, OpKind } from "../../compiler/ir/kinds.ts";
import type { MathFunction, Size } from "../../runtime/manifest.ts";
import { differs, noteNatural, quotient } from "./size-algebra.ts";

// Floats that are made of named sizes, as in ceil(height / 7) or int(sqrt(tokens)). Each has a formula, which rounds as
// the model does. One that is also a plain fraction gives a size that can be compared with others while compiling.

/** `over / under`. Once `rounded`, the float is only near that, which still gives its floor. */
interface Fraction {
  readonly over: Dim;
  readonly under: number;
  readonly rounded?: boolean;
}

export interface FloatSize {
  readonly formula: Size;
  readonly fraction?: Fraction;
  /** A bound on the ops in the formula. That is a tree, in which a value that is used twice is written twice. */
  readonly length: number;
}

const MOST_OPS = 2 ** 16;
// Products with a finer fraction, such as 0.7, are rounded in float32.
const FINEST_STEP = 256;

/** `x`, a finite number or a size, as a float. */
export function floatOf(x: Dim): FloatSize {
  const formula = toSize(x);
  if (typeof x !== "number") return { formula, fraction: { over: x, under: 1 }, length: 1 };
  for (let under = 1; under <= FINEST_STEP; under *= 2) {
    if (isDim(x * under)) return { formula, fraction: { over: x * under, under }, length: 1 };
  }
  return { formula, length: 1 };
}

type Rules<T, Result> = ByKind<(...operands: T[]) => Result>;

const ROUNDINGS: Rules<Fraction, Dim | undefined> = {
  floor: ({ over, under }) => floorDivDims(over, under),
  ceil: ({ over, under }) => floorDivDims(addDims(over, under - 1), under),
  trunc: ({ over, under }) => quotient(over, under),
};

const ON_FRACTIONS: Rules<Fraction, Fraction | undefined> = {
  add: (a, b) => ({ over: addDims(mulDims(a.over, b.under), mulDims(b.over, a.under)), under: a.under * b.under }),
  sub: (a, b) => ({ over: subDims(mulDims(a.over, b.under), mulDims(b.over, a.under)), under: a.under * b.under }),
  mul: (a, b) => ({ over: mulDims(a.over, b.over), under: a.under * b.under }),
  neg: (a) => ({ over: mulDims(a.over, -1), under: a.under }),
  div: (a, { over, under }) =>
    typeof over === "number" && over > 0
      ? { over: mulDims(a.over, under), under: a.under * over, rounded: !Number.isInteger(Math.log2(over)) }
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

const FORMULAS: Rules<Size, Size> = {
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
const less = (a: Size, b: Size): Dim => noteNatural(formulaDim(["max", ["sign", minus(b, a)], 0]));
const atMost = (a: Size, b: Size): Dim => noteNatural(formulaDim(["min", ["add", ["sign", minus(b, a)], 1], 1]));
const equal = (a: Size, b: Size): Dim => noteNatural(mulDims(atMost(a, b), atMost(b, a)));

const COMPARISONS: Rules<Size, Dim> = {
  lt: less,
  gt: (a, b) => less(b, a),
  le: atMost,
  ge: (a, b) => atMost(b, a),
  eq: equal,
  ne: (a, b) => noteNatural(subDims(1, equal(a, b))),
};

export const truncated = ({ formula, fraction }: FloatSize): Dim =>
  (fraction && quotient(fraction.over, fraction.under)) ?? formulaDim(formula);

export const isNonZero = ({ formula, fraction }: FloatSize): Dim =>
  fraction ? differs(fraction.over, 0) : noteNatural(subDims(1, equal(formula, 0)));

export const inFloat32 = (x: FloatSize): FloatSize => ({ ...x, formula: ["fround", x.formula] });

/** The result of the elementwise primitive `kind` on floats. It is a size where it is sure to be whole. */
export function combineFloats(
  kind: OpKind,
  isSingle: boolean,
  operands: readonly FloatSize[],
): FloatSize | Dim | undefined {
  const formulas = operands.map(({ formula }) => formula);
  if (COMPARISONS[kind]) return COMPARISONS[kind](...formulas);
  const fractions = operands.flatMap(({ fraction }) => fraction ?? []);
  const areFractions = fractions.length === operands.length;
  if (areFractions && ROUNDINGS[kind]) return ROUNDINGS[kind](...fractions);
  const fraction =
    areFractions && !fractions.some(({ rounded }) => rounded) ? ON_FRACTIONS[kind]?.(...fractions) : undefined;
  if (fraction?.under === 1) return fraction.over;

  const formula = FORMULAS[kind]?.(...formulas);
  const length = operands.reduce((sum, operand) => sum + 2 * operand.length, 1);
  if (formula === undefined || length > MOST_OPS) return undefined;
  const result = { formula, fraction: fraction && fraction.under <= FINEST_STEP ** 2 ? fraction : undefined, length };
  return isSingle ? inFloat32(result) : result;
}
