import { type Kernel, type RoutineKernel, statementsOf } from "../../kernels/kernel.ts";
import { type RoutineLoop, routineLoops, routineTripWork } from "../../kernels/time-limit.ts";
import type { Buffer, ScalarType } from "../../loops/expr.ts";
import { type DispatchPlan, oneThread } from "../family.ts";
import { writeStores } from "../stores.ts";
import { typeName } from "../syntax.ts";
import { MAX_TRIPS, SERIAL_STEPS } from "../watchdog.ts";
import type { Writer } from "../writer.ts";
import { bindAll, type RoutineForm, writeInto, writeStatements, writeWholeLoop } from "./emit.ts";

// A shader has no clock and cannot be interrupted. So under a timeout, or if it may run for long, a routine does a
// slice of its work, saves the state of its loops, and is dispatched again. It then skips forward to the loop that it
// left, without making any trips or stores on the way.

// The elements computed in one dispatch under a timeout: few enough that a slow device still stops near the deadline.
const WORK_PER_SLICE = 2 ** 17;

/**
 * The words of the progress buffer. A routine's loops are numbered from 1. `moved` is the outermost loop that made a
 * trip in this slice, or 0 once the routine has finished. `resume` is the loop to continue in. The saved variables
 * start at `state`.
 */
const PROGRESS = { moved: 0, resume: 1, state: 2 };

/** The words that `kernel` keeps between slices. */
export const progressWords = (kernel: Kernel): number =>
  routineLoops(statementsOf(kernel))
    .flatMap(({ results }) => results)
    .reduce((sum, { type }) => sum + (type === "i64" ? 2 : 1), PROGRESS.state);

const toWord = (code: string, type: ScalarType): string => (type === "bool" ? `i32(${code})` : `bitcast<i32>(${code})`);
const fromWord = (code: string, type: ScalarType): string =>
  type === "bool" ? `${code} != 0i` : `bitcast<${type}>(${code})`;

export const planRestart = (progress: Buffer): DispatchPlan =>
  oneThread("starts a sliced routine afresh", (w) =>
    w.line(`${w.binding(progress, true).name}[${PROGRESS.resume}] = 0i;`),
  );

function writeSlice(w: Writer, { statements, stores }: RoutineKernel, progress: Buffer, timed: boolean): void {
  const word = (position: number): string => `${w.binding(progress, true).name}[${position}]`;
  const fuel = timed ? WORK_PER_SLICE : SERIAL_STEPS;
  const minSteps = fuel / MAX_TRIPS;
  const loops = routineLoops(statements);
  const states = loops.map(({ results }) => results.map(({ type }) => ({ name: w.fresh("state"), type })));
  const saved = states
    .flat()
    .flatMap(({ name, type }) =>
      type === "i64"
        ? ["x", "y"].map((half) => ({ name: `${name}.${half}`, type: "u32" as ScalarType }))
        : { name, type },
    )
    .map((state, i) => ({ ...state, place: word(PROGRESS.state + i) }));
  w.line(`var resume = ${word(PROGRESS.resume)};`);
  w.line(`var moved = ${loops.length}i;`);
  w.line(`var fuel = ${fuel}i;`);
  for (const { name, type } of states.flat()) w.line(`var ${name}: ${typeName(type)};`);
  for (const { name, type, place } of saved) w.line(`${name} = ${fromWord(place, type)};`);

  function suspend(number: number): void {
    for (const { name, type, place } of saved) w.line(`${place} = ${toWord(name, type)};`);
    w.line(`${word(PROGRESS.resume)} = ${number}i;`);
    w.line(`${word(PROGRESS.moved)} = moved;`);
    w.line("return;");
  }

  function loop(statement: RoutineLoop): string[] {
    if (statement.brief) return writeWholeLoop(w, statement, form);
    const { initial, variables, test, body } = statement;
    const number = loops.indexOf(statement) + 1;
    const last = number + routineLoops([statement]).length - 1;
    const names = states[number - 1].map(({ name }) => name);
    w.block("if (resume == 0i)", () => writeInto(w, { statements: [], values: initial }, names, form));
    w.block(`if (resume == 0i || (resume >= ${number}i && resume <= ${last}i))`, () => {
      w.line(`if (resume == ${number}i) { resume = 0i; }`);
      w.block("loop", () => {
        bindAll(w, variables, names);
        writeStatements(w, test.statements, form);
        w.line(`if (!${w.code(test.values[0])}) { break; }`);
        writeInto(w, body, names, form);
        w.line(`moved = min(moved, ${number}i);`);
        w.line(`fuel -= ${Math.max(routineTripWork(statement), minSteps)}i;`);
        w.block("if (fuel < 0i)", () => suspend(number));
      });
    });
    return names;
  }

  const form: RoutineForm = { loop, store: (store) => w.block("if (resume == 0i)", () => writeStores(w, [store])) };
  writeStatements(w, statements, form);
  writeStores(w, stores);
  w.line(`${word(PROGRESS.moved)} = 0i;`);
}

export const planSlice = (kernel: RoutineKernel, progress: Buffer, timed: boolean): DispatchPlan =>
  oneThread("scalar code on one thread, a slice of its trips at a time", (w) => writeSlice(w, kernel, progress, timed));
