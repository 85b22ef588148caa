import { type Graph, NO_ATTRIBUTES, NO_REGIONS, type Operation, type Value } from "../ir/graph.ts";
import type { OpKind } from "../ir/kinds.ts";
import { getOrCompute } from "../ir/maps.ts";
import { hasOperation } from "../ir/operations.ts";
import type { TensorType } from "../ir/types.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder } from "../ops/index.ts";
import { rebuild } from "../ops/walk.ts";
import type { CandidateOp, Pattern } from "./pattern.ts";

/** How often each pattern has fired, by name. */
export type PatternCounts = Record<string, number>;

type PatternsByKind = (kind: OpKind) => readonly Pattern[];

function byKind(patterns: readonly Pattern[]): PatternsByKind {
  const known = new Map<OpKind, Pattern[]>();
  const matching = (kind: OpKind): Pattern[] => patterns.filter(({ kinds }) => kinds?.includes(kind) ?? true);
  return (kind) => getOrCompute(known, kind, matching);
}

/**
 * An emitter that tries the patterns on each op before it emits it. Replacements go through the same emitter, so
 * copying a graph through it once reaches a fixed point, with no worklist.
 */
class Rewriter extends Emitter {
  readonly #patterns: PatternsByKind;
  readonly #fired: PatternCounts;

  constructor(name: string, patterns: PatternsByKind, fired: PatternCounts) {
    super(newBuilder(name));
    this.#patterns = patterns;
    this.#fired = fired;
  }

  override emit(
    kind: OpKind,
    inputs: readonly Value[],
    attributes = NO_ATTRIBUTES,
    regions = NO_REGIONS,
    inferred?: readonly TensorType[],
  ): Value[] {
    const patterns = this.#patterns(kind);
    if (patterns.length === 0) return super.emit(kind, inputs, attributes, regions, inferred);
    const types = inferred ?? this.builder.inferTypes(kind, inputs, { attributes, regions });
    const traits = this.builder.signatureOf(kind);
    const candidate: CandidateOp = {
      kind,
      traits,
      inputs,
      attributes,
      regions,
      results: types.map((type) => ({ type })),
    };
    for (const pattern of patterns) {
      const replacement = pattern.rewrite(this, candidate);
      if (!replacement) continue;
      this.#fired[pattern.name] = (this.#fired[pattern.name] ?? 0) + 1;
      return [...replacement];
    }
    return super.emit(kind, inputs, attributes, regions, types);
  }
}

/** Returns `graph` with `patterns` applied wherever they match, in regions too. Each rewrite is counted in `fired`. */
export function applyPatterns(graph: Graph, patterns: readonly Pattern[], fired: PatternCounts = {}): Graph {
  const patternsFor = byKind(patterns);
  const mayMatch = (block: Graph): boolean => hasOperation(block, ({ kind }) => patternsFor(kind).length > 0);
  const rewrite = (b: Emitter, op: Operation, inputs: Value[]): Value[] => b.clone(op, inputs, apply);
  const apply = (block: Graph): Graph =>
    mayMatch(block) ? rebuild(block, rewrite, new Rewriter(block.name, patternsFor, fired)) : block;
  return apply(graph);
}
