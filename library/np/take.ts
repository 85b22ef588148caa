import type { Dim } from "../../compiler/ir/dim.ts";
import { DTYPES } from "../../compiler/ir/dtype.ts";
import { axesOf, type Shape, sizeOf } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/checks.ts";
import { checkAxis, checkChoice, checkOptions } from "../core/arguments.ts";
import { toIndex, toTensor } from "../core/operands.ts";
import { filled, op, toScalar } from "../core/pointwise.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { broadcast, commonShape, iota, mayEqual, reshape } from "../core/views.ts";
import { gather, wrapPositions } from "../indexing/gather.ts";

export interface TakeOptions {
  /** `null` takes from the flattened tensor. That is the default of `take`; the default of `takeAlongAxis` is -1. */
  readonly axis?: number | null;
  /** What a position out of range gives: `fillValue`, which is the default, or the nearest element. */
  readonly mode?: "fill" | "clip";
  /** The default is NaN, the lowest signed integer, the highest unsigned one, or true. */
  readonly fillValue?: TensorLike;
}

function readArguments(caller: string, x: TensorLike, options: TakeOptions | undefined, usualAxis: number | null) {
  const { axis = usualAxis, mode = "fill", fillValue } = checkOptions(caller, options, ["axis", "mode", "fillValue"]);
  const given = toTensor(caller, x);
  const a = axis === null ? reshape(given, [sizeOf(given.type)]) : given;
  const { kind, lowest, highest } = DTYPES[a.dtype];
  const usualFill = kind === "float" ? Number.NaN : kind === "signed" ? lowest : highest;
  const fills = checkChoice(caller, "mode", mode, ["fill", "clip"]) === "fill";
  return {
    a,
    axis: checkAxis(caller, axis ?? 0, a.ndim),
    fill: fills ? toScalar(caller, "fillValue", fillValue ?? usualFill, a.dtype) : undefined,
  };
}

const inRange = (positions: Tensor, size: Dim): Tensor => op("and", op("ge", positions, 0), op("lt", positions, size));

/** The entries at `indices` along an axis. Negative ones count from the end, except in the mode "clip". */
export function take(x: TensorLike, indices: TensorLike, options?: TakeOptions): Tensor {
  const { a, axis, fill } = readArguments("np.take", x, options, null);
  const size = a.type.shape[axis];
  const given = toIndex("np.take", indices);
  const positions = fill ? wrapPositions(given, size) : given;
  const taken = gather("np.take", a, [axis], [positions], axis);
  if (!fill) return taken;
  const valid = reshape(inRange(positions, size), [...positions.type.shape, ...Array(a.ndim - axis - 1).fill(1)]);
  return op("select", valid, taken, fill);
}

/** For each line of `x` along an axis, the entries that the matching line of `indices` names. */
export function takeAlongAxis(x: TensorLike, indices: TensorLike, options?: TakeOptions): Tensor {
  const caller = "np.takeAlongAxis";
  const { a, axis, fill } = readArguments(caller, x, options, -1);
  const given = toIndex(caller, indices);
  const [own, asked]: Shape[] = [a.type.shape, given.type.shape];
  const fits = (size: Dim, i: number): boolean =>
    i === axis || size === 1 || asked[i] === 1 || mayEqual(size, asked[i]);
  if (asked.length !== own.length || !own.every(fits)) {
    shapeMismatch(caller, `a tensor and indices of one rank that broadcast outside axis ${axis}`, [own, asked]);
  }
  const shape = commonShape(caller, [own.with(axis, 1), asked]);
  const wrapped = wrapPositions(given, own[axis]);
  const positions = own.map((size, i) =>
    i === axis ? broadcast(wrapped, shape) : size === 1 ? filled(shape, 0, "int32") : iota(shape, i),
  );
  // For symbolic sizes, this makes it a condition that each line of indices has a line to read.
  const lines = own.map((size, i) => (i === axis || size === 1 ? size : shape[i]));
  const taken = gather(caller, broadcast(a, lines), axesOf(own), positions, 0);
  return fill ? op("select", inRange(wrapped, own[axis]), taken, fill) : taken;
}
