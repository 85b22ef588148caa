import { join } from "node:path";
import { create, toBinary } from "@bufbuild/protobuf";
import { jit, np, spec } from "tracefuse";
import { loadTensorFlow } from "tracefuse/node";
import { describe, expect, test } from "vitest";
import { GraphDefSchema } from "../../formats/schemas/tensorflow/core/framework/graph_pb.ts";
import { DataType } from "../../formats/schemas/tensorflow/core/framework/types_pb.ts";
import { expectFailure } from "../support/errors.js";
import { temporaryFolder } from "../support/folders.js";
import { modes } from "../support/targets.js";
import { expectTensor } from "../support/tensors.js";

// The expected values are closed forms, and the errors those of TensorFlow's kernels for the CPU.

const TYPES = {
  float16: DataType.DT_HALF,
  float32: DataType.DT_FLOAT,
  int16: DataType.DT_INT16,
  int32: DataType.DT_INT32,
};
const attribute = (kind, value) => ({ value: { case: kind, value } });
const type = (dtype) => attribute("type", TYPES[dtype]);
const int = (value) => attribute("i", BigInt(value));
const int32 = (values) => np.array(values, { dtype: "int32" });

/** Inputs are parted by commas. */
const node = (op, input, name, attr = {}) => ({ op, input: input.split(","), name, attr });

/** The function from `x` to the node `y`. The other inputs are `constants`. */
function functionOf(x, nodes, constants = {}) {
  const placeholders = Object.entries({ x, ...constants }).map(([name, { dtype }]) => ({
    name,
    op: "Placeholder",
    attr: { dtype: type(dtype) },
  }));
  const bytes = toBinary(GraphDefSchema, create(GraphDefSchema, { node: [...placeholders, ...nodes] }));
  const model = loadTensorFlow(join(temporaryFolder({ "graph.pb": bytes }), "graph.pb"), { outputs: ["y"] });
  return (x) => {
    const all = { x, ...constants };
    return model.call(Object.fromEntries(model.inputs.map(({ name }) => [name, all[name]]))).y;
  };
}

const CONSTANTS = {
  table: np.array([10, 20, 30]),
  matrix: np.array([[1, 2, 3]]),
  item: np.array(5),
  update: np.array([5]),
  zero: int32(0),
  three: int32(3),
  ones: int32([1]),
  steps: int32([1, 1]),
  shape: int32([3]),
  none: int32([]),
};
const list = node("TensorListFromTensor", "table,none", "list");
const masks = { ellipsis_mask: int(1), shrink_axis_mask: int(2) };

/** For each: the nodes, an input that is in range with its result, and inputs that are not. */
const INDEXED = [
  [[node("GatherV2", "table,x,zero", "y")], [2], [30], [[3], [-1]]],
  [[node("GatherV2", "matrix,x,ones", "y", { batch_dims: int(1) })], [[2]], [3], [[[3]]]],
  [[node("ResourceGather", "table,x", "y")], [2], [30], [[3]]],
  [
    [node("GatherNd", "matrix,x", "y")],
    [0, 2],
    [3],
    [
      [1, 0],
      [0, -1],
    ],
  ],
  [[node("ScatterNd", "x,update,shape", "y")], [[2]], [0, 0, 5], [[[3]], [[-1]]]],
  [[node("TensorScatterUpdate", "table,x,update", "y")], [[0]], [5, 20, 30], [[[3]]]],
  [[node("UnsortedSegmentSum", "update,x,three", "y")], [-7], [0, 0, 0], [[3]]],
  [[node("Slice", "table,x,ones", "y")], [2], [30], [[3], [-1]]],
  [
    [node("StridedSlice", "matrix,x,steps,steps", "y", masks)],
    [0, -3],
    [1],
    [
      [0, 3],
      [0, -4],
    ],
  ],
  [[list, node("TensorListGetItem", "list,x,none", "y")], 2, [30], [3, -1]],
  [[list, node("TensorListSetItem", "list,x,item", "y")], 2, [10, 20, 5], [3, -1]],
  [[node("ReverseSequence", "matrix,x", "y", { seq_dim: int(1) })], [3], [3, 2, 1], [[4], [-1]]],
  [
    [node("InvertPermutation", "x", "y")],
    [1, 2, 0],
    [2, 0, 1],
    [
      [0, 1, 3],
      [0, 1, 1],
    ],
  ],
  [
    [node("SparseSoftmaxCrossEntropyWithLogits", "matrix,x", "y")],
    [2],
    [Math.log(1 + Math.exp(-1) + Math.exp(-2))],
    [[3]],
  ],
];

