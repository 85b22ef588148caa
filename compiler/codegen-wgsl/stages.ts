import type { GpuFunctionManifest } from "../../runtime/gpu/manifest.ts";
import type { Size, StagedBuffer } from "../../runtime/manifest.ts";
import { isDataFormula } from "../ir/data-sizes.ts";
import { type Dim, mulDims, toSize } from "../ir/dim.ts";
import { addTo, memoized } from "../ir/maps.ts";
import type { Program, StageStep } from "../kernels/kernel.ts";
import { dataDimsOf, dataSymbolsOf, stageChecks, stagesOf, stagesOpenedBy } from "../kernels/stages.ts";

/** The sizes from data that follow the named ones in the uniform buffer of `program`. */
export const dataSymbolsIn = memoized(({ steps, kernels }: Program): Size[] =>
  stagesOf(steps).length > 0 ? dataSymbolsOf(kernels.flatMap(dataDimsOf)) : [],
);

/**
 * The manifest fields for the stages of `program`, if it has any. The `word` of a buffer is its slot. `parts` has the
 * bytes that each stage needs for the partial sums of split products, which go in the slot after those of the buffer
 * plan.
 */
export function stageFields(program: Program, parts: ReadonlyMap<StageStep, Dim>): Partial<GpuFunctionManifest> {
  const stages = stagesOf(program.steps);
  if (stages.length === 0) return {};
  const buffers = new Map<StageStep, StagedBuffer[]>();
  const seen = new Set<string>();
  for (const [buffer, stage] of program.allocatedBy) {
    const { kind, index } = program.locations.get(buffer) as { kind: string; index: number };
    if (seen.has(`${kind} ${index}`)) continue;
    seen.add(`${kind} ${index}`);
    const bytes =
      kind === "slot" ? program.slots[index] : mulDims(buffer.size, program.target.limits.elementBytes(buffer.dtype));
    addTo(buffers, stage, { word: index, bytes: toSize(bytes), ...(kind === "output" && { output: index }) });
  }
  for (const [stage, bytes] of parts) addTo(buffers, stage, { word: program.slots.length, bytes: toSize(bytes) });
  return {
    counts: program.manifest.counts?.filter(({ size }) => !isDataFormula(size)),
    dataSymbols: dataSymbolsIn(program),
    stages: stages.map((stage) => ({
      ...stageChecks(program, stage, (name) => stage.sizes.indexOf(name)),
      formulas: [],
      buffers: stagesOpenedBy(stage).flatMap((opened) => buffers.get(opened) ?? []),
    })),
  };
}
