import type { TypedArray } from "../../runtime/arrays.ts";
import type { FunctionManifest } from "../../runtime/manifest.ts";
import type { Condition } from "../ir/conditions.ts";
import type { Dim } from "../ir/dim.ts";
import type { Operation, Value } from "../ir/graph.ts";
import type { Location } from "../ir/location.ts";
import { memoized } from "../ir/maps.ts";
import type { ExprBuilder } from "../loops/builder.ts";
import { type Buffer, type Expr, nestedIndices, type Reducer, reachable } from "../loops/expr.ts";
import type { Index, Variable } from "../loops/index-math.ts";
import { allStatements, type Statement, type Store, statementRoots, storeRoots } from "../loops/routine.ts";
import type { AttentionFormulas, AttentionUnknowns } from "../ops/lowering.ts";
import type { LinalgName } from "../ops/primitives/composite/linalg.ts";
import type { EncodingName } from "../ops/primitives/encodings.ts";
import type { TargetInfo } from "../target.ts";

/** What every kernel has. The order of its loops, and their tiling, is for a schedule to choose. */
interface KernelBase {
  /** The ops that it holds, in program order. */
  readonly ops: readonly Operation[];
  readonly builder: ExprBuilder;
  /** The loops whose points are independent of each other. */
  readonly outer: readonly Variable[];
  /** The loops that are reduced. Only a reduction, a product and an attention have any. */
  readonly inner: readonly Variable[];
  readonly stores: readonly Store[];
  /** The buffers that it reads from kernels which fusion left apart from it, each with the reason. */
  readonly blockers?: ReadonlyMap<Buffer, string>;
}

/** Each point stores to a place of its own. */
export interface MapKernel extends KernelBase {
  readonly kind: "map";
}

/** Two points may store to one place. Without a `combine`, the last in row-major order must win. */
export interface ScatterKernel extends KernelBase {
  readonly kind: "scatter";
}

/** Each point works out the `reduce` expressions of its stores over the inner loops. */
export interface ReductionKernel extends KernelBase {
  readonly kind: "reduction";
}

/** A number for each block of each column: the same for all, or one of the values that `buffer` holds, perhaps in an `encoding`. */
export type BlockTable =
  | number
  | {
      readonly buffer: Buffer;
      readonly encoding: EncodingName | undefined;
      readonly columnStride: number;
      readonly blockStride: number;
    };

/** A matrix of `depth × columns` that is `(codes - zero) * scale`, with a zero point and a scale for each block of a column. */
export interface QuantizedFactor {
  readonly depth: number;
  readonly columns: number;
  readonly blockSize: number;
  /** The column that a point of the kernel reads. */
  readonly column: Index;
  readonly codes: Buffer;
  /** How many codes apart neighbours lie in a column, and in a row. One of the two is 1. */
  readonly termStride: number;
  readonly columnStride: number;
  readonly encoding: EncodingName;
  readonly zero: BlockTable;
  readonly scale: BlockTable;
  /** Set if the model lets the other factor be rounded to 8 bits. */
  readonly allowsInt8: boolean;
}

/** Each point sums the product of two `factors` over the inner loops. The stores see that sum as `result`. */
export interface ProductKernel extends KernelBase {
  readonly kind: "product";
  readonly factors: readonly [Expr, Expr];
  /** Set when both factors are integers that fit int16. */
  readonly shortFactors: boolean;
  /** Set when the second factor is such a matrix. */
  readonly quantizedFactor?: QuantizedFactor;
  readonly result: Expr;
}

/** The counters of an attention. Each is there even if its extent is 1. */
export interface AttentionAxes {
  readonly batch: Variable;
  readonly keyHead: Variable;
  /** Counts the query heads that share a key head. */
  readonly member: Variable;
  readonly query: Variable;
  /** Counts the features of a value. */
  readonly column: Variable;
  readonly key: Variable;
  /** Counts the features of a query and a key. */
  readonly depth: Variable;
}

/** Each point sums a column of the values, weighted by the softmax of its row of scores. No score is ever stored. */
export interface AttentionKernel extends KernelBase {
  readonly kind: "attention";
  readonly axes: AttentionAxes;
  readonly formulas: AttentionFormulas;
  readonly unknowns: AttentionUnknowns;
}

/** A routine runs `count` times, in any order. `position` tells it which time this is. */
export interface Spread {
  readonly count: Dim;
  readonly position: Expr;
}

/**
 * Scalar code that runs before the stores. With `outer` loops, it runs at each of their points. A loop among its statements may then
 * make more trips than its test asks for, if that test differs between points: such trips change nothing.
 */
export interface RoutineKernel extends KernelBase {
  readonly kind: "routine";
  readonly statements: readonly Statement[];
  /** Without this it runs once. */
  readonly spread?: Spread;
}

/** A factorisation or a triangular solve, which the target has procedures for. It has no loops or stores of its own. */
export interface LinalgKernel extends KernelBase {
  readonly kind: "linalg";
  readonly name: LinalgName;
  readonly operands: readonly Buffer[];
  readonly results: readonly Buffer[];
  /** Whether anything reads each result. One that is not wanted may be left unwritten. */
  readonly wanted: readonly boolean[];
}

/** A kernel that is a nest of loops. */
export type LoopKernel = MapKernel | ScatterKernel | ReductionKernel | ProductKernel;

/** A map or a reduction that fills `rows`, which every part of its bundle sums along. */
export interface Prologue {
  readonly kernel: Kernel;
  readonly rows: Buffer;
  /** Whether a kernel outside the bundle reads `rows` too. */
  readonly storesRows: boolean;
}

