import type { TensorData, TypedArray } from "../../runtime/arrays.ts";
import type { AttributeSchema, Attributes } from "../ir/attributes.ts";
import type { Conditions } from "../ir/conditions.ts";
import type { Dim } from "../ir/dim.ts";
import type { Graph, OpSignature, Value } from "../ir/graph.ts";
import type { OpTraits } from "../ir/traits.ts";
import type { TensorType } from "../ir/types.ts";
import type { Emitter } from "./emitter.ts";
import type { Lowering } from "./lowering.ts";
import type { Mask } from "./masks.ts";

// The record of an op: its signature, traits and rules. See docs/internals/ops.md.

/** A tangent or cotangent. `undefined` is a symbolic zero, for which no op is ever made. */
export type Tangent = Value | undefined;

export interface StaticType extends TensorType {
  readonly shape: readonly number[];
}

/** What the interpreter passes to `evaluate`: the types of the results, and a way to run the op's regions. */
export interface Evaluation {
  readonly outputs: readonly StaticType[];
  readonly regions: readonly Graph[];
  run(region: Graph, inputs: readonly TensorData[]): TensorData[];
}

/** Values and their tangents. */
export interface Duals {
  readonly outputs: readonly Value[];
  readonly tangents: readonly Tangent[];
}

/**
 * The graph transforms, as the rule of an op with regions receives them.
 *
 * Each takes a mask of inputs and works out which outputs they affect. An output that is `forced` counts as affected
 * regardless, which is how the branches of a `cond`, or the state before and after a loop's body, are made to agree.
 */
export interface Transforms {
  /** Returns the graph `(inputs, tangents of active inputs) -> (outputs, tangents of active outputs)`. */
  jvp(graph: Graph, active: Mask, forced?: Mask): { graph: Graph; active: Mask };
  /**
   * Splits `graph` into what can be computed without the `deferred` inputs, and the rest:
   *
   *   known:   (other inputs)               -> (other outputs, residuals)
   *   unknown: (deferred inputs, residuals) -> (deferred outputs)
   */
  partialEval(graph: Graph, deferred: Mask, forced?: Mask): { known: Graph; unknown: Graph; deferred: Mask };
  /** Returns the graph `(other inputs, cotangents of seeded outputs) -> (cotangents of linear inputs)`. */
  transpose(graph: Graph, linear: Mask, seeded: Mask): Graph;
  /** Adds a leading axis of `size` to the `batched` inputs, and to the outputs that depend on them. */
  batch(graph: Graph, batched: Mask, size: Dim, forced?: Mask): { graph: Graph; batched: Mask };
}

export interface BatchInput<A> {
  /** The batched ones have the batch as their first axis. At least one is batched. */
  readonly inputs: readonly Value[];
  readonly batched: Mask;
  readonly size: Dim;
  readonly attributes: A;
  readonly regions: readonly Graph[];
  readonly transforms: Transforms;
}

export interface PartialEvalInput<A> {
  /**
   * The `deferred` ones are values of the `later` graph, and the others of the `now` graph. At least one is deferred.
   */
  readonly inputs: readonly Value[];
  readonly deferred: Mask;
  readonly attributes: A;
  readonly regions: readonly Graph[];
  readonly transforms: Transforms;
  /** Makes a value of either graph available in the `later` one. A value of the `now` graph becomes a residual. */
  toLater(value: Value): Value;
}

export interface JvpInput<A> {
  readonly transforms: Transforms;
  readonly inputs: readonly Value[];
  /** At least one is not zero. */
  readonly tangents: readonly Tangent[];
  readonly attributes: A;
  readonly regions: readonly Graph[];
  /** Emits the op itself, and returns its results. */
  primal(): Value[];
  /** Emits the ops of a region together with their tangents. */
  differentiate(region: Graph, inputs: readonly Value[], tangents: readonly Tangent[]): Duals;
}

export interface TransposeInput<A> {
  readonly transforms: Transforms;
  /** The operands that are known; `undefined` for those that the op is linear in. */
  readonly inputs: readonly (Value | undefined)[];
  readonly types: readonly TensorType[];
  /** At least one is not zero. */
  readonly cotangents: readonly Tangent[];
  readonly attributes: A;
  readonly regions: readonly Graph[];
}

export interface LowerInput<A> {
  readonly inputs: readonly TensorType[];
  readonly output: TensorType;
  readonly attributes: A;
}

