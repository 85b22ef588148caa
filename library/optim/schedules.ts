import { fail } from "../../compiler/ir/location.ts";
import {
  checkFlag,
  checkFunction,
  checkInteger,
  checkList,
  checkOptions,
  describe,
  isPlainObject,
} from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { maximum, minimum, power } from "../np/elementwise/arithmetic.ts";
import { where } from "../np/elementwise/choice.ts";
import { checkScalar, checkScalars, difference, type Scalar, type Schedule } from "./scalars.ts";

// Learning rate schedules. Their values may be traced, but numbers of steps must be plain integers.

/** A schedule that returns a float32 tensor, for one count or for a tensor of them. */
export type TensorSchedule = (count: TensorLike) => Tensor;

export interface TransitionOptions {
  /** The number of steps to stay at the first value; 0 by default. */
  readonly transitionBegin?: number;
}

export interface ExponentialDecayOptions extends TransitionOptions {
  /** Whether to decay in jumps, one every `transitionSteps`. */
  readonly staircase?: boolean;
  /** The value at which the decay stops. */
  readonly endValue?: Scalar | null;
}

const toFloat32 = (x: TensorLike): Tensor => toTensor("A schedule", x, "float32");
const raised = (x: Tensor, exponent: Scalar): Tensor => (exponent === 1 ? x : x.pow(exponent));

/** Returns a schedule that is always `value`. */
export function constantSchedule(value: Scalar): TensorSchedule {
  checkScalar("optim.constantSchedule", "value", value);
  return () => toFloat32(value);
}

function polynomial(
  caller: string,
  [initValue, endValue]: Scalar[],
  exponent: Scalar,
  steps: number,
  options?: TransitionOptions,
): TensorSchedule {
  const { transitionBegin = 0 } = checkOptions(caller, options, ["transitionBegin"]);
  checkScalars(caller, { initValue, endValue, power: exponent });
  const begin = Math.max(checkInteger(caller, "transitionBegin", transitionBegin), 0);
  if (checkInteger(caller, "number of steps", steps) <= 0) return constantSchedule(initValue);
  return (count) => {
    const remaining = toFloat32(1).sub(toFloat32(count).sub(begin).clip(0, steps).div(steps));
    return raised(remaining, exponent).mul(difference(initValue, endValue)).add(endValue);
  };
}

/** Returns a schedule from `initValue` to `endValue` along a polynomial of degree `power`. */
export const polynomialSchedule = (
  initValue: Scalar,
  endValue: Scalar,
  power: Scalar,
  transitionSteps: number,
  options?: TransitionOptions,
): TensorSchedule => polynomial("optim.polynomialSchedule", [initValue, endValue], power, transitionSteps, options);

/** Returns a schedule from `initValue` to `endValue` in a straight line. */
export const linearSchedule = (
  initValue: Scalar,
  endValue: Scalar,
  transitionSteps: number,
  options?: TransitionOptions,
): TensorSchedule => polynomial("optim.linearSchedule", [initValue, endValue], 1, transitionSteps, options);

/** Returns the schedule `initValue * decayRate ** (count / transitionSteps)`. */
export function exponentialDecay(
  initValue: Scalar,
  transitionSteps: number,
  decayRate: Scalar,
  options?: ExponentialDecayOptions,
): TensorSchedule {
  const caller = "optim.exponentialDecay";
  const {
    transitionBegin = 0,
    staircase = false,
    endValue = null,
  } = checkOptions(caller, options, ["transitionBegin", "staircase", "endValue"]);
  checkScalars(caller, { initValue, decayRate, endValue: endValue ?? 0 });
  checkFlag(caller, "staircase", staircase);
  const begin = Math.max(checkInteger(caller, "transitionBegin", transitionBegin), 0);
  if (checkInteger(caller, "transitionSteps", transitionSteps) <= 0 || decayRate === 0)
    return constantSchedule(initValue);
  return (count) => {
    const elapsed = maximum(toFloat32(count).sub(begin), 0);
    // Adding half a step keeps an inexact division from falling just short of a whole number.
    const periods = staircase ? elapsed.floor().add(0.5).div(transitionSteps).floor() : elapsed.div(transitionSteps);
    const value = power(decayRate, periods).mul(initValue);
    if (endValue === null) return value;
    return where(toFloat32(decayRate).less(1), maximum(value, endValue), minimum(value, endValue));
  };
}

/** Half a cosine wave, from 1 down to 0. */
function halfCosine(caller: string, steps: number, exponent: Scalar): TensorSchedule {
  checkScalar(caller, "exponent", exponent);
  if (steps <= 0)
    fail("invalid-argument", `${caller} needs some steps to decay over, but its decaySteps leave ${steps}.`);
  return (count) => {
    const cosine = minimum(toFloat32(count), steps)
      .mul(Math.PI / steps)
      .cos();
    return raised(cosine.add(1).mul(0.5), exponent);
  };
}

