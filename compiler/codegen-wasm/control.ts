import {
  isCondition,
  isKernel,
  type Kernel,
  type ProgramStep,
  type RoutineKernel,
  type Spread,
} from "../kernels/kernel.ts";
import type { Buffer, Expr } from "../loops/expr.ts";
import type { Block, Statement } from "../loops/routine.ts";
import { emitStore } from "./accesses.ts";
import type { Code, Local } from "./binaryen/builder.ts";
import type { Emitter } from "./emitter.ts";
import { scalarValueType } from "./instructions.ts";
import { emitCount } from "./loops.ts";
import { loadScalar } from "./memory.ts";
import type { Polling } from "./polling.ts";

// Loops and branches: over the scalars of a routine, and over the kernels of a program.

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

/** How the function that runs a program reaches its parts. */
interface Host {
  call(kernel: Kernel): Code;
  pointer(buffer: Buffer): Code;
  status(): Code;
}

export function emitSteps(e: Emitter, polling: Polling, steps: readonly ProgramStep[], host: Host): void {
  const { w } = e;
  const read = (buffer: Buffer): Code => loadScalar(w, buffer.dtype, [host.pointer(buffer), 0]);
  const block = (inside: readonly ProgramStep[]): Code[] => e.nested(() => emitSteps(e, polling, inside, host));
  for (const step of steps) {
    if (isKernel(step)) {
      e.push(host.call(step));
    } else if (step.control === "branch") {
      const choose = (rest: Code[], branch: Code[], i: number): Code[] => [
        w.if(w.op("i32.le_s", read(step.index), w.i32(i)), branch, rest),
      ];
      for (const statement of step.branches.map(block).reduceRight(choose)) e.push(statement);
    } else if (isCondition(step.repeats)) {
      const { steps: test, flag, checked } = step.repeats;
      e.push(
        polling.forever(step, (exitIf) => [
          ...block(test),
          exitIf(w.op("i32.eqz", read(flag))),
          ...(checked ? [exitIf(host.status())] : []),
          ...block(step.body),
        ]),
      );
    } else if (polling.isOn) {
      const left = e.local("i32");
      e.push(w.set(left, e.scalar(e.size(step.repeats))));
      e.push(
        polling.forever(step, (exitIf) => [
          exitIf(w.op("i32.le_s", w.get(left), w.i32(0))),
          ...block(step.body),
          w.set(left, w.op("i32.sub", w.get(left), w.i32(1))),
        ]),
      );
    } else {
      emitCount(e, e.size(step.repeats), () => emitSteps(e, polling, step.body, host));
    }
  }
}
