import { getOrCompute } from "../ir/maps.ts";
import type { ExprBuilder } from "./builder.ts";
import type { Expr } from "./expr.ts";
import {
  type Atom,
  addIndex,
  computedIndex,
  constantIndex,
  divideIndex,
  type Index,
  scaleIndex,
  type Variable,
  ZERO,
} from "./index-math.ts";

/**
 * An index to substitute for each counter. A counter that is left out becomes 0, like one whose loop was merged into
 * another.
 */
export type Substitution = ReadonlyMap<Variable, Index>;

const FOLDS: Partial<Record<Expr["op"], (a: number, b: number) => number>> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: Math.imul,
};

/**
 * Substitutes `positions` for the counters in `root`, and simplifies. This is how a loop is unrolled: with `8 * step +
 * 3` for `r`, the load `codes[r / 2]` becomes `codes[4 * step + 1]`. Whatever two unrolled copies have in common is
 * shared. `replace` may override the result for any subexpression that depends on a counter.
 */
export function substitute(
  k: ExprBuilder,
  root: Expr,
  positions: Substitution,
  replace?: (expr: Expr) => Expr | undefined,
): Expr {
  const done = new Map<Expr, Expr>();
  const inAtom = (atom: Atom): Index => {
    if (atom.kind === "variable") return positions.get(atom) ?? ZERO;
    if (atom.kind === "computed") return computedIndex(inExpr(atom.value));
    return divideIndex(inIndex(atom.numerator), atom.divisor);
  };
  const inIndex = ({ terms, offset }: Index): Index =>
    terms.reduce((sum, { atom, scale }) => addIndex(sum, scaleIndex(inAtom(atom), scale)), constantIndex(offset));
  const rebuild = (expr: Expr): Expr => {
    if (expr.op === "index") return k.index(inIndex(expr.index));
    const operands = expr.operands.map(inExpr);
    if (expr.op === "load") return k.guardedLoad(expr.buffer, inIndex(expr.index), operands);
    const [a, b] = operands;
    const fold = expr.type === "i32" ? FOLDS[expr.op] : undefined;
    if (fold && a.op === "constant" && b.op === "constant") return k.constant("i32", fold(a.value, b.value));
    return k.withOperands(expr, operands);
  };
  const inExpr = (expr: Expr): Expr =>
    expr.variables.size === 0 ? expr : getOrCompute(done, expr, () => replace?.(expr) ?? rebuild(expr));
  return inExpr(root);
}
