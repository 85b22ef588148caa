import type { Attributes } from "../../ir/attributes.ts";
import type { DType } from "../../ir/dtype.ts";
import type { OpKind } from "../../ir/kinds.ts";

// A formula is an elementwise composite, such as `arctan2`, written once over `FormulaTerm`s. The library evaluates it on
// tensors, and its derivative rule emits it into a graph.

/** Where the ops of a formula go: to tensors in the library, or to a graph in a derivative rule. */
export interface Algebra<T = unknown> {
  /** What floats are computed in: float32 or float64. */
  readonly dtype: DType;
  scalar(value: number, dtype: DType): T;
  op(kind: OpKind, operands: T[], attributes?: Attributes): T;
  /** The formula `name`, as one op. */
  call(name: string, operands: T[]): T;
}

/** A number stands for a float scalar. */
export type FormulaOperand = FormulaTerm | number;

/** An elementwise function that is composed from primitives. Its operands are floats. */
export interface Formula {
  value(...operands: FormulaTerm[]): FormulaTerm;
  /**
   * The partial derivative with respect to each operand, as a function of the result and the operands. A bool stands
   * for 1 or 0. If these are left out, `value` is differentiated.
   */
  readonly partials?: readonly ((result: FormulaTerm, ...operands: FormulaTerm[]) => FormulaTerm)[];
}

// Each step of Horner's rule depends on the one before, and that latency would dominate a longer series. Only float64
// needs longer ones.
const MAX_HORNER_TERMS = 20;

/** A value in a formula. */
export class FormulaTerm {
  readonly algebra: Algebra;
  readonly value: unknown;

  constructor(algebra: Algebra, value: unknown) {
    this.algebra = algebra;
    this.value = value;
  }

  #values(operands: FormulaOperand[]): unknown[] {
    const { algebra } = this;
    return operands.map((x) => (typeof x === "number" ? algebra.scalar(x, algebra.dtype) : x.value));
  }

  #apply(kind: OpKind, operands: FormulaOperand[]): FormulaTerm {
    return new FormulaTerm(this.algebra, this.algebra.op(kind, this.#values(operands)));
  }

  /** The primitive `kind` of this and `others`. */
  op(kind: OpKind, ...others: FormulaOperand[]): FormulaTerm {
    return this.#apply(kind, [this, ...others]);
  }

  /** The formula `name` of this and `others`. */
  call(name: string, ...others: FormulaOperand[]): FormulaTerm {
    return new FormulaTerm(this.algebra, this.algebra.call(name, this.#values([this, ...others])));
  }

  /** Returns `single` in float32, and `double` in float64. */
  byPrecision<T>(single: T, double: T): T {
    return this.algebra.dtype === "float64" ? double : single;
  }

  add(y: FormulaOperand): FormulaTerm {
    return this.op("add", y);
  }

  sub(y: FormulaOperand): FormulaTerm {
    return this.op("sub", y);
  }

  mul(y: FormulaOperand): FormulaTerm {
    return this.op("mul", y);
  }

  div(y: FormulaOperand): FormulaTerm {
    return this.op("div", y);
  }

  /** `x - this`. As in Python, `r` means that the operands are reversed. */
  rsub(x: FormulaOperand): FormulaTerm {
    return this.#apply("sub", [x, this]);
  }

  /** `x / this`. */
  rdiv(x: FormulaOperand): FormulaTerm {
    return this.#apply("div", [x, this]);
  }

  /** `base ** this`. */
  rpow(base: FormulaOperand): FormulaTerm {
    return this.#apply("pow", [base, this]);
  }

  reciprocal(): FormulaTerm {
    return this.rdiv(1);
  }

  neg(): FormulaTerm {
    return this.op("neg");
  }

  abs(): FormulaTerm {
    return this.op("abs");
  }

  square(): FormulaTerm {
    return this.mul(this);
  }

  sqrt(): FormulaTerm {
    return this.op("sqrt");
  }

  exp(): FormulaTerm {
    return this.op("exp");
  }

  log(): FormulaTerm {
    return this.op("log");
  }

  log1p(): FormulaTerm {
    return this.op("log1p");
  }

  lt(y: FormulaOperand): FormulaTerm {
    return this.op("lt", y);
  }

  gt(y: FormulaOperand): FormulaTerm {
    return this.op("gt", y);
  }

  eq(y: FormulaOperand): FormulaTerm {
    return this.op("eq", y);
  }

  and(y: FormulaTerm): FormulaTerm {
    return this.op("and", y);
  }

  or(y: FormulaTerm): FormulaTerm {
    return this.op("or", y);
  }

  /** `x` where this holds, and `y` elsewhere. */
  select(x: FormulaOperand, y: FormulaOperand): FormulaTerm {
    return this.op("select", x, y);
  }

  isInfinite(): FormulaTerm {
    return this.op("is_finite").or(this.op("is_nan")).op("not");
  }

  /** Whether the sign bit is set, as it is in -0. */
  signBit(): FormulaTerm {
    const { algebra, value } = this;
    // Narrowing keeps the sign of every value.
    const single = algebra.dtype === "float32" ? value : algebra.op("convert", [value], { dtype: "float32" });
    const bits = algebra.op("bitcast", [single], { dtype: "int32" });
    return new FormulaTerm(algebra, algebra.op("lt", [bits, algebra.scalar(0, "int32")]));
  }

  /** This, negated where the sign bit of `x` is set. */
  signedLike(x: FormulaTerm): FormulaTerm {
    return x.signBit().select(this.neg(), this);
  }

  /** The sum of `coefficient(n) * thisⁿ` over the first `terms` powers. */
  series(terms: number, coefficient: (n: number) => number): FormulaTerm {
    if (terms <= MAX_HORNER_TERMS) return this.#horner(terms, coefficient);
    // The four lowest terms dominate the rounding error, so they are added last, one by one. The others are split over
    // four independent Horner chains.
    const fourth = this.square().square();
    const chain = (first: number): FormulaTerm =>
      fourth.#horner(Math.ceil((terms - first) / 4), (n) => coefficient(first + 4 * n));
    let sum = [4, 5, 6, 7].map(chain).reduceRight((higher, lower) => higher.mul(this).add(lower));
    for (let n = 3; n >= 0; n--) sum = sum.mul(this).add(coefficient(n));
    return sum;
  }

  #horner(terms: number, coefficient: (n: number) => number): FormulaTerm {
    let sum = this.mul(coefficient(terms - 1));
    for (let n = terms - 2; n > 0; n--) sum = sum.add(coefficient(n)).mul(this);
    return sum.add(coefficient(0));
  }
}

/** A magnitude between this and its reciprocal can be squared with no risk of overflow or underflow. */
export const safeToSquare = (x: FormulaTerm): number => x.byPrecision(2 ** 48, 2 ** 384);
