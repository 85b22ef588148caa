import { type Dim, estimateDim, maxDim, mulDims, provablyAtMost } from "../ir/dim.ts";
import type { Buffer } from "../loops/expr.ts";
import { type Home, isCondition, isKernel, type Program, type Step, type TargetLimits } from "./kernel.ts";
import { type Life, Liveness } from "./liveness.ts";

/** The slots of temporaries. One that is free again goes to the next temporary that it suits. */
class Slots {
  readonly sizes: Dim[] = [];
  readonly #free = new Set<number>();

  take(bytes: Dim): number {
    const waste = (slot: number): number => Math.abs(estimateDim(this.sizes[slot]) - estimateDim(bytes));
    const nearest = (slots: number[]): number | undefined => slots.sort((a, b) => waste(a) - waste(b))[0];
    const free = [...this.#free];
    const slot =
      nearest(free.filter((candidate) => provablyAtMost(bytes, this.sizes[candidate]))) ??
      nearest(free.filter((candidate) => provablyAtMost(this.sizes[candidate], bytes))) ??
      this.sizes.length;
    this.sizes[slot] = maxDim(this.sizes[slot] ?? bytes, bytes);
    this.#free.delete(slot);
    return slot;
  }

  release(slot: number): void {
    this.#free.add(slot);
  }
}

/** Leaves out each copy of a temporary that is not needed afterwards. This is what makes updates and loop state stay in place. */
function mergeCopies(liveness: Liveness, fixed: ReadonlyMap<Buffer, Home>): void {
  for (const use of liveness.uses) {
    if (!use.copy) continue;
    const [from, to] = [liveness.lifeOf(use.copy.from), liveness.lifeOf(use.copy.to)];
    const isLocal = from.uses[0].position >= use.blockStart && !from.buffers.some((buffer) => fixed.has(buffer));
    const openings = from !== to && isLocal && from.uses.at(-1) === use && liveness.copiesIfInPlace(from, to, use);
    if (!openings) continue;
    liveness.drop([...openings, use]);
    liveness.merge(from, to);
  }
}

/** An output that may take the place of an input. */
export interface Offer {
  readonly input: Buffer;
  readonly output: Buffer;
}

/** For each output that begins as a copy of a donated input which is then done with: that input. */
function acceptOffers(liveness: Liveness, offers: readonly Offer[]): Map<Buffer, Buffer> {
  const reused = new Map<Buffer, Buffer>();
  for (const { input, output } of offers) {
    const [value, old] = [liveness.lifeOf(output), liveness.lifeOf(input)];
    if (value.uses.length === 0 || reused.has(output) || [...reused.values()].includes(input)) continue;
    const openings = liveness.copiesIfInPlace(value, old, { position: Infinity, depth: 0 });
    if (!openings?.length) continue;
    liveness.drop(openings);
    reused.set(output, input);
  }
  return reused;
}

function without(steps: readonly Step[], dropped: Liveness["dropped"]): Step[] {
  return steps.flatMap((step): Step | [] => {
    if (isKernel(step)) return dropped.has(step) ? [] : step;
    if (step.control === "branch")
      return { ...step, branches: step.branches.map((branch) => without(branch, dropped)) };
    const repeats = isCondition(step.repeats)
      ? { ...step.repeats, steps: without(step.repeats.steps, dropped) }
      : step.repeats;
    return { ...step, repeats, body: without(step.body, dropped) };
  });
}

/** Gives every buffer that is not in `fixed` a slot, from liveness. */
export function planBuffers(
  steps: readonly Step[],
  fixed: ReadonlyMap<Buffer, Home>,
  limits: TargetLimits,
  offers: readonly Offer[],
): Pick<Program, "steps" | "homes" | "slots"> & { reused: Map<Buffer, Buffer> } {
  const liveness = new Liveness(steps);
  mergeCopies(liveness, fixed);
  const reused = acceptOffers(liveness, offers);

  const homes = new Map(fixed);
  const [starting, ending] = [0, 1].map(() => liveness.uses.map((): Life[] => []));
  for (const life of new Set(liveness.lives.values())) {
    const home = life.buffers.map((buffer) => fixed.get(buffer)).find(Boolean);
    if (home) for (const buffer of life.buffers) homes.set(buffer, home);
    if (home || life.uses.length === 0) continue;
    const first = life.uses[0].position;
    let last = life.uses[life.uses.length - 1].position;
    // What a loop reads from outside, it reads again on its next trip.
    for (const [start, end] of liveness.loops) if (first < start && last > start) last = Math.max(last, end);
    starting[first].push(life);
    ending[last].push(life);
  }

  const slots = new Slots();
  for (const { position } of liveness.uses) {
    for (const { buffers } of starting[position]) {
      const index = slots.take(mulDims(buffers[0].size, limits.elementBytes(buffers[0].dtype)));
      for (const buffer of buffers) homes.set(buffer, { kind: "slot", index });
    }
    for (const { buffers } of ending[position]) slots.release((homes.get(buffers[0]) as { index: number }).index);
  }
  return { steps: without(steps, liveness.dropped), homes, slots: slots.sizes, reused };
}
