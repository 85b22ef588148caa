// Runs the kernels of a bundle (`kernels/fusion/bundles.ts`) in as few dispatches as possible, because a dispatch
// takes longer than a small kernel runs. Each kernel is scheduled by one of the other families.
//
//   side by side:   if group < groups of part 0:  part 0                         side-by-side.ts
//                   else if …:                    part 1
//
//   by row:         each workgroup computes its row of the prologue into workgroup memory       by-row.ts
//                   barrier
//                   the parts, side by side, for that row alone
//
// The prologue is the map or reduction whose rows the products read, such as a norm. "By row" wins for a few rows,
// where repeating the prologue in every workgroup costs less than a dispatch. For many rows, the prologue is a
// dispatch of its own.

import { addDims } from "../../ir/dim.ts";
import { type BundleKernel, type Kernel, membersOf, type ProductKernel, type Program } from "../../kernels/kernel.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import { candidatesOf, chooseSchedule, costsAt, type ScheduleCandidate } from "../../kernels/scheduling.ts";
import type { TargetInfo } from "../../target.ts";
import type { DispatchPlan, WgslFamily } from "../family.ts";
import { planByRow, type RowForm, rowFormOf } from "./by-row.ts";
import { fitsOneDispatch, planSideBySide } from "./side-by-side.ts";

// A dispatch takes some tens of microseconds in a browser, in which a GPU reads about this many elements.
const DISPATCH_COST = 2 ** 21;

// What a workgroup pays for an element of its row, whose operands other workgroups have brought into the cache.
const PROLOGUE_COST = 1;

interface Scheduled extends ScheduleCandidate<WgslFamily> {
  readonly kernel: Kernel;
}

interface BundleSchedule {
  readonly prologue?: Scheduled;
  readonly parts: readonly Scheduled[];
  /** Set if each workgroup computes its own row of the prologue. `parts` are then the products of one row. */
  readonly byRow?: {
    readonly form: RowForm;
    /** The workgroups of one row. */
    readonly groups: number;
    /** What runs instead if the parts turn out not to fit one dispatch. */
    readonly otherwise: BundleSchedule;
  };
}

const plansOf = ({ family, schedule, kernel }: Scheduled, target: TargetInfo): DispatchPlan[] =>
  family.emit(schedule, kernel, target);

/** Whether each part is one dispatch, and all have as many threads. */
const canShareDispatch = (plans: readonly DispatchPlan[][]): boolean =>
  plans.every((own) => own.length === 1 && own[0].threads === plans[0][0].threads);

/**
 * The dispatches of a schedule. Parts that differ in their threads, or need too much workgroup memory together, get
 * one each.
 */
function emit({ prologue, parts, byRow }: BundleSchedule, bundle: BundleKernel, target: TargetInfo): DispatchPlan[] {
  const plans = parts.map((part) => plansOf(part, target));
  let joined = canShareDispatch(plans)
    ? planSideBySide(plans.map(([plan], i) => ({ plan, k: parts[i].kernel.builder })))
    : undefined;
  if (joined && byRow) joined = planByRow(byRow.form, joined);
  if (joined && !fitsOneDispatch(joined, bundle, target)) joined = undefined;
  if (byRow) return joined ? [joined] : emit(byRow.otherwise, bundle, target);
  return [...(prologue ? plansOf(prologue, target) : []), ...(joined ? [joined] : plans.flat())];
}

/** Finds the schedules of a bundle's kernels among the other `families`. */
interface Scheduler {
  readonly families: readonly WgslFamily[];
  readonly program: Program;
}

const defaultFor = ({ families, program }: Scheduler, kernel: Kernel): Scheduled => ({
  ...chooseSchedule(families, kernel, program),
  kernel,
});

/**
 * For each candidate of the first kernel, a schedule for every kernel: the candidate at the same position of the same
 * family, or else its default.
 */
function matchingSchedules(scheduler: Scheduler, kernels: readonly Kernel[]): Scheduled[][] {
  const lists = kernels.map((kernel) => candidatesOf(scheduler.families, kernel, scheduler.program));
  const defaults = kernels.map((kernel) => defaultFor(scheduler, kernel));
  return lists[0].map((first) => {
    const ofFamily = lists.map((list) => list.filter(({ family }) => family === first.family));
    const position = ofFamily[0].indexOf(first);
    return defaults.map((fallback, i) => ({ ...fallback, ...ofFamily[i][position] }));
  });
}

/** The schedules in which each workgroup computes its own row. Each falls back on one of `separate`. */
function byRowCandidates(scheduler: Scheduler, form: RowForm, separate: readonly BundleSchedule[]): BundleSchedule[] {
  return matchingSchedules(scheduler, form.products).flatMap((parts) => {
    const plans = parts.map((part) => plansOf(part, scheduler.program.target));
    if (!canShareDispatch(plans)) return [];
    const otherwise = separate.find((schedule) => schedule.parts[0].family === parts[0].family) ?? separate[0];
    const groups = plans.map(([plan]) => plan.groups).reduce(addDims);
    // A symbolic count may be 0 in some call, and then no workgroup would be left to store the rows.
    if (typeof groups !== "number") return [];
    return { parts, byRow: { form, groups, otherwise } };
  });
}

function bundleCandidates(scheduler: Scheduler, bundle: BundleKernel): BundleSchedule[] {
  const hasOnlyMaps = bundle.inner.length === 0 && !bundle.prologue;
  if (hasOnlyMaps) return [{ parts: membersOf(bundle).map((part) => defaultFor(scheduler, part)) }];
  const prologue = bundle.prologue && defaultFor(scheduler, bundle.prologue.kernel);
  const separate = matchingSchedules(scheduler, bundle.parts).map((parts) => ({ prologue, parts }));
  if (!bundle.prologue) return separate;
  const form = rowFormOf(bundle.prologue, bundle.parts as ProductKernel[]);
  return [...separate, ...byRowCandidates(scheduler, form, separate)];
}

function bundleCost({ prologue, parts, byRow }: BundleSchedule, sizeOf: SizeEstimate): number {
  const work = costsAt(prologue ? [prologue, ...parts] : parts, sizeOf).reduce((a, b) => a + b);
  if (!byRow) return work + (prologue ? DISPATCH_COST : 0);
  return sizeOf(byRow.form.count) * (work + byRow.groups * byRow.form.length * PROLOGUE_COST);
}

/** The family that runs bundles. It schedules their kernels with the other `families`. */
export const bundleOf = (families: readonly WgslFamily[]): WgslFamily<BundleKernel, BundleSchedule> => ({
  name: "bundle",
  kinds: ["bundle"],
  candidates: (bundle, program) => bundleCandidates({ families, program }, bundle),
  cost: bundleCost,
  threshold: ({ parts: [{ family, schedule }], byRow }) => (byRow ? undefined : family.threshold?.(schedule)),
  emit,
});
