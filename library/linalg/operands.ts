import { workingDType } from "../../compiler/ir/dtype.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { currentTrace } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { toFloat } from "../primitives/pointwise.ts";
import { broadcast, mayEqual } from "../primitives/views.ts";
import type { AnyFunction } from "../transforms/functions.ts";
import { jit } from "../transforms/jit.ts";
import { batchOf, heightOf, widthOf } from "./algorithms/matrices.ts";

export function checkMatrices(caller: string, a: Tensor): Tensor {
  return a.ndim < 2 ? shapeMismatch(caller, "a matrix or a batch of matrices", [a.shape]) : a;
}

/** Where the two sizes are symbolic, their agreement becomes a condition of the graph. */
export function checkSquare(caller: string, a: Tensor): Tensor {
  const [height, width] = [heightOf(checkMatrices(caller, a)), widthOf(a)];
  if (!mayEqual(height, width)) shapeMismatch(caller, "square matrices", [a.shape]);
  const n = typeof width === "number" ? width : height;
  return broadcast(a, [...batchOf(a), n, n]);
}

export const toMatrices = (caller: string, a: TensorLike): Tensor => checkMatrices(caller, toFloat(caller, a));
export const toSquare = (caller: string, a: TensorLike): Tensor => checkSquare(caller, toFloat(caller, a));

/** A threshold as a tensor of the dtype of the singular values of `a`. */
export const toThreshold = (caller: string, value: TensorLike, a: Tensor): Tensor =>
  toTensor(caller, value, a.dtype === "float64" ? a.dtype : "float32");

/**
 * `f`, computed in the working dtype of its first argument. Outside a trace it is compiled once for each shape; inside
 * one it is traced anew, so that its ops carry the line of this call.
 */
export function routine<F extends (a: Tensor, ...rest: never[]) => Tensor | Tensor[]>(f: F): F {
  const linalg = (a: Tensor, ...rest: unknown[]): unknown => {
    const widen = (x: unknown) => (x instanceof Tensor ? cast(x, workingDType(x.dtype)) : x);
    const round = (x: Tensor): Tensor => (x.dtype === workingDType(a.dtype) ? cast(x, a.dtype) : x);
    const result = (f as AnyFunction)(widen(a), ...rest.map(widen));
    return Array.isArray(result) ? result.map(round) : round(result);
  };
  let compiled: AnyFunction | undefined;
  return ((a: Tensor, ...rest: unknown[]) => {
    if (currentTrace()) return linalg(a, ...rest);
    compiled ??= jit(linalg);
    return compiled(a, ...rest);
  }) as unknown as F;
}
