import { type Dim, exactQuotient, maxDim, mulDims } from "../../../../compiler/ir/dim.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { reshape } from "../../../../library/primitives/views.ts";
import type { OnnxNode } from "../node.ts";

// Helpers for the attention ops.

/** The size of each of `count` equal parts of `size`. */
export const divideEvenly = (size: Dim, count: Dim, node: OnnxNode): Dim =>
  exactQuotient(size, maxDim(count, 1)) ?? node.refuse(`A size of ${size} cannot be shared among ${count} heads.`);

/** `[batch, length, heads * size]` as `[batch, heads, length, size]`. */
export function splitHeads(x: Tensor, heads: number, node: OnnxNode): Tensor {
  if (x.ndim !== 3 || heads < 1) node.refuse(`It cannot split a tensor of ${x.ndim} axes into ${heads} heads.`);
  return reshape(x, [x.shape[0], x.shape[1], heads, divideEvenly(x.shape[2], heads, node)]).transpose(0, 2, 1, 3);
}

/** Undoes `splitHeads`. */
export function joinHeads(x: Tensor): Tensor {
  const [batch, heads, length, size] = x.shape;
  return reshape(x.transpose(0, 2, 1, 3), [batch, length, mulDims(heads, size)]);
}

/** The default scale of the scores: `1 / sqrt(head size)`. */
export const defaultScale = (size: Dim, node: OnnxNode): number =>
  typeof size === "number" ? 1 / Math.sqrt(size) : node.refuse(`The size of a head, ${size}, must be fixed.`);

/** Reshapes one count per example to an int32 tensor that broadcasts against the scores. */
export const perExample = (counts: Tensor): Tensor => reshape(counts.astype("int32"), [counts.size, 1, 1, 1]);

/** Appends new keys or values to those of earlier calls. */
export const appendToPast = (past: Tensor | undefined, x: Tensor): Tensor =>
  past ? np.concatenate([past, x], { axis: 2 }) : x;
