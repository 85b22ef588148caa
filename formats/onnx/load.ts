import { fromBinary } from "@bufbuild/protobuf";
import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { type ImportedModel, importedModel, type ModelPort } from "../imported/model.ts";
import { atNode, refuseMissingOps } from "../imported/nodes.ts";
import { ModelProtoSchema, type NodeProto, type ValueInfoProto } from "../schemas/onnx/onnx_pb.ts";
import { viewOf } from "./attributes.ts";
import { requireDType } from "./dtypes.ts";
import { OPS } from "./ops/index.ts";
import { decodeTensor } from "./tensors.ts";

function portOf({ name, type }: ValueInfoProto): ModelPort {
  if (type?.value.case !== "tensorType") return fail("unsupported", `"${name}" is not a tensor.`);
  const { elemType, shape } = type.value.value;
  return {
    name,
    dtype: requireDType(elemType, `"${name}"`),
    shape: shape?.dim.map(({ value }, axis) =>
      value.case === "dimValue" && value.value >= 0n ? Number(value.value) : `${name.replace(/\W/g, "_")}_${axis}`,
    ),
  };
}

/** Reads an ONNX model as a function that can be traced. */
export function loadOnnx(bytes: Uint8Array): ImportedModel {
  const model = fromBinary(ModelProtoSchema, bytes);
  const graph = model.graph ?? fail("invalid-file", "The model holds no graph.");
  const plain = (domain: string) => (domain === "ai.onnx" ? "" : domain);
  const opsets = new Map(model.opsetImport.map(({ domain, version }) => [plain(domain), Number(version)]));
  const keyOf = ({ domain, opType }: NodeProto) => (plain(domain) ? `${domain}.${opType}` : opType);
  const nodes = graph.node.map((node) => ({ node, view: viewOf(node, opsets.get(plain(node.domain)) ?? 1) }));
  refuseMissingOps(
    "The model",
    nodes.filter(({ node }) => !OPS.has(keyOf(node))).map(({ view }) => view),
  );
  const stored = new Map(graph.initializer.map((proto) => [proto.name, decodeTensor(proto)]));
  return importedModel({
    inputs: graph.input.filter(({ name }) => !stored.has(name)).map(portOf),
    outputs: graph.output.map(portOf),
    weights: Object.fromEntries([...stored].filter(([, { dtype }]) => dtype.includes("float"))),
    run(inputs, weights) {
      const values = new Map<string, Tensor | undefined>([...stored, ...weights, ...inputs]);
      for (const { node, view } of nodes) {
        const operands = node.input.map((name) => values.get(name) as Tensor);
        const results = atNode(view, () => [OPS.get(keyOf(node))?.(operands, view)].flat());
        for (const [i, name] of node.output.entries()) if (name) values.set(name, results[i]);
      }
      return graph.output.map(({ name }) => values.get(name) as Tensor);
    },
  });
}
