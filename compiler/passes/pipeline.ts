import { refuseDataSizes } from "../ir/data-sizes.ts";
import type { Graph } from "../ir/graph.ts";
import type { OpKind } from "../ir/kinds.ts";
import { hasOperation } from "../ir/operations.ts";
import { finish, type Phases } from "../ir/phases.ts";
import { type TargetInfo, WASM, WEBGPU } from "../target.ts";
import { blockAttention, FOR_CACHE, FOR_GRID } from "./attention/block.ts";
import { findAttention } from "./attention/find.ts";
import { lowerAttention, lowerAttentionFor, staysWhole } from "./attention/lower.ts";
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

const checks = keepingDerivative(passOf(removeCheckNumerics));
const deadCode = keepingDerivative({ name: "EliminateDeadCode", run: pruneRegions });
const regions = keepingDerivative({ name: "SimplifyRegions", run: simplifyRegions });
const literals = keepingDerivative(passOf(convertArithConstToConst));
const barriers = passOf(removeStopGradient);
const duplicates = keepingDerivative({ name: "MergeDuplicates", run: mergeDuplicates });
const longRows = patternPass("SplitLongRows", LONG_ROW_PATTERNS);
const overwrittenUpdates: Pass = { name: "DropOverwrittenUpdates", run: dropOverwrittenUpdates };
const repeatedAssertions: Pass = { name: "DropRepeatedAssertions", run: dropRepeatedAssertions };
const complexParts: Pass = { name: "LowerComplex", run: lowerComplex };
const layouts: Pass = { name: "KeepLayout", run: keepLayout };
const attentionSearch: Pass = { name: "FindAttention", run: findAttention };
const attentionBlocks = (target: TargetInfo): Pass => ({
  name: "BlockAttention",
  run: (graph) =>
    blockAttention(graph, {
      ...(target.execution === "loops" ? FOR_CACHE : FOR_GRID),
      exempt: (op) => staysWhole(op, target),
    }),
});
const selections: Pass = { name: "SelectInsteadOfSorting", run: selectInsteadOfSorting };
const loops: Pass = { name: "LowerControl", run: lowerControl };
const sinking: Pass = { name: "SinkDequantize", run: sinkDequantize };
const packing = (buffers: number): Pass => ({ name: "PackLoops", run: (graph) => packLoops(graph, buffers) });

const nanSearch = (everywhere: boolean): Pass => ({ name: "FindNaN", run: (graph) => findNaN(graph, everywhere) });

function simplify({ debug }: PassOptions): Pass {
  const folding = debug?.disableConstantFolding ? [] : [foldConstants];
  return keepingDerivative(patternPass("Simplify", [...folding, ...SIMPLIFICATIONS, convertArithConstToConst]));
}

/** What the passes of a stage are chosen by. */
interface StageContext {
  readonly options: PassOptions;
  readonly target: TargetInfo;
  /** Gives `passes` if `condition` holds of the graph as the stage finds it, and otherwise none. */
  when(condition: (graph: Graph) => boolean | undefined, ...passes: Pass[]): Pass[];
}

type Stage = (context: StageContext) => Pass[];

const optimizing = (): boolean => passSettings.optimize;

const inexact: Stage = ({ options, when }) => when(() => options.fastMath, fastMath(simplify(options)), deadCode);

const cleanUp: Stage = ({ options, when }) => when(optimizing, simplify(options), duplicates, regions, deadCode);

const matches = (graph: Graph, { kinds }: Pattern): boolean =>
  hasOperation(graph, ({ kind }) => !!kinds?.includes(kind));

/** Whether `graph` has the op attention, or the ops that it takes to spell one out. */
function mayAttend(graph: Graph): boolean {
  const has = (wanted: OpKind): boolean => hasOperation(graph, ({ kind }) => kind === wanted);
  return has("attention") || (has("reduce_max") && has("exp") && has("matmul"));
}

/** The stages that make the `optimized` graph, which is the same for every target. */
const OPTIMIZE: readonly Stage[] = [
  ({ options, when }) => when(() => options.removeChecks, checks),
  ({ options, when }) => {
    const everywhere = options.debug?.findNaN ?? false;
    return when((graph) => everywhere || hasWatchedOps(graph), nanSearch(everywhere));
  },
  (context) =>
    context.when(optimizing, deadCode, regions, literals, barriers, ...cleanUp(context), ...inexact(context)),
];

