import { type Dim, estimateDim, substituteDim, symbolsOf } from "../ir/dim.ts";
import type { Kernel, Program } from "./kernel.ts";

// A kernel says what is computed, and a schedule says how: the order of the loops, their tiles, what goes in vectors.
// Each target has a list of families of schedules. Every family offers its candidates, and the cheapest is taken.

/** Returns the number that a cost model should assume for a size, which may be symbolic. */
export type SizeEstimate = (size: Dim) => number;

/** Below `least`, `size` is too small for a schedule to pay for its set-up. The result would still be right. */
export interface Threshold {
  readonly size: Dim;
  readonly least: number;
}

/** A family of schedules of type `S`, for kernels of type `K`. Each target extends this with its own `emit`. */
export interface ScheduleFamily<K extends Kernel = Kernel, S = unknown> {
  readonly name: string;
  /** The kinds of kernel that `candidates` is asked about. */
  readonly kinds: readonly K["kind"][];
  /** Returns the schedules that the family offers for `kernel`, as plain data. Each must give right results at any size. */
  candidates(kernel: K, program: Program): S[];
  /** A rough time, in a unit that all the families of a target share. */
  cost(schedule: S, sizeOf: SizeEstimate): number;
  /** A threshold that is worth testing at each call, if its size is symbolic. */
  threshold?(schedule: S): Threshold | undefined;
}

export interface ScheduleCandidate<F extends ScheduleFamily> {
  readonly family: F;
  readonly schedule: unknown;
}

/** The schedule of a kernel. A call whose sizes are below the threshold of the `fallback` takes that one instead. */
export interface ChosenSchedule<F extends ScheduleFamily> extends ScheduleCandidate<F> {
  readonly fallback?: ScheduleCandidate<F> & Threshold;
}

/** For tests: `pick` overrides the cost models, unless it returns `undefined`. */
export const scheduleSettings: {
  pick?: <F extends ScheduleFamily>(candidates: readonly ScheduleCandidate<F>[]) => ScheduleCandidate<F> | undefined;
} = {};

export function candidatesOf<F extends ScheduleFamily>(
  families: readonly F[],
  kernel: Kernel,
  program: Program,
): ScheduleCandidate<F>[] {
  return families
    .filter(({ kinds }) => kinds.includes(kernel.kind))
    .flatMap((family) => family.candidates(kernel, program).map((schedule) => ({ family, schedule })));
}

/** The cost of each candidate, which is infinite below its threshold. */
export function costsAt(candidates: readonly ScheduleCandidate<ScheduleFamily>[], sizeOf: SizeEstimate): number[] {
  return candidates.map(({ family, schedule }) => {
    const threshold = family.threshold?.(schedule);
    return threshold && sizeOf(threshold.size) < threshold.least ? Infinity : family.cost(schedule, sizeOf);
  });
}

/** Returns the candidate of least cost. The first one wins a tie. */
function cheapest<F extends ScheduleFamily>(
  candidates: readonly ScheduleCandidate<F>[],
  sizeOf: SizeEstimate,
): ScheduleCandidate<F> {
  const costs = costsAt(candidates, sizeOf);
  return candidates[costs.reduce((best, cost, i) => (cost < costs[best] ? i : best), 0)];
}

/** A symbolic size is never taken to be empty, which would make all candidates cost the same. */
const estimateTypical: SizeEstimate = (size) => (typeof size === "number" ? size : Math.max(estimateDim(size), 1));

/** Returns an estimate that uses `valueFor` for named sizes, and a typical size where that returns `undefined`. */
export const estimateWith =
  (valueFor: (name: string) => number | undefined): SizeEstimate =>
  (size) =>
    typeof size === "number" ? size : Math.max(estimateDim(substituteDim(size, valueFor)), 1);

/** Returns an estimate in which the named sizes in `small` are 1, and all others are typical. */
function estimateWithSmall(small: Dim): SizeEstimate {
  const names = symbolsOf(small);
  return (size) => estimateTypical(substituteDim(size, (name) => (names.includes(name) ? 1 : undefined)));
}

/**
 * Returns the cheapest schedule of `kernel` at typical sizes. If a call can fall below that schedule's threshold, the
 * cheapest schedule for the small size is kept as a fallback. A language model needs both: a prompt has hundreds of
 * rows, and a token has one.
 */
export function chooseSchedule<F extends ScheduleFamily>(
  families: readonly F[],
  kernel: Kernel,
  program: Program,
): ChosenSchedule<F> {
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
