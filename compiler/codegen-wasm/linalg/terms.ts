import type { Code, Instruction, ValueType, WasmModule } from "../binaryen/builder.ts";
import { VECTOR_BYTES } from "../instructions.ts";

// The expressions that the procedures of this folder are written in. A `Term` is evaluated again wherever it is used,
// so one that reads a variable or memory sees the latest value. `p.let(term)` evaluates it once.

export type NumberType = "i32" | "f32" | "f64";
export type TermType = NumberType | "f32x4" | "f64x2";
export type TermLike = Term | number;

export const bytesOf = (type: NumberType): number => (type === "f64" ? 8 : 4);
export const lanesOf = (type: NumberType): number => VECTOR_BYTES / bytesOf(type);
export const vectorOf = (type: NumberType): TermType => (type === "f64" ? "f64x2" : "f32x4");
const isVector = (type: TermType): type is "f32x4" | "f64x2" => type === "f32x4" || type === "f64x2";
export const valueTypeOf = (type: TermType): ValueType => (isVector(type) ? "v128" : type);

/** `x` as a term of `type`. A float is widened or rounded, and a scalar is repeated in all lanes. */
export function termOf(type: TermType, x: TermLike): Term {
  if (typeof x !== "number" && x.type === type) return x;
  if (isVector(type)) return termOf(type === "f64x2" ? "f64" : "f32", x).apply(`${type}.splat`, type);
  if (typeof x === "number") return new Term(type, (w) => w.op(`${type}.const`, x));
  if (x.type === "i32") return x.apply(`${type}.convert_i32_s`, type);
  return x.apply(type === "f64" ? "f64.promote" : "f32.demote", type);
}

export const int = (x: TermLike): Term => termOf("i32", x);

/** An expression. The second operand of an operator takes the type of the first, and a condition is an i32. */
export class Term {
  readonly type: TermType;
  readonly code: (w: WasmModule) => Code;

  constructor(type: TermType, code: (w: WasmModule) => Code) {
    this.type = type;
    this.code = code;
  }

  apply(instruction: Instruction, result: TermType, ...others: TermLike[]): Term {
    const operands = [this, ...others.map((other) => termOf(this.type, other))];
    return new Term(result, (w) => w.op(instruction, ...operands.map((operand) => operand.code(w))));
  }

  #operator(name: string, ...others: TermLike[]): Term {
    return this.apply(`${this.type}.${name}`, this.type, ...others);
  }

  #signed(name: string): string {
    return this.type === "i32" ? `${name}_s` : name;
  }

  #compare(name: string, other: TermLike): Term {
    return this.apply(`${this.type}.${name}`, "i32", other);
  }

  add(x: TermLike): Term {
    return x === 0 ? this : this.#operator("add", x);
  }

  sub(x: TermLike): Term {
    return this.#operator("sub", x);
  }

  mul(x: TermLike): Term {
    return this.#operator("mul", x);
  }

  div(x: TermLike): Term {
    return this.#operator(this.#signed("div"), x);
  }

  rem(x: TermLike): Term {
    return this.#operator("rem_s", x);
  }

  and(x: TermLike): Term {
    return this.#operator("and", x);
  }

  or(x: TermLike): Term {
    return this.#operator("or", x);
  }

  neg(): Term {
    return this.type === "i32" ? int(0).sub(this) : this.#operator("neg");
  }

  abs(): Term {
    return this.#operator("abs");
  }

  sqrt(): Term {
    return this.#operator("sqrt");
  }

  square(): Term {
    return this.mul(this);
  }

  withSignOf(x: Term): Term {
    return this.#operator("copysign", x);
  }

  /** Of floats, these two are NaN if either operand is. */
  min(x: TermLike): Term {
    return this.type === "i32" ? choose(this.lt(x), this, x) : this.#operator("min", x);
  }

  max(x: TermLike): Term {
    return this.type === "i32" ? choose(this.gt(x), this, x) : this.#operator("max", x);
  }

  eq(x: TermLike): Term {
    return this.#compare("eq", x);
  }

  ne(x: TermLike): Term {
    return this.#compare("ne", x);
  }

  lt(x: TermLike): Term {
    return this.#compare(this.#signed("lt"), x);
  }

  le(x: TermLike): Term {
    return this.#compare(this.#signed("le"), x);
  }

  gt(x: TermLike): Term {
    return this.#compare(this.#signed("gt"), x);
  }

  ge(x: TermLike): Term {
    return this.#compare(this.#signed("ge"), x);
  }

  not(): Term {
    return this.#operator("eqz");
  }
}

