import { dataSizesOf, dependsOnData } from "../../ir/data-sizes.ts";
import { type Dim, estimateDim, maxDim, mulDims, provablyAtMost } from "../../ir/dim.ts";
import { fail } from "../../ir/location.ts";
import { addTo, obtain } from "../../ir/maps.ts";
import type { Buffer } from "../../loops/expr.ts";
import type { TargetLimits } from "../../target.ts";
import {
  type BufferLocation,
  isCondition,
  isKernel,
  type Program,
  type ProgramStep,
  type StageStep,
} from "../kernel.ts";
import { endOf, type Life, Liveness } from "./liveness.ts";

/** The slots of the temporaries of one stage. One that is free again goes to the next temporary that it suits. */
class Slots {
  /** Those of all stages. */
  readonly sizes: Dim[];
  /** By size. */
  readonly #free = new Map<Dim, number[]>();

  constructor(sizes: Dim[]) {
    this.sizes = sizes;
  }

  take(bytes: Dim): number {
    const size = this.#free.has(bytes) ? bytes : this.#nearestFree(bytes);
    if (size === undefined) return this.sizes.push(bytes) - 1;
    const free = this.#free.get(size) as number[];
    const slot = free.shift() as number;
    if (free.length === 0) this.#free.delete(size);
    this.sizes[slot] = maxDim(size, bytes);
    return slot;
  }

  #nearestFree(bytes: Dim): Dim | undefined {
    const waste = (size: Dim): number => Math.abs(estimateDim(size) - estimateDim(bytes));
    const nearest = (sizes: Dim[]): Dim | undefined =>
      sizes.reduce((best, size) => (waste(size) < waste(best) ? size : best), sizes[0]);
    const free = [...this.#free.keys()];
    return (
      nearest(free.filter((size) => provablyAtMost(bytes, size))) ??
      nearest(free.filter((size) => provablyAtMost(size, bytes)))
    );
  }

  release(slot: number): void {
    addTo(this.#free, this.sizes[slot], slot);
  }
}

/** Leaves out each copy of a temporary that is not needed afterwards. This is what makes updates and loop state stay in place. */
function mergeCopies(liveness: Liveness): void {
  for (const use of liveness.uses) {
    if (!use.copy) continue;
    const from = liveness.lifeOf(use.copy.from);
    const to = liveness.lifeOf(use.copy.to);
    const isLocal = from.uses[0].position >= use.blockStart && !from.location;
    const openings = from !== to && isLocal && from.uses.at(-1) === use && liveness.copiesIfInPlace(from, to, use);
    if (!openings) continue;
    liveness.drop([...openings, use]);
    liveness.merge(from, to);
  }
}

/** The outputs, and whether one may take the place of a buffer, which must be a donated input. */
export interface Offers {
  readonly outputs: readonly Buffer[];
  allows(input: Buffer, output: Buffer): boolean;
}

/** For each output that begins as a copy of a donated input which is then done with: that input. */
function acceptOffers(liveness: Liveness, { outputs, allows }: Offers): Map<Buffer, Buffer> {
  const reused = new Map<Buffer, Buffer>();
  const taken = new Set<Buffer>();
  for (const output of outputs) {
    const value = liveness.lifeOf(output);
    for (const { copy } of value.uses) {
      if (!copy || reused.has(output) || taken.has(copy.from) || !allows(copy.from, output)) continue;
      const openings = liveness.copiesIfInPlace(value, liveness.lifeOf(copy.from), { position: Infinity, depth: 0 });
      if (!openings?.length) continue;
      liveness.drop(openings);
      reused.set(output, copy.from);
      taken.add(copy.from);
    }
  }
  return reused;
}

function without(steps: readonly ProgramStep[], dropped: Liveness["dropped"]): ProgramStep[] {
  return steps.flatMap((step): ProgramStep | [] => {
    if (isKernel(step)) return dropped.has(step) ? [] : step;
    if (step.control === "stage") return step;
    if (step.control === "branch")
      return { ...step, branches: step.branches.map((branch) => without(branch, dropped)) };
    const repeats = isCondition(step.repeats)
      ? { ...step.repeats, steps: without(step.repeats.steps, dropped) }
      : step.repeats;
    return { ...step, repeats, body: without(step.body, dropped) };
  });
}

export interface BufferPlan extends Pick<Program, "steps" | "locations" | "slots" | "allocatedBy"> {
  /** For each output that is computed in place, the donated input whose memory it takes. */
  readonly reused: ReadonlyMap<Buffer, Buffer>;
}

/** For each buffer whose size depends on data, the latest stage that is open at all of its uses. */
function allocatingStages(liveness: Liveness): Map<Buffer, StageStep> {
  const allocatedBy = new Map<Buffer, StageStep>();
  if (liveness.uses.every(({ stages }) => stages.length === 0) && liveness.stages.length === 0) return allocatedBy;
  for (const { buffers, uses, location } of new Set(liveness.lives.values())) {
    if (uses.length === 0 || !dependsOnData(buffers[0].size)) continue;
    const [first, ...others] = new Set([...uses.map(({ stages }) => stages), ...(location ? [liveness.stages] : [])]);
    const stage = first.findLast((open) => others.every((stages) => stages.includes(open)));
    if (!stage || !dataSizesOf(buffers[0].size).every((name) => stage.known.has(name))) {
      fail(
        "invalid-ir",
        `A branch writes a result of ${buffers[0].size} elements before it has bound all of its sizes.`,
      );
    }
    for (const buffer of buffers) allocatedBy.set(buffer, stage);
  }
  return allocatedBy;
}

/** Gives every buffer that is not in `fixed` a slot, from liveness. */
export function planBuffers(
  steps: readonly ProgramStep[],
  fixed: ReadonlyMap<Buffer, BufferLocation>,
  limits: TargetLimits,
  offers: Offers,
): BufferPlan {
  const liveness = new Liveness(steps, fixed);
  mergeCopies(liveness);
  const reused = acceptOffers(liveness, offers);

  const locations = new Map(fixed);
  const [starting, ending] = [0, 1].map(() => liveness.uses.map((): Life[] => []));
  for (const life of new Set(liveness.lives.values())) {
    const { location } = life;
    if (location) for (const buffer of life.buffers) locations.set(buffer, location);
    if (location || life.uses.length === 0) continue;
    starting[life.uses[0].position].push(life);
    ending[endOf(life)].push(life);
  }

  const allocatedBy = allocatingStages(liveness);
  const sizes: Dim[] = [];
  const byStage = new Map<StageStep | undefined, Slots>();
  const slotsFor = ([buffer]: readonly Buffer[]): Slots =>
    obtain(byStage, allocatedBy.get(buffer), () => new Slots(sizes));
  for (const { position } of liveness.uses) {
    for (const { buffers } of starting[position]) {
      const index = slotsFor(buffers).take(mulDims(buffers[0].size, limits.elementBytes(buffers[0].dtype)));
      for (const buffer of buffers) locations.set(buffer, { kind: "slot", index });
    }
    for (const { buffers } of ending[position])
      slotsFor(buffers).release((locations.get(buffers[0]) as { index: number }).index);
  }
  return { steps: without(steps, liveness.dropped), locations, slots: sizes, allocatedBy, reused };
}
