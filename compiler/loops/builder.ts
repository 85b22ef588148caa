import { type Dim, subDims } from "../ir/dim.ts";
import { DTYPES, type DType, isHalf } from "../ir/dtype.ts";
import { addTo } from "../ir/maps.ts";
import {
  type BinaryOp,
  type Buffer,
  type Comparison,
  type Expr,
  type ExprForm,
  type MathFunction,
  type Reducer,
  type ScalarType,
  scalarTypeOf,
  type UnaryOp,
} from "./expr.ts";
import { roundToHalf } from "./half.ts";
import {
  alwaysBelow,
  computedIndex,
  constantIndex,
  type Index,
  neverNegative,
  type Variable,
  variablesOf,
} from "./index-math.ts";

/** A number stands for a constant of the other operand's type. */
export type ExprLike = Expr | number;

const NORMALIZE: Record<ScalarType, (value: number) => number> = {
  f32: Math.fround,
  i32: (value) => value | 0,
  u32: (value) => value >>> 0,
  bool: (value) => (value ? 1 : 0),
  f64: (value) => value,
  i64: (value) => Math.trunc(value) + 0,
};

let exprCount = 0;

const NO_VARIABLES: Expr["variables"] = new Set();

function unionOf(variables: Expr["variables"], others: Iterable<Variable>): Expr["variables"] {
  for (const variable of others) if (!variables.has(variable)) return new Set([...variables, ...others]);
  return variables;
}

/** Most expressions depend on the same counters as one of their operands, and share its set. */
function variablesIn(operands: readonly Expr[]): Expr["variables"] {
  let all = NO_VARIABLES;
  for (const { variables } of operands) {
    if (variables !== all) all = variables.size > all.size ? unionOf(variables, all) : unionOf(all, variables);
  }
  return all;
}

/** Turns `form` into an expression in place, which is several times faster than copying it. */
function initializeExpr(
  form: ExprForm,
  type: ScalarType,
  operands: readonly Expr[],
  variables: Expr["variables"],
): Expr {
  const expr = form as { -readonly [Field in keyof Expr]: Expr[Field] };
  expr.id = exprCount++;
  expr.type = type;
  expr.operands = operands;
  expr.variables = variables;
  return expr as Expr;
}

/** Whether `expr` is `a < b || a > b` on i32. Testing the bits of a float for "finite or NaN" gives that form. */
function isIntegerInequality({ op, operands: [less, greater] }: Expr): boolean {
  if (op !== "or" || less.op !== "lt" || greater.op !== "gt") return false;
  return less.operands.every((operand, i) => operand.type === "i32" && operand === greater.operands[i]);
}

/**
 * Builds the scalar expressions of one kernel, and is by convention named `k`: `k.mul(x, k.add(y, 1))`. Expressions are
 * hash-consed, so building the same one twice returns the same object.
 */
export class ExprBuilder {
  /** Expressions that carry more than operands, such as constants and loads, by a key that spells them out. */
  readonly #known = new Map<string, Expr>();
  /** All other expressions, listed under their newest operand. Searching that short list avoids building a key. */
  readonly #users = new Map<Expr, Expr[]>();
  readonly #outer: readonly Variable[];
  #guard: Expr | undefined;

  /** `outer` are the kernel's loops that are not reduced. The result of a `reduce` depends on those alone. */
  constructor(outer: readonly Variable[] = []) {
    this.#outer = outer;
  }

  #make(form: ExprForm, type: ScalarType, operands: readonly Expr[], detail?: string): Expr {
    if (detail === undefined) return this.#plain(form, type, operands);
    let key = `${form.op} ${type} ${detail}`;
    for (const { id } of operands) key += ` ${id}`;
    const known = this.#known.get(key);
    if (known) return known;
    const inherited = form.op === "reduce" ? new Set(this.#outer) : variablesIn(operands);
    const variables = "index" in form ? unionOf(inherited, variablesOf(form.index)) : inherited;
    const expr = initializeExpr(form, type, operands, variables);
    this.#known.set(key, expr);
    return expr;
  }

  #plain(form: ExprForm, type: ScalarType, operands: readonly Expr[]): Expr {
    const a = operands[0];
    const b = operands[1];
    const c = operands[2];
    const newest = operands.reduce((x, y) => (y.id > x.id ? y : x));
    for (const user of this.#users.get(newest) ?? []) {
      const own = user.operands;
      if (user.op === form.op && user.type === type && own[0] === a && own[1] === b && own[2] === c) return user;
    }
    const expr = initializeExpr(form, type, operands, variablesIn(operands));
    addTo(this.#users, newest, expr);
    return expr;
  }

