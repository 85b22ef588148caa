import { type Dim, exactQuotient, maxDim, mulDims } from "../../../../compiler/ir/dim.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import { reshape } from "../../../../library/primitives/views.ts";
import { extreme } from "../../../imported/reductions.ts";
import type { OnnxNode } from "../node.ts";

// What the ops of attention share.

/** The size of each of `count` equal parts of `size`. */
export const shareOf = (size: Dim, count: Dim, node: OnnxNode): Dim =>
  exactQuotient(size, maxDim(count, 1)) ?? node.refuse(`A size of ${size} cannot be shared among ${count} heads.`);

/** `[batch, length, heads * size]` as `[batch, heads, length, size]`. */
export function splitHeads(x: Tensor, heads: number, node: OnnxNode): Tensor {
  if (x.ndim !== 3 || heads < 1) node.refuse(`It cannot split a tensor of ${x.ndim} axes into ${heads} heads.`);
  return reshape(x, [x.shape[0], x.shape[1], heads, shareOf(x.shape[2], heads, node)]).transpose(0, 2, 1, 3);
}

/** Undoes `splitHeads`. */
export function joinHeads(x: Tensor): Tensor {
  const [batch, heads, length, size] = x.shape;
  return reshape(x.transpose(0, 2, 1, 3), [batch, length, mulDims(heads, size)]);
}

/** The products of `x` with `y`, each of whose heads serves several neighbouring heads of `x`. */
export function byHead(x: Tensor, y: Tensor, node: OnnxNode): Tensor {
  const [batch, heads, rows, inner] = x.shape;
  if (heads === y.shape[1]) return x.matmul(y);
  const grouped = reshape(x, [batch, y.shape[1], mulDims(shareOf(heads, y.shape[1], node), rows), inner]);
  return reshape(grouped.matmul(y), [batch, heads, rows, y.shape[3]]);
}

/** What scores are multiplied by, unless the node says otherwise. */
export const defaultScale = (size: Dim, node: OnnxNode): number =>
  typeof size === "number" ? 1 / Math.sqrt(size) : node.refuse(`The size of a head, ${size}, must be fixed.`);

/** The softmax of each row of `scores`. A row that is all -Infinity, as that of a query with no key is, gives zeros. */
export function softmaxOrZeros(scores: Tensor): Tensor {
  const along = { axis: [scores.ndim - 1], keepdims: true };
  const peak = extreme("max")(lax.stopGradient(scores), along);
  const isEmpty = peak.equal(-Infinity);
  const weights = scores.sub(np.where(isEmpty, 0, peak)).exp();
  return weights.mul(np.reciprocal(np.where(isEmpty, 1, weights.sum(along))));
}

/** New keys or values, after those of earlier calls. */
export const afterPast = (past: Tensor | undefined, x: Tensor): Tensor =>
  past ? np.concatenate([past, x], { axis: 2 }) : x;
