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

/** Contracts the last axis of `a` with the second-to-last axis of `b`, or with its only axis. */
const contractInner = (caller: string, a: Tensor, b: Tensor): Tensor =>
  contract(caller, a, b, [[a.ndim - 1], [Math.max(b.ndim - 2, 0)]]);

function multiplyMatrices(a: Tensor, b: Tensor): Tensor {
  const shapes = [a.type.shape, b.type.shape];
  if (a.ndim === 2 && b.ndim === 2 && shapes[0][1] === shapes[1][0]) return sumOfProducts("matmul", a, b);
  if (a.ndim === 0 || b.ndim === 0) shapeMismatch("matmul", "vectors or matrices", shapes);
  if (a.ndim === 1 || b.ndim <= 2) return contractInner("matmul", a, b);
  if (!mayEqual(a.shape[a.ndim - 1], b.shape[b.ndim - 2])) shapeMismatch("matmul", "the inner sizes to agree", shapes);
  const [left, right] = shapes.map((shape) => shape.slice(0, -2).reverse());
  if (!left.every((size, i) => size === 1 || (right[i] ?? 1) === 1 || mayEqual(size, right[i]))) {
    shapeMismatch("matmul", "batch sizes that broadcast together", shapes);
  }
  const batch = commonShape("matmul", [left.toReversed(), right.toReversed()]);
  const withBatch = (operand: Tensor): Tensor => broadcast(operand, [...batch, ...operand.shape.slice(-2)]);
  return sumOfProducts("matmul", withBatch(a), withBatch(b));
}

/**
 * Returns the matrix product. Leading axes are batch axes, which broadcast. A vector is a row on the left and a column
 * on the right.
 */
export const matmul = (x: TensorLike, y: TensorLike, options?: ProductOptions): Tensor =>
  inProductType("matmul", [x, y], checkOptions("matmul", options, PRODUCT_OPTIONS), multiplyMatrices);

/**
 * Returns the sum of products over the last axis of `x` and the second-to-last (or only) axis of `y`. A scalar operand
 * just multiplies.
 */
export function dot(x: TensorLike, y: TensorLike, options?: ProductOptions): Tensor {
  return inProductType("np.dot", [x, y], checkOptions("np.dot", options, PRODUCT_OPTIONS), (a, b) =>
    a.ndim === 0 || b.ndim === 0 ? combine("prod", a, b) : contractInner("np.dot", a, b),
  );
}

/** Returns the sum of products over the last axes of `x` and `y`. A scalar operand just multiplies. */
export function inner(x: TensorLike, y: TensorLike, options?: ProductOptions): Tensor {
  return inProductType("np.inner", [x, y], checkOptions("np.inner", options, PRODUCT_OPTIONS), (a, b) =>
    a.ndim === 0 || b.ndim === 0 ? combine("prod", a, b) : contract("np.inner", a, b, [[a.ndim - 1], [b.ndim - 1]]),
  );
}

/** Returns the outer product of `x` and `y`, both flattened. */
export function outer(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promote("np.outer", [x, y]);
  return combine("prod", reshape(a, [sizeOf(a.type), 1]), flattened(b));
}

/** Returns the Kronecker product: a block for each element of `x`, which is `y` times that element. */
export function kron(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promote("np.kron", [x, y]);
  const rank = Math.max(a.ndim, b.ndim);
  const outerShape = withRank(a.type.shape, rank);
  const blockShape = withRank(b.type.shape, rank);
  // Interleave the axes, so that broadcasting pairs each element of `a` with all of `b`.
  const left = outerShape.flatMap((size) => [size, 1]);
  const right = blockShape.flatMap((size) => [1, size]);
  const shape = outerShape.map((size, i) => mulDims(size, blockShape[i]));
  return reshape(combine("prod", reshape(a, left), reshape(b, right)), shape);
}

export interface TensordotOptions extends ProductOptions {
  /**
   * A number `n` contracts the last `n` axes of `x` with the first `n` of `y`. A pair lists the axes of each. The
   * default is 2.
   */
  readonly axes?: number | readonly NonNullable<Axis>[];
}

function contractAxes(a: Tensor, b: Tensor, axes: unknown): Tensor {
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

/** Returns the sum of products over pairs of axes. The result has the remaining axes of `x`, and then those of `y`. */
export function tensordot(x: TensorLike, y: TensorLike, options?: TensordotOptions): Tensor {
  const { axes = 2, ...settings } = checkOptions("np.tensordot", options, ["axes", ...PRODUCT_OPTIONS]);
  return inProductType("np.tensordot", [x, y], settings, (a, b) => contractAxes(a, b, axes));
}
