import type { Kernel } from "../kernels/kernel.ts";
import type { Expr } from "../loops/expr.ts";
import type { Block, Statement } from "../loops/routine.ts";
import type { DispatchPlan } from "./plan.ts";
import { writeStores } from "./stores.ts";
import type { Writer } from "./writer.ts";

function bindAll(w: Writer, values: readonly Expr[], names: readonly string[]): void {
  for (const [i, value] of values.entries()) w.bind(value, names[i]);
}

/** Runs `block`, and leaves its values in the variables `names`. All are read before any is written, since they may swap. */
function writeInto(w: Writer, { statements, values }: Block, names: readonly string[]): void {
  writeStatements(w, statements);
  const copies = values.map((value) => w.let(w.code(value)));
  for (const [i, name] of names.entries()) w.line(`${name} = ${copies[i]};`);
}

function writeStatements(w: Writer, statements: readonly Statement[]): void {
  for (const statement of statements) {
    if (statement.kind === "let") w.value(statement.value);
    if (statement.kind === "store") writeStores(w, [statement.store]);
    if (statement.kind === "let" || statement.kind === "store") continue;

    const names = statement.results.map(() => w.fresh("state"));
    if (statement.kind === "branch") {
      for (const [i, { type }] of statement.results.entries()) w.line(`var ${names[i]}: ${type};`);
      w.block(`if (${w.code(statement.condition)})`, () => writeInto(w, statement.arms[0], names));
      w.block("else", () => writeInto(w, statement.arms[1], names));
    } else {
      const { initial, variables, test, body } = statement;
      for (const [i, value] of initial.entries()) w.line(`var ${names[i]} = ${w.code(value)};`);
      w.block("loop", () => {
        bindAll(w, variables, names);
        writeStatements(w, test.statements);
        w.line(`if (!${w.code(test.values[0])}) { break; }`);
        writeInto(w, body, names);
      });
    }
    bindAll(w, statement.results, names);
  }
}

/** A loop over small tensors has nothing to share out, and one thread spares it a dispatch for each trip. */
export const planRoutine = ({ routine = [], stores }: Kernel): DispatchPlan => ({
  description: "scalar code on one thread, with its state in registers",
  threads: 1,
  groups: 1,
  write(w) {
    writeStatements(w, routine);
    writeStores(w, stores);
  },
});