/** Both choices are evaluated. */
export const choose = (condition: Term, a: Term, b: TermLike): Term =>
  new Term(a.type, (w) => w.select(condition.code(w), a.code(w), termOf(a.type, b).code(w)));

/** What can be assigned to: a variable, or an element in memory. */
export class Place extends Term {
  readonly store: (w: WasmModule, value: Code) => Code;

  constructor(type: TermType, load: Term["code"], store: Place["store"]) {
    super(type, load);
    this.store = store;
  }
}

/** The value of `type` that lies `offset` bytes after `address`. */
export const memoryAt = (type: TermType, address: Term, offset = 0): Place =>
  new Place(
    type,
    (w) => w.access(`${valueTypeOf(type)}.load`, address.code(w), offset),
    (w, value) => w.access(`${valueTypeOf(type)}.store`, address.code(w), offset, value),
  );

const after = (address: Term, count: TermLike, step: Term): Term =>
  count === 0 ? address : address.add(step.mul(count));

/** Elements in memory that are `step` bytes apart. A view knows no length. */
export class Vector {
  readonly type: NumberType;
  readonly address: Term;
  readonly step: Term;

  constructor(type: NumberType, address: Term, step: Term = int(bytesOf(type))) {
    this.type = type;
    this.address = address;
    this.step = step;
  }

  at(i: TermLike): Place {
    return memoryAt(this.type, after(this.address, i, this.step));
  }

  from(i: TermLike): Vector {
    return new Vector(this.type, after(this.address, i, this.step), this.step);
  }

  /** The elements from `i` backwards. */
  backFrom(i: TermLike): Vector {
    return new Vector(this.type, this.from(i).address, this.step.neg());
  }

  /** The same memory as a matrix whose rows lie one after another. */
  asMatrix(columns: TermLike): Matrix {
    return new Matrix(this.type, this.address, this.step.mul(columns), this.step);
  }
}

/** A view with a step in bytes for each axis, so transposing or reversing it moves nothing. */
export class Matrix {
  readonly type: NumberType;
  readonly address: Term;
  readonly rowStep: Term;
  readonly columnStep: Term;

  constructor(type: NumberType, address: Term, rowStep: Term, columnStep: Term) {
    this.type = type;
    this.address = address;
    this.rowStep = rowStep;
    this.columnStep = columnStep;
  }

  row(i: TermLike): Vector {
    return new Vector(this.type, after(this.address, i, this.rowStep), this.columnStep);
  }

  column(j: TermLike): Vector {
    return this.transposed().row(j);
  }

  diagonal(): Vector {
    return new Vector(this.type, this.address, this.rowStep.add(this.columnStep));
  }

  at(i: TermLike, j: TermLike): Place {
    return this.row(i).at(j);
  }

  from(i: TermLike, j: TermLike): Matrix {
    return new Matrix(this.type, this.row(i).from(j).address, this.rowStep, this.columnStep);
  }

  transposed(): Matrix {
    return new Matrix(this.type, this.address, this.columnStep, this.rowStep);
  }

  /** The rows from `i` upwards. */
  upFrom(i: TermLike): Matrix {
    return new Matrix(this.type, this.row(i).address, this.rowStep.neg(), this.columnStep);
  }
}

export const chooseVector = (condition: Term, a: Vector, b: Vector): Vector =>
  new Vector(a.type, choose(condition, a.address, b.address), choose(condition, a.step, b.step));

export const chooseMatrix = (condition: Term, a: Matrix, b: Matrix): Matrix =>
  new Matrix(
    a.type,
    choose(condition, a.address, b.address),
    choose(condition, a.rowStep, b.rowStep),
    choose(condition, a.columnStep, b.columnStep),
  );
