import type { TypedArray } from "../../runtime/arrays.ts";
import type { FunctionManifest } from "../../runtime/manifest.ts";
import type { Dim } from "../ir/dim.ts";
import type { DType } from "../ir/dtype.ts";
import type { Operation } from "../ir/graph.ts";
import type { ExprBuilder } from "../loops/builder.ts";
import { type Buffer, computedIn, type Expr, nestedIndices, type Reducer, reachable } from "../loops/expr.ts";
import type { Index, Variable } from "../loops/index-math.ts";

export interface Store {
  readonly buffer: Buffer;
  readonly index: Index;
  readonly value: Expr;
  /** Set when the store stands inside the inner loops too. */
  readonly inner?: boolean;
  readonly condition?: Expr;
  /** How the value joins what the buffer holds. */
  readonly combine?: Reducer;
}

/** A sum of products over the inner loops, which the stores see as `result`. */
export interface Product {
  readonly factors: readonly [Expr, Expr];
  readonly result: Expr;
}

/**
 * One fused loop nest. For each point of the `outer` loops it works out its reductions, or its product, over the `inner`
 * loops, and then stores. The order of the loops, and their tiling, is for a target to choose.
 */
export interface Kernel {
  /** The ops that it holds, in program order. */
  readonly ops: readonly Operation[];
  readonly builder: ExprBuilder;
  readonly outer: readonly Variable[];
  readonly inner: readonly Variable[];
  readonly product?: Product;
  readonly stores: readonly Store[];
  /** Set when two points may store to one place. Without a `combine`, the last in row-major order must win. */
  readonly collides?: boolean;
}

/** Where a buffer is. Temporaries whose lives do not overlap share a slot. */
export type Home =
  | { readonly kind: "input" | "output" | "slot"; readonly index: number }
  | { readonly kind: "constant"; readonly data: TypedArray }
  | { readonly kind: "status" };

/** A function as kernels that run in order, with a place for every buffer. */
export interface Program {
  readonly manifest: FunctionManifest;
  readonly kernels: readonly Kernel[];
  readonly homes: ReadonlyMap<Buffer, Home>;
  /** The size of each slot, in bytes. */
  readonly slots: readonly Dim[];
}

/** What fusion must respect of a target. */
export interface TargetLimits {
  /** How many buffers one kernel may touch. */
  readonly buffers: number;
  /** The bytes that an element takes in memory. */
  elementBytes(dtype: DType): number;
}

/** The expressions that a store evaluates. */
export const storeRoots = ({ value, condition, index }: Store): Expr[] => [
  value,
  ...(condition ? [condition] : []),
  ...computedIn(index),
];

/** Every expression of `kernel`, operands before their users. */
export const expressionsOf = (kernel: Kernel): Expr[] =>
  reachable([...(kernel.product?.factors ?? []), ...kernel.stores.flatMap(storeRoots)]);

/** Every position that `expressions` and `stores` work out. */
export const indicesOf = (expressions: readonly Expr[], stores: readonly Store[] = []): Index[] =>
  [...expressions, ...stores].flatMap((item) => ("index" in item ? nestedIndices(item.index) : []));

export const buffersRead = (kernel: Kernel): Buffer[] => [
  ...new Set(expressionsOf(kernel).flatMap((expr) => (expr.op === "load" ? expr.buffer : []))),
];

/** The buffers that `kernel` reads, and then those that it only writes. */
export const buffersOf = (kernel: Kernel): Buffer[] => [
  ...new Set([...buffersRead(kernel), ...kernel.stores.map((store) => store.buffer)]),
];

export interface Reduction {
  readonly result: Expr;
  readonly reducer: Reducer;
  readonly body: Expr;
}

/** What `kernel` works out over its inner loops, in an order in which each needs only those before it. */
export function reductionsOf(kernel: Kernel): Reduction[] {
  const { product, builder: k } = kernel;
  if (product) return [{ result: product.result, reducer: "add", body: k.mul(...product.factors) }];
  return expressionsOf(kernel).flatMap((expr) =>
    expr.op === "reduce" ? { result: expr, reducer: expr.reducer, body: expr.operands[0] } : [],
  );
}
