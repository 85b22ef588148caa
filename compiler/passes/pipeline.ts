import { refuseDataSizes } from "../ir/data-sizes.ts";
import type { Graph, Operation } from "../ir/graph.ts";
import type { OpKind } from "../ir/kinds.ts";
import { hasOperation } from "../ir/operations.ts";
import { type Phases, runPhases } from "../ir/phases.ts";
import { type TargetInfo, WASM, WEBGPU } from "../target.ts";
import { blockAttention, FOR_CACHE, FOR_GRID } from "./attention/block.ts";
import { findAttention } from "./attention/find.ts";
import { lowerAttention, lowerAttentionFor, runsAsOneKernel } from "./attention/lower.ts";
import { inlineDequantize } from "./encodings/expand.ts";
import {
  encodeHalfMatrices,
  encodeHalves,
  holdsHalves,
  isLargeHalfConstant,
  widenHalfConstants,
} from "./encodings/halves.ts";
import { encodeIntegerFactors, isIntegerProduct } from "./encodings/integer-factors.ts";
import { isQuantizedProduct, multiplyInIntegers } from "./encodings/integer-products.ts";
import { quantizeWeights } from "./encodings/quantize.ts";
import { isDecoding, sinkDequantize } from "./encodings/sink.ts";
import { findNaN, hasWatchedOps } from "./find-nan/index.ts";
import { LONG_ROW_PATTERNS } from "./gpu/long-rows.ts";
import { dropOverwrittenUpdates } from "./gpu/overwritten-updates.ts";
import { packLoops } from "./gpu/pack-loops.ts";
import { dropRepeatedAssertions } from "./gpu/repeated-assertions.ts";
import { isLargeWeight, splitLargeWeights } from "./gpu/split-weights.ts";
import { inlineComposite, inlineCompositeFor, inlineCustom, inlineRecomputation } from "./lower/calls.ts";
import { hasComplex, lowerComplex } from "./lower/complex.ts";
import { lowerControl } from "./lower/control.ts";
import { lowerCumulative } from "./lower/cumulative.ts";
import { lowerFourier } from "./lower/fourier.ts";
import { lowerSort } from "./lower/sort.ts";
import {
  dumpTraced,
  keepingDerivative,
  type Pass,
  type PassOptions,
  passOf,
  passPhases,
  passSettings,
  patternPass,
  runPasses,
} from "./pass.ts";
import type { Pattern } from "./pattern.ts";
import { convertArithConstToConst, removeCheckNumerics, removeStopGradient } from "./simplify/cleanup-patterns.ts";
import { SIMPLIFICATIONS } from "./simplify/exact-patterns.ts";
import { fastMath } from "./simplify/fast-math.ts";
import { foldConstants } from "./simplify/fold-constants.ts";
import { keepLayout } from "./simplify/keep-layout.ts";
import { mergeDuplicates } from "./simplify/merge-duplicates.ts";
import { pruneRegions } from "./simplify/prune-regions.ts";
import { simplifyRegions } from "./simplify/regions.ts";
import { blockFourier } from "./wasm/block-fourier.ts";
import { findCompaction } from "./wasm/compaction.ts";
import { isSearch, searchEvenEntries } from "./wasm/even-search.ts";
import { selectInsteadOfSorting } from "./wasm/partial-sort.ts";
import { lowerSortToRadix } from "./wasm/radix-sort.ts";
import { isTransposedConv, splitTransposedConv } from "./wasm/split-transposed-conv.ts";

// The order of all passes. They come in groups. Each group looks at the graph once, and picks the passes that it needs,
// since even a pass that changes nothing may cost a copy of the graph.

