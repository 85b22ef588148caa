import type { Size } from "../../runtime/manifest.ts";
import { dataSizesInFormula, dependsOnData, dimsOf } from "../ir/data-sizes.ts";
import type { Dim } from "../ir/dim.ts";
import {
  buffersOf,
  isCondition,
  isKernel,
  type Kernel,
  type ProgramStep,
  type StageStep,
  stepsInside,
} from "./kernel.ts";

// Questions about the stages of a program whose sizes depend on data.

export const isStage = (step: ProgramStep): step is StageStep => !isKernel(step) && step.control === "stage";

/** The stages whose buffers exist at some point of a program, the earliest first. */
export type OpenStages = readonly StageStep[];

/** The stages that have their buffers once `stage` has begun: those that it is the exit of a branch to, and itself. */
export const openedBy = (stage: StageStep): OpenStages => [...(stage.exit ? openedBy(stage.exit) : []), stage];

/** The stages of `steps`, in the order of their text. */
export const stagesOf = (steps: readonly ProgramStep[]): StageStep[] =>
  steps.flatMap((step) => {
    if (isKernel(step)) return [];
    if (step.control === "stage") return step;
    return stagesOf(step.control === "branch" ? step.branches.flat() : stepsInside(step));
  });

/** The latest stage that has begun where each kernel of `steps` runs. */
export function stagesOfKernels(steps: readonly ProgramStep[]): Map<Kernel, StageStep> {
  const found = new Map<Kernel, StageStep>();
  const visit = (block: readonly ProgramStep[], outer?: StageStep): void => {
    let stage = outer;
    for (const step of block) {
      if (isKernel(step)) {
        if (stage) found.set(step, stage);
      } else if (step.control === "stage") stage = step;
      else if (step.control === "branch") for (const branch of step.branches) visit(branch, stage);
      else for (const part of [isCondition(step.repeats) ? step.repeats.steps : [], step.body]) visit(part, stage);
    }
  };
  visit(steps);
  return found;
}

/** Whether `size` could not be worked out before `stage`, and can be from there on. */
export function isSettledAt({ sizes, known }: StageStep, size: Size): boolean {
  const names = dataSizesInFormula(size);
  return names.some((name) => sizes.includes(name)) && names.every((name) => known.has(name));
}

/** The sizes that depend on data, among all that the code of `kernel` can mention. */
export const dataDimsOf = (kernel: Kernel): Dim[] =>
  [
    ...new Set([
      ...kernel.ops.flatMap(dimsOf),
      ...buffersOf(kernel).map(({ size }) => size),
      ...[...kernel.outer, ...kernel.inner].map(({ extent }) => extent),
    ]),
  ].filter(dependsOnData);
