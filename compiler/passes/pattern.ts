import type { Operation, Value } from "../ir/graph.ts";
import type { OpKind } from "../ir/kinds.ts";
import type { OpTraits } from "../ir/traits.ts";
import type { Emitter } from "../ops/emitter.ts";
import { fillOf } from "../ops/primitives/constants.ts";

/** An op that a pattern is tried on. Its inputs have been rewritten already; it has not been emitted yet. */
export type Candidate = Pick<Operation, "kind" | "inputs" | "attributes" | "regions" | "results"> & {
  readonly traits: OpTraits;
};

/** Recognises a value, and names the parts of it that the replacement needs. */
export interface ValueMatcher<Name extends string> {
  matchValue(value: Value, found: Map<Name, Value>): boolean;
}

export interface OpMatcher<Name extends string> extends ValueMatcher<Name> {
  readonly kind: OpKind;
  matchOp(op: Candidate, found: Map<Name, Value>): boolean;
}

/** Any value. A name that is used twice must be the same value both times. */
export const any = <Name extends string>(name: Name): ValueMatcher<Name> => ({
  matchValue: (value, found) => (found.get(name) ?? value) === value && Boolean(found.set(name, value)),
});

/** A constant whose every element is `wanted`. 0 and -0 differ. */
export const filledWith = (wanted: number): ValueMatcher<never> => ({
  matchValue: (value) => Object.is(fillOf(value), wanted),
});

/** What `inner` matches, under a name. */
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

/** An op of `kind`. Inputs beyond those that are given may be anything. */
export function op<const Inputs extends readonly unknown[]>(
  kind: OpKind,
  ...inputs: Inputs
): OpMatcher<NamesOf<Inputs>> {
  const matchOp = (candidate: Candidate, found: Map<string, Value>): boolean =>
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
  /** The values that replace the op's results, or `undefined`, with nothing emitted, if it does not apply. */
  rewrite(b: Emitter, candidate: Candidate): readonly Value[] | undefined;
}

/** Replaces an op of one result that matches `source`, or one of several, by what `result` gives, if it gives anything. */
export function pattern<Name extends string>(
  name: string,
  source: OpMatcher<Name> | readonly OpMatcher<Name>[],
  result: (found: Record<Name, Value>, b: Emitter, root: Candidate) => Value | undefined,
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
