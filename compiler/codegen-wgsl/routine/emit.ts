import { ceilDivDims } from "../../ir/dim.ts";
import type { RoutineInstances, RoutineKernel } from "../../kernels/kernel.ts";
import type { RoutineLoop } from "../../kernels/time-limit.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Block, Statement, Store } from "../../loops/routine.ts";
import { DEFAULT_THREADS, type DispatchPlan, oneThread } from "../family.ts";
import { writeStores } from "../stores.ts";
import { typeName } from "../syntax.ts";
import type { WgslWriter } from "../writer.ts";

/** How a routine's stores and loops are written. `loop` returns the variables that hold its results. */
export interface RoutineForm {
  store(store: Store): void;
  loop(loop: RoutineLoop): string[];
}

export function bindAll(w: WgslWriter, values: readonly Expr[], names: readonly string[]): void {
  for (const [i, value] of values.entries()) w.bind(value, names[i]);
}

/**
 * Runs `block`, and leaves its values in the variables `names`. All are read before any is written, since they may
 * swap.
 */
export function writeInto(
  w: WgslWriter,
  { statements, values }: Block,
  names: readonly string[],
  form: RoutineForm,
): void {
  writeStatements(w, statements, form);
  const copies = values.map((value) => w.let(w.code(value)));
  for (const [i, name] of names.entries()) w.line(`${name} = ${copies[i]};`);
}

export function writeStatements(w: WgslWriter, statements: readonly Statement[], form: RoutineForm): void {
  for (const statement of statements) {
    if (statement.kind === "let") w.value(statement.value);
    else if (statement.kind === "store") form.store(statement.store);
    else if (statement.kind === "loop") bindAll(w, statement.results, form.loop(statement));
    else {
      const names = statement.results.map(() => w.fresh("state"));
      for (const [i, { type }] of statement.results.entries()) w.line(`var ${names[i]}: ${typeName(type)};`);
      w.block(`if (${w.code(statement.condition)})`, () => writeInto(w, statement.arms[0], names, form));
      w.block("else", () => writeInto(w, statement.arms[1], names, form));
      bindAll(w, statement.results, names);
    }
  }
}

/** Writes a loop that runs to its end, and returns the names of its state. */
export function writeWholeLoop(
  w: WgslWriter,
  { initial, variables, test, body }: RoutineLoop,
  form: RoutineForm,
): string[] {
  const names = variables.map(() => w.fresh("state"));
  for (const [i, value] of initial.entries()) w.line(`var ${names[i]} = ${w.code(value)};`);
  w.block("loop", () => {
    bindAll(w, variables, names);
    writeStatements(w, test.statements, form);
    w.line(`if (!${w.code(test.values[0])}) { break; }`);
    writeInto(w, body, names, form);
  });
  return names;
}

/** The form of a routine that runs to its end in one dispatch. */
function wholeForm(w: WgslWriter): RoutineForm {
  const form: RoutineForm = {
    store: (store) => writeStores(w, [store]),
    loop: (statement) => writeWholeLoop(w, statement, form),
  };
  return form;
}

/** A loop over small tensors has nothing to share out, and one thread spares it a dispatch for each trip. */
export const planRoutine = ({ statements, stores }: RoutineKernel): DispatchPlan =>
  oneThread("scalar code on one thread, with its state in registers", (w) => {
    writeStatements(w, statements, wholeForm(w));
    writeStores(w, stores);
  });

/** A thread for each position at which a routine runs. */
export const planSpread = ({ statements }: RoutineKernel, { count, position }: RoutineInstances): DispatchPlan => ({
  description: `${count} runs, one for each thread`,
  threads: DEFAULT_THREADS,
  groups: ceilDivDims(count, DEFAULT_THREADS),
  write(w) {
    w.bind(position, w.let(`group * ${DEFAULT_THREADS}i + thread`, "run"));
    w.returnUnlessBelow(position, count);
    writeStatements(w, statements, wholeForm(w));
  },
});
