import { TracefuseError } from "../../runtime/errors.ts";
import type { Sizes } from "../../runtime/sizes.ts";
import { holdsAt, negate } from "../ir/conditions.ts";
import { type Graph, withConditions } from "../ir/graph.ts";
import { findSizes } from "./find-sizes.ts";
import { type Guard, type GuardedTrace, traceWithGuards } from "./guards.ts";

// Finds all the variants of a function ahead of time, for an artefact, which cannot trace again when a guard fails.

// Each Squeeze without axes, or If on a size, can double the number of variants.
const MAX_TRACES = 64;

const conditionsOf = (guards: readonly Guard[]) => guards.map(({ condition }) => condition);

/** `graph` with its `guards` added as conditions, so that it rejects the sizes that fail them. */
export const withGuards = (graph: Graph, guards: readonly Guard[]): Graph =>
  withConditions(graph, conditionsOf(guards.filter(({ implied }) => !implied)));

/**
 * A flag is a bool parameter that picks between branches of different shapes. This returns the value to trace with for
 * the parameter at `position`, or `undefined` if the trace must handle both values.
 */
export type FlagReader = (position: number) => boolean | undefined;

/** The traces of one function: one for the usual sizes, and others for the sizes that fail its guards. */
export class Variants {
  /** The graph for the usual sizes. If the function fails on those, it is the first that could be traced. */
  readonly usual: Graph;
  /** The value of each flag in these traces, by parameter position. `forAllFlags` traces the other values. */
  readonly flags: Map<number, boolean>;
  readonly #presetFlags: number;
  readonly #names: readonly string[];
  readonly #traceWith: (flagAt?: FlagReader) => Graph;
  readonly #trace: () => Graph;
  readonly #search: Generator<Graph>;
  readonly #found: Graph[] = [];

  /** `names` are the named sizes of the arguments that `trace` passes. */
  constructor(
    names: readonly string[],
    trace: (flagAt?: FlagReader) => Graph,
    flags: Iterable<[number, boolean]> = [],
  ) {
    this.flags = new Map(flags);
    this.#presetFlags = this.flags.size;
    this.#names = names;
    this.#traceWith = trace;
    const flagAt: FlagReader = (position) => {
      if (!this.flags.has(position)) this.flags.set(position, false);
      return this.flags.get(position);
    };
    this.#trace = () => trace(flagAt);
    const first = traceWithGuards(undefined, this.#trace);
    this.#search = this.#searchVariants(names, first);
    this.usual = "value" in first ? withGuards(first.value, first.guards) : this.#search.next().value;
    if (!this.usual && "error" in first) throw first.error;
  }

  /**
   * The graph for the usual sizes and every value of the flags. Throws if the shapes of its results depend on a flag.
   */
  standalone(): Graph {
    return this.flags.size === 0 ? this.usual : new Variants(this.#names, () => this.#traceWith()).usual;
  }

  /** These variants, and those for each other combination of the flags that the function reads. */
  forAllFlags(): Variants[] {
    // Trace all variants first, since some flags are read only at unusual sizes.
    this.others();
    const flags = [...this.flags];
    const all: Variants[] = [this];
    // A flag that was not preset was traced as false. Flip each in turn, and keep the ones before it.
    for (let i = this.#presetFlags; i < flags.length; i++) {
      const [position] = flags[i];
      const flipped = new Variants(this.#names, this.#traceWith, [...flags.slice(0, i), [position, true]]);
      all.push(...flipped.forAllFlags());
    }
    return all;
  }

  /** The graph for a call with these `sizes` and flags. */
  at(sizes: Sizes, flagAt?: FlagReader): Graph {
    const fits = this.usual.conditions.every((condition) => holdsAt(condition, sizes));
    if (fits && this.flags.size === 0) return this.usual;
    const attempt = traceWithGuards(sizes, () => this.#traceWith(flagAt));
    if ("error" in attempt) throw attempt.error;
    return withGuards(attempt.value, attempt.guards);
  }

  /**
   * The graphs for the sizes that `usual` rejects. Each requires all of its guards, so at most one accepts any call.
   */
  others(): readonly Graph[] {
    this.#found.push(...this.#search);
    return this.#found;
  }

  /**
   * For each guard of each trace, finds sizes that pass the guards before it and fail that one, and traces for them.
   */
  *#searchVariants(names: readonly string[], first: GuardedTrace<Graph>): Generator<Graph> {
    const attempts = [first];
    const isNew = (sizes: Sizes): boolean =>
      !attempts.some(({ guards }) => guards.every(({ condition }) => holdsAt(condition, sizes)));
    for (const { guards } of attempts) {
      for (const [position, { condition }] of guards.entries()) {
        if (attempts.length >= MAX_TRACES) return;
        const failed = negate(condition);
        // Many guards can never fail. Searching with this one alone shows that quickly.
        if (!findSizes([], [failed])) continue;
        const example = findSizes(names, [...conditionsOf(guards.slice(0, position)), failed], isNew);
        if (!example) continue;
        const attempt = traceWithGuards(example, this.#trace);
        attempts.push(attempt);
        if ("error" in attempt) {
          // The function fails on these sizes eagerly too.
          if (attempt.error instanceof TracefuseError) continue;
          throw attempt.error;
        }
        const graph = withConditions(attempt.value, conditionsOf(attempt.guards));
        if (findSizes(names, graph.conditions)) yield graph;
      }
    }
  }
}