  #pair(a: ExprLike, b: ExprLike): [Expr, Expr] {
    const typed = typeof a === "number" ? b : a;
    const type = typeof typed === "number" ? "f32" : typed.type;
    return [typeof a === "number" ? this.constant(type, a) : a, typeof b === "number" ? this.constant(type, b) : b];
  }

  constant(type: ScalarType, raw: number | bigint): Expr {
    if (typeof raw === "bigint") return this.integer(raw);
    const value = NORMALIZE[type](raw);
    return this.#make({ op: "constant", value }, type, [], Object.is(value, -0) ? "-0" : `${value}`);
  }

  /** Any constant of i64. */
  integer(value: bigint): Expr {
    const wrapped = BigInt.asIntN(64, value);
    if (Number.isSafeInteger(Number(wrapped))) return this.constant("i64", Number(wrapped));
    return this.or(this.shl(this.integer(wrapped >> 32n), 32), this.integer(wrapped & 0xffffffffn));
  }

  /** A placeholder for a value that the schedule supplies, and that depends on the counters `variables`. */
  given(name: string, type: ScalarType, variables: readonly Variable[] = []): Expr {
    return initializeExpr({ op: "given", name }, type, [], unionOf(NO_VARIABLES, variables));
  }

  index(index: Index): Expr {
    if (index.terms.length === 0 && typeof index.offset === "number") return this.constant("i32", index.offset);
    return this.#make({ op: "index", index }, "i32", [], index.key);
  }

  size(dim: Dim): Expr {
    return this.index(constantIndex(dim));
  }

  /** Converts an i32 expression to an `Index`. */
  position(value: Expr): Index {
    if (value.op === "index") return value.index;
    return value.op === "constant" ? constantIndex(value.value) : computedIndex(value);
  }

  /** Converts an i32 expression to an `Index`, clamped to `[0, extent)`. */
  clampedIndex(value: Expr, extent: Dim): Index {
    const position = this.position(value);
    if (neverNegative(position) && alwaysBelow(position, extent)) return position;
    return computedIndex(this.max(this.min(value, this.size(subDims(extent, 1))), 0));
  }

  /** Whether `index` lies in `[0, extent)`. */
  inRange(index: Index, extent: Dim): Expr {
    const value = this.index(index);
    return this.and(
      neverNegative(index) ? this.constant("bool", 1) : this.compare("ge", value, 0),
      alwaysBelow(index, extent) ? this.constant("bool", 1) : this.compare("lt", value, this.size(extent)),
    );
  }

  load(buffer: Buffer, index: Index): Expr {
    return this.guardedLoad(buffer, index, this.#guard ? [this.#guard] : []);
  }

  /** A load with the given `guard`, which is one condition or none. */
  guardedLoad(buffer: Buffer, index: Index, guard: readonly Expr[]): Expr {
    return this.#make({ op: "load", buffer, index }, scalarTypeOf(buffer.dtype), guard, `${buffer.id} ${index.key}`);
  }

  /** The condition of the enclosing `where` calls, which `load` uses as its guard. */
  get guard(): Expr | undefined {
    return this.#guard;
  }

  /**
   * `inside()` where `condition` holds, else `outside`. The loads of `inside` need only be in bounds where it holds.
   */
  where(condition: Expr, inside: () => Expr, outside: ExprLike): Expr {
    if (condition.op === "constant" && condition.value) return inside();
    const saved = this.#guard;
    this.#guard = saved ? this.and(saved, condition) : condition;
    const value = inside();
    this.#guard = saved;
    return this.select(condition, value, outside);
  }

  reduce(reducer: Reducer, body: Expr): Expr {
    return this.#make({ op: "reduce", reducer }, body.type, [body], reducer);
  }

  call(name: MathFunction, ...operands: Expr[]): Expr {
    return this.#make({ op: "call", name }, operands[0].type, operands, name);
  }

  /** A copy of `expr`, a plain op or a call, with other operands. */
  withOperands(expr: Expr, operands: readonly Expr[]): Expr {
    if (expr.op === "call") return this.call(expr.name, ...operands);
    if (expr.op === "reduce" || expr.operands.length === 0) throw new Error(`A ${expr.op} cannot be rebuilt.`);
    return this.#make({ op: expr.op } as ExprForm, expr.type, operands);
  }

  unary(op: UnaryOp, x: Expr): Expr {
    if (op === "not" && isIntegerInequality(x)) return this.compare("eq", ...(x.operands[0].operands as [Expr, Expr]));
    return this.#make({ op }, x.type, [x]);
  }

  binary(op: BinaryOp, a: ExprLike, b: ExprLike): Expr {
    const [x, y] = this.#pair(a, b);
    if (x.type === "i32" && (op === "add" || op === "mul")) {
      const identity = op === "add" ? 0 : 1;
      if (x.op === "constant" && x.value === identity) return y;
      if (y.op === "constant" && y.value === identity) return x;
    }
    if (x.type === "bool" && op === "and") {
      if (x.op === "constant") return x.value ? y : x;
      if (y.op === "constant") return y.value ? x : y;
    }
    return this.#make({ op }, x.type, [x, y]);
  }

  compare(op: Comparison, a: ExprLike, b: ExprLike): Expr {
    return this.#make({ op }, "bool", this.#pair(a, b));
  }

  select(condition: Expr, a: ExprLike, b: ExprLike): Expr {
    const [x, y] = this.#pair(a, b);
    if (condition.op === "constant") return condition.value ? x : y;
    return this.#make({ op: "select" }, x.type, [condition, x, y]);
  }

  /**
   * A `select` whose first choice is expensive and seldom taken. Targets compute that choice in a branch, only when it
   * is needed.
   */
  rarely(condition: Expr, rare: Expr, usual: Expr): Expr {
    return this.#make({ op: "rarely" }, usual.type, [condition, rare, usual]);
  }

  convert(x: Expr, type: ScalarType): Expr {
    if (x.type === type) return x;
    if (type === "bool") return this.compare("ne", x, 0);
    if (x.type === "bool") return this.select(x, this.constant(type, 1), 0);
    const sameBits = [x.type, type].every((each) => each === "i32" || each === "u32");
    return sameBits ? this.bitcast(x, type) : this.#make({ op: "convert" }, type, [x]);
  }

  bitcast(x: Expr, type: ScalarType): Expr {
    return x.type === type ? x : this.#make({ op: "bitcast" }, type, [x]);
  }

  /** Narrows `x` to the range or precision of `dtype`: an integer wraps, and a 16-bit float is rounded. */
  wrap(x: Expr, dtype: DType): Expr {
    if (isHalf(dtype)) return roundToHalf(this, x, dtype);
    const { kind, bits, highest } = DTYPES[dtype];
    if (bits >= 32 || kind === "bool") return x;
    return kind === "unsigned" ? this.and(x, highest) : this.shr(this.shl(x, 32 - bits), 32 - bits);
  }

  /** Tests the bits, since a GPU may assume that no float is NaN. */
  isNaN(x: Expr): Expr {
    if (x.type === "f64") return this.compare("ne", x, x);
    return this.compare("gt", this.magnitudeBits(x), 0x7f800000);
  }

  isFinite(x: Expr): Expr {
    if (x.type === "f64") return this.compare("lt", this.unary("abs", x), Infinity);
    return this.compare("lt", this.magnitudeBits(x), 0x7f800000);
  }

  /** The bits of `|x|`, as i32. */
  magnitudeBits(x: Expr): Expr {
    return this.and(this.bitcast(x, "i32"), 0x7fffffff);
  }

  add = (a: ExprLike, b: ExprLike): Expr => this.binary("add", a, b);
  sub = (a: ExprLike, b: ExprLike): Expr => this.binary("sub", a, b);
  mul = (a: ExprLike, b: ExprLike): Expr => this.binary("mul", a, b);
  div = (a: ExprLike, b: ExprLike): Expr => this.binary("div", a, b);
  min = (a: ExprLike, b: ExprLike): Expr => this.binary("min", a, b);
  max = (a: ExprLike, b: ExprLike): Expr => this.binary("max", a, b);
  and = (a: ExprLike, b: ExprLike): Expr => this.binary("and", a, b);
  or = (a: ExprLike, b: ExprLike): Expr => this.binary("or", a, b);
  xor = (a: ExprLike, b: ExprLike): Expr => this.binary("xor", a, b);
  shl = (a: ExprLike, b: ExprLike): Expr => this.binary("shl", a, b);
  shr = (a: ExprLike, b: ExprLike): Expr => this.binary("shr", a, b);
}
