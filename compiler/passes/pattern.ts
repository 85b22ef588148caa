import type { Operation, Value } from "../ir/graph.ts";
import type { OpKind } from "../ir/kinds.ts";
import type { OpTraits } from "../ir/traits.ts";
import type { Emitter } from "../ops/emitter.ts";
import { splatValueOf } from "../ops/primitives/constants.ts";

// The language of rewrite patterns. A pattern has a name, a tree of matchers, and a function that emits the
// replacement:
//
//   pattern("CancelNeg", op("neg", op("neg", any("x"))), ({ x }) => x)

/** An op that a pattern is tried on. Its inputs have been rewritten already; it has not been emitted yet. */
export type CandidateOp = Pick<Operation, "kind" | "inputs" | "attributes" | "regions" | "results"> & {
  readonly traits: OpTraits;
};

/** Matches a value, and records in `found` the named parts that the replacement needs. */
export interface ValueMatcher<Name extends string> {
  matchValue(value: Value, found: Map<Name, Value>): boolean;
}

export interface OpMatcher<Name extends string> extends ValueMatcher<Name> {
  readonly kind: OpKind;
  matchOp(op: CandidateOp, found: Map<Name, Value>): boolean;
}

/** Matches any value. If a name is used twice, it must match the same value both times. */
export const any = <Name extends string>(name: Name): ValueMatcher<Name> => ({
  matchValue: (value, found) => (found.get(name) ?? value) === value && Boolean(found.set(name, value)),
});

/** Matches a constant whose every element is `fill`. 0 and -0 are different. */
export const filledWith = (fill: number): ValueMatcher<never> => ({
  matchValue: (value) => Object.is(splatValueOf(value), fill),
});

/** Matches what `inner` matches, and gives that value a name. */
export const named = <Name extends string, Inner extends string>(
  name: Name,
  inner: ValueMatcher<Inner>,
): ValueMatcher<Name | Inner> => ({
  matchValue: (value, found) =>
    inner.matchValue(value, found as Map<Inner, Value>) && any(name).matchValue(value, found as Map<Name, Value>),
});

type NamesOf<Matchers extends readonly unknown[]> = {
  [I in keyof Matchers]: Matchers[I] extends ValueMatcher<infer Name> ? Name : never;
}[number];

/** Matches an op of `kind` whose first operands match `inputs`. Any further operands may be anything. */
export function op<const Inputs extends readonly unknown[]>(
  kind: OpKind,
  ...inputs: Inputs
): OpMatcher<NamesOf<Inputs>> {
  const matchOp = (candidate: CandidateOp, found: Map<string, Value>): boolean =>
    candidate.kind === kind &&
    inputs.every((input, i) => (input as ValueMatcher<string>).matchValue(candidate.inputs[i], found));
  return { kind, matchOp, matchValue: ({ producer }, found) => producer !== undefined && matchOp(producer, found) };
}

/** A named rewrite of one op. */
export interface Pattern {
  readonly name: string;
  /** The kinds of op that it can apply to; every kind if there is no list. */
  readonly kinds?: readonly OpKind[];
  /** Marks a rewrite that can change a result, which only the option of this name applies. */
  readonly fastMath?: boolean;
  /** Emits a replacement and returns its values. If the pattern does not apply, it must emit nothing and return `undefined`. */
  rewrite(b: Emitter, candidate: CandidateOp): readonly Value[] | undefined;
}

/**
 * Returns a pattern for an op with one result. Where `source`, or one of a list, matches, `result` emits the
 * replacement. It may return `undefined` to decline.
 */
export function pattern<Name extends string>(
  name: string,
  source: OpMatcher<Name> | readonly OpMatcher<Name>[],
  result: (found: Record<Name, Value>, b: Emitter, root: CandidateOp) => Value | undefined,
): Pattern {
  const sources = [source].flat() as OpMatcher<Name>[];
  return {
    name,
    kinds: sources.map(({ kind }) => kind),
    rewrite(b, candidate) {
      for (const matcher of sources) {
        if (matcher.kind !== candidate.kind) continue;
        const found = new Map<Name, Value>();
        if (!matcher.matchOp(candidate, found)) continue;
        const replacement = result(Object.fromEntries(found) as Record<Name, Value>, b, candidate);
        if (replacement) return [replacement];
      }
      return undefined;
    },
  };
}
