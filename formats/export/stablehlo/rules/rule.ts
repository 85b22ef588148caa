import type { Graph } from "../../../../compiler/ir/graph.ts";
import type { ByKind } from "../../../../compiler/ir/kinds.ts";
import type { Hlo, HloBuilder } from "../builder.ts";
import type { Type } from "../syntax.ts";

/** An op of the IR, as its rule sees it. All its sizes are static, and at least one result is not empty. */
export interface RuleContext<A> {
  readonly attributes: A;
  /** The type of the first result. */
  readonly output: Type;
  readonly outputs: readonly Type[];
  readonly regions: readonly Graph[];
  /** Writes the ops of a region at the builder's insertion point, and returns its results. */
  inline(region: Graph, inputs: readonly Hlo[]): Hlo[];
}

/** Writes one primitive, whose attributes are `A`. */
export type Rule<A = unknown> = (b: HloBuilder, inputs: Hlo[], context: RuleContext<A>) => Hlo | readonly Hlo[];

export type Rules = ByKind<Rule<never>>;

export type Numbers = readonly number[];

/** Gives a rule the types of its attributes, which the verifier has checked. */
export const rule = <A>(write: Rule<A>): Rule<A> => write;
