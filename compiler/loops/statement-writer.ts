import type { Expr } from "./expr.ts";
import type { Block, Statement } from "./routine.ts";

/** Writes the statements of a routine, and of the blocks that are nested in it. */
export class StatementWriter {
  /** The statements of the block that is being written. */
  statements: Statement[] = [];

  /** Calls `body`, and collects the statements that it writes and the values that it returns into a new block. */
  protected block(body: () => readonly Expr[]): Block {
    const outer = this.statements;
    this.statements = [];
    const block = { values: body(), statements: this.statements };
    this.statements = outer;
    return block;
  }

  /** Writes an `if` statement that yields no values. */
  branch(condition: Expr, then: () => void, otherwise: () => void = () => {}): void {
    const arm = (write: () => void): Block =>
      this.block(() => {
        write();
        return [];
      });
    this.statements.push({ kind: "branch", condition, arms: [arm(then), arm(otherwise)], results: [] });
  }
}
