import type { Graph } from "../ir/graph.ts";
import { allOperations, hasOperation } from "../ir/operations.ts";
import { finish, type Phases } from "../ir/phases.ts";
import { findNaN, hasWatchedOps } from "./find-nan/index.ts";
import { LONG_ROW_PATTERNS } from "./gpu/long-rows.ts";
import { dropOverwrittenUpdates } from "./gpu/overwritten-updates.ts";
import { packLoops } from "./gpu/pack-loops.ts";
import { inlineComposite, inlineCustom, inlineRecomputation } from "./lower/calls.ts";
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
import { blockAttention, hasLargeAttention } from "./wasm/block-attention.ts";
import { blockFourier } from "./wasm/block-fourier.ts";
import { lowerSortToRadix } from "./wasm/radix-sort.ts";

const checks = keepingDerivative(passOf(removeCheckNumerics));
const deadCode = keepingDerivative({ name: "EliminateDeadCode", run: pruneRegions });
const regions = keepingDerivative({ name: "SimplifyRegions", run: simplifyRegions });
const literals = keepingDerivative(passOf(convertArithConstToConst));
const barriers = passOf(removeStopGradient);
const duplicates = keepingDerivative({ name: "MergeDuplicates", run: mergeDuplicates });
const longRows = patternPass("SplitLongRows", LONG_ROW_PATTERNS);
const overwrittenUpdates: Pass = { name: "DropOverwrittenUpdates", run: dropOverwrittenUpdates };
const complexParts: Pass = { name: "LowerComplex", run: lowerComplex };
const layouts: Pass = { name: "KeepLayout", run: keepLayout };
const attention: Pass = { name: "BlockAttention", run: blockAttention };
const loops: Pass = { name: "LowerControl", run: lowerControl };
const packing = (buffers: number): Pass => ({ name: "PackLoops", run: (graph) => packLoops(graph, buffers) });

const nanSearch = (everywhere: boolean): Pass => ({ name: "FindNaN", run: (graph) => findNaN(graph, everywhere) });

function simplify({ debug }: PassOptions): Pass {
  const folding = debug?.disableConstantFolding ? [] : [foldConstants];
  return keepingDerivative(patternPass("Simplify", [...folding, ...SIMPLIFICATIONS, convertArithConstToConst]));
}

const inexact = (options: PassOptions): Pass[] => (options.fastMath ? [fastMath(simplify(options)), deadCode] : []);

const cleanUp = (options: PassOptions): Pass[] =>
  passSettings.optimize ? [simplify(options), duplicates, regions, deadCode] : [];

/** Every pass, in the order in which each first runs, for a GPU that binds at most `buffers` at once. */
export const allPasses = (buffers: number, options: PassOptions = {}): Pass[] => [
  checks,
  nanSearch(true),
  deadCode,
  regions,
  literals,
  barriers,
  simplify(options),
  duplicates,
  fastMath(simplify(options)),
  ...[
    lowerSortToRadix,
    lowerSort,
    lowerCumulative,
    blockFourier,
    lowerFourier,
    inlineComposite,
    inlineCustom,
    inlineRecomputation,
  ].map(passOf),
  complexParts,
  layouts,
  attention,
  packing(buffers),
  longRows,
  overwrittenUpdates,
  loops,
];

export const withoutChecks = (graph: Graph, options?: PassOptions): Graph => runPasses(graph, [checks], options);

/** The `optimized` stage. It is a copy: `graph` stays fit for further transformations. */
export function* optimizePhases(graph: Graph, options: PassOptions): Phases<Graph> {
  dumpTraced(graph, options);
  const kept = options.removeChecks ? withoutChecks(graph, options) : graph;
  const everywhere = options.debug?.findNaN ?? false;
  const checked = everywhere || hasWatchedOps(kept) ? runPasses(kept, [nanSearch(everywhere)], options) : kept;
  if (!passSettings.optimize) return checked;
  return yield* passPhases(
    checked,
    [deadCode, regions, literals, barriers, ...cleanUp(options), ...inexact(options)],
    options,
  );
}

export const optimize = (graph: Graph, options: PassOptions): Graph => finish(optimizePhases(graph, options));

/** `graph` as nothing but primitives that can be lowered. */
export function* legalize(given: Graph, options: PassOptions & { readonly target?: string } = {}): Phases<Graph> {
  const sorts = [...(options.target === "webgpu" ? [] : [lowerSortToRadix]), lowerSort].map(passOf);
  const hasSort = hasOperation(given, ({ kind }) => kind === "sort");
  const graph = hasSort ? yield* passPhases(given, [...sorts, ...cleanUp(options)], options) : given;
  const operations = allOperations(graph);
  const applies = ({ kinds }: Pattern): boolean => operations.some((op) => kinds?.includes(op.kind));
  const blocking = options.target === "webgpu" ? [] : [blockFourier];
  const inlining = [lowerCumulative, ...blocking, lowerFourier, inlineComposite, inlineCustom]
    .filter(applies)
    .map(passOf);
  if (inlining.length === 0) return graph;
  const last = applies(inlineRecomputation) ? [passOf(inlineRecomputation), deadCode] : [];
  return yield* passPhases(graph, [...inlining, ...cleanUp(options), ...last], options);
}

/** What comes first for every target. */
function forAnyTarget(graph: Graph, options: PassOptions = {}): Pass[] {
  const convolves = passSettings.optimize && hasOperation(graph, ({ kind }) => kind === "conv");
  const passes = [...(hasComplex(graph) ? [complexParts] : []), ...(convolves ? [layouts] : [])];
  // Inlining and layouts have brought more scales next to their products.
  return [...(passes.length > 0 ? [...passes, deadCode] : []), ...inexact(options)];
}

/** What another engine has no op for, and so must be spelled out. */
export interface UnsupportedFeatures {
  readonly complex?: boolean;
  readonly fourier?: boolean;
  /** False where a barrier can hold what a `checkpoint` recomputes apart from the forward pass. That op then stays. */
  readonly barrier?: boolean;
}

/** `graph` for another engine: optimized, without composites or custom rules. Loops stay as they are. */
export function prepareForExport(graph: Graph, unsupported: UnsupportedFeatures, options: PassOptions = {}): Graph {
  const optimized = optimize(graph, options);
  const inlining = [inlineComposite, inlineCustom, ...(unsupported.fourier ? [lowerFourier] : [])].map(passOf);
  const last = [...(unsupported.barrier === false ? [] : [passOf(inlineRecomputation)]), barriers, deadCode];
  const plain = runPasses(optimized, [...inlining, ...cleanUp(options), ...last], options);
  return unsupported.complex && hasComplex(plain) ? runPasses(plain, [complexParts, deadCode], options) : plain;
}

/** The last passes before fusion. None may merge duplicates, which would undo a checkpoint. */
export const prepareForWasm = (graph: Graph, options?: PassOptions): Phases<Graph> =>
  passPhases(
    graph,
    [...forAnyTarget(graph, options), ...(passSettings.optimize && hasLargeAttention(graph) ? [attention] : []), loops],
    options,
  );

/** The same for a GPU that binds at most `buffers` at once. */
export const prepareForGpu = (graph: Graph, buffers: number, options?: PassOptions): Phases<Graph> =>
  passPhases(
    graph,
    [...forAnyTarget(graph, options), packing(buffers), longRows, overwrittenUpdates, deadCode, loops],
    options,
  );
