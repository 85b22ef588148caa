import type { Attributes } from "../ir/attributes.ts";
import type { Graph, Operation, Value } from "../ir/graph.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder } from "../ops/index.ts";
import { rebuild } from "../ops/walk.ts";
import type { Candidate, Pattern } from "./pattern.ts";

/** How often each pattern has fired, by name. */
export type Firings = Record<string, number>;

/** Tries the patterns on every op that is emitted, those of a replacement included, so one sweep reaches a fixed point. */
class Rewriter extends Emitter {
  readonly #patterns: readonly Pattern[];
  readonly #fired: Firings;

  constructor(name: string, patterns: readonly Pattern[], fired: Firings) {
    super(newBuilder(name));
    this.#patterns = patterns;
    this.#fired = fired;
  }

  override emit(
    kind: string,
    inputs: readonly Value[],
    attributes: Attributes = {},
    regions: readonly Graph[] = [],
  ): Value[] {
    const candidates = this.#patterns.filter((pattern) => pattern.kinds?.includes(kind) ?? true);
    if (candidates.length > 0) {
      const results = this.builder.inferTypes(kind, inputs, { attributes, regions }).map((type) => ({ type }));
      const candidate: Candidate = { kind, inputs, attributes, regions, results };
      for (const pattern of candidates) {
        const replacement = pattern.rewrite(this, candidate);
        if (!replacement) continue;
        this.#fired[pattern.name] = (this.#fired[pattern.name] ?? 0) + 1;
        return [...replacement];
      }
    }
    return super.emit(kind, inputs, attributes, regions);
  }
}

/** `graph` with `patterns` applied wherever they match, in regions too. Each use is counted in `fired`. */
export function applyPatterns(graph: Graph, patterns: readonly Pattern[], fired: Firings = {}): Graph {
  const rewrite = (b: Emitter, op: Operation, inputs: Value[]): Value[] => {
    const regions = op.regions.map((region) => applyPatterns(region, patterns, fired));
    return b.emit(op.kind, inputs, op.attributes, regions);
  };
  return rebuild(graph, rewrite, new Rewriter(graph.name, patterns, fired));
}
