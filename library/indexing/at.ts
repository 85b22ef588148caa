import { subDims } from "../../compiler/ir/dim.ts";
import { isHalf } from "../../compiler/ir/dtype.ts";
import { range, type Shape } from "../../compiler/ir/types.ts";
import { checkOptions } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { boolToInt32, castForStore, filled, op } from "../primitives/pointwise.ts";
import { combine, inWorkingDType } from "../primitives/reduce.ts";
import { broadcast, checkedBroadcast, iota, reshape, transpose } from "../primitives/views.ts";
import { INDEX_OPTIONS, type IndexOptions, readBounds } from "./bounds.ts";
import type { GetOptions } from "./get.ts";
import type { Index } from "./parse.ts";
import { clamp } from "./positions.ts";
import { type AxisPick, resolveIndex } from "./selection.ts";
import type { ResolvedSlice } from "./slices.ts";

/**
 * Updates of the selected elements of a tensor. Each returns a new tensor, with `value` broadcast over those elements.
 * Indices out of range are skipped, and an element that is selected twice is updated twice.
 */
export interface IndexedUpdates {
  /** Reads the elements, as `get` does, but with options such as `{ mode: "fill" }`. */
  get(options?: GetOptions): Tensor;
  /** Replaces the elements. If one is selected several times, the last value wins. */
  set(value: TensorLike, options?: IndexOptions): Tensor;
  /** Adds to the elements. */
  add(value: TensorLike, options?: IndexOptions): Tensor;
  /** Multiplies the elements. */
  mul(value: TensorLike, options?: IndexOptions): Tensor;
  /** Replaces each element with the minimum of it and `value`. */
  min(value: TensorLike, options?: IndexOptions): Tensor;
  /** Replaces each element with the maximum of it and `value`. */
  max(value: TensorLike, options?: IndexOptions): Tensor;
}

type Update = Exclude<keyof IndexedUpdates, "get">;
type Sliced = AxisPick & ResolvedSlice;

const takesAll = (pick: AxisPick): boolean =>
  pick.kind === "slice" && pick.first === 0 && pick.count === pick.size && !pick.reversed;

/** Returns the indices that a slice selects, laid out along `axis` of `shape`. */
function slicePositions({ first, stride, reversed, size }: Sliced, shape: Shape, axis: number): Tensor {
  const steps = stride === 1 ? iota(shape, axis) : op("mul", iota(shape, axis), stride);
  if (reversed) return op("sub", subDims(subDims(size, 1), first), steps);
  return first === 0 ? steps : op("add", steps, first);
}

/** Broadcasts `value` to the shape of the selection. As in NumPy, it may have extra leading axes of size 1. */
function broadcastUpdate(caller: string, value: Tensor, shape: Shape): Tensor {
  const extra = value.type.shape.slice(0, Math.max(value.ndim - shape.length, 0));
  const trimmed = extra.every((size) => size === 1) ? reshape(value, value.type.shape.slice(extra.length)) : value;
  return checkedBroadcast(caller, "a value", trimmed, shape);
}

function scatter(update: Update, x: Tensor, values: Tensor, axes: number[], positions: Tensor[]): Tensor {
  // Accumulate in float32. If it were rounded after each update, a bfloat16 count would stop at 256.
  if (isHalf(x.dtype) && (update === "add" || update === "mul")) {
    return inWorkingDType(x, (wide) => scatter(update, wide, cast(values, wide.dtype), axes, positions));
  }
  if (x.dtype !== "bool" || update === "set")
    return apply("scatter", [x, values, ...positions], { axes, combine: update });
  const logical = update === "add" || update === "max" ? "max" : "min";
  return cast(scatter(logical, boolToInt32(x), boolToInt32(values), axes, positions), "bool");
}

/** Implements `x.at(...index)[update](value)` as one scatter. */
export function applyUpdate(
  update: Update,
  tensor: Tensor,
  index: readonly Index[],
  value: TensorLike,
  options?: IndexOptions,
): Tensor {
  const caller = `at().${update}`;
  const { clips, wraps } = readBounds(caller, checkOptions(caller, options, INDEX_OPTIONS), "drop");
  const x = toTensor(caller, tensor);
  const { picks, arrayShape, place } = resolveIndex(caller, x.type.shape, index, wraps);
  const slices = picks.filter((pick) => pick.kind === "slice");
  const counts = slices.map(({ count }) => count);
  const values = broadcastUpdate(
    caller,
    castForStore(caller, value, x.dtype),
    counts.toSpliced(place, 0, ...arrayShape),
  );

  // Axes that are taken whole need no indices. Each index tensor has the shape of the index arrays, followed by the
  // partial slices.
  const axes = picks.flatMap((pick, axis) => (takesAll(pick) ? [] : axis));
  if (axes.length === 0) {
    const everywhere = reshape(values, x.type.shape);
    if (update === "set") return everywhere;
    return combine(update === "add" ? "sum" : update === "mul" ? "prod" : update, x, everywhere);
  }
  const partial = slices.filter((pick) => !takesAll(pick));
  const shape = [...arrayShape, ...partial.map(({ count }) => count)];
  const positions = axes.map((axis) => {
    const pick = picks[axis];
    if (pick.kind === "integer") return filled(shape, pick.position, "int32");
    if (pick.kind === "slice") return slicePositions(pick, shape, arrayShape.length + partial.indexOf(pick));
    const own = pick.positions.type.shape;
    const padded = own.length === 0 ? pick.positions : reshape(pick.positions, [...own, ...partial.map(() => 1)]);
    return broadcast(padded, shape);
  });
  const axisOf = (pick: (typeof slices)[number]): number =>
    slices.indexOf(pick) + (slices.indexOf(pick) < place ? 0 : arrayShape.length);
  const order = [...range(place, place + arrayShape.length), ...[...partial, ...slices.filter(takesAll)].map(axisOf)];
  const sizes = picks.map(({ size }) => size);
  const base = reshape(x, sizes);
  const targets = clips ? positions.map((along, i) => clamp(along, picks[axes[i]].size)) : positions;
  return reshape(scatter(update, base, transpose(values, order), axes, targets), x.type.shape);
}

/** Returns `x.at(...index).add(value)`. */
export const addAt = (x: Tensor, value: TensorLike, index: readonly Index[], options?: IndexOptions): Tensor =>
  applyUpdate("add", x, index, value, options);

/** Returns `x.at(...index).mul(value)`. */
export const multiplyAt = (x: Tensor, value: TensorLike, index: readonly Index[], options?: IndexOptions): Tensor =>
  applyUpdate("mul", x, index, value, options);
