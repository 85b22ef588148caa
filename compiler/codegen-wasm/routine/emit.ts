import type { RoutineKernel, Spread } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Block, Statement } from "../../loops/routine.ts";
import { emitStore } from "../accesses.ts";
import type { Code, Local } from "../binaryen/builder.ts";
import type { Emitter } from "../emitter.ts";
import { scalarValueType } from "../instructions.ts";
import type { Polling } from "../polling.ts";

const localsFor = (e: Emitter, values: readonly Expr[]): Local[] =>
  values.map(({ type }) => e.local(scalarValueType(type)));

function bindAll(e: Emitter, values: readonly Expr[], locals: readonly Local[]): void {
  for (const [i, value] of values.entries()) e.bind(value, false, () => e.w.get(locals[i]));
}

/** Runs `block`, and leaves its values in `locals`. All are read before any is written, since they may swap. */
function emitInto(e: Emitter, polling: Polling, { statements, values }: Block, locals: readonly Local[]): void {
  const { w } = e;
  emitStatements(e, polling, statements);
  const copies = localsFor(e, values);
  for (const [i, value] of values.entries()) e.push(w.set(copies[i], e.scalar(value)));
  e.push(...locals.map((local, i) => w.set(local, w.get(copies[i]))));
}

function emitStatements(e: Emitter, polling: Polling, statements: readonly Statement[]): void {
  const { w } = e;
  for (const statement of statements) {
    if (statement.kind === "let") e.value(statement.value);
    if (statement.kind === "store") emitStore(e, statement.store);
    if (statement.kind === "let" || statement.kind === "store") continue;

    const locals = localsFor(e, statement.results);
    if (statement.kind === "branch") {
      const condition = e.scalar(statement.condition);
      const [then, otherwise] = statement.arms.map((arm) => e.nested(() => emitInto(e, polling, arm, locals), true));
      e.push(w.if(condition, then, otherwise));
    } else {
      const { initial, variables, test, body } = statement;
      emitInto(e, polling, { statements: [], values: initial }, locals);
      const trip = (exitIf: (condition: Code) => Code) => (): void => {
        bindAll(e, variables, locals);
        emitStatements(e, polling, test.statements);
        e.push(exitIf(w.op("i32.eqz", e.scalar(test.values[0]))));
        emitInto(e, polling, body, locals);
      };
      e.push(polling.forever(statement, (exitIf) => e.nested(trip(exitIf))));
    }
    bindAll(e, statement.results, locals);
  }
}

/** A loop that runs a routine at each of its positions. */
const inTurn = ({ k }: Emitter, statements: readonly Statement[], { count, position }: Spread): Statement => ({
  kind: "loop",
  brief: true,
  initial: [k.constant("i32", 0)],
  variables: [position],
  test: { statements: [], values: [k.compare("lt", position, k.size(count))] },
  body: { statements, values: [k.add(position, 1)] },
  results: [k.given("last", "i32")],
});

export function emitRoutine(e: Emitter, polling: Polling, { statements, spread, stores }: RoutineKernel): void {
  emitStatements(e, polling, spread ? [inTurn(e, statements, spread)] : statements);
  for (const store of stores) emitStore(e, store);
}
