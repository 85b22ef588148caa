import { join } from "node:path";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { loadTensorFlow } from "tracefuse/node";
import { GraphDefSchema } from "../../../dist/formats/schemas/tensorflow/core/framework/graph_pb.js";
import { SavedModelSchema } from "../../../dist/formats/schemas/tensorflow/core/protobuf/saved_model_pb.js";
import { OPS } from "../../../dist/formats/tensorflow/ops/index.js";
import { fixture, fixturesIn } from "../fixtures.js";
import { messageSimplifier, mutateMessage } from "../mutate/messages.js";
import { runModel } from "../run-graph.js";

const WORDS = { op: [...OPS.keys()] };

const nameIn = (reference) => reference.replace(/^\^|:\d+$/g, "");

/** A graph for each node that nothing reads, with only what that needs, so that every mutation counts. */
function byOutput(bytes) {
  const graph = fromBinary(GraphDefSchema, bytes);
  const inputs = new Map(graph.node.map(({ name, input }) => [name, input.map(nameIn)]));
  const read = new Set([...inputs.values()].flat());
  return [...inputs.keys()]
    .filter((name) => !read.has(name))
    .map((output) => {
      const needed = new Set([output]);
      for (const name of needed) for (const input of inputs.get(name)) needed.add(input);
      return toBinary(GraphDefSchema, { ...graph, node: graph.node.filter(({ name }) => needed.has(name)) });
    });
}

export const frozenGraph = {
  count: 100,
  onDisk: true,
  seeds: () =>
    fixturesIn("fixtures/tf-ops")
      .filter((name) => !name.endsWith(".py") && fixturesIn(`fixtures/tf-ops/${name}`).includes("graph.pb.gz"))
      .flatMap((name) => byOutput(fixture(`fixtures/tf-ops/${name}/graph.pb.gz`))),
  mutate: (bytes, choices) => ({ "graph.pb": mutateMessage(GraphDefSchema, bytes, choices, WORDS) }),
  read: (_, folder) => runModel(loadTensorFlow(join(folder, "graph.pb"))),
  simpler: messageSimplifier("graph.pb", GraphDefSchema),
};

/** The files of a SavedModel that serves `signature`, without its lists of ops and objects: the loader reads neither. */
function savedModelIn(name, signature) {
  const folder = `fixtures/tf-models/${name}`;
  const model = fromBinary(SavedModelSchema, fixture(`${folder}/saved_model.pb`));
  for (const meta of model.metaGraphs) meta.objectGraphDef = meta.metaInfoDef.strippedOpList = undefined;
  for (const { signatureDef } of model.metaGraphs) signatureDef.serving_default ??= signatureDef[signature];
  const variables = fixturesIn(`${folder}/variables`).map((file) => `variables/${file}`);
  return {
    "saved_model.pb": toBinary(SavedModelSchema, model),
    ...Object.fromEntries(variables.map((file) => [file, fixture(`${folder}/${file}`)])),
  };
}

export const savedModel = {
  count: 20,
  onDisk: true,
  seeds: () => [savedModelIn("control", "steps"), savedModelIn("control", "best"), savedModelIn("session")],
  mutate: (files, choices) => ({
    ...files,
    "saved_model.pb": mutateMessage(SavedModelSchema, files["saved_model.pb"], choices, WORDS),
  }),
  read: (_, folder) => runModel(loadTensorFlow(folder)),
  simpler: messageSimplifier("saved_model.pb", SavedModelSchema),
};
