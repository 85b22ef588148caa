import { dataSizesOf, dependsOnData } from "../../ir/data-sizes.ts";
import { type Dim, estimateDim, maxDim, mulDims, provablyAtMost } from "../../ir/dim.ts";
import { fail } from "../../ir/location.ts";
import { addTo, getOrCompute } from "../../ir/maps.ts";
import type { Buffer } from "../../loops/expr.ts";
import type { TargetLimits } from "../../target.ts";
import { type BufferLocation, isKernel, mapBlocks, type Program, type ProgramStep, type StageStep } from "../kernel.ts";
import { endOf, Liveness, type LiveRange } from "./liveness.ts";

// The buffer plan gives every buffer a place in memory, much as a register allocator would. It first coalesces copies,
// which is what makes updates run in place:
//
//   b1 = copy b0              b0 is dead after the copy, so b1 takes its memory
//   b1[i] = x           ->    b0[i] = x
//
// Then outputs take the memory of donated inputs in the same way. Last, a linear scan assigns the temporaries to slots.

/** Allocates slots for the temporaries of one stage. A released slot is reused for the next temporary of a similar size. */
class SlotAllocator {
  /** The size of every slot, in bytes. The allocators of all stages share this list. */
  readonly sizes: Dim[];
  /** The free slots, by size. */
  readonly #free = new Map<Dim, number[]>();

  constructor(sizes: Dim[]) {
    this.sizes = sizes;
  }

  allocate(bytes: Dim): number {
    const size = this.#free.has(bytes) ? bytes : this.#nearestFree(bytes);
    if (size === undefined) return this.sizes.push(bytes) - 1;
    const free = this.#free.get(size) as number[];
    const slot = free.shift() as number;
    if (free.length === 0) this.#free.delete(size);
    this.sizes[slot] = maxDim(size, bytes);
    return slot;
  }

  /** Returns the size of the smallest free slot that is large enough, or else of the largest that can grow to fit. */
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

/** Drops each copy whose source is a temporary that is dead afterwards, and gives both buffers the same memory. */
function coalesceCopies(liveness: Liveness): void {
  for (const use of liveness.uses) {
    if (!use.copy) continue;
    const from = liveness.rangeOf(use.copy.from);
    const to = liveness.rangeOf(use.copy.to);
    const isLocal = from.uses[0].position >= use.blockStart && !from.location;
    const initialCopies = from !== to && isLocal && from.uses.at(-1) === use && liveness.copiesIfInPlace(from, to, use);
    if (!initialCopies) continue;
    liveness.drop([...initialCopies, use]);
    liveness.merge(from, to);
  }
}

/** Says which outputs may reuse the memory of which donated inputs. */
export interface Donations {
  readonly outputs: readonly Buffer[];
  allows(input: Buffer, output: Buffer): boolean;
}

/** Finds each output that begins as a copy of a donated input which is dead afterwards, and maps it to that input. */
function reuseDonatedInputs(liveness: Liveness, { outputs, allows }: Donations): Map<Buffer, Buffer> {
  const reused = new Map<Buffer, Buffer>();
  const taken = new Set<Buffer>();
  for (const output of outputs) {
    const value = liveness.rangeOf(output);
    for (const { copy } of value.uses) {
      if (!copy || reused.has(output) || taken.has(copy.from) || !allows(copy.from, output)) continue;
      const initialCopies = liveness.copiesIfInPlace(value, liveness.rangeOf(copy.from), {
        position: Infinity,
        depth: 0,
      });
      if (!initialCopies?.length) continue;
      liveness.drop(initialCopies);
      reused.set(output, copy.from);
      taken.add(copy.from);
    }
  }
  return reused;
}

function withoutKernels(steps: readonly ProgramStep[], dropped: Liveness["dropped"]): ProgramStep[] {
  return steps
    .filter((step) => !(isKernel(step) && dropped.has(step)))
    .map((step) => mapBlocks(step, (block) => withoutKernels(block, dropped)));
}

export interface BufferPlan extends Pick<Program, "steps" | "locations" | "slots" | "allocatedBy"> {
  /** For each output that is computed in place, the donated input whose memory it takes. */
  readonly reused: ReadonlyMap<Buffer, Buffer>;
}

/** For each buffer whose size depends on data, the latest stage that is open at all of its uses. */
function allocatingStages(liveness: Liveness): Map<Buffer, StageStep> {
  const allocatedBy = new Map<Buffer, StageStep>();
  if (liveness.uses.every(({ stages }) => stages.length === 0) && liveness.stages.length === 0) return allocatedBy;
  for (const { buffers, uses, location } of new Set(liveness.ranges.values())) {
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

/** Gives every buffer a location. `fixed` has those of inputs, outputs and constants, and the other buffers get slots. */
export function planBuffers(
  steps: readonly ProgramStep[],
  fixed: ReadonlyMap<Buffer, BufferLocation>,
  limits: TargetLimits,
  donations: Donations,
): BufferPlan {
  const liveness = new Liveness(steps, fixed);
  coalesceCopies(liveness);
  const reused = reuseDonatedInputs(liveness, donations);

  const locations = new Map(fixed);
  const starting = liveness.uses.map((): LiveRange[] => []);
  const ending = liveness.uses.map((): LiveRange[] => []);
  for (const range of new Set(liveness.ranges.values())) {
    const { location } = range;
    if (location) for (const buffer of range.buffers) locations.set(buffer, location);
    if (location || range.uses.length === 0) continue;
    starting[range.uses[0].position].push(range);
    ending[endOf(range)].push(range);
  }

  const allocatedBy = allocatingStages(liveness);
  const sizes: Dim[] = [];
  const byStage = new Map<StageStep | undefined, SlotAllocator>();
  const slotsFor = ([buffer]: readonly Buffer[]): SlotAllocator =>
    getOrCompute(byStage, allocatedBy.get(buffer), () => new SlotAllocator(sizes));
  for (const { position } of liveness.uses) {
    for (const { buffers } of starting[position]) {
      const index = slotsFor(buffers).allocate(mulDims(buffers[0].size, limits.elementBytes(buffers[0].dtype)));
      for (const buffer of buffers) locations.set(buffer, { kind: "slot", index });
    }
    for (const { buffers } of ending[position])
      slotsFor(buffers).release((locations.get(buffers[0]) as { index: number }).index);
  }
  return { steps: withoutKernels(steps, liveness.dropped), locations, slots: sizes, allocatedBy, reused };
}
