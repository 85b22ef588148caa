import { join } from "node:path";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { loadOnnxFile } from "tracefuse/node";
import { WRITERS } from "../../../dist/cli/files/writers.js";
import { prepareForExport } from "../../../dist/compiler/passes/pipeline.js";
import { OPS } from "../../../dist/formats/onnx/ops/index.js";
import {
  ModelProtoSchema,
  StringStringEntryProtoSchema,
  TensorProto_DataLocation,
} from "../../../dist/formats/schemas/onnx/onnx_pb.js";
import { fixture } from "../fixtures.js";
import { mutateBytes } from "../mutate/bytes.js";
import { messageSimplifier, mutateMessage } from "../mutate/messages.js";
import { unlessRefused } from "../oracle.js";
import { runModel } from "../run-graph.js";
import { tracedGraphs } from "./ir.js";

const encode = (model) => toBinary(ModelProtoSchema, create(ModelProtoSchema, model));

function matrixPort(name) {
  const dim = [{ value: { case: "dimParam", value: "n" } }, { value: { case: "dimValue", value: 2n } }];
  return { name, type: { value: { case: "tensorType", value: { elemType: 1, shape: { dim } } } } };
}

/** `sum = a + b`, on `n` rows of 2. */
export const sumModel = () =>
  encode({
    irVersion: 8n,
    opsetImport: [{ version: 17n }],
    graph: {
      input: ["a", "b"].map(matrixPort),
      node: [{ opType: "Add", input: ["a", "b"], output: ["sum"] }],
      output: [matrixPort("sum")],
    },
  });

/** A model for each output, with only what that needs, so that every mutation counts. */
function byOutput(bytes) {
  const model = fromBinary(ModelProtoSchema, bytes);
  const { graph } = model;
  if (graph.node.some(({ attribute }) => attribute.some(({ g }) => g))) return [model];
  return graph.output.map((output) => {
    const needed = new Set([output.name]);
    const node = graph.node.toReversed().filter(({ input, output }) => {
      const isNeeded = output.some((name) => needed.has(name));
      if (isNeeded) for (const name of input) needed.add(name);
      return isNeeded;
    });
    const initializer = graph.initializer.filter(({ name }) => needed.has(name));
    return { ...model, graph: { ...graph, node: node.reverse(), initializer, output: [output] } };
  });
}

/** The files of `model`, with its first weight in a file of its own. */
function withExternalData(model) {
  const copy = fromBinary(ModelProtoSchema, encode(model));
  const [weight] = copy.graph.initializer;
  const data = Buffer.concat([Buffer.alloc(8), weight.rawData]);
  const place = { location: "model.data", offset: "8", length: String(weight.rawData.length) };
  weight.rawData = new Uint8Array();
  weight.dataLocation = TensorProto_DataLocation.EXTERNAL;
  weight.externalData = Object.entries(place).map(([key, value]) =>
    create(StringStringEntryProtoSchema, { key, value }),
  );
  return { "model.onnx": encode(copy), "model.data": data };
}

const WORDS = {
  opType: [...OPS.keys()].map((name) => name.split(/[:.]/).at(-1)),
  domain: ["", "com.microsoft", "ai.onnx.ml"],
};

export const onnx = {
  count: 100,
  onDisk: true,
  async seeds() {
    const cases = ["sequence", "tensors"].flatMap((set) => JSON.parse(fixture(`fixtures/onnx-${set}/cases.json.gz`)));
    const models = cases.flatMap(({ model }) => byOutput(Buffer.from(model, "base64")));
    const weighty = models.filter(({ graph }) => graph.initializer[0]?.rawData.length > 0);
    const { write, unsupported } = WRITERS.onnx;
    const exported = await Promise.all(
      tracedGraphs().map((graph) => unlessRefused(() => write(prepareForExport(graph, unsupported)))),
    );
    const lone = [...models.map(encode), ...exported.filter(Boolean)].map((bytes) => ({ "model.onnx": bytes }));
    return [...lone, ...weighty.slice(0, 20).map(withExternalData)];
  },
  mutate: (files, choices) =>
    files["model.data"] && choices.chance(0.1)
      ? { ...files, "model.data": mutateBytes(files["model.data"], choices) }
      : { ...files, "model.onnx": mutateMessage(ModelProtoSchema, files["model.onnx"], choices, WORDS) },
  read: (_, folder) => runModel(loadOnnxFile(join(folder, "model.onnx"))),
  simpler: messageSimplifier("model.onnx", ModelProtoSchema),
};
