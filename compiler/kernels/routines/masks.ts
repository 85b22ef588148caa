import type { ExprBuilder } from "../../loops/builder.ts";
import type { Expr } from "../../loops/expr.ts";

/**
 * Simplifies `next = select(running, stepped, variable)`, with which a batched `while` freezes the examples that are
 * done.
 *
 * Unless `isReadLater`, the variable need not be frozen, and this is just `stepped`. For a counter, `variable + n`
 * becomes `variable + select(running, n, 0)`.
 */
export function simplifyMaskedUpdate(
  k: ExprBuilder,
  next: Expr,
  variable: Expr,
  running: Expr,
  isReadLater: boolean,
): Expr {
  const [condition, stepped, otherwise] = next.operands;
  if (next.op !== "select" || condition !== running || otherwise !== variable || variable === running) return next;
  if (!isReadLater) return stepped;
  const isCounter = next.type === "i32" && stepped.op === "add" && stepped.operands[0] === variable;
  return isCounter ? k.add(variable, k.select(running, stepped.operands[1], 0)) : next;
}
