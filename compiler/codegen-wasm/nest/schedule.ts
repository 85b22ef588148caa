import { estimateDim } from "../../ir/dim.ts";
import { expressionsOf, indicesOf, type Kernel, reductionsOf } from "../../kernels/kernel.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import { type Expr, isWideType } from "../../loops/expr.ts";
import { type Index, strideOf, type Variable } from "../../loops/index-math.ts";
import { byStride, type Loop, mergeLoops, tripCount } from "../../loops/loops.ts";
import type { Store } from "../../loops/routine.ts";
import { TERM_COST } from "../family.ts";
import { LANES } from "../instructions.ts";
import { vectorSteps } from "../loops.ts";

/** How a kernel runs as plain loops. At most one of the two lists of steps has vectors; they are for its last loop. */
export interface NestSchedule {
  readonly outer: readonly Loop[];
  readonly inner: readonly Loop[];
  readonly outerSteps: readonly number[];
  readonly innerSteps: readonly number[];
  /** The cost of the innermost body for one element, and for one vector if a loop is in lanes. */
  readonly scalarCost: number;
  readonly vectorCost?: number;
  /** What each point costs beside its expressions: the multiply-add of a product. */
  readonly termCost: number;
}

// Costs, in about the time of one vector instruction.
const COST = { call: 25, strided: 5, irregular: 12, acrossLanes: 12, loop: 2 };

// Four vectors at a time hide the latency of an accumulator or a polynomial. A long body hides it by itself.
const partsFor = (cost: number): number => (cost <= 60 ? 4 : cost <= 120 ? 2 : 1);

export const costOf = (expr: Expr): number => (expr.op === "call" ? COST.call : expr.op === "constant" ? 0 : 1);

function accessCost(index: Index, variable: Variable): number {
  const stride = strideOf(index, variable);
  return stride === undefined ? COST.irregular : stride === 0 || stride === 1 ? 1 : COST.strided;
}

/** The cost of the work that is repeated for each step of `variable`: on scalars, or on one vector. */
export function bodyCost(
  expressions: readonly Expr[],
  stores: readonly Store[],
  variable: Variable,
  vector: boolean,
): number {
  const varying = expressions.filter((expr) => expr.variables.has(variable) && expr.op !== "reduce");
  const price = (index: Index): number => (vector ? accessCost(index, variable) : 1);
  const work = varying.reduce((sum, expr) => sum + (expr.op === "load" ? price(expr.index) : costOf(expr)), 0);
  return stores.reduce((sum, { index }) => sum + price(index), work);
}

/** The steps for a loop in lanes, without those that are too large for it. */
export function stepsFor({ extent }: Loop, cost: number): number[] {
  const fitting = typeof extent === "number" ? Math.floor(extent / LANES) : Infinity;
  if (fitting === 0) return [1];
  return vectorSteps(Math.min(partsFor(cost), 2 ** Math.floor(Math.log2(Math.min(fitting, 4)))));
}

/** Whether a store that depends on data can take all lanes of `variable` at once. */
function allowsLanes({ index, condition, combine }: Store, variable: Variable, collides = false): boolean {
  if (condition?.variables.has(variable)) return false;
  return !(combine || collides) || ![undefined, 0].includes(strideOf(index, variable) as number | undefined);
}

/** Whether `kernel` would have to hold values of 64 bits in vectors, were `variable` in lanes. */
export function isWideAlong(kernel: Kernel, variable: Variable): boolean {
  const results = [...kernel.stores.map(({ value }) => value), ...reductionsOf(kernel).map(({ result }) => result)];
  const varying = expressionsOf(kernel).filter((expr) => expr.variables.has(variable));
  return [...results, ...varying].some(({ type }) => isWideType(type));
}