describe.each(modes)("%s", (_, prepare) => {
  const run = (x, nodes) => prepare(functionOf(x, nodes, CONSTANTS))(x);

  test.each(INDEXED.map((row) => [row[0].at(-1).op, ...row]))(
    "an index out of range is an error in %s",
    async (_, nodes, good, data, bad) => {
      const f = prepare(functionOf(int32(good), nodes, CONSTANTS));
      await expectTensor(f(int32(good)), { data }, { rtol: 1e-5, atol: 0 });
      for (const indices of bad) {
        await expect((async () => f(int32(indices)).read())()).rejects.toMatchObject({
          code: expect.stringMatching(/^(invalid-index|check-failed|shape-mismatch)$/),
          message: expect.stringContaining('"y"'),
        });
      }
    },
  );

  test("a node may ask for bad indices to be ignored", async () => {
    const ignore = { bad_indices_policy: attribute("s", Buffer.from("IGNORE")) };
    await expectTensor(run(int32([[1], [3]]), [node("GatherNd", "table,x", "y", ignore)]), { data: [20, 0] });
    await expectTensor(run(int32([[-1]]), [node("ScatterNd", "x,update,shape", "y", ignore)]), { data: [0, 0, 0] });
  });

  test("float16 is computed in float32, and rounded by a Cast or at an output", async () => {
    const x = np.array([300, 1], { dtype: "float16" });
    const T = type("float16");
    const square = node("Square", "x", "s", { T });
    await expectTensor(run(x, [square, node("Sqrt", "s", "y", { T })]), { dtype: "float16", data: [300, 1] });
    const bits = node("Bitcast", "s", "y", { T, type: type("int16") });
    await expectTensor(run(x, [square, bits]), { dtype: "int16", data: [0x7c00, 0x3c00] });
    const casts = [node("Cast", "x", "h", { DstT: T }), node("Cast", "h", "y", { DstT: type("float32") })];
    await expectTensor(run(np.array([2049]), casts), { dtype: "float32", data: [2048] });
  });

  test("Mean and EuclideanNorm do not overflow on the way", async () => {
    await expectTensor(run(int32([2e9, 2e9 + 2]), [node("Mean", "x,zero", "y")]), { dtype: "int32", data: [2e9 + 1] });
    const length = run(np.array([3e25, 4e25]), [node("EuclideanNorm", "x,zero", "y")]);
    await expectTensor(length, { data: [5e25] }, { rtol: 1e-6, atol: 0 });
  });
});

test("a Cast that truncates floats is refused", () => {
  const x = np.array([1]);
  const cast = (to) => functionOf(x, [node("Cast", "x", "y", { DstT: type(to), Truncate: attribute("b", true) })]);
  expectFailure(() => cast("float16")(x), "unsupported", "truncates");
  expect(cast("int32")(x).toArray()).toEqual([1]);
});

test("a compiled Squeeze without axes drops a symbolic size where that is 1", () => {
  const f = jit(functionOf(np.ones([]), [node("Squeeze", "x", "y")]), { specs: [spec("float32", ["n", 1])] });
  expect(f(np.ones([2, 1])).shape).toEqual([2]);
  expect(f(np.ones([1, 1])).shape).toEqual([]);
});
