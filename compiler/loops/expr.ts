import type { Dim } from "../ir/dim.ts";
import { DTYPES, type DType } from "../ir/dtype.ts";
import type { Index, Variable } from "./index-math.ts";

// The scalar IR inside a kernel. An `Expr` computes one value from loop counters and loads, as in `a[64*i + j] * 2`.
// `index-math.ts` defines the indices, and `builder.ts` builds expressions.

/**
 * What kernels compute in. Narrow integers are widened by a load and wrapped by the op that can overflow, and the
 * 16-bit floats are f32 values that each op rounds. No kernel meets a complex number.
 */
export type ScalarType = "f32" | "i32" | "u32" | "bool" | "f64" | "i64";

const SCALAR_TYPES = { bool: "bool", signed: "i32", unsigned: "u32", float: "f32", complex: "f32" } as const;

export function scalarTypeOf(dtype: DType): ScalarType {
  if (dtype === "float64") return "f64";
  if (dtype === "int64") return "i64";
  return SCALAR_TYPES[DTYPES[dtype].kind];
}

export const isFloatType = (type: ScalarType): boolean => type === "f32" || type === "f64";

/** Whether `type` takes 64 bits. */
export const isWideType = (type: ScalarType): boolean => type === "f64" || type === "i64";

/** A flat array in memory. The buffer plan assigns its address later. */
export interface Buffer {
  readonly id: number;
  readonly dtype: DType;
  readonly size: Dim;
}

let bufferCount = 0;

export const newBuffer = (dtype: DType, size: Dim): Buffer => ({ id: bufferCount++, dtype, size });

/** `nearest` rounds halves to even. `not` is logical on bool and bitwise on integers. */
export type UnaryOp = "neg" | "abs" | "sqrt" | "floor" | "ceil" | "trunc" | "nearest" | "not";

/**
 * Float `min` and `max` propagate NaN; `pmin` and `pmax` are the cheaper `b < a ? b : a` and `a < b ? b : a`. Integer
 * `div` and `rem` truncate, and must not be given a zero divisor or `INT_MIN / -1`. `shr` is arithmetic on i32 and i64,
 * and logical on u32; a shift count is taken modulo the width.
 */
export type BinaryOp =
  "add" | "sub" | "mul" | "div" | "rem" | "min" | "max" | "pmin" | "pmax" | "and" | "or" | "xor" | "shl" | "shr";

export type Comparison = "eq" | "ne" | "lt" | "le" | "gt" | "ge";

/** Float functions that no target has an accurate instruction for. `math/` expands each into simpler ops. */
export type MathFunction =
  "exp" | "expm1" | "log" | "log1p" | "tanh" | "logistic" | "erf" | "erfc" | "erfinv" | "sin" | "cos" | "pow" | "fmod";

export type Reducer = "add" | "mul" | "min" | "max" | "and" | "or";

/**
 * The ops that a target emits directly. `convert` from a float to an integer truncates, saturates and maps NaN to 0.
 */
export type PlainOp = UnaryOp | BinaryOp | Comparison | "select" | "convert" | "bitcast";

/** A plain op with its types: `from` is that of its last operand, and `to` that of its result. */
export interface TypedOp {
  readonly op: PlainOp;
  readonly from: ScalarType;
  readonly to: ScalarType;
}

export type ExprForm =
  /** An i64 constant is a safe integer, or ±2⁶³ to stand for an end of the range. */
  | { readonly op: "constant"; readonly value: number }
  /** The value of a position, as i32. */
  | { readonly op: "index"; readonly index: Index }
  /**
   * It may have one operand, a guard. Where the guard is false, the index may be out of bounds and the result is
   * arbitrary.
   */
  | { readonly op: "load"; readonly buffer: Buffer; readonly index: Index }
  /** Its operand, combined over the inner loops of the kernel. */
  | { readonly op: "reduce"; readonly reducer: Reducer }
  /** A value that the schedule supplies, such as a finished product in the epilogue of a matmul. */
  | { readonly op: "given"; readonly name: string }
  | { readonly op: "call"; readonly name: MathFunction }
  /** `rarely` is a `select` that is seldom true. */
  | { readonly op: PlainOp | "rarely" };

/** One scalar, as a function of loop counters. Equal expressions of one builder are one object. */
export type Expr = ExprForm & {
  readonly id: number;
  readonly type: ScalarType;
  readonly operands: readonly Expr[];
  /** The counters that it depends on. */
  readonly variables: ReadonlySet<Variable>;
};

export type LoadExpr = Extract<Expr, { op: "load" }>;

/** `index` and the numerators nested in it. */
export const nestedIndices = (index: Index): Index[] => [
  index,
  ...index.terms.flatMap(({ atom }) => (atom.kind === "quotient" ? nestedIndices(atom.numerator) : [])),
];

/** The expressions that compute the data-dependent parts of `index`, such as the positions of a gather. */
export function computedPositionsIn({ terms }: Index, found: Expr[] = []): Expr[] {
  for (const { atom } of terms) {
    if (atom.kind === "computed") found.push(atom.value);
    if (atom.kind === "quotient") computedPositionsIn(atom.numerator, found);
  }
  return found;
}

/**
 * All subexpressions of `roots`, with operands before their users. It does not descend into those that `isLeaf`
 * accepts.
 */
export function reachable(roots: readonly Expr[], isLeaf: (expr: Expr) => boolean = () => false): Expr[] {
  const found = new Set(roots);
  for (const expr of found) {
    if (isLeaf(expr)) continue;
    for (const operand of expr.operands) found.add(operand);
    if ("index" in expr) for (const value of computedPositionsIn(expr.index)) found.add(value);
  }
  return [...found].sort((a, b) => a.id - b.id);
}

/** The value that leaves every other unchanged under `reducer`. */
export function identityOf(reducer: Reducer, dtype: DType): number {
  const { lowest, highest, kind } = DTYPES[dtype];
  if (reducer === "min" || reducer === "max") return reducer === "min" ? highest : lowest;
  if (reducer === "and") return kind === "signed" ? -1 : highest;
  return reducer === "mul" ? 1 : 0;
}

/** The widest dtype that computes in `type`. */
export const DTYPE_OF: Readonly<Record<ScalarType, DType>> = {
  f32: "float32",
  i32: "int32",
  u32: "uint32",
  bool: "bool",
  f64: "float64",
  i64: "int64",
};

export const loadsOf = (expr: Expr): LoadExpr[] => reachable([expr]).filter((part) => part.op === "load");