/** The stages that leave nothing but primitives that can be lowered. */
const LEGALIZE: readonly Stage[] = [
  ({ target, when }) => {
    const mayCompact = (graph: Graph): boolean =>
      matches(graph, findCompaction) && hasOperation(graph, ({ kind }) => kind === "cumsum");
    const searches = (graph: Graph): boolean => hasOperation(graph, isSearch);
    const passes = [
      ...when(mayCompact, passOf(findCompaction), deadCode),
      ...when(searches, passOf(searchEvenEntries)),
    ];
    return when(() => optimizing() && target.execution === "loops", ...passes);
  },
  (context) => {
    const { target, when } = context;
    const radix = when(() => target.execution === "loops", ...when(optimizing, selections), passOf(lowerSortToRadix));
    return when(
      (graph) => hasOperation(graph, ({ kind }) => kind === "sort"),
      ...radix,
      passOf(lowerSort),
      ...cleanUp(context),
    );
  },
  (context) => {
    const { target, when } = context;
    const ifUsed = (pattern: Pattern): Pass[] => when((graph) => matches(graph, pattern), passOf(pattern));
    const inlining = [
      ...ifUsed(lowerCumulative(target)),
      ...when(() => target.execution === "loops", ...ifUsed(blockFourier)),
      ...[lowerFourier, inlineCompositeFor(target), inlineCustom].flatMap(ifUsed),
      ...when(
        mayAttend,
        ...when(optimizing, attentionSearch, attentionBlocks(target)),
        passOf(lowerAttentionFor(target)),
      ),
    ];
    const last = when((graph) => matches(graph, inlineRecomputation), passOf(inlineRecomputation), deadCode);
    return when(() => inlining.length > 0, ...inlining, ...cleanUp(context), ...last);
  },
];

/** The last passes before fusion. None may merge duplicates, which would undo a checkpoint. */
const PREPARE: Stage = (context) => {
  const { options, target, when } = context;
  const convolves = (graph: Graph): boolean => optimizing() && hasOperation(graph, ({ kind }) => kind === "conv");
  const hasQuantizedProduct = (graph: Graph): boolean =>
    optimizing() && target.execution === "loops" && hasOperation(graph, isQuantizedProduct);
  const integers = when(hasQuantizedProduct, passOf(multiplyInIntegers), deadCode);
  const spreads = (graph: Graph): boolean =>
    optimizing() && target.execution === "loops" && hasOperation(graph, isTransposedConv);
  const phases = when(spreads, passOf(splitTransposedConv(options.fastMath)));
  const reshaping = [...when(hasComplex, complexParts), ...integers, ...phases, ...when(convolves, layouts)];
  return [
    ...when(() => reshaping.length > 0, ...reshaping, deadCode),
    // Inlining and layouts have brought more scales next to their products.
    ...inexact(context),
    ...when(() => target.memory === "bindings", packing(target.limits.buffers)),
    ...when(
      (graph) => target.limits.costlyLaunches && hasOperation(graph, ({ kind }) => kind === "assert"),
      repeatedAssertions,
    ),
    ...when(() => target.execution === "grid", longRows, overwrittenUpdates, deadCode),
    loops,
  ];
};

/** Quantized factors and 16-bit constants in the form that kernels read. */
const DECODE: Stage = ({ when }) => [
  ...when((graph) => hasOperation(graph, isIntegerProduct), passOf(encodeIntegerFactors), deadCode),
  ...when((graph) => hasOperation(graph, isLargeHalfConstant), passOf(widenHalfConstants), deadCode),
];

/** What makes weights small. It sees them as they are after folding. These cannot be run by name. */
const COMPRESS: Stage = ({ options: { quantize, onQuantized, compactWeights, weightChannels = new Map() }, when }) => [
  ...(quantize
    ? [
        {
          name: "QuantizeWeights",
          run: (graph: Graph) => quantizeWeights(graph, quantize, weightChannels, onQuantized),
        },
      ]
    : []),
  ...when((graph) => compactWeights && hasOperation(graph, holdsHalves), {
    name: "EncodeHalves",
    run: (graph) => encodeHalves(graph, weightChannels),
  }),
  ...when((graph) => !compactWeights && hasOperation(graph, holdsHalves), {
    name: "EncodeHalves",
    run: encodeHalfMatrices,
  }),
];

