import { type Dim, productOf } from "../../compiler/ir/dim.ts";
import { isFloat } from "../../compiler/ir/dtype.ts";
import type { ByKind } from "../../compiler/ir/kinds.ts";
import { fail } from "../../compiler/ir/location.ts";
import { axesOf, formatType, omit, pick, range } from "../../compiler/ir/types.ts";
import { dilatedSize } from "../../compiler/ops/primitives/windows.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { withoutDeadCode } from "../../compiler/ops/walk.ts";
import { checkAxes, checkFunction, checkOptions, checkPositives } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { flatten, leavesLike, unflatten } from "../core/trees.ts";
import { composite } from "../primitives/composite.ts";
import { filled, op, toScalar } from "../primitives/pointwise.ts";
import {
  combine,
  extremeOrIdentity,
  identityOf,
  inWorkingDType,
  type ReductionKind,
  reduce as reduceAxes,
} from "../primitives/reduce.ts";
import { broadcast, mayMatch, pad, reshape, transpose } from "../primitives/views.ts";
import { type AnyFunction, callSynchronously } from "../transforms/functions.ts";
import { vmap } from "../transforms/vmap.ts";
import { scan } from "./control/loops.ts";
import { traceRegion } from "./control/region.ts";
import type { Like, Tensors } from "./control/types.ts";
import { resolvePadding, type WindowPadding } from "./window-padding.ts";

// Reductions with a user-defined function. If the function is a single known op, such as `add`, the built-in reduction
// runs. Any other function runs as a loop.

const OF_NUMBERS: ByKind<ReductionKind> = { add: "sum", mul: "prod", min: "min", max: "max" };
const OF_BOOLS: ByKind<ReductionKind> = { and: "min", or: "max" };

type Combiner = (totals: Tensor[], entries: Tensor[]) => Tensor[];

/** Checks the arguments that `reduce` and `reduceWindow` share, and flattens their trees. */
function prepare(caller: string, operand: unknown, initValue: unknown, computation: AnyFunction) {
  checkFunction(caller, computation);
  const given: TensorLike[] = [];
  const structure = flatten(operand, given);
  if (given.length === 0) fail("invalid-argument", `${caller} needs a tensor as its operand.`);
  const tensors = given.map((leaf) => toTensor(caller, leaf));
  const { shape } = tensors[0].type;
  const other = tensors.find((x) => !mayMatch(x.type.shape, shape));
  if (other) shapeMismatch(caller, "operands of one shape", [shape, other.shape]);
  const starts = leavesLike(structure, initValue, `The initial value of ${caller}`) as TensorLike[];
  const initial = starts.map((start, i) => toScalar(caller, "initial value", start, tensors[i].dtype));
  const step: Combiner = (totals, entries) => {
    const result = callSynchronously(computation, [unflatten(structure, totals), unflatten(structure, entries)]);
    return leavesLike(structure, result, `The result of the computation of ${caller}`).map((leaf, i) => {
      const x = toTensor(caller, leaf as TensorLike);
      const { dtype } = tensors[i];
      if (x.dtype === dtype && x.ndim === 0) return x;
      return fail(
        x.ndim > 0 ? "shape-mismatch" : "dtype-mismatch",
        `The computation of ${caller} must give a scalar of ${dtype}, but gave ${formatType(x.type)}.`,
      );
    });
  };
  const monoid = initial.length === 1 ? monoidOf(step, initial[0]) : undefined;
  return {
    leaves: tensors.map((x) => broadcast(x, shape)),
    initial,
    step,
    monoid,
    /** Combines the result of the built-in reduction with the initial value, unless that is the identity. */
    withInitial: (found: Tensor): Tensor =>
      starts[0] === identityOf(monoid as ReductionKind, found.dtype)
        ? found
        : combine(monoid as ReductionKind, initial[0], found),
    finish: (results: Tensor[]): unknown => unflatten(structure, results),
  };
}

/** Returns the built-in reduction that `step` is equivalent to, if it is a single op on its two parameters. */
function monoidOf(step: Combiner, { type }: Tensor): ReductionKind | undefined {
  const { graph } = traceRegion("computation", [type, type], ([x, y]) => step([x], [y]));
  const [only, ...others] = withoutDeadCode(graph).operations;
  const joinsBoth = only && graph.parameters.slice(0, 2).every((x) => graph.results[0].producer?.inputs.includes(x));
  return joinsBoth && others.length === 0 ? (type.dtype === "bool" ? OF_BOOLS : OF_NUMBERS)[only.kind] : undefined;
}

