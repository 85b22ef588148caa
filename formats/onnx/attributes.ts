import { elementsOf } from "../../compiler/ir/elements.ts";
import { fail } from "../../compiler/ir/location.ts";
import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import { type AttributeProto, AttributeProto_AttributeType as Kind, type NodeProto } from "../schemas/onnx/onnx_pb.ts";
import { requireDType } from "./dtypes.ts";
import type { ExternalFiles } from "./external.ts";
import type { OnnxNode } from "./ops/node.ts";
import { decodeSparse, decodeTensor } from "./tensors.ts";

const textOf = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);
const safe = (value: bigint): number =>
  Math.max(-Number.MAX_SAFE_INTEGER, Math.min(Number.MAX_SAFE_INTEGER, Number(value)));

function tensorIn(held: AttributeProto, files: ExternalFiles): Tensor {
  const { name, type, t, sparseTensor, f, floats, i, ints } = held;
  if (t) return decodeTensor(t, files);
  if (sparseTensor) return decodeSparse(sparseTensor, files);
  if (![Kind.FLOAT, Kind.FLOATS, Kind.INT, Kind.INTS].includes(type)) {
    fail("invalid-model", `Its attribute "${name}" holds no tensor.`);
  }
  const dtype = type === Kind.FLOAT || type === Kind.FLOATS ? "float32" : "int64";
  const values = type === Kind.FLOAT ? [f] : type === Kind.INT ? [i] : type === Kind.FLOATS ? floats : ints;
  const shape = type === Kind.FLOAT || type === Kind.INT ? [] : [values.length];
  return tensorOf({ dtype, shape, data: elementsOf(dtype, values) });
}

export type Attributes = ReadonlyMap<string, AttributeProto>;

/** The attributes of `node`. One that refers to an attribute of its function is that of `bound`, or else left out. */
export const attributesOf = (node: NodeProto, bound: Attributes): Attributes =>
  new Map(
    node.attribute.flatMap((own) => {
      const held = own.refAttrName ? bound.get(own.refAttrName) : own;
      return held ? [[own.name, held] as const] : [];
    }),
  );

/** `node` as its op sees it. */
export function viewOf(node: NodeProto, attributes: Attributes, opset: number, files: ExternalFiles): OnnxNode {
  const getter =
    <T>(kind: Kind | undefined, read: (held: AttributeProto) => T) =>
    (name: string, fallback?: T): T => {
      const held = attributes.get(name);
      if (held && (kind === undefined || held.type === kind)) return read(held);
      if (fallback !== undefined && !held) return fallback;
      return fail("invalid-model", `Its attribute "${name}" is ${held ? "of the wrong type" : "missing"}.`);
    };
  return {
    name: node.name || (node.output.find(Boolean) ?? ""),
    op: node.opType,
    opset,
    outputCount: node.output.length,
    wants: (output) => Boolean(node.output[output]),
    attributeNames: [...attributes.keys()],
    has: (name) => attributes.has(name),
    int: getter(Kind.INT, ({ i }) => safe(i)),
    float: getter(Kind.FLOAT, ({ f }) => f),
    string: getter(Kind.STRING, ({ s }) => textOf(s)),
    ints: getter(Kind.INTS, ({ ints }): readonly number[] => ints.map(safe)),
    floats: getter(Kind.FLOATS, ({ floats }): readonly number[] => floats),
    strings: getter(Kind.STRINGS, ({ strings }): readonly string[] => strings.map(textOf)),
    tensor: getter(undefined, (held) => tensorIn(held, files)),
    dtype: getter(Kind.INT, ({ i, name }) => requireDType(Number(i), `Its attribute "${name}"`)),
    refuse: (reason) => fail("unsupported", reason),
  };
}

/** Decodes the tensors among `attributes`, which may lie in files that will be closed when the op asks for them. */
export function readTensors(attributes: Attributes, node: OnnxNode): void {
  for (const [name, { t }] of attributes) if (t?.externalData.length) node.tensor(name);
}
