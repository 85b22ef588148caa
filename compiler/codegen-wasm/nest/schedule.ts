import { estimateDim } from "../../ir/dim.ts";
import { expressionsOf, indicesOf, type Kernel, reductionsOf } from "../../kernels/kernel.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import { type Expr, isFloatType, isWideType, type LoadExpr, type ScalarType } from "../../loops/expr.ts";
import { type Index, strideOf, type Variable } from "../../loops/index-math.ts";
import { byStride, type Loop, mergeLoops, tripCount } from "../../loops/loops.ts";
import type { Store } from "../../loops/routine.ts";
import { TERM_COST } from "../family.ts";
import { LANES, vectorsPerPart } from "../instructions.ts";
import { vectorSteps } from "../loops.ts";
import { localVariant } from "./locality.ts";
import { withShortLoopUnrolled } from "./short-loop.ts";

/**
 * How a kernel runs as plain loops. `outerSteps` are the steps of the last outer loop, and `innerSteps` those of the
 * last inner loop. At most one of the two is vectorized.
 */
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
  /** The cost of combining the lanes of a vectorized inner loop, for each row. */
  readonly joiningCost: number;
  /** The cost of the math functions that are computed once for each row, as in `sigmoid(x.sum({ axis: 1 }))`. */
  readonly rowCost: number;
  /** Set if the last outer loop runs inside the inner one, with its totals in the work space. */
  readonly streamed?: boolean;
  /** Set if the last two outer loops run in tiles: the loads whose tiles are transposed into the work space first. */
  readonly transposed?: readonly LoadExpr[];
  /** Set if a short outer loop is unrolled. The other fields then describe the unrolled kernel. */
  readonly unrolled?: boolean;
}

// Costs, in about the time of one vector instruction.
const COST = { call: 25, strided: 5, distant: 6, irregular: 12, acrossLanes: 12, extremeAcrossLanes: 80, loop: 2 };

// From this stride on, each lane is in a cache line of its own.
const DISTANT_STRIDE = 16;

// A variant that reads memory in order takes this fraction of the plain nest's time.
const IN_ORDER = 0.7;

// Four vectors at a time hide the latency of an accumulator or a polynomial. A long body hides it by itself.
function partsFor(cost: number): number {
  if (cost <= 60) return 4;
  return cost <= 120 ? 2 : 1;
}

// A part of 64-bit values is two vectors, and their math functions are twice as long.
const widePartsFor = (cost: number): number => (cost < 2 * COST.call ? 2 : 1);

export function costOf({ op }: Expr): number {
  if (op === "call") return COST.call;
  return op === "constant" ? 0 : 1;
}

const totalCost = (expressions: readonly Expr[]): number => expressions.reduce((sum, expr) => sum + costOf(expr), 0);

function accessCost(index: Index, variable: Variable): number {
  const stride = strideOf(index, variable);
  if (stride === undefined) return COST.irregular;
  if (stride === 0 || stride === 1) return 1;
  return Math.abs(estimateDim(stride)) < DISTANT_STRIDE ? COST.strided : COST.distant;
}

/** The cost of the work that is repeated for each step of `variable`: on scalars, or on one part of `LANES` values. */
export function bodyCost(
  expressions: readonly Expr[],
  stores: readonly Store[],
  variable: Variable,
  vector: boolean,
): number {
  const varying = expressions.filter((expr) => expr.variables.has(variable) && expr.op !== "reduce");
  const vectors = ({ type }: Expr): number => (vector ? vectorsPerPart(type) : 1);
  const access = (index: Index, value: Expr): number =>
    vector ? Math.max(accessCost(index, variable), vectors(value)) : 1;
  const price = (expr: Expr): number => (expr.op === "load" ? access(expr.index, expr) : costOf(expr) * vectors(expr));
  const work = varying.reduce((sum, expr) => sum + price(expr), 0);
  return stores.reduce((sum, { index, value }) => sum + access(index, value), work);
}

