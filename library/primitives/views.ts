import { Conditions } from "../../compiler/ir/conditions.ts";
import { addDims, type Dim, floorDivDims, mulDims, provablyAtMost, subDims } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { axesOf, formatShape, type Shape, sameShape, sizeOf } from "../../compiler/ir/types.ts";
import type { Padding } from "../../compiler/ops/emitter.ts";
import { broadcastShapes } from "../../compiler/ops/rules/operands.ts";
import { checkAxis } from "../core/arguments.ts";
import { apply, currentTrace } from "../core/dispatch.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";

// The layout primitives, for arguments that are already checked. Each emits no op if the op would change nothing.

/**
 * Returns false only if two sizes provably differ. For symbolic sizes, the op that needs them equal adds a condition to
 * the graph.
 */
export const mayEqual = (a: Dim, b: Dim): boolean => a === b || typeof subDims(a, b) !== "number";

export const mayMatch = (a: Shape, b: Shape): boolean =>
  a.length === b.length && a.every((size, axis) => mayEqual(size, b[axis]));

export const mayDivide = (size: Dim, parts: number): boolean =>
  mayEqual(size, mulDims(floorDivDims(size, parts), parts));

/**
 * Returns the shape that `shapes` broadcast to. Where symbolic sizes have to agree, it adds a condition to the graph.
 */
export function commonShape(caller: string, shapes: readonly Shape[]): Shape {
  const sizes = new Conditions();
  const shape = broadcastShapes(caller, shapes, sizes);
  for (const condition of sizes.all) currentTrace()?.require(condition);
  return shape;
}

export const reshape = (x: Tensor, shape: Shape): Tensor =>
  sameShape(x.type.shape, shape) ? x : apply("reshape", [x], { shape });

export const flattened = (x: Tensor): Tensor => reshape(x, [sizeOf(x.type)]);

/**
 * Returns `x` and the checked, non-negative `axis`. An axis of `null` means axis 0 of the flattened tensor, as in
 * NumPy.
 */
export function alongAxis(caller: string, x: Tensor, axis: number | null): [x: Tensor, axis: number] {
  return axis === null ? [flattened(x), 0] : [x, checkAxis(caller, axis, x.ndim)];
}

/** Prepends sizes of 1 to `shape` until it has at least `rank` axes. */
export const withRank = (shape: Shape, rank: number): Shape => [
  ...Array(Math.max(rank - shape.length, 0)).fill(1),
  ...shape,
];

export const broadcast = (x: Tensor, shape: Shape): Tensor =>
  sameShape(x.type.shape, shape) ? x : apply("broadcast", [x], { shape });

/** Returns `x` if it can be broadcast to `shape`, and throws otherwise. `what` names it in the error. */
export function checkBroadcastable(caller: string, what: string, x: Tensor, shape: Shape): Tensor {
  const own = x.type.shape;
  const added = shape.length - own.length;
  if (added < 0 || !own.every((size, axis) => size === 1 || mayEqual(size, shape[added + axis]))) {
    fail("shape-mismatch", `${caller} cannot broadcast ${what} of ${formatShape(own)} to ${formatShape(shape)}.`);
  }
  return x;
}

/** Like `broadcast`, but checks the shapes first, for a tensor that the user passed. */
export const checkedBroadcast = (caller: string, what: string, x: Tensor, shape: Shape): Tensor =>
  broadcast(checkBroadcastable(caller, what, x, shape), shape);

/**
 * Gives axis `xAxes[i]` of `x` and axis `yAxes[i]` of `y` the same size, preferring a constant to a symbolic one. That
 * they are equal at run time becomes a condition of the graph.
 */
export function unifyAxes(x: Tensor, xAxes: readonly number[], y: Tensor, yAxes: readonly number[]): [Tensor, Tensor] {
  const left = [...x.type.shape];
  const right = [...y.type.shape];
  for (const [i, axis] of xAxes.entries()) {
    if (typeof right[yAxes[i]] === "number") left[axis] = right[yAxes[i]];
    else right[yAxes[i]] = left[axis];
  }
  return [broadcast(x, left), broadcast(y, right)];
}

export const transpose = (x: Tensor, order: readonly number[]): Tensor =>
  sameShape(order, axesOf(order)) ? x : apply("transpose", [x], { order });

export const moveAxis = (x: Tensor, from: number, to: number): Tensor =>
  transpose(x, axesOf(x.type.shape).toSpliced(from, 1).toSpliced(to, 0, from));

/** Checks `axis` and moves it to the end. */
export const axisLast = (caller: string, x: Tensor, axis: number): Tensor =>
  moveAxis(x, checkAxis(caller, axis, x.ndim), x.ndim - 1);

export function reverse(x: Tensor, axes: readonly number[]): Tensor {
  const moving = axes.filter((axis) => x.type.shape[axis] !== 1);
  return moving.length === 0 ? x : apply("reverse", [x], { axes: moving });
}

export function slice(x: Tensor, start: Shape, shape: Shape, step: readonly number[] = shape.map(() => 1)): Tensor {
  const whole = sameShape(x.type.shape, shape) && start.every((first) => first === 0);
  return whole ? x : apply("slice", [x], { start, shape, step });
}

/** Slices `count` entries along `axis`, starting at `first`. */
export function narrow(x: Tensor, axis: number, first: Dim, count: Dim): Tensor {
  const { shape } = x.type;
  const start = shape.map((_, i) => (i === axis ? first : 0));
  return slice(x, start, shape.with(axis, count));
}

export const join = (parts: Tensor[], axis: number): Tensor =>
  parts.length === 1 ? parts[0] : apply("concatenate", parts, { axis });

/** Pads `x` with the scalar `fill`. A negative width cuts entries off. */
export function pad(caller: string, x: Tensor, fill: Tensor, { low, high, interior }: Padding): Tensor {
  const added = (width: Dim): Dim => (provablyAtMost(width, 0) ? 0 : width);
  const cut = (width: Dim): Dim => subDims(added(width), width);
  const growth = { low: low.map(added), high: high.map(added), interior };
  const grows = [...growth.low, ...growth.high, ...interior].some((width) => width !== 0);
  const grown = grows ? apply("pad", [x, fill], growth) : x;
  const shape = grown.type.shape.map((size, axis) => subDims(size, addDims(cut(low[axis]), cut(high[axis]))));
  if (shape.some((size) => provablyAtMost(size, -1))) {
    fail("shape-mismatch", `The negative padding of ${caller} cuts off more than there is along an axis.`);
  }
  return slice(grown, low.map(cut), shape);
}

export const padWithZeros = (caller: string, x: Tensor, low: Shape, high: Shape): Tensor =>
  pad(caller, x, toTensor(caller, 0, x.dtype), { low, high, interior: low.map(() => 0) });

/** Pads one axis of `x` with zeros. */
export function padAxis(caller: string, x: Tensor, axis: number, before: Dim, after: Dim): Tensor {
  const none: Shape = x.type.shape.map(() => 0);
  return padWithZeros(caller, x, none.with(axis, before), none.with(axis, after));
}

/** Returns an int32 tensor in which each element is its own index along `axis`. */
export const iota = (shape: Shape, axis: number): Tensor => apply("iota", [], { shape, axis });

/** Restores the `axes` that a reduction removed from `shape`, each with size 1, as `keepdims` does. */
export function restoreAxes(reduced: Tensor, shape: Shape, axes: readonly number[]): Tensor {
  const kept = shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  return reshape(reduced, kept);
}
