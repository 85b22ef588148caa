import { type Kernel, type RoutineKernel, statementsOf } from "../../kernels/kernel.ts";
import { type RoutineLoop, routineLoops, routineTripWork } from "../../kernels/time-limit.ts";
import type { Buffer, ScalarType } from "../../loops/expr.ts";
import type { Store } from "../../loops/routine.ts";
import { type DispatchPlan, oneThread } from "../family.ts";
import { writeStores } from "../stores.ts";
import { typeName } from "../syntax.ts";
import { MAX_TRIPS, SERIAL_STEPS } from "../watchdog.ts";
import type { WgslWriter } from "../writer.ts";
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

interface StateVariable {
  readonly name: string;
  readonly type: ScalarType;
}

const toWord = (code: string, type: ScalarType): string => (type === "bool" ? `i32(${code})` : `bitcast<i32>(${code})`);
const fromWord = (code: string, type: ScalarType): string =>
  type === "bool" ? `${code} != 0i` : `bitcast<${type}>(${code})`;

export const planRestart = (progress: Buffer): DispatchPlan =>
  oneThread("starts a sliced routine afresh", (w) =>
    w.line(`${w.binding(progress, true).name}[${PROGRESS.resume}] = 0i;`),
  );

/** Writes one slice of a routine. The state of all its loops is declared at the top, so that any loop can save it. */
class SliceWriter implements RoutineForm {
  readonly #w: WgslWriter;
  readonly #progress: Buffer;
  /** The steps that the slice may take. */
  readonly #fuel: number;
  readonly #loops: readonly RoutineLoop[];
  /** The variables of each loop. */
  readonly #states: readonly (readonly StateVariable[])[];

  constructor(w: WgslWriter, { statements }: RoutineKernel, progress: Buffer, timed: boolean) {
    this.#w = w;
    this.#progress = progress;
    this.#fuel = timed ? WORK_PER_SLICE : SERIAL_STEPS;
    this.#loops = routineLoops(statements);
    this.#states = this.#loops.map(({ results }) => results.map(({ type }) => ({ name: w.fresh("state"), type })));
  }

  write({ statements, stores }: RoutineKernel): void {
    const w = this.#w;
    w.line(`var resume = ${this.#word(PROGRESS.resume)};`);
    w.line(`var moved = ${this.#loops.length}i;`);
    w.line(`var fuel = ${this.#fuel}i;`);
    for (const { name, type } of this.#states.flat()) w.line(`var ${name}: ${typeName(type)};`);
    for (const { name, type, word } of this.#savedWords()) w.line(`${name} = ${fromWord(word, type)};`);
    writeStatements(w, statements, this);
    writeStores(w, stores);
    w.line(`${this.#word(PROGRESS.moved)} = 0i;`);
  }

  store(store: Store): void {
    this.#w.block("if (resume == 0i)", () => writeStores(this.#w, [store]));
  }

  loop(loop: RoutineLoop): string[] {
    const w = this.#w;
    if (loop.brief) return writeWholeLoop(w, loop, this);
    const { initial, variables, test, body } = loop;
    const number = this.#loops.indexOf(loop) + 1;
    const lastNested = number + routineLoops([loop]).length - 1;
    const names = this.#states[number - 1].map(({ name }) => name);
    w.block("if (resume == 0i)", () => writeInto(w, { statements: [], values: initial }, names, this));
    w.block(`if (resume == 0i || (resume >= ${number}i && resume <= ${lastNested}i))`, () => {
      w.line(`if (resume == ${number}i) { resume = 0i; }`);
      w.block("loop", () => {
        bindAll(w, variables, names);
        writeStatements(w, test.statements, this);
        w.line(`if (!${w.code(test.values[0])}) { break; }`);
        writeInto(w, body, names, this);
        w.line(`moved = min(moved, ${number}i);`);
        w.line(`fuel -= ${Math.max(routineTripWork(loop), this.#fuel / MAX_TRIPS)}i;`);
        w.block("if (fuel < 0i)", () => this.#suspend(number));
      });
    });
    return names;
  }

  /** Saves the state, and ends the slice so that the next resumes in the loop `number`. */
  #suspend(number: number): void {
    const w = this.#w;
    for (const { name, type, word } of this.#savedWords()) w.line(`${word} = ${toWord(name, type)};`);
    w.line(`${this.#word(PROGRESS.resume)} = ${number}i;`);
    w.line(`${this.#word(PROGRESS.moved)} = moved;`);
    w.line("return;");
  }

  /** Each 32 bits of the state, with the word that it is saved in. */
  #savedWords(): (StateVariable & { word: string })[] {
    const halves = ({ name }: StateVariable): StateVariable[] => [
      { name: `${name}.x`, type: "u32" },
      { name: `${name}.y`, type: "u32" },
    ];
    return this.#states
      .flat()
      .flatMap((variable) => (variable.type === "i64" ? halves(variable) : variable))
      .map((variable, i) => ({ ...variable, word: this.#word(PROGRESS.state + i) }));
  }

  #word(position: number): string {
    return `${this.#w.binding(this.#progress, true).name}[${position}]`;
  }
}

export const planSlice = (kernel: RoutineKernel, progress: Buffer, timed: boolean): DispatchPlan =>
  oneThread("scalar code on one thread, a slice of its trips at a time", (w) =>
    new SliceWriter(w, kernel, progress, timed).write(kernel),
  );
