import type { DType } from "../../../../compiler/ir/dtype.ts";
import type { Graph } from "../../../../compiler/ir/graph.ts";
import type { ByKind } from "../../../../compiler/ir/kinds.ts";
import type { Shape, TensorType } from "../../../../compiler/ir/types.ts";
import type { Builder } from "../builder.ts";
import { carrierOf, type Wire } from "../wires.ts";

export type Axes = readonly number[];

/** An op of the IR, as its rule sees it. */
export interface RuleContext<A> {
  readonly attributes: A;
  /** The types of its operands. */
  readonly types: readonly TensorType[];
  readonly results: readonly TensorType[];
  /** Those of its first result. */
  readonly dtype: DType;
  readonly shape: Shape;
  readonly regions: readonly Graph[];
  /** Whether any of its regions can fail a check. */
  readonly hasChecks: boolean;
  /** Writes the ops of a region. */
  inline(region: Graph, inputs: readonly Wire[]): Wire[];
}

/** Writes one op. Operands and results are in the carriers of their dtypes. */
export type Rule<A = unknown> = (b: Builder, inputs: Wire[], step: RuleContext<A>) => Wire | Wire[];

/** By the kind of op, whose attributes the verifier has checked. */
export type Rules = ByKind<Rule<never>>;

/** `x` wrapped or rounded to `dtype`, in the carrier of that. */
export const fitted = (b: Builder, x: Wire, dtype: DType): Wire => b.cast(b.cast(x, dtype), carrierOf(dtype));

/** `rules` for ops whose result may not fit its dtype. */
export const fitting = (rules: Rules): Rules =>
  Object.fromEntries(
    Object.entries(rules).map(([kind, rule]): [string, Rule<never>] => [
      kind,
      (b, inputs, step) => fitted(b, rule(b, inputs, step) as Wire, step.dtype),
    ]),
  );

/** The rule of an op that ONNX has too. */
export const same =
  (opType: string): Rule =>
  (b, inputs) =>
    b.op(opType, inputs);

/** A bool as 0 or 1, for the ops that take only numbers. */
export const numeric = (b: Builder, x: Wire): Wire => (x.dtype === "bool" ? b.cast(x, "int32") : x);
