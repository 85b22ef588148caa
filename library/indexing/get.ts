import { maxDim, minDim, subDims } from "../../compiler/ir/dim.ts";
import { sameShape } from "../../compiler/ir/types.ts";
import { checkOptions } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { runFused } from "../primitives/fused.ts";
import { op } from "../primitives/pointwise.ts";
import { broadcast, reshape, reverse, slice } from "../primitives/views.ts";
import { fillFor, INDEX_OPTIONS, type IndexOptions, readBounds } from "./bounds.ts";
import { gather, rejectEmptyAxis } from "./gather.ts";
import type { Index } from "./parse.ts";
import { inRange } from "./positions.ts";
import { type AxisPick, resolveIndex, type Selection } from "./selection.ts";
import type { ResolvedSlice } from "./slices.ts";

/** Returns the slice of an axis to take before any gather. */
function sliceOf(pick: AxisPick): ResolvedSlice {
  if (pick.kind === "slice") return pick;
  const whole = { first: 0, count: pick.size, stride: 1, reversed: false };
  if (pick.kind === "array") return whole;
  if (pick.size === 0) rejectEmptyAxis("get");
  return { ...whole, first: maxDim(minDim(pick.position, subDims(pick.size, 1)), 0), count: 1 };
}

/** Slices and integers are one `slice`; only integer arrays and masks need a `gather`. */
function read(x: Tensor, { picks, arrayShape, place }: Selection): Tensor {
  const runs = picks.filter(({ added }) => !added).map(sliceOf);
  const reversedAxes = runs.flatMap(({ reversed }, axis) => (reversed ? axis : []));
  const sliced = slice(
    reverse(x, reversedAxes),
    runs.map(({ first }) => first),
    runs.map(({ count }) => count),
    runs.map(({ stride }) => stride),
  );
  const kept = picks.filter(({ kind }) => kind !== "integer");
  const keptShape = kept.map((pick) => sliceOf(pick).count);
  const source = reshape(sliced, keptShape);
  const axes = kept.flatMap(({ kind }, axis) => (kind === "array" ? axis : []));
  const positions = kept.flatMap((pick) => (pick.kind === "array" ? broadcast(pick.positions, arrayShape) : []));
  return axes.length === 0 ? source : gather("get", source, axes, positions, place);
}

export function get(tensor: Tensor, index: readonly Index[]): Tensor {
  const x = toTensor("get", tensor);
  const pick = (source: Tensor, ...items: Index[]): Tensor[] => [
    read(source, resolveIndex("get", source.type.shape, items)),
  ];
  const [mask] = index;
  const isOneMask =
    index.length === 1 &&
    mask instanceof Tensor &&
    mask.dtype === "bool" &&
    sameShape(mask.shape, x.shape.slice(0, mask.ndim));
  return (isOneMask ? runFused("get", [x, mask], pick) : pick(x, ...index))[0];
}

export interface GetOptions extends IndexOptions {
  /** What the mode "fill" gives. The default is NaN, the lowest signed integer, the highest unsigned one, or true. */
  readonly fillValue?: TensorLike | null;
}

/** Like `get`, with options for indices out of range. */
export function getWithOptions(tensor: Tensor, index: readonly Index[], options?: GetOptions): Tensor {
  const caller = "at().get";
  const { fillValue, ...settings } = checkOptions(caller, options, [...INDEX_OPTIONS, "fillValue"]);
  const { clips, wraps } = readBounds(caller, settings, "clip");
  const x = toTensor(caller, tensor);
  const selection = resolveIndex(caller, x.type.shape, index, wraps);
  const values = read(x, selection);
  const indexed = selection.picks.filter((pick) => pick.kind !== "slice");
  if (clips || indexed.length === 0) return values;
  const valid = indexed
    .map((pick) =>
      inRange(pick.kind === "array" ? pick.positions : toTensor(caller, pick.position, "int32"), pick.size),
    )
    .reduce((p, q) => op("and", p, q));
  const after = Array(values.ndim - selection.place - selection.arrayShape.length).fill(1);
  return op("select", reshape(valid, [...valid.shape, ...after]), values, fillFor(caller, fillValue, x.dtype));
}
