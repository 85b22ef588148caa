import { type Dim, productOf } from "../../ir/dim.ts";
import { DTYPES, isInteger } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import type { OpKind } from "../../ir/kinds.ts";
import { axesOf, type Shape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";

// Emits the ops that search a tensor for NaN and infinity. All of them work on symbolic sizes and on empty tensors.

/** The position that stands for no element. */
const NOWHERE = DTYPES.int32.highest;

export const canHoldNaN = ({ type: { dtype } }: Value): boolean => dtype !== "bool" && !isInteger(dtype);

export const not = (b: Emitter, x: Value): Value => b.op("not", [x]);
export const all = (b: Emitter, masks: readonly Value[]): Value => masks.reduce((x, y) => b.op("and", [x, y]));
export const some = (b: Emitter, masks: readonly Value[]): Value => masks.reduce((x, y) => b.op("or", [x, y]));

/** `x` itself, or the two parts of a complex `x`. */
const partsOf = (b: Emitter, x: Value): Value[] =>
  x.type.dtype === "complex64" ? [b.op("real", [x]), b.op("imag", [x])] : [x];

const testParts = (b: Emitter, kind: OpKind, x: Value): Value[] => partsOf(b, x).map((part) => b.op(kind, [part]));

export const nans = (b: Emitter, x: Value): Value => some(b, testParts(b, "is_nan", x));
export const finites = (b: Emitter, x: Value): Value => all(b, testParts(b, "is_finite", x));
export const infinities = (b: Emitter, x: Value): Value => not(b, some(b, [finites(b, x), nans(b, x)]));

const reduceAll = (b: Emitter, kind: OpKind, x: Value, attributes = {}): Value =>
  x.type.shape.length === 0 ? x : b.op(kind, [x], { axes: axesOf(x.type.shape), ...attributes });

export const anywhere = (b: Emitter, mask: Value): Value => reduceAll(b, "reduce_or", mask);

/** The least and the greatest element, or real part. */
export const extremes = (b: Emitter, x: Value): Value[] =>
  (["reduce_min", "reduce_max"] as const).map((kind) => reduceAll(b, kind, partsOf(b, x)[0], { allow_empty: true }));

/** Each element's place in row-major order. */
const positions = (b: Emitter, { type }: Value): Value => b.reshape(b.iota([sizeOf(type)], 0), type.shape);

/** The position of the first element of `mask` that is set. */
export const firstOf = (b: Emitter, mask: Value): Value =>
  reduceAll(b, "reduce_min", b.select(mask, positions(b, mask), NOWHERE), { allow_empty: true });

export const isFound = (b: Emitter, position: Value): Value => b.op("ne", [position, NOWHERE]);

/** Returns the element of `x` that broadcasts to `position` in `result`. */
export function elementAt(b: Emitter, x: Value, result: Value, position: Value): Value {
  if (x.type.shape.length === 0) return x;
  const dtype = x.type.dtype === "bool" ? "int32" : x.type.dtype;
  return reduceAll(b, "reduce_sum", b.select(b.eq(positions(b, result), position), b.convert(x, dtype), 0));
}

/** The index of the element at `position` in `x`, as a vector. */
export function indexAt(b: Emitter, { type: { shape } }: Value, position: Value): Value {
  const axes = b.iota([shape.length], 0);
  const byAxis = (sizes: readonly Dim[]): Value =>
    sizes.reduce((vector, size, axis) => b.select(b.eq(axes, axis), b.size(size), vector), axes);
  const strides = shape.map((_, axis) => productOf(shape.slice(axis + 1)));
  return b.op("rem", [b.div(position, byAxis(strides)), byAxis(shape)]);
}

/** Whether `lanes` broadcasts to the leading axes of `shape`. */
export const leads = (lanes: Shape, shape: Shape): boolean =>
  lanes.length <= shape.length && lanes.every((size, axis) => size === 1 || size === shape[axis]);

/** Restricts `mask` to the active lanes. A value that is not batched counts if any lane is active. */
export function inLanes(b: Emitter, mask: Value, sets: readonly Value[]): Value {
  const { shape } = mask.type;
  const aligned = sets.map((lanes) => {
    if (!leads(lanes.type.shape, shape)) return anywhere(b, lanes);
    const padded = shape.map((_, axis) => lanes.type.shape[axis] ?? 1);
    return b.reshape(lanes, padded);
  });
  return all(b, [mask, ...aligned]);
}
