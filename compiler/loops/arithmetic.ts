import { type Dim, foldDim, lowerBound, mulDims } from "../ir/dim.ts";
import type { ExprBuilder } from "./builder.ts";
import type { Expr } from "./expr.ts";
import { type Atom, atomIndex, type Index, type Variable, variablesOf } from "./index-math.ts";

// Turns sizes and indices, which are symbolic, into the integer expressions that a kernel evaluates.

/** How a target supplies the variables of an index: the values of named sizes and of loop counters. */
export interface IndexEnvironment {
  symbol(name: string): Expr;
  /** `undefined` for a counter that stays at 0. */
  counter(variable: Variable): Expr | undefined;
  /** How deep the loop of a counter is nested. */
  depth(variable: Variable): number;
}

/** `dim` as integer arithmetic. */
export function sizeArithmetic(
  k: ExprBuilder,
  dim: Dim,
  symbol: IndexEnvironment["symbol"],
  type: "i32" | "i64" = "i32",
): Expr {
  const mayBeNegative = (expr: Expr): boolean =>
    expr.op === "constant" ? expr.value < 0 : expr.op === "sub" || expr.operands.some(mayBeNegative);
  return foldDim<Expr>(dim, {
    number: (value) => k.constant(type, value),
    symbol,
    add: k.add,
    mul: k.mul,
    min: k.min,
    max: k.max,
    floordiv: (a, b) => {
      const divisor = b.op === "constant" ? b : k.max(b, 1);
      return k.div(mayBeNegative(a) ? k.select(k.compare("lt", a, 0), k.sub(k.add(a, 1), divisor), a) : a, divisor);
    },
  });
}

/**
 * A size in bytes, as an i32 to add to an address. It may exceed 2³¹. Sums and products are still correct when they
 * wrap, but a quotient, minimum or maximum is not, so a size that contains one is computed in i64.
 */
export function byteArithmetic(k: ExprBuilder, dim: Dim, symbol: IndexEnvironment["symbol"]): Expr {
  const canWrap =
    typeof dim === "number" || dim.terms.every(({ factors }) => factors.every(({ kind }) => kind === "symbol"));
  if (canWrap) return sizeArithmetic(k, dim, symbol);
  const wide = sizeArithmetic(k, dim, (name) => k.convert(symbol(name), "i64"), "i64");
  return k.convert(wide, "i32");
}

/** `numerator / divisor` for a numerator that is not negative. A divisor of 0 belongs to a loop that never runs. */
export function quotientArithmetic(
  k: ExprBuilder,
  numerator: Expr,
  divisor: Dim,
  symbol: IndexEnvironment["symbol"],
): Expr {
  if (typeof divisor === "number" && divisor > 0 && (divisor & (divisor - 1)) === 0) {
    return k.shr(numerator, Math.log2(divisor));
  }
  const size = sizeArithmetic(k, divisor, symbol);
  return k.div(numerator, lowerBound(divisor) > 0 ? size : k.max(size, 1));
}

/**
 * `start + index * scale` as i32 arithmetic. The terms are added from the outermost loop inwards, so that every partial
 * sum can be hoisted as far as possible.
 */
export function indexArithmetic(
  k: ExprBuilder,
  index: Index,
  counters: IndexEnvironment,
  scale = 1,
  start?: Expr,
): Expr {
  const size = (dim: Dim): Expr => sizeArithmetic(k, dim, counters.symbol);
  const depth = (atom: Atom): number => Math.max(0, ...variablesOf(atomIndex(atom)).map(counters.depth));
  const atomValue = (atom: Atom): Expr | undefined => {
    if (atom.kind === "variable") return counters.counter(atom);
    if (atom.kind === "computed") return atom.value;
    return quotientArithmetic(k, indexArithmetic(k, atom.numerator, counters), atom.divisor, counters.symbol);
  };
  const parts = start ? [start] : [];
  if (index.offset !== 0) parts.push(size(mulDims(index.offset, scale)));
  for (const term of index.terms.toSorted((a, b) => depth(a.atom) - depth(b.atom))) {
    const value = atomValue(term.atom);
    const factor = mulDims(term.scale, scale);
    if (value) parts.push(factor === 1 ? value : k.mul(value, size(factor)));
  }
  return parts.length > 0 ? parts.reduce((sum, part) => k.add(sum, part)) : k.constant("i32", 0);
}