const PASSES = {
  removeChecks: keepingDerivative(passOf(removeCheckNumerics)),
  deadCode: keepingDerivative({ name: "EliminateDeadCode", run: pruneRegions }),
  simplifyRegions: keepingDerivative({ name: "SimplifyRegions", run: simplifyRegions }),
  convertLiterals: keepingDerivative(passOf(convertArithConstToConst)),
  removeStopGradient: passOf(removeStopGradient),
  mergeDuplicates: keepingDerivative({ name: "MergeDuplicates", run: mergeDuplicates }),
  selectInsteadOfSorting: { name: "SelectInsteadOfSorting", run: selectInsteadOfSorting },
  findAttention: { name: "FindAttention", run: findAttention },
  lowerComplex: { name: "LowerComplex", run: lowerComplex },
  keepLayout: { name: "KeepLayout", run: keepLayout },
  dropRepeatedAssertions: { name: "DropRepeatedAssertions", run: dropRepeatedAssertions },
  splitLongRows: patternPass("SplitLongRows", LONG_ROW_PATTERNS),
  dropOverwrittenUpdates: { name: "DropOverwrittenUpdates", run: dropOverwrittenUpdates },
  lowerControl: { name: "LowerControl", run: lowerControl },
  sinkDequantize: { name: "SinkDequantize", run: sinkDequantize },
} satisfies Record<string, Pass>;

function simplifyPass({ debug }: PassOptions): Pass {
  const folding = debug?.disableConstantFolding ? [] : [foldConstants];
  return keepingDerivative(patternPass("Simplify", [...folding, ...SIMPLIFICATIONS, convertArithConstToConst]));
}

function blockAttentionPass(target: TargetInfo): Pass {
  const sizes = target.execution === "loops" ? FOR_CACHE : FOR_GRID;
  return {
    name: "BlockAttention",
    run: (graph) => blockAttention(graph, { ...sizes, exempt: (op) => runsAsOneKernel(op, target) }),
  };
}

type GraphTest = (graph: Graph) => boolean | undefined;

/** What a group chooses its passes by. */
interface GroupContext {
  readonly options: PassOptions;
  readonly target: TargetInfo;
  /** Returns `passes` if `condition` holds for the graph at the start of the group, and otherwise none. */
  when(condition: GraphTest, ...passes: Pass[]): Pass[];
}

type PassGroup = (context: GroupContext) => Pass[];

const optimizing: GraphTest = () => passSettings.optimize;

function has(test: (op: Operation) => boolean): GraphTest {
  return (graph) => hasOperation(graph, test);
}

const hasKind = (wanted: OpKind): GraphTest => has(({ kind }) => kind === wanted);

/** Holds if the graph has an op of a kind that `pattern` applies to. */
const mayMatch = (pattern: Pattern): GraphTest => has(({ kind }) => pattern.kinds?.includes(kind) ?? false);

function allOf(...conditions: GraphTest[]): GraphTest {
  return (graph) => conditions.every((condition) => condition(graph));
}

function onCpu(target: TargetInfo): GraphTest {
  return () => target.execution === "loops";
}

/** Holds if the graph has the op `attention`, or the ops that it takes to spell one out. */
const mayHaveAttention: GraphTest = (graph) =>
  hasKind("attention")(graph) || allOf(hasKind("reduce_max"), hasKind("exp"), hasKind("matmul"))(graph);

const cleanUp: PassGroup = ({ options, when }) =>
  when(optimizing, simplifyPass(options), PASSES.mergeDuplicates, PASSES.simplifyRegions, PASSES.deadCode);

const applyFastMath: PassGroup = ({ options, when }) =>
  when(() => options.fastMath, fastMath(simplifyPass(options)), PASSES.deadCode);

const removeChecks: PassGroup = ({ options, when }) => when(() => options.removeChecks, PASSES.removeChecks);

/** This comes before any simplification, so that it blames the ops that the user wrote. */
const instrumentNaNs: PassGroup = ({ options, when }) => {
  const everywhere = options.debug?.findNaN ?? false;
  const pass: Pass = { name: "FindNaN", run: (graph) => findNaN(graph, everywhere) };
  return when((graph) => everywhere || hasWatchedOps(graph), pass);
};

const simplify: PassGroup = (context) =>
  context.when(
    optimizing,
    PASSES.deadCode,
    PASSES.simplifyRegions,
    PASSES.convertLiterals,
    PASSES.removeStopGradient,
    ...cleanUp(context),
    ...applyFastMath(context),
  );

/** The library writes masks and searches in parallel forms. On a CPU, sequential forms are faster. */
const useSequentialForms: PassGroup = ({ target, when }) =>
  when(
    allOf(optimizing, onCpu(target)),
    ...when(allOf(mayMatch(findCompaction), hasKind("cumsum")), passOf(findCompaction), PASSES.deadCode),
    ...when(has(isSearch), passOf(searchEvenEntries)),
  );

