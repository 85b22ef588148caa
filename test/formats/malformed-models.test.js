import { join } from "node:path";
import { create, toBinary } from "@bufbuild/protobuf";
import { np } from "tracefuse";
import { CheckpointReader, loadTensorFlow } from "tracefuse/node";
import { loadOnnx } from "tracefuse/onnx";
import { test } from "vitest";
import { GraphDefSchema } from "../../formats/schemas/tensorflow/core/framework/graph_pb.ts";
import { expectFailure } from "../support/errors.js";
import { temporaryFolder } from "../support/folders.js";
import { floats, graph, ints, modelBytes, node, port } from "../support/onnx-graphs.js";

// Nodes that no exporter writes. Each input is given by its shape and is all ones, or is left out as `null`.

const INT32 = 6;
const integers = (...shape) => ({ shape, dtype: "int32" });
const typeOf = (input) => (Array.isArray(input) ? { shape: input, dtype: "float32" } : input);

function operandsOf(inputs) {
  const given = inputs.flatMap((input, i) => (input ? [{ name: `x${i}`, ...typeOf(input) }] : []));
  const values = Object.fromEntries(given.map(({ name, shape, dtype }) => [name, np.ones(shape, { dtype })]));
  return { given, values, names: inputs.map((input, i) => (input ? `x${i}` : "")) };
}

const QUANTIZED = [integers(2, 2), [], integers()];

test.each([
  ["Relu", [], "input at position 0"],
  ["Add", [[2], null], "input at position 1"],
  ["LessOrEqual", [[2], [2], null], "input at position 2"],
  ["Concat", [[2], null, [2]], "input at position 1", { axis: 0 }],
  ["Slice", [[2], integers(1)], "input at position 2"],
  ["LSTM", [[1, 1, 1], null, [1, 4, 1]], "input at position 1"],
  ["com.microsoft:QGemm", [...QUANTIZED, ...QUANTIZED, null, []], "input at position 8"],
  ["QLinearMatMul", [...QUANTIZED, ...QUANTIZED, []], "input at position 7"],
  ["com.microsoft:QLinearConcat", [[], integers(), ...QUANTIZED, integers(2, 2)], "input at position 6", { axis: 0 }],
  [
    "com.microsoft:EmbedLayerNormalization",
    [integers(1, 1), integers(1, 1), [2, 2], [2, 2], null, [2], [2]],
    "position 4",
  ],
  [
    "com.microsoft:EmbedLayerNormalization",
    [integers(1, 1), null, [2, 2], [], null, [2], [2]],
    "position_embedding must",
  ],
  [
    "com.microsoft:Attention",
    [
      [3, 2],
      [2, 6],
    ],
    "input must be of rank 3, but has the shape [3, 6]",
  ],
  ["com.microsoft:MultiHeadAttention", [[1, 1, 2], [1, 1, 2], [1, 1, 2], []], "bias must be of rank 1"],
  ["com.microsoft:RotaryEmbedding", [[1, 1, 2], integers(1), [2], [2]], "cos_cache must be of rank 2"],
  ["CumSum", [[2], integers(0)], "one value for the axis, but has 0"],
  ["CumSum", [[2, 2], integers(2)], "one value for the axis, but has 2"],
  ["Trilu", [[2]], "input must be of rank at least 2"],
  ["ScatterND", [[2], integers(), []], "indices must be of rank at least 1"],
  ["TensorScatter", [[1, 2, 2], []], "update must be of rank 3"],
  ["AffineGrid", [[1, 2, 3], integers(0)], "Its size must list a batch"],
  [
    "TfIdfVectorizer",
    [integers()],
    "input must be of rank 1 to 2",
    { ngram_indexes: [0], mode: { type: 3, s: Buffer.from("TF") } },
  ],
])("ONNX's %s on %j says: %s", (op, inputs, message, attributes = {}) => {
  const { given, values, names } = operandsOf(inputs);
  const ports = given.map(({ name, shape, dtype }) => port(name, shape, dtype === "int32" ? INT32 : undefined));
  const model = loadOnnx(modelBytes(graph(ports, [node(op, names.join(), "y", attributes)], [port("y", [])])));
  expectFailure(() => model.call(values), codeOf(message), message);
});

test("a TreeEnsemble's post_transform that ONNX does not have is named by its number", () => {
  const stump = {
    n_targets: 1,
    tree_roots: [0],
    nodes_featureids: [0],
    nodes_modes: ints("", [1], [0]),
    nodes_splits: floats("", [1], [0]),
    nodes_trueleafs: [1],
    nodes_truenodeids: [0],
    nodes_falseleafs: [1],
    nodes_falsenodeids: [1],
    leaf_targetids: [0, 0],
    leaf_weights: floats("", [2], [1, 2]),
  };
  const tree = node("ai.onnx.ml:TreeEnsemble", "x", "y", { ...stump, post_transform: 7 });
  const model = loadOnnx(modelBytes(graph([port("x", [1, 1])], [tree], [port("y", [1, 1])])));
  expectFailure(() => model.call({ x: [[1]] }), "unsupported", "Its post_transform, 7, is not known.");
});

const codeOf = (message) =>
  /position \d|no function/.test(message)
    ? "invalid-model"
    : /Its size/.test(message)
      ? "unsupported"
      : "shape-mismatch";

test.each([
  ["PartitionedCall", [[2]], '"f" names no function'],
  ["SparseSoftmaxCrossEntropyWithLogits", [[2, 2]], "input at position 1"],
  ["Slice", [[2, 2], integers(2), integers()], "2 starts and 1 sizes for 2 axes"],
  ["ExpandDims", [[2], integers(0)], "one value for the axis, but has 0"],
  ["GatherNd", [[2], integers()], "indices must be of rank at least 1"],
  ["GatherNd", [[], integers(1)], "params must be of rank at least 1"],
  [
    "MatrixDiagV3",
    [[], { shape: [0], dtype: "int32" }, integers(), integers(), []],
    "diagonal must be of rank at least 1",
  ],
  ["SpaceToBatchND", [[1, 2], integers(1), integers()], "pairs of margins"],
  ["Conv2DBackpropInput", [integers(4), [], [1, 1, 1, 1]], "filter must be of rank 4"],
  ["Conv2DBackpropInput", [integers(1), [1, 1, 1, 1], [1, 1, 1, 1]], "1 input sizes for 4 axes"],
  ["ResizeBilinear", [[2, 2], integers(2)], "images must be of rank 4"],
  ["ResizeBilinear", [[1, 2, 2, 1], integers(1)], "a height and a width"],
])("TensorFlow's %s on %j says: %s", (op, inputs, message) => {
  const { given, values, names } = operandsOf(inputs);
  const placeholders = given.map(({ name, dtype }) => ({
    name,
    op: "Placeholder",
    attr: { dtype: { value: { case: "type", value: dtype === "int32" ? 3 : 1 } } },
  }));
  const proto = create(GraphDefSchema, { node: [...placeholders, { name: "y", op, input: names }] });
  const model = loadTensorFlow(join(temporaryFolder({ "graph.pb": toBinary(GraphDefSchema, proto) }), "graph.pb"));
  expectFailure(() => model.call(values), codeOf(message), message);
});

test("a checkpoint's state file that gives a name too long for any file says that it is missing", () => {
  const folder = temporaryFolder({ checkpoint: `model_checkpoint_path: "${"model".repeat(20_000)}"`, other: "" });
  expectFailure(() => CheckpointReader.open(folder), "file-not-found", "whose files are missing");
});
