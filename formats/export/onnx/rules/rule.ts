import type { DType } from "../../../../compiler/ir/dtype.ts";
import type { Graph } from "../../../../compiler/ir/graph.ts";
import type { ByKind } from "../../../../compiler/ir/kinds.ts";
import type { Shape, TensorType } from "../../../../compiler/ir/types.ts";
import type { OnnxBuilder } from "../builder.ts";
import { carrierOf, type Wire } from "../wires.ts";

export type Axes = readonly number[];

/** An op of the IR, as its rule sees it. */
export interface RuleContext<A> {
  readonly attributes: A;
  /** The types of its operands. */
  readonly types: readonly TensorType[];
  readonly results: readonly TensorType[];
  /** The dtype and shape of its first result. */
  readonly dtype: DType;
  readonly shape: Shape;
  readonly regions: readonly Graph[];
  /** Whether any of its regions can fail a check. */
  readonly hasChecks: boolean;
  /** Writes the ops of a region. */
  inline(region: Graph, inputs: readonly Wire[]): Wire[];
}

/** Writes one op. Its operands and results have carrier dtypes: see `carrierOf`. */
export type Rule<A = unknown> = (b: OnnxBuilder, inputs: Wire[], step: RuleContext<A>) => Wire | Wire[];

/** Rules by the kind of op. The verifier has checked the attributes, so each rule may assume their types. */
export type Rules = ByKind<Rule<never>>;

/** Wraps or rounds `x` to `dtype`, and converts it back to the carrier dtype. */
export const narrowTo = (b: OnnxBuilder, x: Wire, dtype: DType): Wire => b.cast(b.cast(x, dtype), carrierOf(dtype));

/** Applies `narrowTo` to the result of each rule, for ops whose result in the carrier dtype may not fit their own. */
export const withNarrowing = (rules: Rules): Rules =>
  Object.fromEntries(
    Object.entries(rules).map(([kind, rule]): [string, Rule<never>] => [
      kind,
      (b, inputs, step) => narrowTo(b, rule(b, inputs, step) as Wire, step.dtype),
    ]),
  );

/** The rule for an op that maps to one ONNX op. */
export const same =
  (opType: string): Rule =>
  (b, inputs) =>
    b.op(opType, inputs);

/** A bool as 0 or 1, for the ops that take only numbers. */
export const numeric = (b: OnnxBuilder, x: Wire): Wire => (x.dtype === "bool" ? b.cast(x, "int32") : x);