/** Returns a schedule from `initValue` to `alpha * initValue` along half a cosine wave. */
export function cosineDecaySchedule(
  initValue: Scalar,
  decaySteps: number,
  options?: { readonly alpha?: Scalar; readonly exponent?: Scalar },
): TensorSchedule {
  const caller = "optim.cosineDecaySchedule";
  const { alpha = 0, exponent = 1 } = checkOptions(caller, options, ["alpha", "exponent"]);
  checkScalars(caller, { initValue, alpha });
  const wave = halfCosine(caller, checkInteger(caller, "decaySteps", decaySteps), exponent);
  return (count) => wave(count).mul(difference(1, alpha)).add(alpha).mul(initValue);
}

/**
 * Returns a schedule that rises linearly to `peakValue`, then follows half a cosine wave to `endValue`. `decaySteps`
 * includes the warm-up.
 */
export function warmupCosineDecaySchedule(
  initValue: Scalar,
  peakValue: Scalar,
  warmupSteps: number,
  decaySteps: number,
  options?: { readonly endValue?: Scalar; readonly exponent?: Scalar },
): TensorSchedule {
  const caller = "optim.warmupCosineDecaySchedule";
  const { endValue = 0, exponent = 1 } = checkOptions(caller, options, ["endValue", "exponent"]);
  checkScalars(caller, { peakValue, endValue });
  const warmup = polynomial(caller, [initValue, peakValue], 1, warmupSteps);
  const wave = halfCosine(caller, checkInteger(caller, "decaySteps", decaySteps) - warmupSteps, exponent);
  const decay: Schedule = (count) => wave(count).mul(difference(peakValue, endValue)).add(endValue);
  return joinSchedules([warmup, decay], [warmupSteps]);
}

/** Returns a schedule that rises linearly to `peakValue`, and stays there. */
export const warmupConstantSchedule = (initValue: Scalar, peakValue: Scalar, warmupSteps: number): TensorSchedule =>
  polynomial("optim.warmupConstantSchedule", [initValue, peakValue], 1, warmupSteps);

/** Returns a schedule that rises linearly to `peakValue`, then follows an `exponentialDecay`. */
export function warmupExponentialDecaySchedule(
  initValue: Scalar,
  peakValue: Scalar,
  warmupSteps: number,
  transitionSteps: number,
  decayRate: Scalar,
  options?: ExponentialDecayOptions,
): TensorSchedule {
  const warmup = polynomial("optim.warmupExponentialDecaySchedule", [initValue, peakValue], 1, warmupSteps);
  return joinSchedules([warmup, exponentialDecay(peakValue, transitionSteps, decayRate, options)], [warmupSteps]);
}

/**
 * Returns a schedule that starts at `initValue`, and is multiplied by each scale from its step on:
 * `{ boundariesAndScales: { 1000: 0.1 } }`.
 */
export function piecewiseConstantSchedule(
  initValue: Scalar,
  options?: { readonly boundariesAndScales?: Readonly<Record<number, Scalar>> },
): TensorSchedule {
  const caller = "optim.piecewiseConstantSchedule";
  const { boundariesAndScales = {} } = checkOptions(caller, options, ["boundariesAndScales"]);
  checkScalar(caller, "initValue", initValue);
  if (!isPlainObject(boundariesAndScales)) {
    fail(
      "invalid-option",
      `The boundariesAndScales of ${caller} must be an object, but got ${describe(boundariesAndScales)}.`,
    );
  }
  const jumps = Object.entries(boundariesAndScales).map(([step, scale]) => ({
    step: checkInteger(caller, "boundary", Number(step)),
    scale: checkScalar(caller, "scale", scale),
  }));
  return (count) =>
    jumps.reduce(
      (value, { step, scale }) => where(toFloat32(count).less(step), value, value.mul(scale)),
      toFloat32(initValue),
    );
}

/** Joins schedules. Each takes over at its boundary, and counts its steps from there. */
export function joinSchedules(schedules: readonly Schedule[], boundaries: readonly number[]): TensorSchedule {
  const caller = "optim.joinSchedules";
  const starts = checkList(caller, "boundaries", boundaries).map((step) => checkInteger(caller, "boundary", step));
  const [first, ...later] = checkList(caller, "schedules", schedules, starts.length + 1) as Schedule[];
  for (const schedule of schedules) checkFunction(caller, schedule);
  return (given) => {
    const count = toFloat32(given);
    return later.reduce(
      (value, next, i) => where(count.less(starts[i]), value, next(count.sub(starts[i]))),
      toFloat32(first(count)),
    );
  };
}
