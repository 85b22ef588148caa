import { range } from "../../ir/types.ts";
import type { RoutineInstances, RoutineKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Block, Statement } from "../../loops/routine.ts";
import { emitStore } from "../accesses.ts";
import type { Code, Local } from "../binaryen/builder.ts";
import type { WasmEmitter } from "../emitter.ts";
import { scalarValueType } from "../instructions.ts";
import type { Polling } from "../polling.ts";
import { emitParallelSweep } from "../threads.ts";
import type { RoutineSchedule } from "./schedule.ts";

/** The locals of a loop variable or a branch result: one scalar, or vectors if it differs between examples. */
interface Register {
  readonly variable: Expr;
  readonly vector: boolean;
  readonly locals: readonly Local[];
}

function registerFor(e: WasmEmitter, variable: Expr): Register {
  const vector = e.lanes !== undefined && variable.variables.has(e.lanes.variable);
  const locals = vector
    ? range(0, e.vectorsOf(variable.type)).map(() => e.local("v128"))
    : [e.local(scalarValueType(variable.type))];
  return { variable, vector, locals };
}

function bindAll(e: WasmEmitter, values: readonly Expr[], registers: readonly Register[]): void {
  for (const [i, { vector, locals }] of registers.entries())
    e.bind(values[i], vector, (part) => e.w.get(locals[vector ? part : 0]));
}

/** Runs `block`, and leaves its values in `registers`. All are read before any is written, since they may swap. */
function emitInto(
  e: WasmEmitter,
  polling: Polling,
  { statements, values }: Block,
  registers: readonly Register[],
): void {
  const { w } = e;
  emitStatements(e, polling, statements);
  const copies = registers.map(({ variable }) => registerFor(e, variable));
  for (const [i, { vector, locals }] of copies.entries()) {
    const emitted = vector ? e.vector(values[i]) : e.value(values[i]);
    e.push(...locals.map((local, part) => w.set(local, emitted.get(part))));
  }
  for (const [i, { locals }] of registers.entries())
    e.push(...locals.map((local, part) => w.set(local, w.get(copies[i].locals[part]))));
}

/** Whether `condition` holds for the example in any lane. */
function holdsForAny(e: WasmEmitter, condition: Expr): Code {
  const { w } = e;
  const emitted = e.value(condition);
  if (!emitted.vector) return emitted.get(0);
  const parts = range(0, e.parts).map((part) => emitted.get(part));
  return w.op(
    "v128.any_true",
    parts.reduce((a, b) => w.op("v128.or", a, b)),
  );
}

function emitStatements(e: WasmEmitter, polling: Polling, statements: readonly Statement[]): void {
  const { w } = e;
  for (const statement of statements) {
    if (statement.kind === "let") e.value(statement.value);
    if (statement.kind === "store") emitStore(e, statement.store);
    if (statement.kind === "let" || statement.kind === "store") continue;

    const registers = statement.results.map((result) => registerFor(e, result));
    if (statement.kind === "branch") {
      const condition = e.scalar(statement.condition);
      const [then, otherwise] = statement.arms.map((arm) => e.nested(() => emitInto(e, polling, arm, registers), true));
      e.push(w.if(condition, then, otherwise));
    } else {
      const { initial, variables, test, body } = statement;
      emitInto(e, polling, { statements: [], values: initial }, registers);
      const trip = (exitIf: (condition: Code) => Code) => (): void => {
        bindAll(e, variables, registers);
        emitStatements(e, polling, test.statements);
        e.push(exitIf(w.op("i32.eqz", holdsForAny(e, test.values[0]))));
        emitInto(e, polling, body, registers);
      };
      e.push(polling.forever(statement, (exitIf) => e.nested(trip(exitIf))));
    }
    bindAll(e, statement.results, registers);
  }
}

/** A loop that runs a routine at each of its positions. */
const loopOverPositions = (
  { k }: WasmEmitter,
  statements: readonly Statement[],
  { count, position }: RoutineInstances,
): Statement => ({
  kind: "loop",
  brief: true,
  initial: [k.constant("i32", 0)],
  variables: [position],
  test: { statements: [], values: [k.compare("lt", position, k.size(count))] },
  body: { statements, values: [k.add(position, 1)] },
  results: [k.given("last", "i32")],
});

export function emitRoutine(
  e: WasmEmitter,
  polling: Polling,
  kernel: RoutineKernel,
  { outer, steps }: RoutineSchedule,
): void {
  const { statements, instances, stores } = kernel;
  const run = (): void => {
    emitStatements(e, polling, instances ? [loopOverPositions(e, statements, instances)] : statements);
    for (const store of stores) emitStore(e, store);
  };
  emitParallelSweep(e, outer, steps, run);
}
