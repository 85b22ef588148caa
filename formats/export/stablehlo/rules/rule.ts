import type { Graph } from "../../../../compiler/ir/graph.ts";
import type { ByKind } from "../../../../compiler/ir/kinds.ts";
import type { Builder, Hlo } from "../builder.ts";
import type { Type } from "../syntax.ts";

/** An op whose sizes are all numbers, and of whose results at least one has elements. */
export interface Site<A> {
  readonly attributes: A;
  /** The type of the first result. */
  readonly output: Type;
  readonly outputs: readonly Type[];
  readonly regions: readonly Graph[];
  /** Writes the ops of a region where the builder stands, and gives its results. */
  inline(region: Graph, inputs: readonly Hlo[]): Hlo[];
}

/** Writes one primitive, whose attributes are `A`. */
export type Rule<A = unknown> = (b: Builder, inputs: Hlo[], site: Site<A>) => Hlo | readonly Hlo[];

export type Rules = ByKind<Rule<never>>;

export type Numbers = readonly number[];

/** Gives a rule the types of its attributes, which the verifier has checked. */
export const rule = <A>(write: Rule<A>): Rule<A> => write;
