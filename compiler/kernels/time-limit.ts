import { allStatements, type Statement } from "../loops/routine.ts";
import {
  blocksOf,
  isKernel,
  type Kernel,
  type LoopStep,
  type Program,
  type ProgramStep,
  statementsOf,
  stepsInside,
} from "./kernel.ts";

// Under the option `timeout`, loops check the clock between trips. This file numbers the loops of a program, and
// estimates the work of a trip, which decides how often to check.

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
    const nested = blocksOf(step).flatMap(loopsOf);
    return step.control === "loop" ? [step, ...nested] : nested;
  });

/** Returns `program` with a time limit in its manifest. A program without loops always ends, and gets no limit. */
export function withTimeLimit(program: Program, milliseconds: number | undefined): Program {
  const loops = milliseconds === undefined ? [] : loopsOf(program.steps);
  if (milliseconds === undefined || loops.length === 0) return program;
  const timeLimit = { milliseconds, loops: loops.map(({ location }) => location?.position ?? null) };
  return { ...program, manifest: { ...program.manifest, timeLimit } };
}

export const loopNumbers = ({ manifest, steps }: Program): LoopNumbers | undefined =>
  manifest.timeLimit && new Map(loopsOf(steps).map((loop, i) => [loop, i]));

/** Estimates how many elements one trip of a loop in a routine computes. */
export const routineTripWork = (loop: RoutineLoop): number => allStatements([loop]).length;

const kernelWork = (kernel: Kernel): number =>
  [...kernel.outer, ...kernel.inner].reduce(
    (work, { extent }) => work * (typeof extent === "number" ? Math.max(extent, 1) : Infinity),
    1 + allStatements(statementsOf(kernel)).length,
  );

/** Estimates how many elements one trip of a loop over kernels computes. Returns `Infinity` if that depends on the call. */
export function steppedTripWork(loop: LoopStep): number {
  const workOf = (steps: readonly ProgramStep[]): number =>
    steps.reduce((sum, step) => {
      if (isKernel(step)) return sum + kernelWork(step);
      return sum + workOf(step.control === "branch" ? step.branches.flat() : []);
    }, 1);
  const steps = stepsInside(loop);
  return loopsOf(steps).length > 0 ? Infinity : workOf(steps);
}
