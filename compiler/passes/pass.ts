import { Graph } from "../ir/graph.ts";
import { type Phases, runPhases } from "../ir/phases.ts";
import { verify } from "../ir/verifier.ts";
import { dialect } from "../ops/index.ts";
import type { WeightChannels } from "./encodings/channels.ts";
import type { Quantization, QuantizationReport } from "./encodings/quantize.ts";
import type { Pattern } from "./pattern.ts";
import { applyPatterns, type PatternCounts } from "./rewriter.ts";

/** A named function from a graph to a new graph. Graphs are immutable. */
export interface Pass {
  readonly name: string;
  /** The patterns that it applies, if that is all that it does. */
  readonly patterns?: readonly Pattern[];
  /** Whether the result has the same derivative. Any other pass marks the graph as optimized, and `grad` refuses such a graph. */
  readonly keepsDerivative?: boolean;
  run(graph: Graph, fired: PatternCounts): Graph;
}

/** The graph as a pass has left it, for the option `dump`. */
export interface PassDump {
  /** The name of the pass, or `"traced"` for the graph before the first. */
  readonly pass: string;
  /** The IR text of `graph`. */
  readonly text: string;
  readonly graph: Graph;
  /** How often each pattern fired in this pass, by name. One that never did is left out. */
  readonly patterns: Record<string, number>;
}

/** The compiler's options, as far as they concern passes. */
export interface PassOptions {
  readonly removeChecks?: boolean;
  readonly fastMath?: boolean;
  readonly compactWeights?: boolean;
  readonly weightChannels?: WeightChannels;
  readonly quantize?: Quantization;
  readonly onQuantized?: (report: QuantizationReport) => void;
  readonly dump?: (step: PassDump) => void;
  readonly debug?: { readonly disableConstantFolding?: boolean; readonly findNaN?: boolean };
}

/** For tests. `verify` checks the graph after each pass, and the buffer plan. Turning `optimize` off gives a baseline. */
export const passSettings = { verify: false, optimize: true };

export const patternPass = (name: string, patterns: readonly Pattern[]): Pass => ({
  name,
  patterns,
  run: (graph, fired) => applyPatterns(graph, patterns, fired),
});

/** Returns a pass that applies one pattern, and has its name. */
export const passOf = (pattern: Pattern): Pass => patternPass(pattern.name, [pattern]);

export const keepingDerivative = (pass: Pass): Pass => ({ ...pass, keepsDerivative: true });

/** Hands `dump` the graph that the passes start from. */
export function dumpTraced(graph: Graph, { dump }: PassOptions): void {
  dump?.({ pass: "traced", text: String(graph), graph, patterns: {} });
}

/** Runs `passes` in order. It yields after each, so that the caller can cancel a long compilation. */
export function* passPhases(graph: Graph, passes: readonly Pass[], { dump }: PassOptions = {}): Phases<Graph> {
  let before = graph;
  for (const pass of passes) {
    const patterns: PatternCounts = {};
    const made = pass.run(before, patterns);
    const after = before.optimized || !pass.keepsDerivative ? new Graph({ ...made, optimized: true }) : made;
    if (passSettings.verify) verify(after, dialect);
    dump?.({ pass: pass.name, text: String(after), graph: after, patterns });
    before = after;
    yield;
  }
  return before;
}

export const runPasses = (graph: Graph, passes: readonly Pass[], options?: PassOptions): Graph =>
  runPhases(passPhases(graph, passes, options));
