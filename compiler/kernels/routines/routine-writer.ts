import type { Dim } from "../../ir/dim.ts";
import { ExprBuilder } from "../../loops/builder.ts";
import type { Buffer, Expr } from "../../loops/expr.ts";
import { StatementWriter } from "../../loops/statement-writer.ts";

/**
 * A small language for writing a routine by hand. Equal expressions are shared, loads included. So do not repeat a load
 * after a store to the same element: it would return the old value.
 */
export class RoutineWriter extends StatementWriter {
  readonly k = new ExprBuilder();

  load(buffer: Buffer, at: Expr): Expr {
    const value = this.k.load(buffer, this.k.position(at));
    this.statements.push({ kind: "let", value });
    return value;
  }

  store(buffer: Buffer, at: Expr, value: Expr, combine?: "add"): void {
    this.statements.push({ kind: "store", store: { buffer, index: this.k.position(at), value, combine } });
  }

  /** Emits a while loop whose state starts as `initial`, and returns the final state. */
  loop(initial: readonly Expr[], holds: (state: Expr[]) => Expr, next: (state: Expr[]) => Expr[]): Expr[] {
    const variables = initial.map(({ type }) => this.k.given("state", type));
    const results = initial.map(({ type }) => this.k.given("state", type));
    const test = this.block(() => [holds(variables)]);
    const body = this.block(() => next(variables));
    this.statements.push({ kind: "loop", brief: true, initial, variables, test, body, results });
    return results;
  }

  /** Runs `body` for each `i` from `start` to before `end`, on a state that each trip hands to the next. */
  foldRange(start: Expr, end: Expr, initial: readonly Expr[], body: (i: Expr, state: Expr[]) => Expr[]): Expr[] {
    const { k } = this;
    return this.loop(
      [start, ...initial],
      ([i]) => k.compare("lt", i, end),
      ([i, ...state]) => [k.add(i, 1), ...body(i, state)],
    ).slice(1);
  }

  /** Emits a loop of `count` trips that carries one i32, which starts at 0. Returns its final value. */
  fold(count: Expr, body: (i: Expr, state: Expr) => Expr): Expr {
    const zero = this.k.size(0);
    return this.foldRange(zero, count, [zero], (i, [state]) => [body(i, state)])[0];
  }

  each(count: Expr, body: (i: Expr) => void): void {
    this.foldRange(this.k.size(0), count, [], (i) => {
      body(i);
      return [];
    });
  }

  /** Emits an if-else, and returns the values of the arm that ran. */
  choose(condition: Expr, then: () => Expr[], otherwise: () => Expr[]): Expr[] {
    const arms = [this.block(then), this.block(otherwise)] as const;
    const results = arms[0].values.map(({ type }) => this.k.given("chosen", type));
    this.statements.push({ kind: "branch", condition, arms, results });
    return results;
  }

  /** Reads the row `number` of a matrix whose rows have `length` elements. */
  rowOf(matrix: Buffer, length: Dim, number: Expr): (i: Expr) => Expr {
    const { k } = this;
    return (i) => this.load(matrix, k.add(k.mul(number, k.size(length)), i));
  }
}
