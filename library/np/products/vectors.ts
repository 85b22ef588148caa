import { axesOf, range } from "../../../compiler/ir/types.ts";
import { ARITHMETIC, shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkAxis, checkOptions } from "../../core/arguments.ts";
import { cast, promote } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { contract } from "../../lax/products/contract.ts";
import { inProductType, PRODUCT_OPTIONS, type ProductOptions } from "../../lax/products/options.ts";
import { checkBroadcast, checkKind } from "../../primitives/pointwise.ts";
import { toWorkingDType } from "../../primitives/reduce.ts";
import { axisLast, broadcast, commonShape, flattened, mayEqual } from "../../primitives/views.ts";
import { multiply } from "../elementwise/arithmetic.ts";
import { conj } from "../elementwise/complex.ts";
import { stack, unstack } from "../shapes/joining.ts";
import { matmul } from "./matrices.ts";

// Products of vectors. The vectors lie along one axis, and the other axes broadcast.

/** Returns the dot product of `x` and `y`, both flattened. `x` is conjugated. */
export function vdot(x: TensorLike, y: TensorLike, options?: ProductOptions): Tensor {
  return inProductType("np.vdot", [x, y], checkOptions("np.vdot", options, PRODUCT_OPTIONS), (a, b) => {
    if (!mayEqual(a.size, b.size)) shapeMismatch("np.vdot", "as many elements in each", [a.shape, b.shape]);
    return contract("np.vdot", flattened(conj(a)), flattened(b), [[0], [0]]);
  });
}

export interface VecdotOptions extends ProductOptions {
  /** The axis along which the vectors lie in each operand. The default is -1. */
  readonly axis?: number;
}

/** Returns the dot products of the vectors of `x` and `y`. `x` is conjugated. */
export function vecdot(x: TensorLike, y: TensorLike, options?: VecdotOptions): Tensor {
  const caller = "np.vecdot";
  const { axis = -1, ...settings } = checkOptions(caller, options, ["axis", ...PRODUCT_OPTIONS]);
  return inProductType(caller, [x, y], settings, (a, b) => {
    const vectors = [conj(a), b].map((operand) => axisLast(caller, operand, axis));
    const batch = commonShape(
      caller,
      vectors.map(({ shape }) => shape.slice(0, -1)),
    );
    const [p, q] = vectors.map((operand) => broadcast(operand, [...batch, ...operand.shape.slice(-1)]));
    return contract(caller, p, q, [[batch.length], [batch.length]], [axesOf(batch), axesOf(batch)]);
  });
}

/** Returns the products of the matrices of `x` with the vectors of `y`. */
export function matvec(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promote("np.matvec", [x, y]);
  if (a.ndim < 2 || b.ndim < 1 || !mayEqual(a.shape[a.ndim - 1], b.shape[b.ndim - 1])) {
    shapeMismatch("np.matvec", "matrices, and vectors as long as their rows", [a.shape, b.shape]);
  }
  return matmul(a, b.get("...", null)).get("...", 0);
}

/** Returns the products of the vectors of `x` with the matrices of `y`. `x` is conjugated. */
export function vecmat(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promote("np.vecmat", [x, y]);
  if (a.ndim < 1 || b.ndim < 2 || !mayEqual(a.shape[a.ndim - 1], b.shape[b.ndim - 2])) {
    shapeMismatch("np.vecmat", "vectors, and matrices with columns as long", [a.shape, b.shape]);
  }
  return matmul(conj(a).get("...", null, ":"), b).get("...", 0, ":");
}

export interface CrossOptions {
  /** The axis along which the vectors of `x` lie. The default is -1. */
  readonly axisa?: number;
  /** The axis along which the vectors of `y` lie. The default is -1. */
  readonly axisb?: number;
  /** The axis along which the vectors of the result lie. The default is -1. */
  readonly axisc?: number;
  /** Sets `axisa`, `axisb` and `axisc` at once. */
  readonly axis?: number | null;
}

/**
 * Returns the cross product. A vector of two elements has z = 0. If both have two, only the z component is returned.
 */
export function cross(x: TensorLike, y: TensorLike, options?: CrossOptions): Tensor {
  const caller = "np.cross";
  const {
    axisa = -1,
    axisb = -1,
    axisc = -1,
    axis,
  } = checkOptions(caller, options, ["axisa", "axisb", "axisc", "axis"]);
  const operands = promote(caller, [x, y]);
  checkKind(caller, operands[0], ARITHMETIC);
  const [u, v] = operands.map((operand, i) => {
    const vectors = axisLast(caller, toWorkingDType(operand), axis ?? [axisa, axisb][i]);
    if (vectors.shape.at(-1) === 2 || vectors.shape.at(-1) === 3) return unstack(vectors, { axis: -1 });
    return shapeMismatch(
      caller,
      "vectors of 2 or 3 elements",
      operands.map(({ shape }) => shape),
    );
  });
  checkBroadcast(caller, [u[0], v[0]]);
  const term = (i: number, j: number): Tensor => multiply(u[i % 3] ?? 0, v[j % 3] ?? 0);
  const component = (k: number): Tensor => cast(term(k + 1, k + 2).sub(term(k + 2, k + 1)), operands[0].dtype);
  if (u.length === 2 && v.length === 2) return component(2);
  const components = range(0, 3).map(component);
  return stack(components, { axis: checkAxis(caller, axis ?? axisc, components[0].ndim + 1) });
}
