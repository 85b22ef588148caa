import type { Size, StageManifest } from "../../runtime/manifest.ts";
import {
  dataSizesInFormula,
  dataSizesOf,
  dependsOnData,
  describeBinding,
  dimsOf,
  isDataFormula,
} from "../ir/data-sizes.ts";
import { type Dim, formulasOf } from "../ir/dim.ts";
import { fail } from "../ir/location.ts";
import {
  buffersOf,
  isCondition,
  isKernel,
  type Kernel,
  type Program,
  type ProgramStep,
  type StageStep,
  stepsInside,
} from "./kernel.ts";
import { toSizeCondition } from "./manifest.ts";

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

/** The data sizes among `dims`, and the formulas in floats that are made of them. Code is given both as it is named sizes. */
export function dataSymbolsOf(dims: readonly Dim[]): Size[] {
  const symbols = [...dims.flatMap(dataSizesOf), ...dims.flatMap(formulasOf).filter(isDataFormula)];
  return [...new Map(symbols.map((symbol) => [String(symbol), symbol])).values()];
}

/** The log is read after the call, by when a size that a loop binds has only its last value. */
export function checkLoggedSizes({ steps, manifest }: Program): void {
  const inLoops = (block: Program["steps"]): StageStep[] =>
    block.flatMap((step) => {
      if (!("control" in step) || step.control === "stage") return [];
      return step.control === "loop" ? stagesOf([step]) : inLoops(step.branches.flat());
    });
  const varying = inLoops(steps).flatMap(({ sizes }) => sizes);
  for (const { values = [], position } of manifest.checks) {
    const names = values.flatMap(({ shape }) => shape.flatMap(dataSizesInFormula));
    if (!names.some((name) => varying.includes(name))) continue;
    fail("unsupported", "A value whose shape changes from trip to trip of a loop cannot be printed or shown.", {
      position,
    });
  }
}

/** What the host checks at the start of `stage`, on any target. `wordOf` says where it finds the value of a size. */
export function stageChecks(
  { manifest }: Program,
  stage: StageStep,
  wordOf: (name: string) => number,
): Omit<StageManifest, "formulas" | "buffers"> {
  const { op, sizes, values, repeated, conditions } = stage;
  return {
    what:
      op.kind === "bind_size" ? describeBinding(op) : `a size of ${op.kind}${op.scope ? ` (in "${op.scope}")` : ""}`,
    position: op.location?.position,
    binds: values.map((_, i) => ({
      name: sizes[i],
      word: wordOf(sizes[i]),
      ...(repeated.includes(sizes[i]) && { again: true }),
    })),
    conditions: conditions.map(toSizeCondition),
    counts: manifest.counts?.filter(({ size }) => isSettledAt(stage, size)),
  };
}
