import { mulDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { axesOf, formatShape, interleave, omit, type Shape, sizeOf } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import {
  checkAxes,
  checkAxis,
  checkChoice,
  checkFlag,
  checkOptions,
  checkShape,
  isPlainObject,
  type ShapeLike,
} from "../../core/arguments.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { type Axis, reducedAxes } from "../../primitives/reduce.ts";
import * as views from "../../primitives/views.ts";
import { resolveShape } from "./resolve.ts";

export interface RavelOptions {
  /** Which axis varies fastest: the last for "C", which is the default, and the first for "F". */
  readonly order?: "C" | "F";
}

export interface ReshapeOptions extends RavelOptions {
  /** Has no effect, since tensors are immutable. */
  readonly copy?: boolean | null;
}

const reverseAxes = (x: Tensor): Tensor => views.transpose(x, axesOf(x.shape).reverse());

function reshapeInOrder(caller: string, x: Tensor, shape: Shape, order: unknown = "C"): Tensor {
  if (checkChoice(caller, "order", order, ["C", "F"]) === "C") return views.reshape(x, shape);
  return reverseAxes(views.reshape(reverseAxes(x), shape.toReversed()));
}

/** Returns the same elements in a new shape. One size may be -1, and is then inferred. */
export function reshape(x: TensorLike, shape: ShapeLike, options?: ReshapeOptions): Tensor {
  const { order, copy } = checkOptions("np.reshape", options, ["order", "copy"]);
  checkFlag("np.reshape", "copy", copy ?? false);
  const a = toTensor("np.reshape", x);
  return reshapeInOrder("np.reshape", a, resolveShape("np.reshape", a, shape), order);
}

/** Returns the elements as a vector, by default in row-major order. */
export function ravel(x: TensorLike, options?: RavelOptions): Tensor {
  const { order } = checkOptions("np.ravel", options, ["order"]);
  const a = toTensor("np.ravel", x);
  return reshapeInOrder("np.ravel", a, [sizeOf(a.type)], order);
}

export interface TransposeOptions {
  readonly axes?: readonly number[] | null;
}

/** Permutes the axes: axis `i` of the result is axis `axes[i]` of `x`. By default it reverses them. */
export function transpose(x: TensorLike, axes?: readonly number[] | null | TransposeOptions): Tensor {
  const a = toTensor("np.transpose", x);
  const asked = isPlainObject(axes) ? checkOptions("np.transpose", axes as TransposeOptions, ["axes"]).axes : axes;
  const order = checkAxes("np.transpose", asked ?? axesOf(a.shape).reverse(), a.ndim);
  if (order.length !== a.ndim) {
    fail("invalid-axis", `np.transpose needs every axis of ${formatShape(a.shape)}, but got ${formatShape(order)}.`);
  }
  return views.transpose(a, order);
}

/** Exchanges two axes. */
export function swapaxes(x: TensorLike, axis1: number, axis2: number): Tensor {
  const a = toTensor("np.swapaxes", x);
  const [i, j] = [axis1, axis2].map((axis) => checkAxis("np.swapaxes", axis, a.ndim));
  return views.transpose(a, axesOf(a.shape).with(i, j).with(j, i));
}

/** Exchanges the last two axes. */
export function matrixTranspose(x: TensorLike): Tensor {
  const a = toTensor("np.matrixTranspose", x);
  if (a.ndim < 2) shapeMismatch("np.matrixTranspose", "two or more axes", [a.shape]);
  return swapaxes(a, -1, -2);
}

/** Moves axes to new positions. The others keep their order. */
export function moveaxis(x: TensorLike, source: NonNullable<Axis>, destination: NonNullable<Axis>): Tensor {
  const a = toTensor("np.moveaxis", x);
  const [from, to] = [source, destination].map((axes) => checkAxes("np.moveaxis", axes, a.ndim));
  if (from.length !== to.length) {
    fail("invalid-axis", `np.moveaxis needs a destination for each source, but got [${source}] and [${destination}].`);
  }
  return views.transpose(a, interleave(to, from, omit(axesOf(a.shape), from)));
}

export interface AxesOptions {
  /** The default is every axis. */
  readonly axis?: Axis;
}

/** Drops axes of size 1: those given, or all of them. */
export function squeeze(x: TensorLike, options?: AxesOptions): Tensor {
  const { axis } = checkOptions("np.squeeze", options, ["axis"]);
  const a = toTensor("np.squeeze", x);
  const { shape } = a.type;
  const axes = checkAxes("np.squeeze", axis ?? axesOf(shape).filter((i) => shape[i] === 1), a.ndim);
  const long = axes.find((i) => !views.mayEqual(shape[i], 1));
  if (long !== undefined) {
    fail("shape-mismatch", `np.squeeze needs axis ${long} to have size 1, but got the shape ${formatShape(shape)}.`);
  }
  return views.reshape(a, omit(shape, axes));
}

/** Inserts axes of size 1, at the given positions of the result. */
export function expandDims(x: TensorLike, axis: NonNullable<Axis>): Tensor {
  const a = toTensor("np.expandDims", x);
  const axes = checkAxes("np.expandDims", axis, a.ndim + [axis].flat().length);
  const ones: Shape = axes.map(() => 1);
  return views.reshape(a, checkShape("np.expandDims", interleave(axes, ones, a.type.shape)));
}

/** Broadcasts `x` to `shape`, repeating it along new leading axes and along its axes of size 1. */
export const broadcastTo = (x: TensorLike, shape: ShapeLike): Tensor =>
  views.checkedBroadcast(
    "np.broadcastTo",
    "a tensor",
    toTensor("np.broadcastTo", x),
    checkShape("np.broadcastTo", shape),
  );

/** Returns the shape that `shapes` broadcast to. */
export const broadcastShapes = (...shapes: ShapeLike[]): readonly number[] =>
  views.commonShape("np.broadcastShapes", [
    [],
    ...shapes.map((shape) => checkShape("np.broadcastShapes", shape)),
  ]) as number[];

/** Broadcasts all tensors to their common shape. They keep their dtypes. */
export function broadcastArrays(...arrays: TensorLike[]): Tensor[] {
  const tensors = arrays.map((x) => toTensor("np.broadcastArrays", x));
  const shape = views.commonShape("np.broadcastArrays", [[], ...tensors.map((x) => x.type.shape)]);
  return tensors.map((x) => views.broadcast(x, shape));
}

/** Reverses the order of the elements along axes. */
export function flip(x: TensorLike, options?: AxesOptions): Tensor {
  const { axis } = checkOptions("np.flip", options, ["axis"]);
  const a = toTensor("np.flip", x);
  return views.reverse(a, reducedAxes("np.flip", axis, a));
}

function flipAxis(caller: string, x: TensorLike, axis: number): Tensor {
  const a = toTensor(caller, x);
  return views.reverse(a, [checkAxis(caller, axis, a.ndim)]);
}

/** Reverses the order of the rows, which is axis 0. */
export const flipud = (x: TensorLike): Tensor => flipAxis("np.flipud", x, 0);

/** Reverses the order of the columns, which is axis 1. */
export const fliplr = (x: TensorLike): Tensor => flipAxis("np.fliplr", x, 1);

/** Repeats the whole of `x`, `reps[i]` times along each of the last axes. */
export function tile(x: TensorLike, reps: ShapeLike): Tensor {
  const a = toTensor("np.tile", x);
  const counts = checkShape("np.tile", reps);
  const rank = Math.max(a.ndim, counts.length);
  const [sizes, copies] = [a.type.shape, counts].map((list) => views.withRank(list, rank));
  const paired = (outer: Shape): Shape => sizes.flatMap((size, i) => (copies[i] === 1 ? [size] : [outer[i], size]));
  const repeated = views.broadcast(views.reshape(a, paired(sizes.map(() => 1))), paired(copies));
  const tiled = sizes.map((size, i) => mulDims(size, copies[i]));
  return views.reshape(repeated, tiled);
}
