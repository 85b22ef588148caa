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
  blocksOf,
  buffersOf,
  isKernel,
  type Kernel,
  type Program,
  type ProgramStep,
  type StageStep,
} from "./kernel.ts";
import { toSizeCondition } from "./manifest.ts";

// Some sizes, such as the length of `nonzero(x)`, are known only once the program has computed them. The op `bind_size`
// names such a data size, and begins a stage, which lasts to the end of its block:
//
//   kernel 0: count the true elements into b1
//   stage:
//     bind #0 = b1                  the host reads b1, and allocates the buffers whose sizes mention #0
//   kernel 1: fill b2: i32[#0]

const isStage = (step: ProgramStep): step is StageStep => !isKernel(step) && step.control === "stage";

/** The stages whose buffers exist at some point of a program, the earliest first. */
export type OpenStages = readonly StageStep[];

/** Returns the stages whose buffers are allocated when `stage` begins: its chain of `exit` stages, and then itself. */
export const stagesOpenedBy = (stage: StageStep): OpenStages => [
  ...(stage.exit ? stagesOpenedBy(stage.exit) : []),
  stage,
];

/** Returns the stages of `steps`, including those in loops and branches, in program order. */
export const stagesOf = (steps: readonly ProgramStep[]): StageStep[] =>
  steps.flatMap((step) => (isStage(step) ? step : blocksOf(step).flatMap(stagesOf)));

/** Maps each kernel of `steps` to the latest stage that has begun when it runs. */
export function stagesOfKernels(steps: readonly ProgramStep[]): Map<Kernel, StageStep> {
  const found = new Map<Kernel, StageStep>();
  const visit = (block: readonly ProgramStep[], outer?: StageStep): void => {
    let stage = outer;
    for (const step of block) {
      if (isStage(step)) stage = step;
      else if (isKernel(step) && stage) found.set(step, stage);
      for (const inner of blocksOf(step)) visit(inner, stage);
    }
  };
  visit(steps);
  return found;
}

/** Whether `stage` is the point at which `size` can first be computed. */
export function becomesKnownAt({ sizes, known }: StageStep, size: Size): boolean {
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

/** Returns the data sizes in `dims`, and the float formulas over them. Both are passed to kernels as named sizes are. */
export function dataSymbolsOf(dims: readonly Dim[]): Size[] {
  const symbols = [...dims.flatMap(dataSizesOf), ...dims.flatMap(formulasOf).filter(isDataFormula)];
  return [...new Map(symbols.map((symbol) => [String(symbol), symbol])).values()];
}

/**
 * Throws if a printed value has a size that a loop binds. The log is read after the call, when only the last value of
 * that size is known.
 */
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

/** Returns the part of a stage's manifest that all targets share. `wordOf` returns where the host finds a size's value. */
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
    counts: manifest.counts?.filter(({ size }) => becomesKnownAt(stage, size)),
  };
}
