import { type DType, type DTypeKind, isFloat, isHalf } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import type { OpKind } from "../../ir/kinds.ts";
import type { OpTraits } from "../../ir/traits.ts";
import { range, type Shape, sizeOf, type TensorType } from "../../ir/types.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import type { Expr } from "../../loops/expr.ts";
import { type Index, ZERO } from "../../loops/index-math.ts";
import type { Emitter } from "../emitter.ts";
import type { ElementLowering } from "../lowering.ts";
import {
  type byParts,
  type LowerInput,
  type Primitive,
  primitive,
  type SingleTransposeInput,
  type Tangent,
} from "../primitive.ts";
import { batchPointwise } from "./batching.ts";
import { broadcastShapes, commonDType, FLOATS } from "./operands.ts";
import { allocate, broadcastData } from "./strided.ts";

// `unary` and `binary` build the whole record of an elementwise op from its scalar function, its derivative and its
// lowering.

/** Where an operand of `shape` is read for the position `index` of a broadcast result. */
export const broadcastIndex = (index: readonly Index[], shape: Shape): Index[] =>
  shape.map((size, axis) => (size === 1 ? ZERO : index[index.length - shape.length + axis]));

/** Lowers an op that applies `compute` to its broadcast operands. */
export function pointwise(
  { inputs, output }: LowerInput<unknown>,
  compute: (k: ExprBuilder, operands: Expr[]) => Expr,
): ElementLowering {
  return {
    kind: "element",
    repeats: range(0, inputs.length).filter((i) => sizeOf(inputs[i]) !== sizeOf(output)),
    at: (k, { index, read }) => {
      const operands = inputs.map((input, i) => read(i, broadcastIndex(index, input.shape)));
      return compute(k, operands);
    },
  };
}

/** Sums each cotangent back to the shape of its operand. */
export const unbroadcastAll = (b: Emitter, cotangents: Tangent[], types: readonly TensorType[]): Tangent[] =>
  cotangents.map((cotangent, i) => cotangent && b.unbroadcast(cotangent, types[i].shape));

interface CommonRules extends Pick<OpTraits, "nonFinite"> {
  /** The kinds of dtype that the op takes; floats if not given. */
  readonly accepts?: readonly DTypeKind[];
  /** The dtype of the result, where it is not that of the operands. */
  readonly gives?: DType;
  /** Set for an op that does the same to both parts of a complex number. */
  readonly complex?: typeof byParts;
}

/** Kernels compute a 16-bit float in f32, and round it after each op. */
const roundedTo = (k: ExprBuilder, x: Expr, { dtype }: TensorType): Expr => (isHalf(dtype) ? k.wrap(x, dtype) : x);

interface UnaryRules extends CommonRules {
  evaluate(x: number, dtype: DType): number;
  /** Where `evaluate` does not work on the `bigint`s of int64. */
  evaluateInt64?(x: bigint): bigint;
  readonly jvp: ((b: Emitter, op: { x: Value; output: Value; tangent: Value }) => Value) | null;
  transpose?(b: Emitter, cotangent: Value): Value;
  lower(k: ExprBuilder, x: Expr, dtype: DType): Expr;
}

export function unary(name: OpKind, rules: UnaryRules): Primitive {
  const { jvp, transpose } = rules;
  return primitive({
    name,
    arity: 1,
    elementwise: true,
    nonFinite: rules.nonFinite,
    complex: rules.complex,
    attributes: {},
    infer: (inputs) => {
      const dtype = commonDType(name, inputs, rules.accepts ?? FLOATS);
      return { dtype: rules.gives ?? dtype, shape: inputs[0].shape };
    },
    evaluate: ([{ data, dtype }], _, output) => {
      const evaluate = ((dtype === "int64" && rules.evaluateInt64) || rules.evaluate) as UnaryRules["evaluate"];
      const result = allocate(output);
      for (let i = 0; i < result.length; i++) result[i] = evaluate(data[i], dtype);
      return result;
    },
    jvp: jvp && ((b, { inputs: [x], output, tangents }) => jvp(b, { x, output, tangent: tangents[0] as Value })),
    transpose: transpose ? (b, { cotangent }) => [transpose(b, cotangent)] : null,
    batch: batchPointwise(name),
    lower: (op) => pointwise(op, (k, [x]) => roundedTo(k, rules.lower(k, x, op.inputs[0].dtype), op.output)),
  });
}

/** One operand's contribution to the tangent of a binary op. */
type PartialDerivative = (b: Emitter, op: { x: Value; y: Value; output: Value; tangent: Value }) => Value;

interface BinaryRules extends CommonRules {
  evaluate(x: number, y: number, dtype: DType): number;
  /** Replaces `evaluate` for integers and bools. */
  evaluateInteger?(x: number, y: number, dtype: DType): number;
  /** Where `evaluate` does not work on the `bigint`s of int64. */
  evaluateInt64?(x: bigint, y: bigint): bigint;
  readonly jvp: readonly [PartialDerivative, PartialDerivative] | null;
  /** Returns cotangents in the shape of the result. `binary` then sums them back to the shapes of the operands. */
  transpose?(b: Emitter, op: SingleTransposeInput<unknown>): Tangent[];
  lower(k: ExprBuilder, x: Expr, y: Expr, dtype: DType): Expr;
}

export function binary(name: OpKind, rules: BinaryRules): Primitive {
  const { jvp, transpose } = rules;
  return primitive({
    name,
    arity: 2,
    elementwise: true,
    nonFinite: rules.nonFinite,
    complex: rules.complex,
    attributes: {},
    infer: (inputs, _, sizes) => {
      const dtype = commonDType(name, inputs, rules.accepts ?? FLOATS);
      return { dtype: rules.gives ?? dtype, shape: broadcastShapes(name, [inputs[0].shape, inputs[1].shape], sizes) };
    },
    evaluate: ([x, y], _, output) => {
      const override = x.dtype === "int64" ? rules.evaluateInt64 : !isFloat(x.dtype) && rules.evaluateInteger;
      const evaluate = (override || rules.evaluate) as BinaryRules["evaluate"];
      const left = broadcastData(x, output.shape);
      const right = broadcastData(y, output.shape);
      const result = allocate(output);
      for (let i = 0; i < result.length; i++) result[i] = evaluate(left[i], right[i], x.dtype);
      return result;
    },
    jvp:
      jvp &&
      ((b, { inputs: [x, y], output, tangents }) => {
        const parts = tangents.map((tangent, i) => tangent && jvp[i](b, { x, y, output, tangent }));
        return b.broadcast(b.sumTangents(parts) as Value, output.type.shape);
      }),
    transpose: transpose
      ? (b, op) => {
          const cotangents = transpose(b, op).map((cotangent, i) => (op.inputs[i] ? undefined : cotangent));
          return unbroadcastAll(b, cotangents, op.types);
        }
      : null,
    batch: batchPointwise(name),
    lower: (op) => pointwise(op, (k, [x, y]) => roundedTo(k, rules.lower(k, x, y, op.inputs[0].dtype), op.output)),
  });
}