/** Scalar loops, and each loop that can be in lanes, from the innermost out. */
export function nestCandidates(kernel: Kernel): NestSchedule[] {
  const { stores } = kernel;
  const collides = kernel.kind === "scatter";
  const expressions = expressionsOf(kernel);
  const indices = indicesOf(expressions, stores);
  const walked = expressions.find((expr) => expr.op === "load" && kernel.inner.some((v) => expr.variables.has(v)));
  const outer = mergeLoops(collides ? kernel.outer : byStride(kernel.outer, stores[0].index), indices);
  const inner = mergeLoops(byStride(kernel.inner, walked?.op === "load" ? walked.index : undefined), indices);

  const inRow = (expr: Expr): boolean =>
    inner.length === 0 || kernel.inner.some((variable) => expr.variables.has(variable));
  const repeated = expressions.filter(inRow);
  const repeatedStores = stores.filter((store) => store.inner || inner.length === 0);
  const scalarCost = repeated.reduce((sum, expr) => sum + costOf(expr), repeatedStores.length + COST.loop);

  const termCost = kernel.kind === "product" ? TERM_COST : 0;
  const scalar: NestSchedule = { outer, inner, outerSteps: [1], innerSteps: [1], scalarCost, termCost };

  const inLanes = (loop: Loop): NestSchedule | [] => {
    const { variable } = loop;
    const isInner = inner.includes(loop);
    if (estimateDim(loop.extent) < LANES || isWideAlong(kernel, variable)) return [];
    if (!isInner && !stores.every((store) => allowsLanes(store, variable, collides))) return [];
    const vectorCost = bodyCost(repeated, repeatedStores, variable, true);
    // Gathering lanes is bound by its loads, so unrolling it would only add code.
    const gathers = vectorCost > bodyCost(repeated, repeatedStores, variable, false);
    const steps = gathers && !isInner && inner.length > 0 ? vectorSteps(1) : stepsFor(loop, vectorCost);
    const movedLast = (loops: readonly Loop[]): Loop[] => [...loops.filter((other) => other !== loop), loop];
    return isInner
      ? { ...scalar, vectorCost, inner: movedLast(inner), innerSteps: steps }
      : { ...scalar, vectorCost, outer: movedLast(outer), outerSteps: steps };
  };
  return [scalar, ...[...outer, ...inner].toReversed().flatMap(inLanes)];
}

function costOfPoint(schedule: NestSchedule, sizeOf: SizeEstimate): number {
  const { outer, inner, outerSteps, innerSteps, scalarCost, vectorCost } = schedule;
  if (vectorCost === undefined) return scalarCost;
  const isInner = innerSteps[0] > 1;
  const loop = isInner ? inner[inner.length - 1] : outer[outer.length - 1];
  const [step] = isInner ? innerSteps : outerSteps;
  const extent = sizeOf(loop.extent);
  if (extent < LANES) return scalarCost;
  const vectors = Math.floor(extent / LANES) * (vectorCost + (COST.loop * LANES) / step);
  // An estimate says nothing of the remainder.
  const tail = typeof loop.extent === "number" ? (extent % LANES) * scalarCost : 0;
  const joiningLanes = isInner ? COST.acrossLanes / Math.max(sizeOf(tripCount(inner)), 1) : 0;
  return (vectors + tail) / extent + joiningLanes;
}

export function nestCost(schedule: NestSchedule, sizeOf: SizeEstimate): number {
  const points = Math.max(sizeOf(tripCount([...schedule.outer, ...schedule.inner])), 1);
  return points * (costOfPoint(schedule, sizeOf) + schedule.termCost);
}

export function describeNest({ outer, inner, outerSteps, innerSteps }: NestSchedule): string {
  const list = (loops: readonly Loop[], [step]: readonly number[]): string =>
    loops.map(({ extent }) => extent).join(" × ") + (step > 1 ? ` (${step} at a time)` : "");
  return `loops ${list(outer, outerSteps) || "none"}${inner.length > 0 ? `, along ${list(inner, innerSteps)}` : ""}`;
}
