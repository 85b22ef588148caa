import { workingDType } from "../../compiler/ir/dtype.ts";
import { withSharedLocation } from "../../compiler/ir/location.ts";
import { getOrCompute } from "../../compiler/ir/maps.ts";
import { formatType } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { currentTrace } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import { isFollowed } from "../core/tape-recording.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { LruCache } from "../execution/lru-cache.ts";
import { toFloat } from "../primitives/pointwise.ts";
import { broadcast, mayEqual } from "../primitives/views.ts";
import type { AnyFunction } from "../transforms/functions.ts";
import { type Jitted, jit } from "../transforms/jit.ts";
import { type Spec, spec } from "../transforms/tracing.ts";
import { batchOf, heightOf, isComplex, widthOf } from "./algorithms/matrices.ts";

export function checkMatrices(caller: string, a: Tensor): Tensor {
  return a.ndim < 2 ? shapeMismatch(caller, "a matrix or a batch of matrices", [a.shape]) : a;
}

/**
 * Checks that `a` holds square matrices. If the two sizes are symbolic, their equality becomes a condition of the
 * graph.
 */
export function checkSquare(caller: string, a: Tensor): Tensor {
  const height = heightOf(checkMatrices(caller, a));
  const width = widthOf(a);
  if (!mayEqual(height, width)) shapeMismatch(caller, "square matrices", [a.shape]);
  const n = typeof width === "number" ? width : height;
  return broadcast(a, [...batchOf(a), n, n]);
}

export const toMatrices = (caller: string, a: TensorLike): Tensor => checkMatrices(caller, toFloat(caller, a));
export const toSquare = (caller: string, a: TensorLike): Tensor => checkSquare(caller, toFloat(caller, a));

/** Converts a threshold to the dtype of the singular values of `a`. */
export const toThreshold = (caller: string, value: TensorLike, a: Tensor): Tensor =>
  toTensor(caller, value, a.dtype === "float64" ? a.dtype : "float32");

// How many combinations of dtypes, ranks and small sizes each function keeps compiled.
const CACHED_FORMS = 64;

// Smaller sizes stay constants: 1 broadcasts, `det` has closed forms, and tiny matrices are faster in specialized code.
const MIN_NAMED_SIZE = 5;

/**
 * Returns a spec for each tensor of `args`. Equal sizes get the same name, so square matrices are known to be square.
 */
function specsFor(args: readonly unknown[]): (Spec | null)[] {
  const names = new Map<number, string>();
  const named = (size: number) => (size < MIN_NAMED_SIZE ? size : getOrCompute(names, size, () => `n${names.size}`));
  return args.map((x) => (x instanceof Tensor ? spec(x.dtype, x.shape.map(named)) : null));
}

/**
 * Only wasm's kernels are as fast with named sizes as with constants. Also, a derivative rule may depend on which side
 * of the matrix is longer.
 */
const suitsNamedSizes = (x: unknown): boolean =>
  !(x instanceof Tensor) || (x.device === "cpu" && !isComplex(x) && !isFollowed(x));

/**
 * Wraps a linear algebra function so that it computes in the working dtype of its first argument. Outside a trace, it
 * is jitted with named sizes, so one compilation serves all shapes. Inside a trace, it is traced again at each call, so
 * that its ops carry the caller's source line.
 */
export function linalgFunction<F extends (a: Tensor, ...rest: never[]) => Tensor | Tensor[]>(f: F): F {
  const linalg = (a: Tensor, ...rest: unknown[]): unknown => {
    const widen = (x: unknown) => (x instanceof Tensor ? cast(x, workingDType(x.dtype)) : x);
    const round = (x: Tensor): Tensor => (x.dtype === workingDType(a.dtype) ? cast(x, a.dtype) : x);
    const result = withSharedLocation(() => (f as AnyFunction)(widen(a), ...rest.map(widen)));
    return Array.isArray(result) ? result.map(round) : round(result);
  };
  const compiled = new LruCache<Jitted<AnyFunction>>(CACHED_FORMS, (jitted) => jitted.clearCache());
  return ((a: Tensor, ...rest: unknown[]) => {
    if (currentTrace()) return linalg(a, ...rest);
    const specs = [a, ...rest].every(suitsNamedSizes) ? specsFor([a, ...rest]) : undefined;
    const key = String(specs?.map((own) => own && formatType(own)));
    return compiled.getOrCreate(key, () => jit(linalg as AnyFunction, { specs }))(a, ...rest);
  }) as unknown as F;
}
