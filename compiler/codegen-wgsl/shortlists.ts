import { SIZE_LEVELS, SPLITTING_SYMBOLS } from "../../runtime/gpu/manifest.ts";
import { dependsOnData } from "../ir/data-sizes.ts";
import { type Dim, productOf, symbolsOf } from "../ir/dim.ts";
import { buffersRead, type Kernel, type Program } from "../kernels/kernel.ts";
import {
  candidatesOf,
  costsAt,
  estimateWith,
  type ScheduleCandidate,
  type SizeEstimate,
  scheduleSettings,
} from "../kernels/scheduling.ts";
import { WGSL_FAMILIES } from "./families.ts";
import type { WgslFamily } from "./family.ts";

// Picks the schedules of a kernel that a module carries, for the runtime to choose among.

/**
 * How many schedules a kernel gets:
 *
 *  - `fixed`: one.
 *  - `by-size`: the cheapest for each range of its sizes.
 *  - `timed`: those, and some alternatives to time on the device.
 *  - `compact`: like `timed`, with fewer alternatives for a kernel of named sizes. It is for modules that are downloaded.
 */
export type SchedulePolicy = "fixed" | "by-size" | "timed" | "compact";

export const isTimed = (policy: SchedulePolicy): boolean => policy === "timed" || policy === "compact";

// A kernel is heavy with this many terms when its named sizes are 1, or when they are typical.
const HEAVY_TERMS = { smallest: 2 ** 19, typical: 2 ** 26 };
const SHORTLIST_LENGTH = 3;
// Timing a candidate that costs over `max` times the default would only stall the GPU. A kernel of `fewTerms` is
// short under any schedule.
const COST_RATIO = { max: 10, fewTerms: 2 ** 24 };

export interface Shortlists {
  /** The first is the default at typical sizes. */
  readonly candidates: readonly ScheduleCandidate<WgslFamily>[];
  /** As in `ScheduleChoice`. */
  readonly symbols: readonly string[];
  readonly shortlists: readonly (readonly number[])[];
  /** Set if the candidates are to be timed. */
  readonly terms: Dim | undefined;
}

const extentsOf = ({ outer, inner }: Kernel): Dim[] => [...outer, ...inner].map(({ extent }) => extent);

const termsOf = (kernel: Kernel, sizeOf: SizeEstimate): number =>
  extentsOf(kernel).reduce<number>((terms, extent) => terms * sizeOf(extent), 1);

export function isHeavy(kernel: Kernel): boolean {
  if (kernel.inner.length === 0) return false;
  const termsAt = (value?: number): number =>
    termsOf(
      kernel,
      estimateWith(() => value),
    );
  return termsAt(1) >= HEAVY_TERMS.smallest || termsAt() >= HEAVY_TERMS.typical;
}

/** Candidates are timed on zeros. An attention that reads its lengths or positions would then skip most keys. */
const mayReadLengths = (kernel: Kernel, { locations }: Program): boolean =>
  kernel.kind === "attention" &&
  buffersRead(kernel).some(
    (buffer) => (buffer.dtype === "int32" || buffer.dtype === "int64") && locations.get(buffer)?.kind !== "constant",
  );

/**
 * Each combination of levels of `symbols`, with the last symbol changing fastest. The last has all at typical values.
 */
function levelGrid(symbols: readonly string[]): Map<string, number | undefined>[] {
  return symbols.reduce(
    (points, symbol) =>
      points.flatMap((point) => SIZE_LEVELS.map(({ example }) => new Map(point).set(symbol, example))),
    [new Map<string, number | undefined>()],
  );
}

/** The positions of the costs that are within `ratio` of the least, cheapest first. */
function rank(costs: readonly number[], ratio: number): number[] {
  const [best, ...others] = [...costs.keys()].sort((a, b) => costs[a] - costs[b] || a - b);
  return [best, ...others.filter((i) => Number.isFinite(costs[i]) && costs[i] <= ratio * costs[best])];
}

/** Returns nothing if one schedule serves every call of `kernel`. */
export function shortlistsOf(kernel: Kernel, program: Program, policy: SchedulePolicy): Shortlists | undefined {
  const extents = extentsOf(kernel);
  if (policy === "fixed" || kernel.inner.length === 0 || extents.some(dependsOnData)) return undefined;
  const symbols = [...new Set(extents.flatMap(symbolsOf))];
  const timed = isTimed(policy) && isHeavy(kernel) && !mayReadLengths(kernel, program);
  if (scheduleSettings.pick || (symbols.length === 0 && !timed)) return undefined;

  const all = candidatesOf(WGSL_FAMILIES, kernel, program);
  const rankings = levelGrid(symbols.slice(0, SPLITTING_SYMBOLS)).map((point) => {
    const sizeOf = estimateWith((name) => point.get(name));
    const isShort = symbols.every((name) => point.get(name)) && termsOf(kernel, sizeOf) <= COST_RATIO.fewTerms;
    return rank(costsAt(all, sizeOf), isShort ? Infinity : COST_RATIO.max);
  });
  const typical = rankings[rankings.length - 1];
  // Alternatives are taken only for the smallest sizes and for typical ones, so that the module stays small.
  const alternativeCount = policy === "compact" && symbols.length > 0 ? SHORTLIST_LENGTH - 1 : SHORTLIST_LENGTH;
  const alternatives = timed ? [typical, rankings[0]].flatMap((ranking) => ranking.slice(0, alternativeCount)) : [];
  const kept = [...new Set([typical[0], ...rankings.map(([best]) => best), ...alternatives])];
  if (kept.length === 1) return undefined;
  return {
    candidates: kept.map((i) => all[i]),
    symbols,
    shortlists: rankings.map((ranking) =>
      ranking
        .filter((i) => kept.includes(i))
        .slice(0, timed ? SHORTLIST_LENGTH : 1)
        .map((i) => kept.indexOf(i)),
    ),
    terms: timed ? productOf(extents) : undefined,
  };
}
