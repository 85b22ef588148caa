import { type Dim, floorDivDims, isDim, mulDims, subDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { axesOf, formatShape } from "../../../compiler/ir/types.ts";
import { checkAxes, checkAxis, checkInteger, checkList, checkOptions } from "../../core/arguments.ts";
import { apply } from "../../core/dispatch.ts";
import { toIndex, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { gather } from "../../indexing/gather.ts";
import { modulo, wrapPositions } from "../../indexing/positions.ts";
import { op } from "../../primitives/pointwise.ts";
import type { Axis } from "../../primitives/reduce.ts";
import { flattened, iota, narrow, reshape, reverse, transpose } from "../../primitives/views.ts";

export interface RollOptions {
  /** The default rolls the elements in row-major order, and keeps the shape. */
  readonly axis?: Axis;
}

function rollAlong(x: Tensor, shift: Dim | Tensor, axis: number): Tensor {
  const size = x.type.shape[axis];
  if (size === 0 || size === 1 || shift === 0) return x;
  if (typeof size === "number" && typeof shift === "number") {
    const moved = subDims(shift, mulDims(floorDivDims(shift, size), size));
    if (moved === 0) return x;
    const kept = subDims(size, moved);
    return apply("concatenate", [narrow(x, axis, kept, moved), narrow(x, axis, 0, kept)], { axis });
  }
  const sources = op("sub", iota([size], 0), modulo(toIndex("np.roll", shift), size));
  return gather("np.roll", x, [axis], [wrapPositions(sources, size)], axis);
}

function readShifts(shift: unknown): (Dim | Tensor)[] {
  if (Array.isArray(shift)) return shift.flatMap(readShifts);
  if (isDim(shift)) return [shift];
  const shifts = toIndex("np.roll", shift as TensorLike);
  if (shifts.ndim > 1) {
    fail("shape-mismatch", `The shift of np.roll must be a scalar or a vector, but got ${formatShape(shifts.shape)}.`);
  }
  return shifts.ndim === 0 ? [shifts] : [...shifts];
}

/** Shifts the elements by `shift` along axes. Those that leave at the end re-enter at the start. */
export function roll(x: TensorLike, shift: TensorLike | readonly (Dim | Tensor)[], options?: RollOptions): Tensor {
  const { axis = null } = checkOptions("np.roll", options, ["axis"]);
  const given = toTensor("np.roll", x);
  let rolled = axis === null ? flattened(given) : given;
  const axes = [axis ?? 0].flat().map((entry) => checkAxis("np.roll", entry, rolled.ndim));
  const shifts = readShifts(shift);
  if (axes.length !== shifts.length && axes.length !== 1 && shifts.length !== 1) {
    fail("invalid-argument", `np.roll needs a shift for each axis, but got ${shifts.length} for ${axes.length}.`);
  }
  const count = axes.length === 1 ? shifts.length : axes.length;
  for (let i = 0; i < count; i++) rolled = rollAlong(rolled, shifts[i] ?? shifts[0], axes[i] ?? axes[0]);
  return reshape(rolled, given.type.shape);
}

export interface Rot90Options {
  /** How many quarter turns. The default is 1. */
  readonly k?: number;
  /** The turn is from the first of these two axes towards the second. The default is `[0, 1]`. */
  readonly axes?: readonly number[];
}

/** Rotates `x` by `k` quarter turns, counterclockwise as a matrix is printed. */
export function rot90(x: TensorLike, options?: Rot90Options): Tensor {
  const { k = 1, axes = [0, 1] } = checkOptions("np.rot90", options, ["k", "axes"]);
  const a = toTensor("np.rot90", x);
  const [i, j] = checkAxes("np.rot90", checkList("np.rot90", "axes", axes, 2), a.ndim);
  const turns = ((checkInteger("np.rot90", "option k", k) % 4) + 4) % 4;
  const flipped = reverse(a, [[], [j], [i, j], [i]][turns]);
  return turns % 2 === 0 ? flipped : transpose(flipped, axesOf(a.shape).with(i, j).with(j, i));
}
