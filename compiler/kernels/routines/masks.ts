import type { ExprBuilder } from "../../loops/builder.ts";
import type { Expr } from "../../loops/expr.ts";

/**
 * A cheaper form of `next`, the next value of the `variable` of a loop that keeps it as it is unless `running`. If nothing
 * reads it once its example is done, it need not be kept. A counter adds 0.
 */
export function withCheaperMask(k: ExprBuilder, next: Expr, variable: Expr, running: Expr, isKept: boolean): Expr {
  const [condition, stepped, otherwise] = next.operands;
  if (next.op !== "select" || condition !== running || otherwise !== variable || variable === running) return next;
  if (!isKept) return stepped;
  const counts = next.type === "i32" && stepped.op === "add" && stepped.operands[0] === variable;
  return counts ? k.add(variable, k.select(running, stepped.operands[1], 0)) : next;
}
