import { SUBMIT_WORK } from "../../runtime/gpu/manifest.ts";
import { addDims, type Dim, mulDims } from "../ir/dim.ts";
import { memoized } from "../ir/maps.ts";
import { buffersOf, expressionsOf, type Kernel, membersOf, statementsOf } from "../kernels/kernel.ts";
import { routineLoops, routineTripWork } from "../kernels/time-limit.ts";
import { attentionTerms } from "../kernels/work.ts";
import { extentOf } from "../loops/loops.ts";
import { allStatements } from "../loops/routine.ts";

// A system resets a GPU that spends about two seconds on one submit. So each dispatch carries an estimate of its
// work, and the runtime ends a submit, or divides a dispatch, at `SUBMIT_WORK`. A long loop on one thread runs in
// slices.

/**
 * In arithmetic operations of a busy GPU: an element that comes from memory, a math function, and a step of a lone
 * thread.
 */
const COST = { element: 16, call: 64, serial: 4096 };

/** The steps that one thread may take in a dispatch. */
export const SERIAL_STEPS = SUBMIT_WORK / COST.serial / 2;

/** The trips that it may make. Mesa's software driver silently ends a shader's loops after 65,535. */
export const MAX_TRIPS = 2 ** 15;

/**
 * An upper bound on the steps that the loops of a routine take. All the loops inside another are counted as if they
 * were nested.
 */
function serialSteps(kernel: Kernel): number {
  const loops = routineLoops(statementsOf(kernel));
  const inner = new Set(loops.flatMap((loop) => routineLoops([loop]).slice(1)));
  const stepsOf = (loop: (typeof loops)[number]): number =>
    routineLoops([loop]).reduce(
      (steps, { trips }) => steps * (typeof trips === "number" ? Math.max(trips, 1) : Infinity),
      Math.max(routineTripWork(loop), SERIAL_STEPS / MAX_TRIPS),
    );
  return loops.reduce((sum, loop) => sum + (inner.has(loop) ? 0 : stepsOf(loop)), 0);
}

/** Whether `kernel` is a routine whose loops are not known to end soon. */
export const mayRunLong = (kernel: Kernel): boolean => serialSteps(kernel) > SERIAL_STEPS;

function arithmeticOf(kernel: Kernel): Dim {
  if (kernel.kind === "attention") return mulDims(attentionTerms(kernel), 4);
  if (kernel.kind === "routine" && !kernel.instances) return Math.min(serialSteps(kernel), SERIAL_STEPS) * COST.serial;
  if (kernel.kind === "routine")
    return mulDims(kernel.instances?.count ?? 1, COST.element * allStatements(kernel.statements).length);
  const points = extentOf([...kernel.outer, ...kernel.inner]);
  const each = expressionsOf(kernel).reduce((sum, { op }) => sum + (op === "call" ? COST.call : 1), COST.element);
  return kernel.kind === "product"
    ? addDims(mulDims(points, 2), mulDims(extentOf(kernel.outer), each))
    : mulDims(points, each);
}

/**
 * Roughly the work of `kernel`, in the unit of `SUBMIT_WORK`. A product with one row is bound by reading its matrix.
 */
export const workOf = memoized((kernel: Kernel): Dim => {
  if (kernel.kind === "bundle") return membersOf(kernel).map(workOf).reduce(addDims);
  const read = kernel.kind === "product" ? buffersOf(kernel) : [];
  const elements = read.reduce((sum, { size }) => sum + (typeof size === "number" ? size : 0), 0);
  return addDims(arithmeticOf(kernel), COST.element * elements);
});

/** Whether the `groups` workgroups of a dispatch of `kernel` may have to run a range at a time. */
export function isDivisible(kernel: Kernel, groups: Dim): boolean {
  const work = workOf(kernel);
  return groups !== 1 && (typeof work !== "number" || work > SUBMIT_WORK);
}
