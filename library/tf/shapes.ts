import { type Dim, floorDivDims, mulDims, productOf } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { axesOf, type Shape, sizeOf } from "../../compiler/ir/types.ts";
import { checkDType, checkFlag, checkInteger, checkList, checkOptions, checkShape } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { concatenate, conj } from "../np/index.ts";
import { filled } from "../primitives/pointwise.ts";
import { mayEqual, reshape, transpose } from "../primitives/views.ts";
import { isNegative, ofOneDType, readInteger, readSizes, reject, required, type Sizes, shapeText } from "./inputs.ts";

export interface EmptyOptions {
  readonly dtype: DType;
  /** Has no effect: the elements are always zeros. */
  readonly init?: boolean;
}

/** Joins `values` end to end along `axis`. */
export function ConcatV2(values: readonly TensorLike[], axis: Sizes): Tensor {
  const caller = "tf.ConcatV2";
  const parts = ofOneDType(caller, checkList(caller, "values", values) as TensorLike[]);
  if (parts.length === 0) reject(caller, "invalid-argument", "values must hold at least one tensor");
  const { shape } = parts[0].type;
  const rank = shape.length;
  if (rank === 0) reject(caller, "shape-mismatch", "Can't concatenate scalars. Use np.stack");
  const along = readInteger(caller, "axis", axis);
  if (along < -rank || along >= rank) {
    const reason = `Expected concatenating dimensions in the range [${-rank}, ${rank}), but got ${along}`;
    reject(caller, "invalid-axis", reason);
  }
  for (const [i, part] of parts.entries()) {
    const mismatch = (reason: string): never =>
      reject(
        caller,
        "shape-mismatch",
        `${reason}: shape[0] = ${shapeText(shape)} vs. shape[${i}] = ${shapeText(part.shape)}`,
      );
    if (part.ndim !== rank) mismatch("Ranks of all input tensors should match");
    const differing = shape.findIndex((size, j) => j !== (along + rank) % rank && !mayEqual(size, part.type.shape[j]));
    if (differing >= 0) mismatch(`Dimension ${differing} in both shapes must be equal`);
  }
  return concatenate(parts, { axis: along });
}

/** Returns the complex conjugate of `x`, with axis `perm[i]` as its axis `i`. */
export function ConjugateTranspose(x: TensorLike, perm: Sizes): Tensor {
  const caller = "tf.ConjugateTranspose";
  const a = toTensor(caller, x);
  const given = readSizes(caller, "perm", perm, a.ndim).map((axis) => checkInteger(caller, "perm", axis));
  const order = given.map((axis) => (axis < 0 ? axis + a.ndim : axis));
  const missing = axesOf(a.shape).find((axis) => !order.includes(axis));
  if (missing !== undefined)
    reject(caller, "invalid-axis", `perm must name every axis, but ${missing} is missing from {${given}}`);
  return transpose(conj(a), order);
}

/** Returns a new tensor of `shape`, filled with zeros. */
export function Empty(shape: Sizes, options: EmptyOptions): Tensor {
  const caller = "tf.Empty";
  const { dtype, init = false } = checkOptions(caller, options, ["dtype", "init"]);
  checkFlag(caller, "init", init);
  const sizes = checkShape(caller, readSizes(caller, "shape", shape));
  return filled(sizes, 0, checkDType(caller, required(caller, "dtype", dtype)));
}

/** Returns `input` with a new axis of size 1, which is `axis` of the result. */
export function ExpandDims(input: TensorLike, axis: Sizes): Tensor {
  const caller = "tf.ExpandDims";
  const x = toTensor(caller, input);
  const place = readInteger(caller, "axis", axis);
  if (place < -x.ndim - 1 || place > x.ndim)
    reject(caller, "invalid-axis", `Tried to expand dim index ${place} for tensor with ${x.ndim} dimensions`);
  return reshape(x, checkShape(caller, x.type.shape.toSpliced(place < 0 ? place + x.ndim + 1 : place, 0, 1)));
}

/** Returns the elements of `tensor` in row-major order, in `shape`. One size may be -1, and is then inferred. */
export function Reshape(tensor: TensorLike, shape: Sizes): Tensor {
  const caller = "tf.Reshape";
  const x = toTensor(caller, tensor);
  const sizes = readSizes(caller, "shape", shape);
  const [open, second] = axesOf(sizes).filter((axis) => sizes[axis] === -1);
  const negative = sizes.findIndex((size) => size !== -1 && isNegative(size));
  if (negative >= 0)
    reject(caller, "invalid-argument", `Size ${negative} must be non-negative, not ${sizes[negative]}`);
  if (second !== undefined)
    reject(caller, "invalid-argument", `Only one input size may be -1, not both ${open} and ${second}`);
  const mismatch = (count: Dim, need: string): never =>
    reject(
      caller,
      "shape-mismatch",
      `Input to reshape is a tensor with ${count} values, but the requested shape ${need}`,
    );
  if (open !== undefined) {
    // If the shape has a 0, the -1 is inferred from the sizes that are not 0.
    const counted = (all: Shape): Dim => productOf(sizes.includes(0) ? all.filter((size) => size !== 0) : all);
    const count = counted(x.type.shape);
    const known = counted(sizes.with(open, 1));
    sizes[open] = floorDivDims(count, known);
    if (!mayEqual(mulDims(sizes[open], known), count)) mismatch(count, `requires a multiple of ${known}`);
  }
  if (!mayEqual(sizeOf(x.type), productOf(sizes))) mismatch(sizeOf(x.type), `has ${productOf(sizes)}`);
  return reshape(x, checkShape(caller, sizes));
}
