import { workingDType } from "../../compiler/ir/dtype.ts";
import { atOneCallSite } from "../../compiler/ir/location.ts";
import { obtain } from "../../compiler/ir/maps.ts";
import { formatType } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { currentTrace } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import { isFollowed } from "../core/recording.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { BoundedCache } from "../execution/bounded-cache.ts";
import { toFloat } from "../primitives/pointwise.ts";
import { broadcast, mayEqual } from "../primitives/views.ts";
import type { AnyFunction } from "../transforms/functions.ts";
import { type Jitted, jit } from "../transforms/jit.ts";
import { type Spec, spec } from "../transforms/tracing.ts";
import { batchOf, heightOf, isComplex, widthOf } from "./algorithms/matrices.ts";

export function checkMatrices(caller: string, a: Tensor): Tensor {
  return a.ndim < 2 ? shapeMismatch(caller, "a matrix or a batch of matrices", [a.shape]) : a;
}

/** Where the two sizes are symbolic, their agreement becomes a condition of the graph. */
export function checkSquare(caller: string, a: Tensor): Tensor {
  const height = heightOf(checkMatrices(caller, a));
  const width = widthOf(a);
  if (!mayEqual(height, width)) shapeMismatch(caller, "square matrices", [a.shape]);
  const n = typeof width === "number" ? width : height;
  return broadcast(a, [...batchOf(a), n, n]);
}

export const toMatrices = (caller: string, a: TensorLike): Tensor => checkMatrices(caller, toFloat(caller, a));
export const toSquare = (caller: string, a: TensorLike): Tensor => checkSquare(caller, toFloat(caller, a));

/** A threshold as a tensor of the dtype of the singular values of `a`. */
export const toThreshold = (caller: string, value: TensorLike, a: Tensor): Tensor =>
  toTensor(caller, value, a.dtype === "float64" ? a.dtype : "float32");

// How many combinations of dtypes, ranks and small sizes each function keeps compiled.
const CACHED_FORMS = 64;

// Smaller sizes stay numbers: 1 broadcasts, `det` has closed forms, and tiny matrices are faster in code of their own.
const LEAST_NAMED_SIZE = 5;

/** A spec for each tensor of `args`, with one name for equal sizes. So square matrices are known to be square. */
function specsFor(args: readonly unknown[]): (Spec | null)[] {
  const names = new Map<number, string>();
  const named = (size: number) => (size < LEAST_NAMED_SIZE ? size : obtain(names, size, () => `n${names.size}`));
  return args.map((x) => (x instanceof Tensor ? spec(x.dtype, x.shape.map(named)) : null));
}

/** Only wasm's kernels are as fast at named sizes, and a derivative's rule may depend on which side is the longer. */
const suitsNamedSizes = (x: unknown): boolean =>
  !(x instanceof Tensor) || (x.device === "cpu" && !isComplex(x) && !isFollowed(x));

/**
 * `f`, computed in the working dtype of its first argument. Outside a trace it is compiled with named sizes, once for all
 * shapes; inside one it is traced anew, so that its ops carry the line of this call.
 */
export function routine<F extends (a: Tensor, ...rest: never[]) => Tensor | Tensor[]>(f: F): F {
  const linalg = (a: Tensor, ...rest: unknown[]): unknown => {
    const widen = (x: unknown) => (x instanceof Tensor ? cast(x, workingDType(x.dtype)) : x);
    const round = (x: Tensor): Tensor => (x.dtype === workingDType(a.dtype) ? cast(x, a.dtype) : x);
    const result = atOneCallSite(() => (f as AnyFunction)(widen(a), ...rest.map(widen)));
    return Array.isArray(result) ? result.map(round) : round(result);
  };
  const compiled = new BoundedCache<Jitted<AnyFunction>>(CACHED_FORMS, (jitted) => jitted.clearCache());
  return ((a: Tensor, ...rest: unknown[]) => {
    if (currentTrace()) return linalg(a, ...rest);
    const specs = [a, ...rest].every(suitsNamedSizes) ? specsFor([a, ...rest]) : undefined;
    const key = String(specs?.map((own) => own && formatType(own)));
    return compiled.obtain(key, () => jit(linalg as AnyFunction, { specs }))(a, ...rest);
  }) as unknown as F;
}
