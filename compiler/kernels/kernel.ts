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
import type { AttentionFormulas, AttentionIntermediates } from "../ops/lowering.ts";
import type { LinalgName } from "../ops/primitives/composite/linalg.ts";
import type { EncodingName } from "../ops/primitives/encodings.ts";
import type { TargetInfo } from "../target.ts";

// The compiler's second IR, which fusion makes from a graph. A `Program` is a list of steps: kernels, and the loops and
// branches around them. A `Kernel` is a loop nest over flat buffers, with scalar expressions in its body:
//
//   for i0 < 32, along r0 < 64              `outer` loops, and then `inner` (reduced) loops
//     t0 = reduce add of b0[64*i0 + r0]     expressions, from `builder`
//     b1[i0] = t0                           `stores`
//
// A "point" is one iteration of the outer loops.

/** The fields of every kernel. A kernel fixes no loop order and no tiling: its schedule chooses those. */
interface KernelBase {
  /** The ops that were fused into it, in program order. */
  readonly ops: readonly Operation[];
  readonly builder: ExprBuilder;
  /** The parallel loops: their iterations are independent of each other. */
  readonly outer: readonly Variable[];
  /** The loops that are reduced. Only a reduction, a product and an attention have any. */
  readonly inner: readonly Variable[];
  readonly stores: readonly Store[];
  /** For each buffer that it reads from another kernel, why the two were not fused. Only dumps use this. */
  readonly blockers?: ReadonlyMap<Buffer, string>;
}

/** An elementwise kernel: no two points store to the same element. */
export interface MapKernel extends KernelBase {
  readonly kind: "map";
}

/** Two points may store to the same element. Unless the store has a `combine`, the last in row-major order must win. */
export interface ScatterKernel extends KernelBase {
  readonly kind: "scatter";
}

/** Each point evaluates the `reduce` expressions of its stores over the inner loops. */
export interface ReductionKernel extends KernelBase {
  readonly kind: "reduction";
}

/**
 * The scales or the zero points of a quantized matrix: one number for all of it, or a buffer with an entry for each
 * block of each column. That buffer may itself have an `encoding`.
 */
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
  /** The strides of `codes` down a column and along a row. One of the two is 1. */
  readonly termStride: number;
  readonly columnStride: number;
  readonly encoding: EncodingName;
  readonly zero: BlockTable;
  readonly scale: BlockTable;
  /** Set if the model lets the other factor be rounded to 8 bits. */
  readonly allowsInt8: boolean;
}

/**
 * A matmul or a convolution. Each point sums the product of the two `factors` over the inner loops. The stores are the
 * epilogue, and refer to that sum as `result`.
 */
export interface ProductKernel extends KernelBase {
  readonly kind: "product";
  readonly factors: readonly [Expr, Expr];
  /** Set when both factors are integers that fit int16. */
  readonly factorsFitInt16: boolean;
  /** Set when the second factor is a quantized matrix. */
  readonly quantizedFactor?: QuantizedFactor;
  readonly result: Expr;
}

/** The loop variables of an attention. Each is present even if its extent is 1. */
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
  readonly unknowns: AttentionIntermediates;
}

/** Makes a routine run as `count` independent instances, in any order. `position` is the number of the instance. */
export interface RoutineInstances {
  readonly count: Dim;
  readonly position: Expr;
}

/**
 * Scalar code with its own loops and branches, such as a small `while` or a radix sort. The `statements` run first, and
 * then the stores.
 *
 * If there are `outer` loops, the code runs once for each point. Points may then share a vector, so a loop among the
 * statements may make more trips than one point's test asks for. The extra trips must change nothing.
 */
export interface RoutineKernel extends KernelBase {
  readonly kind: "routine";
  readonly statements: readonly Statement[];
  /** Without this it runs once. */
  readonly instances?: RoutineInstances;
}

/** A factorisation or a triangular solve, which the target has procedures for. It has no loops or stores of its own. */
export interface LinalgKernel extends KernelBase {
  readonly kind: "linalg";
  readonly name: LinalgName;
  readonly operands: readonly Buffer[];
  readonly results: readonly Buffer[];
  /** Whether anything reads each result. An unused result may be left unwritten. */
  readonly isResultUsed: readonly boolean[];
}

/** A kernel that is a nest of loops. */
export type LoopKernel = MapKernel | ScatterKernel | ReductionKernel | ProductKernel;

/** A map or a reduction that computes `rows`, the input of all the products in its bundle. See `fusion/prologue.ts`. */
export interface Prologue {
  readonly kernel: Kernel;
  readonly rows: Buffer;
  /** Whether a kernel outside the bundle reads `rows` too. */
  readonly storesRows: boolean;
}

/** Independent kernels that share one launch (horizontal fusion). Its `outer` and `inner` are those of the first part. */
export interface BundleKernel extends KernelBase {
  readonly kind: "bundle";
  readonly prologue?: Prologue;
  readonly parts: readonly Kernel[];
}

/** What runs as one function on wasm, or one dispatch on a GPU. */
export type Kernel = LoopKernel | AttentionKernel | RoutineKernel | LinalgKernel | BundleKernel;