/** Kernels that do not depend on each other, and so can share a dispatch. Its own loops are those of the first part. */
export interface BundleKernel extends KernelBase {
  readonly kind: "bundle";
  readonly prologue?: Prologue;
  readonly parts: readonly Kernel[];
}

/** What runs as one function on wasm, or one dispatch on a GPU. */
export type Kernel = LoopKernel | AttentionKernel | RoutineKernel | LinalgKernel | BundleKernel;

/** The kernels of a bundle in the order in which they may run, or else `kernel` itself. */
export function membersOf(kernel: Kernel): readonly Kernel[] {
  if (kernel.kind !== "bundle") return [kernel];
  return kernel.prologue ? [kernel.prologue.kernel, ...kernel.parts] : kernel.parts;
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

/**
 * Begins a stage: the part of a program from where some data sizes are known to the end of the block. Here the host checks
 * the conditions on them, and allocates the buffers whose sizes depend on them. A loop does so on each trip.
 */
export interface StageStep {
  readonly control: "stage";
  /** The `bind_size`, or the loop or branch whose region begins or has ended here. */
  readonly op: Operation;
  /** The data sizes that become known. */
  readonly sizes: readonly string[];
  /** A scalar for each of `sizes`, unless a branch has just bound them. */
  readonly values: readonly Buffer[];
  /** Those of `sizes` that were in scope before, and must keep their values. */
  readonly repeated: readonly string[];
  /** Every data size that is in scope from here on. */
  readonly known: ReadonlySet<string>;
  readonly conditions: readonly Condition[];
  /** Set where a branch has bound the sizes of its results: the stage after the `cond`, whose buffers are allocated here. */
  readonly exit?: StageStep;
}

export type ProgramStep = Kernel | LoopStep | BranchStep | StageStep;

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
    if (step.control === "stage") return [];
    if (step.control === "branch") return step.branches.flatMap(kernelsOf);
    return kernelsOf(stepsInside(step));
  });

/** Where a buffer is. Temporaries whose lives do not overlap share a slot. */
export type BufferLocation =
  | { readonly kind: "input" | "output" | "slot"; readonly index: number }
  | { readonly kind: "constant"; readonly data: TypedArray }
  | { readonly kind: "status" };

/** A function as steps that run in order, with a place for every buffer. */
export interface Program {
  readonly target: TargetInfo;
  readonly manifest: FunctionManifest;
  readonly steps: readonly ProgramStep[];
  /** Those of all the steps. */
  readonly kernels: readonly Kernel[];
  readonly locations: ReadonlyMap<Buffer, BufferLocation>;
  /** The value that a buffer holds, which gives it a shape and a source line. */
  readonly values: ReadonlyMap<Buffer, Value>;
  /** The size of each slot, in bytes. */
  readonly slots: readonly Dim[];
  /** The stage that allocates each slot and output whose size depends on data. */
  readonly allocatedBy: ReadonlyMap<Buffer, StageStep>;
  /** How many threads share its large kernels on wasm. The default is 1. */
  readonly threads?: number;
  /** Whether a schedule may round more than a plain sum does. */
  readonly fastMath?: boolean;
}

/** The scalar code of `kernel`, which only a routine has. */
export const statementsOf = (kernel: Kernel): readonly Statement[] =>
  kernel.kind === "routine" ? kernel.statements : [];

/** What `kernel` multiplies and sums, which only a product does. */
export const factorsOf = (kernel: Kernel): readonly Expr[] => (kernel.kind === "product" ? kernel.factors : []);

/** The formulas of `kernel` by name, which only an attention has. */
export const formulasOf = (kernel: Kernel): [name: string, formula: Expr][] =>
  kernel.kind === "attention" ? Object.entries(kernel.formulas).filter(([, formula]) => formula) : [];

/** Every store of `kernel`, those among its statements too. */
export const storesOf = (kernel: Kernel): readonly Store[] => [
  ...allStatements(statementsOf(kernel)).flatMap((statement) => (statement.kind === "store" ? statement.store : [])),
  ...kernel.stores,
];

/** Every expression of `kernel`, operands before their users. */
export const expressionsOf = memoized((kernel: Kernel): readonly Expr[] =>
  kernel.kind === "bundle"
    ? membersOf(kernel).flatMap(expressionsOf)
    : reachable([
        ...factorsOf(kernel),
        ...formulasOf(kernel).map(([, formula]) => formula),
        ...allStatements(statementsOf(kernel)).flatMap(statementRoots),
        ...kernel.stores.flatMap(storeRoots),
      ]),
);

/** Every position that `expressions` and `stores` work out. */
export const indicesOf = (expressions: readonly Expr[], stores: readonly Store[] = []): Index[] =>
  [...expressions, ...stores].flatMap((item) => ("index" in item ? nestedIndices(item.index) : []));

export const buffersRead = (kernel: Kernel): Buffer[] => [
  ...new Set(
    kernel.kind === "linalg"
      ? kernel.operands
      : expressionsOf(kernel)
          .filter((expr) => expr.op === "load")
          .map(({ buffer }) => buffer),
  ),
];

export const buffersWritten = (kernel: Kernel): Buffer[] => [
  ...new Set(kernel.kind === "linalg" ? kernel.results : storesOf(kernel).map(({ buffer }) => buffer)),
];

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
  if (kernel.kind === "product") {
    return [{ result: kernel.result, reducer: "add", body: kernel.builder.mul(...kernel.factors) }];
  }
  return expressionsOf(kernel).flatMap((expr) =>
    expr.op === "reduce" ? { result: expr, reducer: expr.reducer, body: expr.operands[0] } : [],
  );
}