const lowerSorts: PassGroup = (context) => {
  const { target, when } = context;
  return when(
    hasKind("sort"),
    ...when(allOf(optimizing, onCpu(target)), PASSES.selectInsteadOfSorting),
    ...when(onCpu(target), passOf(lowerSortToRadix)),
    passOf(lowerSort),
    ...cleanUp(context),
  );
};

const lowerToPrimitives: PassGroup = (context) => {
  const { target, when } = context;
  const ifUsed = (pattern: Pattern): Pass[] => when(mayMatch(pattern), passOf(pattern));
  const lowering = [
    ...ifUsed(lowerCumulative(target)),
    ...when(onCpu(target), ...ifUsed(blockFourier)),
    ...ifUsed(lowerFourier),
    ...ifUsed(inlineCompositeFor(target)),
    ...ifUsed(inlineCustom),
    ...when(
      mayHaveAttention,
      ...when(optimizing, PASSES.findAttention, blockAttentionPass(target)),
      passOf(lowerAttentionFor(target)),
    ),
  ];
  return when(
    () => lowering.length > 0,
    ...lowering,
    ...cleanUp(context),
    // No pass may merge duplicates after this one: that would undo the recomputation that a checkpoint asks for.
    ...when(mayMatch(inlineRecomputation), passOf(inlineRecomputation), PASSES.deadCode),
  );
};

const adaptToTarget: PassGroup = (context) => {
  const { options, target, when } = context;
  const optimizingForCpu = allOf(optimizing, onCpu(target));
  const restructuring = [
    ...when(hasComplex, PASSES.lowerComplex),
    ...when(allOf(optimizingForCpu, has(isQuantizedProduct)), passOf(multiplyInIntegers), PASSES.deadCode),
    ...when(allOf(optimizingForCpu, has(isTransposedConv)), passOf(splitTransposedConv(options.fastMath))),
    ...when(allOf(optimizing, hasKind("conv")), PASSES.keepLayout),
  ];
  const packing: Pass = { name: "PackLoops", run: (graph) => packLoops(graph, target.limits.buffers) };
  return [
    ...when(() => restructuring.length > 0, ...restructuring, PASSES.deadCode),
    // Run again, since inlining and layout changes have brought more scales next to their products.
    ...applyFastMath(context),
    ...when(() => target.memory === "bindings", packing),
    ...when((graph) => target.limits.costlyLaunches && hasKind("assert")(graph), PASSES.dropRepeatedAssertions),
    ...when(() => target.execution === "grid", PASSES.splitLongRows, PASSES.dropOverwrittenUpdates, PASSES.deadCode),
    PASSES.lowerControl,
  ];
};

/** Puts quantized factors and 16-bit constants in the form that kernels read. */
const normalizeEncodings: PassGroup = ({ when }) => [
  ...when(has(isIntegerProduct), passOf(encodeIntegerFactors), PASSES.deadCode),
  ...when(has(isLargeHalfConstant), passOf(widenHalfConstants), PASSES.deadCode),
];

/** Stores weights in fewer bits. It comes after constant folding, so that it rounds the final weights. */
const compressWeights: PassGroup = ({ options, when }) => {
  const { quantize, onQuantized, compactWeights, weightChannels = new Map() } = options;
  const halves = when(has(holdsHalves), {
    name: "EncodeHalves",
    run: (graph) => (compactWeights ? encodeHalves(graph, weightChannels) : encodeHalfMatrices(graph)),
  });
  if (!quantize) return halves;
  const run = (graph: Graph): Graph => quantizeWeights(graph, quantize, weightChannels, onQuantized);
  return [{ name: "QuantizeWeights", run }, ...halves];
};

const sinkDecoding: PassGroup = ({ when }) => when(has(isDecoding), PASSES.sinkDequantize);

/** This comes last, since it needs the size of each weight as it is stored. */
const splitWeights: PassGroup = ({ target, when }) => {
  const limit = target.limits.bindingBytes;
  if (limit === undefined) return [];
  const hasLargeWeight = has((op) => isLargeWeight(op, limit));
  return when(hasLargeWeight, passOf(splitLargeWeights(limit)), PASSES.deadCode);
};