const SINK: Stage = ({ when }) => when((graph) => hasOperation(graph, isDecoding), sinking);

/** It sees weights as they are stored, and so cannot be run by name either. */
const SPLIT: Stage = ({ target, when }) => {
  const limit = target.limits.bindingBytes;
  if (limit === undefined) return [];
  const hasLargeWeight = (graph: Graph): boolean => hasOperation(graph, (op) => isLargeWeight(op, limit));
  return when(hasLargeWeight, passOf(splitLargeWeights(limit)), deadCode);
};

const contextFor = (graph: Graph, target: TargetInfo, options: PassOptions): StageContext => ({
  options,
  target,
  when: (condition, ...passes) => (condition(graph) ? passes : []),
});

function* runStages(stages: readonly Stage[], given: Graph, target: TargetInfo, options: PassOptions): Phases<Graph> {
  let graph = given;
  for (const stage of stages) graph = yield* passPhases(graph, stage(contextFor(graph, target, options)), options);
  return graph;
}

/** Every pass, in the order in which each first runs. Those that take a limit take WebGPU's, blocks are sized for a cache, and no attention stays whole. */
export function allPasses(): Pass[] {
  const context: StageContext = {
    options: { debug: { findNaN: true } },
    target: { ...WEBGPU, execution: "loops" },
    when: (_, ...passes) => passes,
  };
  const unfused = { ...context, target: { ...context.target, limits: { ...WEBGPU.limits, buffers: 0 } } };
  const passes = [...OPTIMIZE, ...LEGALIZE, PREPARE, DECODE, SINK].flatMap((stage) =>
    stage(LEGALIZE.includes(stage) ? unfused : context),
  );
  return passes.filter((pass, i) => passes.findIndex(({ name }) => name === pass.name) === i);
}

export const withoutChecks = (graph: Graph, options?: PassOptions): Graph => runPasses(graph, [checks], options);

/** The `optimized` stage. It is a copy: `graph` stays fit for further transformations. */
export function optimizePhases(graph: Graph, options: PassOptions): Phases<Graph> {
  dumpTraced(graph, options);
  return runStages(OPTIMIZE, graph, WASM, options);
}

export const optimize = (graph: Graph, options: PassOptions): Graph => finish(optimizePhases(graph, options));

export const legalize = (graph: Graph, target: TargetInfo, options: PassOptions): Phases<Graph> =>
  runStages(LEGALIZE, graph, target, options);

export const prepareForFusion = (graph: Graph, target: TargetInfo, options: PassOptions): Phases<Graph> =>
  runStages([PREPARE, DECODE, COMPRESS, SINK, SPLIT], graph, target, options);

/** What another engine has no op for, and so must be spelled out. */
export interface UnsupportedFeatures {
  readonly complex?: boolean;
  readonly fourier?: boolean;
  /** False where a barrier can hold what a `checkpoint` recomputes apart from the forward pass. That op then stays. */
  readonly barrier?: boolean;
}

/** `graph` for another engine: optimized, without composites or custom rules. Loops stay as they are. */
export function prepareForExport(graph: Graph, unsupported: UnsupportedFeatures, options: PassOptions = {}): Graph {
  refuseDataSizes(graph, "That cannot be exported. In np, fix it with the option { size } or { length }.");
  const optimized = optimize(graph, options);
  const inlining = [
    inlineComposite,
    inlineCustom,
    inlineDequantize,
    lowerAttention,
    ...(unsupported.fourier ? [lowerFourier] : []),
  ].map(passOf);
  const last = [...(unsupported.barrier === false ? [] : [passOf(inlineRecomputation)]), barriers, deadCode];
  const plain = runPasses(optimized, [...inlining, ...cleanUp(contextFor(optimized, WASM, options)), ...last], options);
  return unsupported.complex && hasComplex(plain) ? runPasses(plain, [complexParts, deadCode], options) : plain;
}