/** Returns the kernels of a bundle, prologue first. For any other kernel it returns just that kernel. */
export function membersOf(kernel: Kernel): readonly Kernel[] {
  if (kernel.kind !== "bundle") return [kernel];
  return kernel.prologue ? [kernel.prologue.kernel, ...kernel.parts] : kernel.parts;
}

/** The condition of a `while`: `steps` write to `flag` whether to go on. If `checked`, a failed check also ends the loop. */
export interface LoopCondition {
  readonly steps: readonly ProgramStep[];
  readonly flag: Buffer;
  readonly checked: boolean;
}

export interface LoopStep {
  readonly control: "loop";
  readonly location?: Location;
  /** The loop-carried buffers. */
  readonly state: readonly Buffer[];
  /** A trip count, or a condition that is tested before each trip. */
  readonly repeats: Dim | LoopCondition;
  readonly body: readonly ProgramStep[];
}

/** Runs the branch at `index`, which is clamped to the valid range. */
export interface BranchStep {
  readonly control: "branch";
  readonly index: Buffer;
  readonly branches: readonly (readonly ProgramStep[])[];
}

/**
 * Begins a stage (see `stages.ts`). Here the host learns some sizes that depend on data, checks the conditions on them,
 * and allocates the buffers of those sizes. Inside a loop that happens on each trip.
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
export const isLoopCondition = (repeats: LoopStep["repeats"]): repeats is LoopCondition =>
  typeof repeats === "object" && "flag" in repeats;

/** Returns the steps of one trip of `loop`: its condition, and then its body. */
export const stepsInside = ({ repeats, body }: LoopStep): ProgramStep[] => [
  ...(isLoopCondition(repeats) ? repeats.steps : []),
  ...body,
];

/** Returns the lists of steps that are nested directly in `step`. */
export function blocksOf(step: ProgramStep): readonly (readonly ProgramStep[])[] {
  if (isKernel(step) || step.control === "stage") return [];
  if (step.control === "branch") return step.branches;
  return isLoopCondition(step.repeats) ? [step.repeats.steps, step.body] : [step.body];
}

/** Returns `step` with `rewrite` applied to each of its nested lists of steps. */
export function mapBlocks(step: ProgramStep, rewrite: (block: readonly ProgramStep[]) => ProgramStep[]): ProgramStep {
  if (isKernel(step) || step.control === "stage") return step;
  if (step.control === "branch") return { ...step, branches: step.branches.map((branch) => rewrite(branch)) };
  const repeats = isLoopCondition(step.repeats)
    ? { ...step.repeats, steps: rewrite(step.repeats.steps) }
    : step.repeats;
  return { ...step, repeats, body: rewrite(step.body) };
}

/** Returns the kernels of `steps`, including those in loops and branches, in program order. */
export const kernelsOf = (steps: readonly ProgramStep[]): Kernel[] =>
  steps.flatMap((step) => (isKernel(step) ? step : blocksOf(step).flatMap(kernelsOf)));

/** Returns a map that no op corresponds to, such as a copy of loop state. */
export const auxiliaryMap = (
  builder: ExprBuilder,
  outer: readonly Variable[],
  stores: readonly Store[],
): MapKernel => ({
  kind: "map",
  ops: [],
  builder,
  outer,
  inner: [],
  stores,
});

/** Where a buffer is in memory. A slot is a piece of scratch memory, shared by temporaries whose live ranges do not overlap. */
export type BufferLocation =
  | { readonly kind: "input" | "output" | "slot"; readonly index: number }
  | { readonly kind: "constant"; readonly data: TypedArray }
  | { readonly kind: "status" };

/** A function after fusion and buffer planning: steps that run in order, and a location for every buffer. */
export interface Program {
  readonly target: TargetInfo;
  readonly manifest: FunctionManifest;
  readonly steps: readonly ProgramStep[];
  /** The kernels of all the steps. */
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

/** Returns the statements of a routine, and none for any other kernel. */
export const statementsOf = (kernel: Kernel): readonly Statement[] =>
  kernel.kind === "routine" ? kernel.statements : [];

/** Returns the two factors of a product, and none for any other kernel. */
export const factorsOf = (kernel: Kernel): readonly Expr[] => (kernel.kind === "product" ? kernel.factors : []);

/** Returns the formulas of an attention by name, and none for any other kernel. */
export const attentionFormulasOf = (kernel: Kernel): [name: string, formula: Expr][] =>
  kernel.kind === "attention" ? Object.entries(kernel.formulas).filter(([, formula]) => formula) : [];

/** Returns every store of `kernel`, including those among its statements. */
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
        ...attentionFormulasOf(kernel).map(([, formula]) => formula),
        ...allStatements(statementsOf(kernel)).flatMap(statementRoots),
        ...kernel.stores.flatMap(storeRoots),
      ]),
);

/** Returns every index expression in `expressions` and `stores`, including nested ones. */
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

/** Returns the reductions of `kernel`. Each depends only on those before it, as a softmax's sum does on its maximum. */
export function reductionsOf(kernel: Kernel): Reduction[] {
  if (kernel.kind === "product") {
    return [{ result: kernel.result, reducer: "add", body: kernel.builder.mul(...kernel.factors) }];
  }
  return expressionsOf(kernel).flatMap((expr) =>
    expr.op === "reduce" ? { result: expr, reducer: expr.reducer, body: expr.operands[0] } : [],
  );
}
