import { Graph } from "../ir/graph.ts";
import { allOperations } from "../ir/names.ts";
import { verify } from "../ir/verifier.ts";
import { dialect } from "../ops/index.ts";
import {
  convertArithConstToConst,
  inlineComposite,
  removeCheckNumerics,
  removeStopGradient,
} from "./cleanup-patterns.ts";
import { foldConstants } from "./fold-constants.ts";
import { dropOverwrittenUpdates, GPU_PATTERNS } from "./gpu-patterns.ts";
import { inlineCustom, inlineRecomputation } from "./inline-custom.ts";
import { lowerControl } from "./lower-control.ts";
import { lowerSort } from "./lower-sort.ts";
import { mergeDuplicates } from "./merge-duplicates.ts";
import { packLoops } from "./pack-loops.ts";
import type { Pattern } from "./pattern.ts";
import { pruneRegions } from "./prune-regions.ts";
import { applyPatterns } from "./rewriter.ts";
import { SIMPLIFICATIONS } from "./simplify.ts";
import { simplifyRegions } from "./simplify-regions.ts";

export interface Pass {
  readonly name: string;
  run(graph: Graph): Graph;
}

/** Switches for the test suite: verifying after each pass, and compiling with no optimisation to compare against. */
export const passSettings = { verify: false, optimize: true };

const patternPass = (name: string, patterns: readonly Pattern[]): Pass => ({
  name,
  run: (graph) => applyPatterns(graph, patterns),
});
const passOf = (pattern: Pattern): Pass => patternPass(pattern.name, [pattern]);

const deadCode: Pass = { name: "EliminateDeadCode", run: pruneRegions };
const regions: Pass = { name: "SimplifyRegions", run: simplifyRegions };

const CLEAN_UP: readonly Pass[] = [
  patternPass("Simplify", [foldConstants, ...SIMPLIFICATIONS, convertArithConstToConst]),
  { name: "MergeDuplicates", run: mergeDuplicates },
  regions,
  deadCode,
];

export function runPasses(graph: Graph, passes: readonly Pass[]): Graph {
  return passes.reduce((before, pass) => {
    const after = pass.run(before);
    if (passSettings.verify) verify(after, dialect);
    return after;
  }, graph);
}

export const withoutChecks = (graph: Graph): Graph => runPasses(graph, [passOf(removeCheckNumerics)]);

/** The `optimized` stage. It is a copy: `graph` stays fit for further transformations. */
export function optimize(graph: Graph, { removeChecks }: { removeChecks?: boolean }): Graph {
  const checked = removeChecks ? withoutChecks(graph) : graph;
  if (!passSettings.optimize) return checked;
  const passes = [deadCode, regions, passOf(convertArithConstToConst), passOf(removeStopGradient), ...CLEAN_UP];
  return new Graph({ ...runPasses(checked, passes), optimized: true });
}

const hasSort = (graph: Graph): boolean =>
  graph.operations.some((op) => op.kind === "sort" || op.regions.some(hasSort));

/** `graph` as nothing but primitives that can be lowered. */
export function legalize(given: Graph): Graph {
  const graph = hasSort(given)
    ? runPasses(given, [passOf(lowerSort), ...(passSettings.optimize ? CLEAN_UP : [])])
    : given;
  const operations = allOperations(graph);
  const applies = ({ kinds }: Pattern): boolean => operations.some((op) => kinds?.includes(op.kind));
  const inlining = [inlineComposite, inlineCustom].filter(applies).map(passOf);
  if (inlining.length === 0) return graph;
  const last = applies(inlineRecomputation) ? [passOf(inlineRecomputation), deadCode] : [];
  return runPasses(graph, [...inlining, ...(passSettings.optimize ? CLEAN_UP : []), ...last]);
}

const loops: Pass = { name: "LowerControl", run: lowerControl };

/** The last passes before fusion. None may merge duplicates, which would undo a checkpoint. */
export const prepareForWasm = (graph: Graph): Graph => runPasses(graph, [loops]);

/** The same for a GPU that binds at most `buffers` at once. */
export const prepareForGpu = (graph: Graph, buffers: number): Graph =>
  runPasses(graph, [
    { name: "PackLoops", run: (before) => packLoops(before, buffers) },
    patternPass("SplitLongRows", GPU_PATTERNS),
    { name: "DropOverwrittenUpdates", run: dropOverwrittenUpdates },
    deadCode,
    loops,
  ]);