/** Makes the `optimized` graph, which is the same for every target. */
const OPTIMIZE = [removeChecks, instrumentNaNs, simplify];

/** Leaves only ops that the target has kernels for. */
const LEGALIZE = [useSequentialForms, lowerSorts, lowerToPrimitives];

const PREPARE_FOR_FUSION = [adaptToTarget, normalizeEncodings, compressWeights, sinkDecoding, splitWeights];

const contextFor = (graph: Graph, target: TargetInfo, options: PassOptions): GroupContext => ({
  options,
  target,
  when: (condition, ...passes) => (condition(graph) ? passes : []),
});

function* runGroups(
  groups: readonly PassGroup[],
  input: Graph,
  target: TargetInfo,
  options: PassOptions,
): Phases<Graph> {
  let graph = input;
  for (const group of groups) graph = yield* passPhases(graph, group(contextFor(graph, target, options)), options);
  return graph;
}

/**
 * Returns every pass that can be run by name, in the order in which each first runs. Passes that depend on the target get
 * WebGPU's limits and a CPU's block sizes, and `LowerAttention` lowers every attention.
 */
export function allPasses(): Pass[] {
  const target: TargetInfo = { ...WEBGPU, execution: "loops" };
  const context: GroupContext = { options: { debug: { findNaN: true } }, target, when: (_, ...passes) => passes };
  // With no buffers to bind, no attention fits one kernel.
  const withoutBuffers = { ...context, target: { ...target, limits: { ...target.limits, buffers: 0 } } };
  const passes = [
    ...OPTIMIZE.flatMap((group) => group(context)),
    ...LEGALIZE.flatMap((group) => group(withoutBuffers)),
    ...[adaptToTarget, normalizeEncodings, sinkDecoding].flatMap((group) => group(context)),
  ];
  return passes.filter((pass, i) => passes.findIndex(({ name }) => name === pass.name) === i);
}

export const withoutChecks = (graph: Graph, options?: PassOptions): Graph =>
  runPasses(graph, [PASSES.removeChecks], options);

/** Returns the `optimized` graph. It is a copy, so `graph` can still be differentiated or batched. */
export function optimizePhases(graph: Graph, options: PassOptions): Phases<Graph> {
  dumpTraced(graph, options);
  return runGroups(OPTIMIZE, graph, WASM, options);
}

export const optimize = (graph: Graph, options: PassOptions): Graph => runPhases(optimizePhases(graph, options));

export const legalize = (graph: Graph, target: TargetInfo, options: PassOptions): Phases<Graph> =>
  runGroups(LEGALIZE, graph, target, options);

export const prepareForFusion = (graph: Graph, target: TargetInfo, options: PassOptions): Phases<Graph> =>
  runGroups(PREPARE_FOR_FUSION, graph, target, options);

/** What an export format has no op for, and so must be lowered to other ops. */
export interface UnsupportedFeatures {
  readonly complex?: boolean;
  readonly fourier?: boolean;
  /** False if the format has an optimization barrier. A `checkpoint` then stays, so that the writer can emit one. */
  readonly barrier?: boolean;
}

/** Returns `graph` ready for export: optimized, and without composites or custom derivatives. Loops stay as they are. */
export function prepareForExport(graph: Graph, unsupported: UnsupportedFeatures, options: PassOptions = {}): Graph {
  refuseDataSizes(graph, "That cannot be exported. In np, fix it with the option { size } or { length }.");
  const optimized = optimize(graph, options);
  const passes = [
    ...[inlineComposite, inlineCustom, inlineDequantize, lowerAttention].map(passOf),
    ...(unsupported.fourier ? [passOf(lowerFourier)] : []),
    ...cleanUp(contextFor(optimized, WASM, options)),
    ...(unsupported.barrier === false ? [] : [passOf(inlineRecomputation)]),
    PASSES.removeStopGradient,
    PASSES.deadCode,
  ];
  const lowered = runPasses(optimized, passes, options);
  if (!unsupported.complex || !hasComplex(lowered)) return lowered;
  return runPasses(lowered, [PASSES.lowerComplex, PASSES.deadCode], options);
}
