import { minDim } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatShape } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkList, checkOptions } from "../../core/arguments.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { toBool, toScalar } from "../../primitives/pointwise.ts";
import { alongAxis, flattened, mayEqual, moveAxis, narrow, unifyAxes } from "../../primitives/views.ts";
import { stack } from "../shapes/joining.ts";
import { Compaction, type SizeOptions } from "./compaction.ts";

export interface NonzeroOptions extends Pick<SizeOptions, "size"> {
  /** The value that pads the indices up to `size`: one value, or one for each axis. The default is 0. */
  readonly fillValue?: TensorLike | readonly TensorLike[] | null;
}

function positionsIn(caller: string, mask: Tensor, options: NonzeroOptions | undefined): Tensor[] {
  const { size, fillValue } = checkOptions(caller, options, ["size", "fillValue"]);
  const { shape } = mask.type;
  if (shape.length === 0)
    fail("shape-mismatch", `${caller} needs a tensor with axes, but got a scalar. Reshape it to [1].`);
  const fills = Array.isArray(fillValue)
    ? checkList(caller, "fillValue", fillValue, shape.length)
    : shape.map(() => fillValue);
  const found = new Compaction(caller, flattened(mask), size);
  return found
    .coordinates(shape)
    .map((positions, axis) =>
      found.fill(positions, toScalar(caller, "fillValue", (fills[axis] ?? 0) as TensorLike, "int32")),
    );
}

/**
 * Returns the int32 indices of the non-zero elements, as one vector for each axis. Under `vmap` and on the GPU it needs
 * `size`.
 */
export const nonzero = (x: TensorLike, options?: NonzeroOptions): Tensor[] =>
  positionsIn("np.nonzero", toBool("np.nonzero", x), options);

/**
 * Returns the int32 indices of the non-zero elements of the flattened tensor. Under `vmap` and on the GPU it needs
 * `size`.
 */
export const flatnonzero = (x: TensorLike, options?: NonzeroOptions): Tensor =>
  positionsIn("np.flatnonzero", flattened(toBool("np.flatnonzero", x)), options)[0];

/**
 * Returns the int32 indices of the non-zero elements, as one row for each. Under `vmap` and on the GPU it needs `size`.
 */
export function argwhere(x: TensorLike, options?: NonzeroOptions): Tensor {
  const mask = toBool("np.argwhere", x);
  const rows = stack(positionsIn("np.argwhere", mask.ndim === 0 ? flattened(mask) : mask, options), { axis: 1 });
  return narrow(rows, 1, 0, mask.ndim);
}

function selectEntries(caller: string, mask: Tensor, x: Tensor, { size, fillValue }: SizeOptions): Tensor {
  return new Compaction(caller, mask, size).take(x, toScalar(caller, "fillValue", fillValue ?? 0, x.dtype));
}

/**
 * Returns the elements of `x` where `condition` is true, both flattened. Under `vmap` and on the GPU it needs `size`,
 * and pads with 0.
 */
export function extract(condition: TensorLike, x: TensorLike, options?: SizeOptions): Tensor {
  const caller = "np.extract";
  const [mask, a] = [toBool(caller, condition), toTensor(caller, x)].map(flattened);
  if (!mayEqual(mask.type.shape[0], a.type.shape[0])) {
    shapeMismatch(caller, "a condition for each element", [mask.type.shape, a.type.shape]);
  }
  return selectEntries(caller, ...unifyAxes(mask, [0], a, [0]), checkOptions(caller, options, ["size", "fillValue"]));
}

export interface CompressOptions extends SizeOptions {
  /** By default the tensor is flattened. */
  readonly axis?: number | null;
}

/**
 * Returns the entries along an axis where the vector `condition` is true. It may be shorter than the axis. Under `vmap`
 * and on the GPU it needs `size`.
 */
export function compress(condition: TensorLike, x: TensorLike, options?: CompressOptions): Tensor {
  const caller = "np.compress";
  const { axis = null, ...sizing } = checkOptions(caller, options, ["axis", "size", "fillValue"]);
  const mask = toBool(caller, condition);
  const [a, along] = alongAxis(caller, toTensor(caller, x), axis);
  const [asked] = mask.type.shape;
  const length = a.type.shape[along];
  if (mask.ndim !== 1 || (asked !== length && minDim(asked, length) === length)) {
    fail(
      "shape-mismatch",
      `The condition of ${caller} must be a vector of at most ${length}, but got ${formatShape(mask.shape)}.`,
    );
  }
  const entries = narrow(moveAxis(a, along, 0), 0, 0, asked);
  return moveAxis(selectEntries(caller, mask, entries, sizing), 0, along);
}
