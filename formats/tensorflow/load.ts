import { existsSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf";
import { LIMITS } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { checkOptions } from "../../library/core/arguments.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { readBytes } from "../bytes/disk.ts";
import { refuseImpostor } from "../bytes/impostors.ts";
import { CheckpointReader } from "../checkpoint/reader.ts";
import { checkOutputs, type ImportedModel } from "../imported/model.ts";
import { GraphDefSchema } from "../schemas/tensorflow/core/framework/graph_pb.ts";
import type { SignatureDef } from "../schemas/tensorflow/core/protobuf/meta_graph_pb.ts";
import { SavedModelSchema } from "../schemas/tensorflow/core/protobuf/saved_model_pb.ts";
import { graphEndpoints, modelOf, signatureEndpoints } from "./model.ts";
import { partOf, savedVariables } from "./variables.ts";

/** The options of `loadTensorFlow`. */
export interface TensorFlowOptions {
  /** Which signature of a SavedModel. The default is `serving_default`, or the only one. */
  readonly signature?: string;
  /** The outputs to compute: keys of the signature, or tensors of the graph such as `dense/Relu` and `split:1`. */
  readonly outputs?: readonly string[];
}

const SAVED_MODEL = "saved_model.pb";

function readMessage<Schema extends DescMessage>(file: string, schema: Schema): MessageShape<Schema> {
  const bytes = readBytes(file);
  refuseImpostor(bytes, file);
  try {
    return fromBinary(schema, bytes, { readUnknownFields: false, recursionLimit: LIMITS.nesting });
  } catch (error) {
    if (/recursion depth/.test((error as Error).message)) {
      fail("limit-exceeded", `${file} nests its messages more than ${LIMITS.nesting} deep, which is the limit.`);
    }
    const isText = /^\s*(?:node|meta_graphs|saved_model_schema_version)\b/.test(
      String.fromCharCode(...bytes.subarray(0, 64)),
    );
    const cause = isText
      ? "is in protobuf's text format. Write it again with as_text=False"
      : `is cut off, corrupted, or no TensorFlow ${schema.name}: ${(error as Error).message}`;
    return fail("invalid-file", `${file} ${cause}.`);
  }
}

function chooseSignature(file: string, all: Record<string, SignatureDef>, requested: string | undefined): SignatureDef {
  const names = Object.keys(all)
    .filter((name) => !name.startsWith("__saved_model_"))
    .sort();
  const name = requested ?? (names.length === 1 ? names[0] : "serving_default");
  if (names.includes(name)) return all[name];
  if (names.length === 0) {
    fail("invalid-model", `${file} has no signature. Save it again with signatures=, or with Keras's model.export.`);
  }
  const advice = `Choose one of ${names.join(", ")} with the option signature (--function).`;
  return fail("invalid-option", `${file} has no signature "${name}". ${advice}`);
}

function loadSavedModel(file: string, { signature, outputs }: TensorFlowOptions): ImportedModel {
  const { metaGraphs } = readMessage(file, SavedModelSchema);
  const meta = metaGraphs.find(({ metaInfoDef }) => metaInfoDef?.tags.join() === "serve") ?? metaGraphs[0];
  const graph = meta?.graphDef ?? fail("invalid-file", `${file} holds no graph.`);
  const endpoints = signatureEndpoints(graph, chooseSignature(file, meta.signatureDef, signature), outputs);
  const saved = savedVariables(graph, meta.saverDef?.restoreOpName ?? "");
  let reader: CheckpointReader | undefined;
  return modelOf(file, graph, endpoints, (name): Tensor | undefined => {
    const entry = saved.get(name);
    if (!entry) return undefined;
    reader ??= CheckpointReader.open(join(dirname(file), "variables", "variables"));
    return partOf(reader.getTensor(entry.key), entry.slice);
  });
}

function loadGraph(file: string, { signature, outputs }: TensorFlowOptions): ImportedModel {
  const graph = readMessage(file, GraphDefSchema);
  if (graph.node.length === 0) fail("invalid-file", `${file} holds no nodes, so it is no TensorFlow GraphDef.`);
  if (signature !== undefined) {
    fail("invalid-option", `${file} is a GraphDef, which has no signatures. Name its outputs instead.`);
  }
  return modelOf(file, graph, graphEndpoints(graph, outputs), () => undefined);
}

/** Reads a frozen GraphDef, or a SavedModel by its folder or its `saved_model.pb`, as a function that can be traced. */
export function loadTensorFlow(path: string, options?: TensorFlowOptions): ImportedModel {
  const { signature, outputs } = checkOptions("loadTensorFlow", options, ["signature", "outputs"]);
  if (typeof path !== "string") {
    fail("invalid-argument", "loadTensorFlow needs the path of a file or folder, as a string.");
  }
  checkOutputs("loadTensorFlow", outputs);
  const isFolder = existsSync(path) && statSync(path).isDirectory();
  const file = isFolder ? join(path, SAVED_MODEL) : path;
  if (isFolder && !existsSync(file)) {
    fail("invalid-model", `${path} is a folder without a ${SAVED_MODEL}, so it is no SavedModel.`);
  }
  try {
    return (basename(file) === SAVED_MODEL ? loadSavedModel : loadGraph)(file, { signature, outputs });
  } catch (error) {
    if (!(error instanceof TracefuseError) || error.reason.includes(dirname(file) === "." ? file : dirname(file))) {
      throw error;
    }
    return fail(error.code, `${file}: ${error.reason}`);
  }
}
