import { mulDims } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { axesOf, formatShape, interleave, omit, type Shape, sizeOf } from "../../compiler/ir/types.ts";
import { checkAxes, checkAxis, checkOptions, checkShape, isPlainObject, type NoOptions } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import { type Axis, reducedAxes } from "../core/reduce.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import * as views from "../core/views.ts";
import { resolveShape, type ShapeLike } from "./reshaping.ts";

/** The same elements in another shape, in which one size may be -1 for whatever fits. */
export function reshape(x: TensorLike, shape: ShapeLike, options?: NoOptions): Tensor {
  checkOptions("np.reshape", options, []);
  const a = toTensor("np.reshape", x);
  return views.reshape(a, resolveShape("np.reshape", a, shape));
}

/** The elements as a vector, in row-major order. */
export function ravel(x: TensorLike, options?: NoOptions): Tensor {
  checkOptions("np.ravel", options, []);
  const a = toTensor("np.ravel", x);
  return views.reshape(a, [sizeOf(a.type)]);
}

export interface TransposeOptions {
  readonly axes?: readonly number[] | null;
}

/** Axis `i` of the result is axis `axes[i]` of `x`. The default reverses the axes. */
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

/** Moves axes to new places. The others keep their order. */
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

/** Adds axes of size 1, at these places in the result. */
export function expandDims(x: TensorLike, axis: NonNullable<Axis>): Tensor {
  const a = toTensor("np.expandDims", x);
  const axes = checkAxes("np.expandDims", axis, a.ndim + [axis].flat().length);
  const ones: Shape = axes.map(() => 1);
  return views.reshape(a, checkShape("np.expandDims", interleave(axes, ones, a.type.shape)));
}

/** Repeats `x` along new leading axes, and along its axes of size 1. */
export const broadcastTo = (x: TensorLike, shape: ShapeLike): Tensor =>
  views.checkedBroadcast(
    "np.broadcastTo",
    "a tensor",
    toTensor("np.broadcastTo", x),
    checkShape("np.broadcastTo", shape),
  );

/** Reverses the order of the elements along axes. */
export function flip(x: TensorLike, options?: AxesOptions): Tensor {
  const { axis } = checkOptions("np.flip", options, ["axis"]);
  const a = toTensor("np.flip", x);
  return views.reverse(a, reducedAxes("np.flip", axis, a));
}

/** Copies of `x` laid side by side, `reps[i]` of them along each of the last axes. */
export function tile(x: TensorLike, reps: ShapeLike): Tensor {
  const a = toTensor("np.tile", x);
  const counts = checkShape("np.tile", reps);
  const rank = Math.max(a.ndim, counts.length);
  const [sizes, copies] = [a.type.shape, counts].map((list): Shape => [...Array(rank - list.length).fill(1), ...list]);
  const paired = (outer: Shape): Shape => sizes.flatMap((size, i) => (copies[i] === 1 ? [size] : [outer[i], size]));
  const repeated = views.broadcast(views.reshape(a, paired(sizes.map(() => 1))), paired(copies));
  const tiled = sizes.map((size, i) => mulDims(size, copies[i]));
  return views.reshape(repeated, tiled);
}
