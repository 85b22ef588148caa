import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { hasOperation } from "../../ir/operations.ts";
import { isComplexType, type TensorType } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { primitiveOf } from "../../ops/index.ts";
import { buildReplacement, walkAndEmit } from "../../ops/walk.ts";

// LowerComplex: a complex value becomes its real and imaginary parts, which fuse like any other floats. Where it must
// be one tensor, as a parameter or a result must, it is float32 with a last axis of 2, which has the same bytes.

interface SplitComplex {
  readonly re: Value;
  readonly im: Value;
  /** The tensor that holds both, once there is one. */
  pairs?: Value;
}

type Lowered = Value | SplitComplex;

const pairsType = (type: TensorType): TensorType =>
  isComplexType(type) ? { dtype: "float32", shape: [...type.shape, 2] } : type;

/** Splits `value` into its two parts, if its original `type` was complex. */
function unpack(b: Emitter, value: Value, type: TensorType): Lowered {
  if (!isComplexType(type)) return value;
  const [re, im] = [0, 1].map((part) => b.reshape(b.narrow(value, type.shape.length, part, 1), type.shape));
  return { re, im, pairs: value };
}

function pack(b: Emitter, x: Lowered): Value {
  if (!("re" in x)) return x;
  const { shape } = x.re.type;
  const columns = (): Value[] => [x.re, x.im].map((part) => b.reshape(part, [...shape, 1]));
  x.pairs ??= b.op("concatenate", columns(), { axis: shape.length });
  return x.pairs;
}

function lowerOperation(b: Emitter, op: Operation, inputs: Lowered[]): Lowered[] {
  const { kind, attributes } = op;
  if (kind === "complex") return [{ re: inputs[0] as Value, im: inputs[1] as Value }];
  if (kind === "real" || kind === "imag") return [(inputs[0] as SplitComplex)[kind === "real" ? "re" : "im"]];
  if (typeof primitiveOf(kind).complex === "function" && inputs.some((x) => "re" in x)) {
    const onPart = (part: "re" | "im"): Value => {
      const operands = inputs.map((x) => ("re" in x ? x[part] : x));
      return b.op(kind, operands, attributes);
    };
    return [{ re: onPart("re"), im: onPart("im") }];
  }
  const operands = inputs.map((x) => pack(b, x));
  const pairs = inputs.flatMap((x, i) => ("re" in x ? i : []));
  if (op.traits.logs && pairs.length > 0) return b.emit(kind, operands, { ...attributes, pairs });
  return b
    .emit(kind, operands, attributes, op.regions.map(lowerComplex))
    .map((result, i) => unpack(b, result, op.results[i].type));
}

export const hasComplex = (graph: Graph): boolean =>
  graph.parameters.some(({ type }) => isComplexType(type)) || hasOperation(graph, (op) => op.kind === "complex");

/** Returns `graph` without complex values. */
export function lowerComplex(graph: Graph): Graph {
  return buildReplacement(graph, (b) => {
    const inputs = graph.parameters.map(({ type, name }) =>
      unpack(b, b.builder.addParameter(pairsType(type), name), type),
    );
    return walkAndEmit(b, graph, inputs, lowerOperation).map((x) => pack(b, x));
  });
}
