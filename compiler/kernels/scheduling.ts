import { type Dim, estimateDim, substituteDim, symbolsOf } from "../ir/dim.ts";
import type { Kernel, Program } from "./kernel.ts";

// A kernel says what is computed, and a schedule says how: the order of the loops, their tiles, what goes in vectors.
// Each target has a list of families of schedules. Every family offers its candidates, and the cheapest is taken.

/** The number that a cost model takes a size to be. */
export type SizeEstimate = (size: Dim) => number;

/** Below `least`, `size` is too small for a schedule to pay for its set-up. The result would still be right. */
export interface Threshold {
  readonly size: Dim;
  readonly least: number;
}

/** Schedules of type `S` for kernels of type `K`. A target adds `emit`, in the terms of its own code generator. */
export interface ScheduleFamily<K extends Kernel = Kernel, S = unknown> {
  readonly name: string;
  /** The kinds of kernel that `candidates` is asked about. */
  readonly kinds: readonly K["kind"][];
  /** Plain data for each way in which the family can run `kernel` on the target of `program`. Each must be right at any size. */
  candidates(kernel: K, program: Program): S[];
  /** A rough time, in a unit that all the families of a target share. */
  cost(schedule: S, sizeOf: SizeEstimate): number;
  /** A threshold that is worth testing at each call, if its size is symbolic. */
  threshold?(schedule: S): Threshold | undefined;
}

export interface Candidate<F extends ScheduleFamily> {
  readonly family: F;
  readonly schedule: unknown;
}

/** The schedule of a kernel. A call whose sizes are below the threshold of the `fallback` takes that one instead. */
export interface Choice<F extends ScheduleFamily> extends Candidate<F> {
  readonly fallback?: Candidate<F> & Threshold;
}

/** A switch for the test suite: `pick` takes the place of the cost models, unless it gives nothing. */
export const scheduleSettings: {
  pick?: <F extends ScheduleFamily>(candidates: readonly Candidate<F>[]) => Candidate<F> | undefined;
} = {};

export function candidatesOf<F extends ScheduleFamily>(
  families: readonly F[],
  kernel: Kernel,
  program: Program,
): Candidate<F>[] {
  return families
    .filter(({ kinds }) => kinds.includes(kernel.kind))
    .flatMap((family) => family.candidates(kernel, program).map((schedule) => ({ family, schedule })));
}

/** The cost of each candidate, which is infinite below its threshold. */
export function costsAt(candidates: readonly Candidate<ScheduleFamily>[], sizeOf: SizeEstimate): number[] {
  return candidates.map(({ family, schedule }) => {
    const threshold = family.threshold?.(schedule);
    return threshold && sizeOf(threshold.size) < threshold.least ? Infinity : family.cost(schedule, sizeOf);
  });
}

/** The first of those that cost least. */
function cheapest<F extends ScheduleFamily>(candidates: readonly Candidate<F>[], sizeOf: SizeEstimate): Candidate<F> {
  const costs = costsAt(candidates, sizeOf);
  return candidates[costs.reduce((best, cost, i) => (cost < costs[best] ? i : best), 0)];
}

/** A symbolic size is never taken to be empty, which would make all candidates cost the same. */
const estimateTypical: SizeEstimate = (size) => (typeof size === "number" ? size : Math.max(estimateDim(size), 1));

/** Takes each named size to be what `valueFor` gives, or else to be typical. */
export const estimateWith =
  (valueFor: (name: string) => number | undefined): SizeEstimate =>
  (size) =>
    typeof size === "number" ? size : Math.max(estimateDim(substituteDim(size, valueFor)), 1);

/** Takes each named size in `small` to be 1, and any other to be typical. */
function estimateWithSmall(small: Dim): SizeEstimate {
  const names = symbolsOf(small);
  return (size) => estimateTypical(substituteDim(size, (name) => (names.includes(name) ? 1 : undefined)));
}

/**
 * The cheapest schedule of `kernel` at typical sizes. If a call can fall below its threshold, as one token does where five
 * hundred do not, the cheapest at that small size is kept too.
 */
export function chooseSchedule<F extends ScheduleFamily>(
  families: readonly F[],
  kernel: Kernel,
  program: Program,
): Choice<F> {
  const candidates = candidatesOf(families, kernel, program);
  const picked = scheduleSettings.pick?.(candidates);
  if (picked) return picked;
  const best = cheapest(candidates, estimateTypical);
  const threshold = best.family.threshold?.(best.schedule);
  if (!threshold) return best;
  const small = estimateWithSmall(threshold.size);
  if (small(threshold.size) >= threshold.least) return best;
  return { ...best, fallback: { ...cheapest(candidates, small), ...threshold } };
}
