import { TracefuseError } from "../../runtime/errors.ts";
import type { Sizes } from "../../runtime/sizes.ts";
import { holdsAt, negate } from "../ir/conditions.ts";
import { type Graph, withConditions } from "../ir/graph.ts";
import { findSizes } from "./find-sizes.ts";
import { type Attempt, attemptAt, type Guard } from "./guards.ts";

// Each Squeeze without axes, or If on a size, can double the number of variants.
const MOST_TRACES = 64;

const conditionsOf = (guards: readonly Guard[]) => guards.map(({ condition }) => condition);

/** `graph`, refusing the sizes that its `guards` do not allow. */
export const guarded = (graph: Graph, guards: readonly Guard[]): Graph =>
  withConditions(graph, conditionsOf(guards.filter(({ implied }) => !implied)));

/** The value of the bool parameter at `position` that a trace is to serve, or `undefined` if it must serve both. */
export type FlagReader = (position: number) => boolean | undefined;

/** The traces of one function: that for the usual sizes, and those for the sizes that fail its guards. */
export class Variants {
  /** The graph for the usual sizes. If the function fails on those, it is the first that could be traced. */
  readonly usual: Graph;
  /** The bool parameters that these traces serve one value of, by position. `forAllFlags` has the other values. */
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
    const first = attemptAt(undefined, this.#trace);
    this.#search = this.#others(names, first);
    this.usual = "value" in first ? guarded(first.value, first.guards) : this.#search.next().value;
    if (!this.usual && "error" in first) throw first.error;
  }

  /** The graph for the usual sizes and every value of the flags. Throws if the shapes of its results depend on a flag. */
  standalone(): Graph {
    return this.flags.size === 0 ? this.usual : new Variants(this.#names, () => this.#traceWith()).usual;
  }

  /** These variants, and those for each other combination of the flags that the function reads. */
  forAllFlags(): Variants[] {
    // A flag may be read only at unusual sizes.
    this.others();
    const flags = [...this.flags];
    const flipped = flags.flatMap(([position], i) =>
      i < this.#presetFlags
        ? []
        : new Variants(this.#names, this.#traceWith, [...flags.slice(0, i), [position, true]]).forAllFlags(),
    );
    return [this, ...flipped];
  }

  /** The graph that serves `sizes`, and the flags that `flagAt` gives. */
  at(sizes: Sizes, flagAt?: FlagReader): Graph {
    const fits = this.usual.conditions.every((condition) => holdsAt(condition, sizes));
    if (fits && this.flags.size === 0) return this.usual;
    const attempt = attemptAt(sizes, () => this.#traceWith(flagAt));
    if ("error" in attempt) throw attempt.error;
    return guarded(attempt.value, attempt.guards);
  }

  /** The graphs for the sizes that `usual` refuses. Each states all its guards, so at most one takes any call. */
  others(): readonly Graph[] {
    this.#found.push(...this.#search);
    return this.#found;
  }

  /** For each guard of each trace, finds sizes that pass the guards before it and fail that one, and traces for them. */
  *#others(names: readonly string[], first: Attempt<Graph>): Generator<Graph> {
    const attempts = [first];
    const isNew = (sizes: Sizes): boolean =>
      !attempts.some(({ guards }) => guards.every(({ condition }) => holdsAt(condition, sizes)));
    for (const { guards } of attempts) {
      for (const [position, { condition }] of guards.entries()) {
        if (attempts.length >= MOST_TRACES) return;
        const failed = negate(condition);
        // Many guards can never fail, which is quick to see for one alone.
        if (!findSizes([], [failed])) continue;
        const example = findSizes(names, [...conditionsOf(guards.slice(0, position)), failed], isNew);
        if (!example) continue;
        const attempt = attemptAt(example, this.#trace);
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
