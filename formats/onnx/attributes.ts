import { elementsOf } from "../../compiler/ir/elements.ts";
import { fail } from "../../compiler/ir/location.ts";
import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import { type AttributeProto, AttributeProto_AttributeType as Kind, type NodeProto } from "../schemas/onnx/onnx_pb.ts";
import { requireDType } from "./dtypes.ts";
import type { OnnxNode } from "./ops/node.ts";
import { decodeTensor } from "./tensors.ts";

const textOf = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);
const safe = (value: bigint): number =>
  Math.max(-Number.MAX_SAFE_INTEGER, Math.min(Number.MAX_SAFE_INTEGER, Number(value)));

function tensorIn({ type, t, f, floats, i, ints }: AttributeProto): Tensor {
  if (t) return decodeTensor(t);
  const dtype = type === Kind.FLOAT || type === Kind.FLOATS ? "float32" : "int64";
  const values = type === Kind.FLOAT ? [f] : type === Kind.INT ? [i] : type === Kind.FLOATS ? floats : ints;
  const shape = type === Kind.FLOAT || type === Kind.INT ? [] : [values.length];
  return tensorOf({ dtype, shape, data: elementsOf(dtype, values) });
}

/** `node` as its op sees it. */
export function viewOf(node: NodeProto, opset: number): OnnxNode {
  const attributes = new Map(node.attribute.map((attribute) => [attribute.name, attribute]));
  const getter =
    <T>(kind: Kind | undefined, read: (held: AttributeProto) => T) =>
    (name: string, fallback?: T): T => {
      const held = attributes.get(name);
      if (held && (kind === undefined || held.type === kind)) return read(held);
      if (fallback !== undefined && !held) return fallback;
      return fail("invalid-model", `Its attribute "${name}" is ${held ? "of the wrong type" : "missing"}.`);
    };
  return {
    name: node.name || node.output[0],
    op: node.opType,
    opset,
    outputCount: node.output.length,
    wants: (output) => Boolean(node.output[output]),
    has: (name) => attributes.has(name),
    int: getter(Kind.INT, ({ i }) => safe(i)),
    float: getter(Kind.FLOAT, ({ f }) => f),
    string: getter(Kind.STRING, ({ s }) => textOf(s)),
    ints: getter(Kind.INTS, ({ ints }): readonly number[] => ints.map(safe)),
    floats: getter(Kind.FLOATS, ({ floats }): readonly number[] => floats),
    strings: getter(Kind.STRINGS, ({ strings }): readonly string[] => strings.map(textOf)),
    tensor: getter(undefined, tensorIn),
    dtype: getter(Kind.INT, ({ i, name }) => requireDType(Number(i), `Its attribute "${name}"`)),
    refuse: (reason) => fail("unsupported", reason),
  };
}
