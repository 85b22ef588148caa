import { elementsOf } from "../../compiler/ir/elements.ts";
import { fail } from "../../compiler/ir/location.ts";
import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import { type AttributeProto, AttributeProto_AttributeType as Kind, type NodeProto } from "../schemas/onnx/onnx_pb.ts";
import { requireDType } from "./dtypes.ts";
import type { ExternalFiles } from "./external.ts";
import type { OnnxNode } from "./ops/node.ts";
import { decodeSparse, decodeTensor } from "./tensors.ts";

const textOf = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);
const toSafeInteger = (value: bigint): number =>
  Math.max(-Number.MAX_SAFE_INTEGER, Math.min(Number.MAX_SAFE_INTEGER, Number(value)));

/** The tensor in an attribute. A number becomes a scalar, and a list of numbers a vector. */
function tensorIn(attribute: AttributeProto, files: ExternalFiles): Tensor {
  if (attribute.t) return decodeTensor(attribute.t, files);
  if (attribute.sparseTensor) return decodeSparse(attribute.sparseTensor, files);
  const tensor = (dtype: "float32" | "int64", shape: number[], values: readonly (number | bigint)[]): Tensor =>
    tensorOf({ dtype, shape, data: elementsOf(dtype, values) });
  switch (attribute.type) {
    case Kind.FLOAT:
      return tensor("float32", [], [attribute.f]);
    case Kind.FLOATS:
      return tensor("float32", [attribute.floats.length], attribute.floats);
    case Kind.INT:
      return tensor("int64", [], [attribute.i]);
    case Kind.INTS:
      return tensor("int64", [attribute.ints.length], attribute.ints);
    default:
      return fail("invalid-model", `Its attribute "${attribute.name}" holds no tensor.`);
  }
}

export type NodeAttributes = ReadonlyMap<string, AttributeProto>;

/** The attributes of `node`. Inside a function, one may refer to an attribute of the call, which `bound` supplies. */
export const attributesOf = (node: NodeProto, bound: NodeAttributes): NodeAttributes =>
  new Map(
    node.attribute.flatMap((own) => {
      const attribute = own.refAttrName ? bound.get(own.refAttrName) : own;
      return attribute ? [[own.name, attribute] as const] : [];
    }),
  );

/** Wraps `node` in the typed getters that an op uses. */
export function viewOf(node: NodeProto, attributes: NodeAttributes, opset: number, files: ExternalFiles): OnnxNode {
  const getter =
    <T>(kind: Kind | undefined, read: (attribute: AttributeProto) => T) =>
    (name: string, fallback?: T): T => {
      const attribute = attributes.get(name);
      if (attribute && (kind === undefined || attribute.type === kind)) return read(attribute);
      if (fallback !== undefined && !attribute) return fallback;
      return fail("invalid-model", `Its attribute "${name}" is ${attribute ? "of the wrong type" : "missing"}.`);
    };
  return {
    name: node.name || (node.output.find(Boolean) ?? ""),
    op: node.opType,
    opset,
    outputCount: node.output.length,
    hasOutput: (output) => Boolean(node.output[output]),
    attributeNames: [...attributes.keys()],
    has: (name) => attributes.has(name),
    int: getter(Kind.INT, ({ i }) => toSafeInteger(i)),
    float: getter(Kind.FLOAT, ({ f }) => f),
    string: getter(Kind.STRING, ({ s }) => textOf(s)),
    ints: getter(Kind.INTS, ({ ints }): readonly number[] => ints.map(toSafeInteger)),
    floats: getter(Kind.FLOATS, ({ floats }): readonly number[] => floats),
    strings: getter(Kind.STRINGS, ({ strings }): readonly string[] => strings.map(textOf)),
    tensor: getter(undefined, (attribute) => tensorIn(attribute, files)),
    dtype: getter(Kind.INT, ({ i, name }) => requireDType(Number(i), `Its attribute "${name}"`)),
    refuse: (reason) => fail("unsupported", reason),
  };
}

/** Decodes the attributes that are stored as external data now, since those files are closed by the time the op runs. */
export function decodeExternalTensors(attributes: NodeAttributes, node: OnnxNode): void {
  for (const [name, { t }] of attributes) if (t?.externalData.length) node.tensor(name);
}
