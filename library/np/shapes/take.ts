import type { Dim } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { axesOf, type Shape } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkChoice, checkOptions } from "../../core/arguments.ts";
import { toIndex, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import {
  checkHints,
  fillFor,
  INDEX_HINTS,
  type IndexHints,
  type IndexOptions,
  readBounds,
} from "../../indexing/bounds.ts";
import { gather } from "../../indexing/gather.ts";
import { inRange, modulo, wrapPositions } from "../../indexing/positions.ts";
import { castForStore, filled, op } from "../../primitives/pointwise.ts";
import {
  alongAxis,
  broadcast,
  checkedBroadcast,
  commonShape,
  iota,
  mayEqual,
  reshape,
} from "../../primitives/views.ts";

interface CommonTakeOptions {
  /** `null` takes from the flattened tensor. That is the default of `take`; the default of `takeAlongAxis` is -1. */
  readonly axis?: number | null;
  /**
   * The result for an index out of range. The default is NaN, the lowest signed integer, the highest unsigned one, or
   * true.
   */
  readonly fillValue?: TensorLike | null;
}

export interface TakeOptions extends CommonTakeOptions, IndexHints {
  /**
   * What an index out of range gives: `fillValue` ("fill", the default), the nearest element ("clip"), or it wraps
   * around ("wrap").
   */
  readonly mode?: "fill" | "clip" | "wrap" | null;
}

export interface TakeAlongAxisOptions extends CommonTakeOptions, Omit<IndexOptions, keyof IndexHints> {}

/** Returns the entries at `indices` along an axis. Negative indices count from the end, except in the mode "clip". */
export function take(x: TensorLike, indices: TensorLike, options?: TakeOptions): Tensor {
  const caller = "np.take";
  const settings = checkOptions(caller, options, ["axis", "mode", "fillValue", ...INDEX_HINTS]);
  checkHints(caller, settings);
  const mode = checkChoice(caller, "mode", settings.mode ?? "fill", ["fill", "clip", "wrap"]);
  const [a, axis] = alongAxis(caller, toTensor(caller, x), settings.axis ?? null);
  const size = a.type.shape[axis];
  const given = toIndex(caller, indices);
  const positions = mode === "clip" ? given : (mode === "wrap" ? modulo : wrapPositions)(given, size);
  const taken = gather(caller, a, [axis], [positions], axis);
  if (mode !== "fill") return taken;
  const valid = reshape(inRange(positions, size), [...positions.type.shape, ...Array(a.ndim - axis - 1).fill(1)]);
  return op("select", valid, taken, fillFor(caller, settings.fillValue, a.dtype));
}

/** Returns one index tensor for each axis of `a`: `given` for `axis`, and an iota for each of the others. */
function linePositions(caller: string, a: Tensor, given: Tensor, axis: number): Tensor[] {
  const own: Shape = a.type.shape;
  const asked: Shape = given.type.shape;
  const fits = (size: Dim, i: number): boolean =>
    i === axis || size === 1 || asked[i] === 1 || mayEqual(size, asked[i]);
  if (asked.length !== own.length || !own.every(fits)) {
    shapeMismatch(caller, `a tensor and indices of one rank that broadcast outside axis ${axis}`, [own, asked]);
  }
  const shape = commonShape(caller, [own.with(axis, 1), asked]);
  return own.map((size, i) => {
    if (i === axis) return broadcast(given, shape);
    return size === 1 ? filled(shape, 0, "int32") : iota(shape, i);
  });
}

/** For symbolic sizes, adds the condition that `a` matches `shape` on every axis but `axis`. */
function matchOtherAxes(a: Tensor, shape: Shape, axis: number): Tensor {
  const matched = a.type.shape.map((size, i) => (i === axis || size === 1 ? size : shape[i]));
  return broadcast(a, matched);
}

/** Picks entries along an axis, with separate `indices` for each 1-D slice, such as those from `argsort`. */
export function takeAlongAxis(x: TensorLike, indices: TensorLike, options?: TakeAlongAxisOptions): Tensor {
  const caller = "np.takeAlongAxis";
  const {
    axis: asked = -1,
    fillValue,
    ...rest
  } = checkOptions(caller, options, ["axis", "mode", "fillValue", "wrapNegativeIndices"]);
  const { clips, wraps } = readBounds(caller, rest, "fill");
  const [a, axis] = alongAxis(caller, toTensor(caller, x), asked);
  const size = a.type.shape[axis];
  const given = toIndex(caller, indices);
  const wrapped = wraps ? wrapPositions(given, size) : given;
  const positions = linePositions(caller, a, wrapped, axis);
  const taken = gather(caller, matchOtherAxes(a, positions[0].shape, axis), axesOf(a.shape), positions, 0);
  return clips ? taken : op("select", inRange(wrapped, size), taken, fillFor(caller, fillValue, a.dtype));
}

export interface PutAlongAxisOptions extends Pick<IndexOptions, "mode"> {
  /** Must be false, since tensors are immutable. */
  readonly inplace?: false;
}

/**
 * Returns `x` with `values` at the elements that `takeAlongAxis` would read. By default, indices out of range are
 * skipped.
 */
export function putAlongAxis(
  x: TensorLike,
  indices: TensorLike,
  values: TensorLike,
  axis: number | null,
  options?: PutAlongAxisOptions,
): Tensor {
  const caller = "np.putAlongAxis";
  const { mode, inplace = false } = checkOptions(caller, options, ["mode", "inplace"]);
  if (inplace !== false) fail("invalid-option", `${caller} gives a new tensor, so its option inplace must be false.`);
  const { clips } = readBounds(caller, { mode }, "drop");
  const given = toTensor(caller, x);
  const [a, along] = alongAxis(caller, given, axis);
  const positions = linePositions(caller, a, toIndex(caller, indices), along);
  const { shape } = positions[0];
  const updates = checkedBroadcast(caller, "values", castForStore(caller, values, a.dtype), shape);
  const updated = matchOtherAxes(a, shape, along)
    .at(...positions)
    .set(updates, { mode: clips ? "clip" : "drop" });
  return reshape(updated, given.shape);
}