/** Everything that the compiler knows about one op. A rule that cannot apply is `null`, never left out. */
export interface Primitive<A = Attributes> extends OpSignature<A> {
  /** The reference result, on plain data. It shares no code with `lower`, so that each checks the other. */
  evaluate(inputs: readonly TensorData[], attributes: A, evaluation: Evaluation): TypedArray[];
  /** `null` when the derivative is zero everywhere. */
  readonly jvp: ((b: Emitter, op: JvpInput<A>) => Duals) | null;
  /** Returns a cotangent for each linear operand. `null` when the op is not linear in any operand. */
  readonly transpose: ((b: Emitter, op: TransposeInput<A>) => Tangent[]) | null;
  /**
   * Emits the op for a whole batch. A batched output has the batch as its first axis. `null` when no batch can reach
   * it.
   */
  readonly batch: ((b: Emitter, op: BatchInput<A>) => { outputs: readonly Value[]; batched: Mask }) | null;
  /**
   * Emits the part of the op that needs no deferred input into `now`, and the rest into `later`. Without this rule, the
   * whole op goes into `later` if any input is deferred.
   */
  readonly partialEval?: (
    now: Emitter,
    later: Emitter,
    op: PartialEvalInput<A>,
  ) => { outputs: readonly Value[]; deferred: Mask };
  /** `null` when a pass replaces the op before kernels are formed. */
  readonly lower: ((op: LowerInput<A>) => Lowering) | null;
}

export interface SingleJvpInput<A> extends Pick<JvpInput<A>, "inputs" | "tangents" | "attributes"> {
  readonly output: Value;
}

export interface SingleTransposeInput<A> extends Pick<TransposeInput<A>, "inputs" | "types" | "attributes"> {
  readonly cotangent: Value;
}

/** The record of an op that has one result and no regions. */
export interface SingleRules<A> extends OpTraits, Pick<Primitive<A>, "name" | "arity" | "complex" | "lower"> {
  readonly attributes: AttributeSchema<A>;
  infer(inputs: readonly TensorType[], attributes: A, sizes: Conditions): TensorType;
  evaluate(inputs: readonly TensorData[], attributes: A, output: StaticType): TypedArray;
  /** Returns the result, with the batch as its first axis. */
  readonly batch: ((b: Emitter, op: BatchInput<A>) => Value) | null;
  /** `"linear"` applies the op itself to the tangents. */
  readonly jvp: ((b: Emitter, op: SingleJvpInput<A>) => Tangent) | "linear" | null;
  readonly transpose: ((b: Emitter, op: SingleTransposeInput<A>) => Tangent[]) | null;
}

/**
 * Defines an op that has regions or several results. This erases the type of its attributes, which is safe because
 * `inferTypes` checks them against the schema whenever the op is built.
 */
export const multiPrimitive = <A>(rules: Primitive<A>): Primitive => rules as unknown as Primitive;

/** Defines an op that has one result and no regions. */
export function primitive<A>(rules: SingleRules<A>): Primitive {
  const { name, jvp, transpose, batch } = rules;
  const linearJvp = (b: Emitter, { inputs, tangents, attributes }: SingleJvpInput<A>): Value => {
    const operands = tangents.map((tangent, i) => tangent ?? b.zeros(inputs[i].type));
    return b.op(name, operands, attributes as Attributes);
  };
  const tangentOf = jvp === "linear" ? linearJvp : jvp;
  return multiPrimitive<A>({
    ...rules,
    infer: (inputs, attributes, { sizes }) => [rules.infer(inputs, attributes, sizes)],
    evaluate: (inputs, attributes, { outputs }) => [rules.evaluate(inputs, attributes, outputs[0])],
    jvp:
      tangentOf &&
      ((b, op) => {
        const outputs = op.primal();
        return { outputs, tangents: [tangentOf(b, { ...op, output: outputs[0] })] };
      }),
    batch: batch && ((b, op) => ({ outputs: [batch(b, op)], batched: [true] })),
    transpose: transpose && ((b, op) => transpose(b, { ...op, cotangent: op.cotangents[0] as Value })),
  });
}

/** The value of `complex` for an op that always treats the real and imaginary parts alike. */
export const byParts = (): boolean => true;

/** The transform rules of an op that is created only by passes, which run after all transforms. */
export const NO_TRANSFORMS = { jvp: null, transpose: null, batch: null } as const;