/**
 * The steps of a vectorized loop whose body has this `cost`, without any that exceed its extent. A `wide` body has
 * 64-bit values.
 */
export function stepsFor({ extent }: Loop, cost: number, wide = false): number[] {
  const fitting = typeof extent === "number" ? Math.floor(extent / LANES) : Infinity;
  if (fitting === 0) return [1];
  const preferred = wide ? widePartsFor(cost) : partsFor(cost);
  const largestFitting = 2 ** Math.floor(Math.log2(Math.min(fitting, 4)));
  return vectorSteps(Math.min(preferred, largestFitting));
}

/**
 * Whether a store can be vectorized along `variable`. Its condition must be the same in all lanes, and updates must
 * not collide.
 */
function allowsLanes({ index, condition, combine }: Store, variable: Variable, collides = false): boolean {
  if (condition?.variables.has(variable)) return false;
  if (!combine && !collides) return true;
  const stride = strideOf(index, variable);
  return stride !== undefined && stride !== 0;
}

/** The types of the values that `kernel` would hold in vectors if `variable` were vectorized. */
export function typesAlong(kernel: Kernel, variable: Variable): ScalarType[] {
  const results = [...kernel.stores.map(({ value }) => value), ...reductionsOf(kernel).map(({ result }) => result)];
  const varying = expressionsOf(kernel).filter((expr) => expr.variables.has(variable));
  return [...results, ...varying].map(({ type }) => type);
}

/** Whether vectorizing `variable` would put 64-bit values in vectors. */
export const isWideAlong = (kernel: Kernel, variable: Variable): boolean =>
  typesAlong(kernel, variable).some(isWideType);

/** The expressions and stores of a kernel's innermost body. */
interface NestBody {
  readonly expressions: readonly Expr[];
  readonly stores: readonly Store[];
}

/** `scalar` with `loop` moved innermost and vectorized, if that is possible and may pay. */
function vectorized(kernel: Kernel, scalar: NestSchedule, body: NestBody, loop: Loop): NestSchedule | undefined {
  const { outer, inner } = scalar;
  const { variable } = loop;
  const isInner = inner.includes(loop);
  if (estimateDim(loop.extent) < LANES) return undefined;
  const types = typesAlong(kernel, variable);
  const hasFloat64 = types.includes("f64");
  // Without float64 beside it, int64 is mostly a few positions or token ids, which would not repay the longer code.
  if (types.includes("i64") && !hasFloat64) return undefined;
  const collides = kernel.kind === "scatter";
  if (!isInner && !kernel.stores.every((store) => allowsLanes(store, variable, collides))) return undefined;

  // What is the same in all lanes is computed on scalars. That matters if the whole loop is one vector.
  const isUniform = ({ variables }: Expr): boolean => variables.size > 0 && !variables.has(variable);
  const uniformCost = loop.extent === LANES && inner.length === 0 ? totalCost(body.expressions.filter(isUniform)) : 0;
  const vectorCost = bodyCost(body.expressions, body.stores, variable, true) + uniformCost;
  // A loop that gathers its lanes is bound by its loads, so unrolling it would only add code.
  const gathers = vectorCost > bodyCost(body.expressions, body.stores, variable, false) * (hasFloat64 ? 2 : 1);
  const steps = gathers && !isInner && inner.length > 0 ? vectorSteps(1) : stepsFor(loop, vectorCost, hasFloat64);
  const movedLast = (loops: readonly Loop[]): Loop[] => [...loops.filter((other) => other !== loop), loop];
  if (isInner) return { ...scalar, vectorCost, inner: movedLast(inner), innerSteps: steps };
  return { ...scalar, vectorCost, outer: movedLast(outer), outerSteps: steps };
}

