import { allStatements, type Statement } from "../loops/routine.ts";
import {
  isKernel,
  type Kernel,
  type LoopStep,
  type Program,
  type ProgramStep,
  statementsOf,
  stepsInside,
} from "./kernel.ts";

// Under a timeout, loops look at the clock between trips. These say which loops there are, and what a trip costs.

export type RoutineLoop = Extract<Statement, { kind: "loop" }>;

/** The position of each loop in the time limit of the manifest. */
export type LoopNumbers = ReadonlyMap<LoopStep | RoutineLoop, number>;

/** The loops among `statements`, each before those inside it. */
export const routineLoops = (statements: readonly Statement[]): RoutineLoop[] =>
  allStatements(statements).filter(
    (statement): statement is RoutineLoop => statement.kind === "loop" && !statement.brief,
  );

const loopsOf = (steps: readonly ProgramStep[]): (LoopStep | RoutineLoop)[] =>
  steps.flatMap((step) => {
    if (isKernel(step)) return routineLoops(statementsOf(step));
    if (step.control === "stage") return [];
    return step.control === "branch" ? step.branches.flatMap(loopsOf) : [step, ...loopsOf(stepsInside(step))];
  });

/** `program`, to be stopped after `milliseconds`. One without loops ends by itself, and is left as it is. */
export function withTimeLimit(program: Program, milliseconds: number | undefined): Program {
  const loops = milliseconds === undefined ? [] : loopsOf(program.steps);
  if (milliseconds === undefined || loops.length === 0) return program;
  const timeLimit = { milliseconds, loops: loops.map(({ location }) => location?.position ?? null) };
  return { ...program, manifest: { ...program.manifest, timeLimit } };
}

export const loopNumbers = ({ manifest, steps }: Program): LoopNumbers | undefined =>
  manifest.timeLimit && new Map(loopsOf(steps).map((loop, i) => [loop, i]));

/** Roughly how many elements one trip works out. */
export const routineTripWork = (loop: RoutineLoop): number => allStatements([loop]).length;

const kernelWork = (kernel: Kernel): number =>
  [...kernel.outer, ...kernel.inner].reduce(
    (work, { extent }) => work * (typeof extent === "number" ? Math.max(extent, 1) : Infinity),
    1 + allStatements(statementsOf(kernel)).length,
  );

/** The same for a loop over kernels; `Infinity` where only the call can tell. */
export function steppedTripWork(loop: LoopStep): number {
  const workOf = (steps: readonly ProgramStep[]): number =>
    steps.reduce((sum, step) => {
      if (isKernel(step)) return sum + kernelWork(step);
      return sum + workOf(step.control === "branch" ? step.branches.flat() : []);
    }, 1);
  const steps = stepsInside(loop);
  return loopsOf(steps).length > 0 ? Infinity : workOf(steps);
}
