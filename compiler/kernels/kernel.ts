import type { TypedArray } from "../../runtime/arrays.ts";
import type { FunctionManifest } from "../../runtime/manifest.ts";
import type { Dim } from "../ir/dim.ts";
import type { DType } from "../ir/dtype.ts";
import type { Operation, Value } from "../ir/graph.ts";
import type { Location } from "../ir/location.ts";
import { memoized } from "../ir/maps.ts";
import type { ExprBuilder } from "../loops/builder.ts";
import { type Buffer, type Expr, nestedIndices, type Reducer, reachable } from "../loops/expr.ts";
import type { Index, Variable } from "../loops/index-math.ts";
import { allStatements, type Statement, type Store, statementRoots, storeRoots } from "../loops/routine.ts";
import type { QuantizedWeight } from "./quantize.ts";

/** A sum of products over the inner loops, which the stores see as `result`. */
export interface Product {
  readonly factors: readonly [Expr, Expr];
  readonly result: Expr;
}

export interface Spread {
  readonly count: Dim;
  readonly position: Expr;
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
  /** Scalar code that runs before the stores. A kernel that has it has no loops of its own. */
  readonly routine?: readonly Statement[];
  /** Set when the routine runs `count` times, in any order. `position` tells it which time this is. */
  readonly spread?: Spread;
  readonly stores: readonly Store[];
  /** Set when two points may store to one place. Without a `combine`, the last in row-major order must win. */
  readonly collides?: boolean;
  /** The buffers that it reads from kernels which fusion left apart from it, each with the reason. */
  readonly blockers?: ReadonlyMap<Buffer, string>;
}

/** Steps that leave in `flag` whether a loop goes on. It also ends once a check has failed, if it is `checked`. */
export interface LoopCondition {
  readonly steps: readonly ProgramStep[];
  readonly flag: Buffer;
  readonly checked: boolean;
}

export interface LoopStep {
  readonly control: "loop";
  readonly location?: Location;
  /** What each trip leaves for the next. */
  readonly state: readonly Buffer[];
  readonly repeats: Dim | LoopCondition;
  readonly body: readonly ProgramStep[];
}

/** Runs the branch at `index`, or the nearest that there is. */
export interface BranchStep {
  readonly control: "branch";
  readonly index: Buffer;
  readonly branches: readonly (readonly ProgramStep[])[];
}

export type ProgramStep = Kernel | LoopStep | BranchStep;

export const isKernel = (step: ProgramStep): step is Kernel => !("control" in step);
export const isCondition = (repeats: LoopStep["repeats"]): repeats is LoopCondition =>
  typeof repeats === "object" && "flag" in repeats;

/** What one trip of `loop` runs. */
export const stepsInside = ({ repeats, body }: LoopStep): ProgramStep[] => [
  ...(isCondition(repeats) ? repeats.steps : []),
  ...body,
];

/** The kernels of `steps`, in the order of their text. */
export const kernelsOf = (steps: readonly ProgramStep[]): Kernel[] =>
  steps.flatMap((step) => {
    if (isKernel(step)) return step;
    if (step.control === "branch") return step.branches.flatMap(kernelsOf);
    return kernelsOf(stepsInside(step));
  });

/** Where a buffer is. Temporaries whose lives do not overlap share a slot. */
export type BufferLocation =
  | { readonly kind: "input" | "output" | "slot"; readonly index: number }
  | { readonly kind: "constant"; readonly data: TypedArray; readonly quantized?: QuantizedWeight }
  | { readonly kind: "status" };

/** A function as steps that run in order, with a place for every buffer. */
export interface Program {
  readonly manifest: FunctionManifest;
  readonly steps: readonly ProgramStep[];
  /** Those of all the steps. */
  readonly kernels: readonly Kernel[];
  readonly locations: ReadonlyMap<Buffer, BufferLocation>;
  /** The value that a buffer holds, which gives it a shape and a source line. */
  readonly values: ReadonlyMap<Buffer, Value>;
  /** The size of each slot, in bytes. */
  readonly slots: readonly Dim[];
  /** How many threads share its large kernels on wasm. The default is 1. */
  readonly threads?: number;
  /** Whether a schedule may round more than a plain sum does. */
  readonly fastMath?: boolean;
}

/** What fusion must respect of a target. */
export interface TargetLimits {
  /** How many buffers one kernel may touch. */
  readonly buffers: number;
  /** Whether a view that a product reads in short runs is better stored first. */
  readonly storesShortRuns?: boolean;
  /** The bytes that an element takes in memory. */
  elementBytes(dtype: DType): number;
}

/** Every store of `kernel`, those of its routine too. */
export const storesOf = ({ routine, stores }: Kernel): readonly Store[] =>
  routine
    ? [...allStatements(routine).flatMap((statement) => (statement.kind === "store" ? statement.store : [])), ...stores]
    : stores;

/** Every expression of `kernel`, operands before their users. */
export const expressionsOf = memoized(({ product, routine = [], stores }: Kernel): readonly Expr[] =>
  reachable([
    ...(product?.factors ?? []),
    ...allStatements(routine).flatMap(statementRoots),
    ...stores.flatMap(storeRoots),
  ]),
);

/** Every position that `expressions` and `stores` work out. */
export const indicesOf = (expressions: readonly Expr[], stores: readonly Store[] = []): Index[] =>
  [...expressions, ...stores].flatMap((item) => ("index" in item ? nestedIndices(item.index) : []));

export const buffersRead = (kernel: Kernel): Buffer[] => [
  ...new Set(
    expressionsOf(kernel)
      .filter((expr) => expr.op === "load")
      .map(({ buffer }) => buffer),
  ),
];

export const buffersWritten = (kernel: Kernel): Buffer[] => [...new Set(storesOf(kernel).map(({ buffer }) => buffer))];

/** The buffers that `kernel` reads, and then those that it only writes. */
export const buffersOf = memoized((kernel: Kernel): readonly Buffer[] => [
  ...new Set([...buffersRead(kernel), ...buffersWritten(kernel)]),
]);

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
