import type { Expr } from "./expr.ts";
import type { Block, Statement } from "./routine.ts";

/** Writes the statements of a routine, and of the blocks that are nested in it. */
export class StatementWriter {
  /** Those of the block that is being written. */
  statements: Statement[] = [];

  /** What `body` writes, apart from the statements around it, and the values that it gives. */
  protected block(body: () => readonly Expr[]): Block {
    const outer = this.statements;
    this.statements = [];
    const block = { values: body(), statements: this.statements };
    this.statements = outer;
    return block;
  }

  /** A branch that leaves no values. */
  branch(condition: Expr, then: () => void, otherwise: () => void = () => {}): void {
    const arm = (write: () => void): Block =>
      this.block(() => {
        write();
        return [];
      });
    this.statements.push({ kind: "branch", condition, arms: [arm(then), arm(otherwise)], results: [] });
  }
}
