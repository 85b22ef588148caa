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

/** A tangent or cotangent. `undefined` is a symbolic zero, for which no op is ever made. */
export type Tangent = Value | undefined;

export interface StaticType extends TensorType {
  readonly shape: readonly number[];
}

export interface Evaluation {
  readonly outputs: readonly StaticType[];
  readonly regions: readonly Graph[];
  run(region: Graph, inputs: readonly TensorData[]): TensorData[];
}

export interface Duals {
  readonly outputs: readonly Value[];
  readonly tangents: readonly Tangent[];
}

/** The transforms, for the rules of ops with regions. An output that is `forced` is treated as if the inputs affected it. */
export interface Transforms {
  /** From the inputs, then the tangents of the `active` ones; to the outputs, then the tangents of those that are active. */
  jvp(graph: Graph, active: Mask, forced?: Mask): { graph: Graph; active: Mask };
  /**
   * `known` takes the known inputs, and gives the known outputs and then the residuals. `unknown` takes the other inputs
   * and then the residuals, and gives the outputs that are `deferred`.
   */
  split(graph: Graph, deferred: Mask, forced?: Mask): { known: Graph; unknown: Graph; deferred: Mask };
  /** From the inputs that are not `linear`, then the cotangents of the `seeded` outputs; to those of the linear inputs. */
  transpose(graph: Graph, linear: Mask, seeded: Mask): Graph;
  /** `graph` with a leading axis of `size` on the inputs that are `batched`, and on the outputs that then need it. */
  batch(graph: Graph, batched: Mask, size: Dim, forced?: Mask): { graph: Graph; batched: Mask };
}

export interface BatchInput<A> {
  /** Those that are batched have the batch as their first axis. At least one is. */
  readonly inputs: readonly Value[];
  readonly batched: Mask;
  readonly size: Dim;
  readonly attributes: A;
  readonly regions: readonly Graph[];
  readonly transforms: Transforms;
}

export interface SplitInput<A> {
  /** Those that are `deferred` belong to the later graph, and the others to the present one. At least one is deferred. */
  readonly inputs: readonly Value[];
  readonly deferred: Mask;
  readonly attributes: A;
  readonly regions: readonly Graph[];
  readonly transforms: Transforms;
  /** A value of either graph as the later one sees it. One of the present graph becomes a residual. */
  carry(value: Value): Value;
}

export interface JvpInput<A> {
  readonly transforms: Transforms;
  readonly inputs: readonly Value[];
  /** At least one is not zero. */
  readonly tangents: readonly Tangent[];
  readonly attributes: A;
  readonly regions: readonly Graph[];
  /** Emits the op as it stands. */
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
  /** Gives a cotangent for each linear operand. `null` when the op is linear in none. */
  readonly transpose: ((b: Emitter, op: TransposeInput<A>) => Tangent[]) | null;
  /** Emits the op for a whole batch. A batched output has the batch as its first axis. `null` when no batch can reach it. */
  readonly batch: ((b: Emitter, op: BatchInput<A>) => { outputs: readonly Value[]; batched: Mask }) | null;
  /** Emits what can be computed `now`, and the rest `later`. Without this rule, an op with any deferred input waits whole. */
  readonly split?: (now: Emitter, later: Emitter, op: SplitInput<A>) => { outputs: readonly Value[]; deferred: Mask };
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
  /** Gives the result with the batch as its first axis. */
  readonly batch: ((b: Emitter, op: BatchInput<A>) => Value) | null;
  /** `"linear"` applies the op itself to the tangents. */
  readonly jvp: ((b: Emitter, op: SingleJvpInput<A>) => Tangent) | "linear" | null;
  readonly transpose: ((b: Emitter, op: SingleTransposeInput<A>) => Tangent[]) | null;
}

/** Forgets the type of an op's attributes, which `inferTypes` checks against its schema wherever the op is made. */
export const multiPrimitive = <A>(rules: Primitive<A>): Primitive => rules as unknown as Primitive;

export function primitive<A>(rules: SingleRules<A>): Primitive {
  const { name, jvp, transpose, batch } = rules;
  const linear = (b: Emitter, { inputs, tangents, attributes }: SingleJvpInput<A>): Value =>
    b.op(
      name,
      tangents.map((tangent, i) => tangent ?? b.zeros(inputs[i].type)),
      attributes as Attributes,
    );
  return multiPrimitive<A>({
    ...rules,
    infer: (inputs, attributes, { sizes }) => [rules.infer(inputs, attributes, sizes)],
    evaluate: (inputs, attributes, { outputs }) => [rules.evaluate(inputs, attributes, outputs[0])],
    jvp:
      jvp &&
      ((b, op) => {
        const outputs = op.primal();
        return { outputs, tangents: [(jvp === "linear" ? linear : jvp)(b, { ...op, output: outputs[0] })] };
      }),
    batch: batch && ((b, op) => ({ outputs: [batch(b, op)], batched: [true] })),
    transpose: transpose && ((b, op) => transpose(b, { ...op, cotangent: op.cotangents[0] as Value })),
  });
}

/** For the `complex` of an op that does the same to both parts, whatever its attributes. */
export const byParts = (): boolean => true;

/** The rules of an op that only a pass makes, once every transform has run. */
export const NO_TRANSFORMS = { jvp: null, transpose: null, batch: null } as const;
