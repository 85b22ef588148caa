import { mulDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { range, sizeOf } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkAxes, checkInteger, checkList, checkOptions } from "../../core/arguments.ts";
import { promote } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { contract, sumOfProducts } from "../../lax/products/contract.ts";
import { inProductType, PRODUCT_OPTIONS, type ProductOptions } from "../../lax/products/options.ts";
import { type Axis, combine } from "../../primitives/reduce.ts";
import { broadcast, commonShape, flattened, mayEqual, reshape, withRank } from "../../primitives/views.ts";

/** The last axis of `a` against the rows of `b`. */
const overInner = (caller: string, a: Tensor, b: Tensor): Tensor =>
  contract(caller, a, b, [[a.ndim - 1], [Math.max(b.ndim - 2, 0)]]);

function multiplyMatrices(a: Tensor, b: Tensor): Tensor {
  const shapes = [a.type.shape, b.type.shape];
  if (a.ndim === 2 && b.ndim === 2 && shapes[0][1] === shapes[1][0]) return sumOfProducts("matmul", a, b);
  if (a.ndim === 0 || b.ndim === 0) shapeMismatch("matmul", "vectors or matrices", shapes);
  if (a.ndim === 1 || b.ndim <= 2) return overInner("matmul", a, b);
  if (!mayEqual(a.shape[a.ndim - 1], b.shape[b.ndim - 2])) shapeMismatch("matmul", "the inner sizes to agree", shapes);
  const [left, right] = shapes.map((shape) => shape.slice(0, -2).reverse());
  if (!left.every((size, i) => size === 1 || (right[i] ?? 1) === 1 || mayEqual(size, right[i]))) {
    shapeMismatch("matmul", "batch sizes that broadcast together", shapes);
  }
  const batch = commonShape("matmul", [left.toReversed(), right.toReversed()]);
  const [p, q] = [a, b].map((operand) => broadcast(operand, [...batch, ...operand.shape.slice(-2)]));
  return sumOfProducts("matmul", p, q);
}

/** The matrix product. Leading axes are batches, which broadcast; a vector is a row on the left, a column on the right. */
export const matmul = (x: TensorLike, y: TensorLike, options?: ProductOptions): Tensor =>
  inProductType("matmul", [x, y], checkOptions("matmul", options, PRODUCT_OPTIONS), multiplyMatrices);

/** Sums products over the last axis of `x` and the last but one of `y`, or its only one. A scalar just multiplies. */
export function dot(x: TensorLike, y: TensorLike, options?: ProductOptions): Tensor {
  return inProductType("np.dot", [x, y], checkOptions("np.dot", options, PRODUCT_OPTIONS), (a, b) =>
    a.ndim === 0 || b.ndim === 0 ? combine("prod", a, b) : overInner("np.dot", a, b),
  );
}

/** Sums products over the last axes of `x` and `y`, for all pairs of their rows. A scalar just multiplies. */
export function inner(x: TensorLike, y: TensorLike, options?: ProductOptions): Tensor {
  return inProductType("np.inner", [x, y], checkOptions("np.inner", options, PRODUCT_OPTIONS), (a, b) =>
    a.ndim === 0 || b.ndim === 0 ? combine("prod", a, b) : contract("np.inner", a, b, [[a.ndim - 1], [b.ndim - 1]]),
  );
}

/** The matrix of the product of each element of `x` with each element of `y`. */
export function outer(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promote("np.outer", [x, y]);
  return combine("prod", reshape(a, [sizeOf(a.type), 1]), flattened(b));
}

/** The Kronecker product: a block for each element of `x`, which is `y` times that element. */
export function kron(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promote("np.kron", [x, y]);
  const rank = Math.max(a.ndim, b.ndim);
  const [blocks, block] = [a, b].map(({ type }) => withRank(type.shape, rank));
  const product = combine(
    "prod",
    reshape(
      a,
      blocks.flatMap((size) => [size, 1]),
    ),
    reshape(
      b,
      block.flatMap((size) => [1, size]),
    ),
  );
  return reshape(
    product,
    blocks.map((size, i) => mulDims(size, block[i])),
  );
}

export interface TensordotOptions extends ProductOptions {
  /** How many last axes of `x` meet as many first axes of `y`, or the axes of each. The default is 2. */
  readonly axes?: number | readonly NonNullable<Axis>[];
}

function overAxes(a: Tensor, b: Tensor, axes: unknown): Tensor {
  const caller = "np.tensordot";
  if (Array.isArray(axes)) {
    const [left, right] = checkList(caller, "axes", axes, 2);
    return contract(caller, a, b, [checkAxes(caller, left, a.ndim), checkAxes(caller, right, b.ndim)]);
  }
  const count = checkInteger(caller, "axes", axes);
  if (count < 0 || count > Math.min(a.ndim, b.ndim)) {
    fail("invalid-axis", `${caller} cannot sum over ${count} axes of tensors that have ${a.ndim} and ${b.ndim}.`);
  }
  return contract(caller, a, b, [range(a.ndim - count, a.ndim), range(0, count)]);
}

/** Sums products over pairs of axes. The result has the other axes of `x`, and then those of `y`. */
export function tensordot(x: TensorLike, y: TensorLike, options?: TensordotOptions): Tensor {
  const { axes = 2, ...settings } = checkOptions("np.tensordot", options, ["axes", ...PRODUCT_OPTIONS]);
  return inProductType("np.tensordot", [x, y], settings, (a, b) => overAxes(a, b, axes));
}