/** The scalar nest, and one nest for each loop that can be vectorized, from the innermost loop outwards. */
function plainNests(kernel: Kernel): NestSchedule[] {
  const { stores } = kernel;
  const expressions = expressionsOf(kernel);
  const indices = indicesOf(expressions, stores);
  const variesInRow = (expr: Expr): boolean => kernel.inner.some((variable) => expr.variables.has(variable));
  const rowLoad = expressions.find((expr): expr is LoadExpr => expr.op === "load" && variesInRow(expr));
  // The updates of a scatter may collide, so they keep their order.
  const outer = mergeLoops(kernel.kind === "scatter" ? kernel.outer : byStride(kernel.outer, stores[0].index), indices);
  const inner = mergeLoops(byStride(kernel.inner, rowLoad?.index), indices);

  const isInBody = (expr: Expr): boolean => inner.length === 0 || variesInRow(expr);
  const body: NestBody = {
    expressions: expressions.filter(isInBody),
    stores: stores.filter((store) => store.inner || inner.length === 0),
  };
  // The exact `min` and `max` of floats are long chains of instructions, and the next sweep waits for them.
  const hasExtreme = reductionsOf(kernel).some(
    (reduction) => isFloatType(reduction.body.type) && ["min", "max"].includes(reduction.reducer),
  );
  const scalar: NestSchedule = {
    outer,
    inner,
    outerSteps: [1],
    innerSteps: [1],
    scalarCost: totalCost(body.expressions) + body.stores.length + COST.loop,
    termCost: kernel.kind === "product" ? TERM_COST : 0,
    joiningCost: hasExtreme ? COST.extremeAcrossLanes : COST.acrossLanes,
    rowCost: COST.call * expressions.filter((expr) => expr.op === "call" && !isInBody(expr)).length,
  };
  const loops = [...outer, ...inner].toReversed();
  return [scalar, ...loops.flatMap((loop) => vectorized(kernel, scalar, body, loop) ?? [])];
}

/** The plain nests, their variants that read memory in order, and the nests with a short loop unrolled. */
export function nestCandidates(kernel: Kernel): NestSchedule[] {
  const plain = plainNests(kernel);
  const shorter = withShortLoopUnrolled(kernel);
  const unrolled = shorter ? plainNests(shorter).map((schedule) => ({ ...schedule, unrolled: true })) : [];
  return [...plain, ...plain.flatMap((schedule) => localVariant(kernel, schedule)), ...unrolled];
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
  // Count the remainder loop only if the extent is exact.
  const tail = typeof loop.extent === "number" ? (extent % LANES) * scalarCost : 0;
  const joiningLanes = isInner ? schedule.joiningCost / Math.max(sizeOf(tripCount(inner)), 1) : 0;
  return (vectors + tail) / extent + joiningLanes;
}

export function nestCost(schedule: NestSchedule, sizeOf: SizeEstimate): number {
  const points = Math.max(sizeOf(tripCount([...schedule.outer, ...schedule.inner])), 1);
  const share = schedule.streamed || schedule.transposed ? IN_ORDER : 1;
  const rows = sizeOf(tripCount(schedule.outer)) / (schedule.outerSteps[0] > 1 ? LANES : 1);
  return points * (share * costOfPoint(schedule, sizeOf) + schedule.termCost) + rows * schedule.rowCost;
}

export function describeNest(schedule: NestSchedule): string {
  const { outer, inner, outerSteps, innerSteps, streamed, transposed, unrolled } = schedule;
  const list = (loops: readonly Loop[], [step]: readonly number[]): string =>
    loops.map(({ extent }) => extent).join(" × ") + (step > 1 ? ` (${step} at a time)` : "");
  const along = inner.length > 0 ? `, along ${list(inner, innerSteps)}` : "";
  const variant = streamed ? ", streamed by rows" : transposed ? ", in transposed tiles" : "";
  return `loops ${list(outer, outerSteps) || "none"}${along}${variant}${unrolled ? ", with the last axis unrolled" : ""}`;
}