/** Folds the entries along `axes` with a loop, in row-major order. Entries where `counted` is false are skipped. */
function fold(step: Combiner, initial: Tensor[], leaves: Tensor[], axes: number[], counted?: Tensor): Tensor[] {
  const { shape } = leaves[0].type;
  const kept = omit(shape, axes);
  const order = [...axes, ...omit(axesOf(shape), axes)];
  const asRows = (x: Tensor): Tensor => reshape(transpose(x, order), [productOf(pick(shape, axes)), productOf(kept)]);
  const body = (totals: Tensor[], [entries, counts]: [Tensor[], Tensor | null]): [Tensor[], null] => {
    const next: Tensor[] = vmap(step)(totals, entries);
    return [counts ? next.map((x, i) => op("select", counts, x, totals[i])) : next, null];
  };
  const starts = initial.map((x) => broadcast(x, [productOf(kept)]));
  const [totals] = scan(body as never, starts, [leaves.map(asRows), counted ? asRows(counted) : null]);
  return totals.map((x) => reshape(x, kept));
}

const byMonoid = (monoid: ReductionKind, x: Tensor, axes: number[]): Tensor =>
  monoid === "min" || monoid === "max"
    ? extremeOrIdentity(monoid, x, axes)
    : inWorkingDType(x, (wide) => reduceAxes(monoid, wide, axes));

/** Reduces along `dimensions` with `computation`, a function of two scalars or of two trees of them. */
export function reduce<const Operands>(
  operands: Operands,
  initValues: NoInfer<Like<Operands>>,
  computation: (total: Tensors<Operands>, x: Tensors<Operands>) => NoInfer<Like<Operands>>,
  dimensions: readonly number[],
): Tensors<Operands> {
  const { leaves, initial, step, monoid, withInitial, finish } = prepare(
    "lax.reduce",
    operands,
    initValues,
    computation,
  );
  const axes = checkAxes("lax.reduce", dimensions, leaves[0].ndim).sort((a, b) => a - b);
  const results = monoid ? [withInitial(byMonoid(monoid, leaves[0], axes))] : fold(step, initial, leaves, axes);
  return finish(results) as Tensors<Operands>;
}

export interface ReduceWindowOptions {
  /** The step between windows along each axis. The default is 1. */
  readonly windowStrides?: readonly number[] | null;
  /** The default is "VALID". Padded elements do not affect the result. */
  readonly padding?: WindowPadding;
  /** How far apart the elements of the operand are spread along each axis. The default is 1. */
  readonly baseDilation?: readonly number[] | null;
  /** How far apart the taps of a window lie along each axis. The default is 1. */
  readonly windowDilation?: readonly number[] | null;
}

/** Reduces each window. As in pooling, the first of equal extremes gets the whole derivative. */
function reduceWindows(monoid: ReductionKind, windows: Tensor, taps: number[]): Tensor {
  if (!isFloat(windows.dtype) || monoid === "sum" || monoid === "prod") return byMonoid(monoid, windows, taps);
  const greatest = (x: Tensor): Tensor => composite("window_max", [x], {}, (all) => reduceAxes("max", all, taps));
  return monoid === "max" ? greatest(windows) : greatest(windows.neg()).neg();
}

/** Reduces each window with `computation`, a function of two scalars or of two trees of them. */
export function reduceWindow<const Operand>(
  operand: Operand,
  initValue: NoInfer<Like<Operand>>,
  computation: (total: Tensors<Operand>, x: Tensors<Operand>) => NoInfer<Like<Operand>>,
  windowDimensions: readonly number[],
  options?: ReduceWindowOptions,
): Tensors<Operand> {
  const caller = "lax.reduceWindow";
  const settings = checkOptions(caller, options, ["windowStrides", "padding", "baseDilation", "windowDilation"]);
  const { leaves, initial, step, monoid, withInitial, finish } = prepare(caller, operand, initValue, computation);
  const { shape } = leaves[0].type;
  const window = checkPositives(caller, "windowDimensions", windowDimensions, shape.length);
  const [strides, spread, dilation] = (["windowStrides", "baseDilation", "windowDilation"] as const).map((name) =>
    checkPositives(caller, name, settings[name] ?? shape.map(() => 1), shape.length),
  );
  const spans: Dim[] = window.map((size, axis) => dilatedSize(size, dilation[axis]));
  const widths = resolvePadding(caller, settings.padding ?? "VALID", shape, spans, strides);
  const low = widths.map(([before]) => before);
  const high = widths.map(([, after]) => after);
  const interior = spread.map((gap) => gap - 1);
  const windowsOf = (x: Tensor, fill: Tensor): Tensor =>
    apply("windows", [pad(caller, x, fill, { low, high, interior })], { window, strides, dilation });
  const taps = range(shape.length, 2 * shape.length);

  if (monoid) {
    const [{ dtype }] = leaves;
    const windows = windowsOf(leaves[0], filled([], identityOf(monoid, dtype), dtype));
    return finish([withInitial(reduceWindows(monoid, windows, taps))]) as Tensors<Operand>;
  }
  const isPadded = [...low, ...high, ...interior].some((width) => width !== 0);
  const counted = isPadded ? windowsOf(filled(shape, 1, "bool"), filled([], 0, "bool")) : undefined;
  const windows = leaves.map((x, i) => windowsOf(x, initial[i]));
  return finish(fold(step, initial, windows, taps, counted)) as Tensors<Operand>;
}
