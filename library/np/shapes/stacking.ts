import type { DType } from "../../../compiler/ir/dtype.ts";
import { checkOptions } from "../../core/arguments.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { reshape, withRank } from "../../primitives/views.ts";
import type { DTypeOptions } from "../creation/arrays.ts";
import { checkedJoin, toParts } from "./parts.ts";

// Functions that add missing axes to tensors, and then join them.

type Parts = readonly TensorLike[] | Tensor;

const asVector = (x: Tensor): Tensor => reshape(x, withRank(x.type.shape, 1));
const asRows = (x: Tensor): Tensor => reshape(x, withRank(x.type.shape, 2));
const asColumns = (x: Tensor): Tensor => (x.ndim < 2 ? reshape(x, [...withRank(x.type.shape, 1), 1]) : x);
const asLayers = (x: Tensor): Tensor => (x.ndim < 3 ? reshape(x, [...withRank(x.type.shape, 2), 1]) : x);

/** Returns `x`, or a vector of one element if it is a scalar. */
export const atleast1d = (x: TensorLike): Tensor => asVector(toTensor("np.atleast1d", x));

/** Returns `x`, or a matrix of one row if it has fewer than two axes. */
export const atleast2d = (x: TensorLike): Tensor => asRows(toTensor("np.atleast2d", x));

/** Returns `x` if it has three or more axes, and otherwise `atleast2d(x)` with a last axis of size 1. */
export const atleast3d = (x: TensorLike): Tensor => asLayers(toTensor("np.atleast3d", x));

function readParts(caller: string, arrays: Parts, options?: { readonly dtype?: DType }): Tensor[] {
  return toParts(caller, arrays, checkOptions(caller, options, ["dtype"]).dtype);
}

/** Joins tensors side by side: along axis 1, or end to end if they are vectors. */
export function hstack(arrays: Parts, options?: DTypeOptions): Tensor {
  const parts = readParts("np.hstack", arrays, options).map(asVector);
  return checkedJoin("np.hstack", parts, parts[0].ndim === 1 ? 0 : 1);
}

/** Joins tensors along axis 0. A vector is a row. */
export const vstack = (arrays: Parts, options?: DTypeOptions): Tensor =>
  checkedJoin("np.vstack", readParts("np.vstack", arrays, options).map(asRows), 0);

/** Joins tensors along axis 2. A matrix is a layer. */
export const dstack = (arrays: Parts, options?: DTypeOptions): Tensor =>
  checkedJoin("np.dstack", readParts("np.dstack", arrays, options).map(asLayers), 2);

/** Joins tensors along axis 1. A vector is a column. */
export const columnStack = (arrays: Parts): Tensor =>
  checkedJoin("np.columnStack", readParts("np.columnStack", arrays).map(asColumns), 1);
