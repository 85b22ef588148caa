import { GradientTape, grad, jit, np, spec } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { ONNX_TYPES } from "../../formats/onnx/dtypes.ts";
import { expectFailure } from "../support/errors.js";
import { FLOAT, FLOAT16, floats, graph, ints, modelBytes, node, port, truth } from "../support/onnx-graphs.js";
import { modes } from "../support/targets.js";
import { expectTensor } from "../support/tensors.js";

// The expected values are closed forms.

const RELATIVE = { rtol: 1e-6, atol: 0 };
const INT16 = ONNX_TYPES.int16;
const BFLOAT16 = ONNX_TYPES.bfloat16;
const half = (values) => np.array(values, { dtype: "float16" });

/** The function from `x` to the output `y` of `nodes`, whose dtype the file leaves open. */
function functionOf(x, nodes, stored = [], options = { opset: 26 }) {
  const model = loadOnnx(modelBytes(graph([port("x", x.shape, ONNX_TYPES[x.dtype])], nodes, "y", stored), options));
  return (x) => model.call({ x }).y;
}

describe.each(modes)("%s", (mode, prepare) => {
  const run = (x, ...model) => prepare(functionOf(x, ...model))(x);

  describe("16-bit floats are computed in float32", () => {
    // The square of 300 is beyond float16.
    const x = half([300, 2]);
    const same = { dtype: "float16", data: [300, 2] };
    const square = node("Mul", "x,x", "s");
    const root = node("Sqrt", "t", "y");

    test("between nodes, and rounded at an output", async () => {
      await expectTensor(run(x, [square, node("Sqrt", "s", "y")]), same);
      await expectTensor(run(x, [node("Mul", "x,x", "y")]), { dtype: "float16", data: [Infinity, 4] });
      await expectTensor(run(x, [square, node("Cast", "s", "y", { to: FLOAT })]), { dtype: "float32", data: [9e4, 4] });
    });

    test("bfloat16 too", async () => {
      const one = { name: "one", dims: [], dataType: BFLOAT16, int32Data: [0x3f80] };
      const y = run(
        np.array([512], { dtype: "bfloat16" }),
        [node("Add", "x,one", "s"), node("Sub", "s,x", "y")],
        [one],
      );
      await expectTensor(y, { dtype: "bfloat16", data: [1] });
    });

    test("but Cast, CastLike and BitCast see the declared dtype", async () => {
      const wide = [floats("w", [1], [2049])];
      const back = node("Cast", "t", "y", { to: FLOAT });
      await expectTensor(run(x, [node("Cast", "w", "t", { to: FLOAT16 }), back], wide), { data: [2048] });
      await expectTensor(run(x, [square, node("CastLike", "w,s", "t"), back], wide), { data: [2048] });
      const bits = run(half([1]), [square, node("BitCast", "s", "y", { to: INT16 })]);
      await expectTensor(bits, { dtype: "int16", data: [0x3c00] });
    });

    const branch = (op) => graph("", [node(op, "s", "r")], "r");
    const loopBody = graph("i,go,state", [node("Abs", "state", "next")], "go,next");
    const scanBody = graph("entry", [node("Abs", "entry", "r")], "r");
    const twice = [ints("n", [], [2]), truth("yes", true)];
    test.each([
      [
        "an If",
        [
          node("ReduceMax", "x", "m"),
          node("Greater", "m,m", "c"),
          node("If", "c", "t", { then_branch: branch("Neg"), else_branch: branch("Abs") }),
        ],
      ],
      ["a Loop", [node("Loop", "n,yes,s", "t", { body: loopBody })], twice],
      ["a Loop of no trips", [node("Loop", "n,yes,s", "t", { body: loopBody })], twice.with(0, ints("n", [], [0]))],
      ["a Scan", [node("Scan", "s", "t", { body: scanBody, num_scan_inputs: 1 })]],
      [
        "a sequence",
        [
          node("SequenceEmpty", "", "none", { dtype: FLOAT16 }),
          node("SequenceInsert", "none,s", "list"),
          node("ConcatFromSequence", "list", "t", { axis: 0 }),
        ],
      ],
    ])("through %s", (_, nodes, stored) => expectTensor(run(x, [square, ...nodes, root], stored), same));

    test("through a local function", async () => {
      const f = { name: "Copy", domain: "local", input: ["a"], output: ["b"], node: [node("Abs", "a", "b")] };
      await expectTensor(run(x, [square, node("local:Copy", "s", "t"), root], [], { functions: [f] }), same);
    });

    test.each([
      ["the mean of a LayerNormalization", [node("LayerNormalization", "x,x", "n,y")], "float32"],
      ["a ConstantOfShape", [node("Shape", "x", "n"), node("ConstantOfShape", "n", "y")], "float32"],
      ["a Where", [node("Less", "x,x", "c"), node("Where", "c,x,x", "y")], "float16"],
      ["a OneHot of float32 indices", [node("OneHot", "w,w,x", "y")], "float16"],
      ["a Pow of a float32 base", [node("Pow", "w,x", "y")], "float32"],
    ])("and %s has its own dtype", (_, nodes, dtype) => {
      expect(run(x, nodes, [floats("w", [1], [1])]).dtype).toBe(dtype);
    });
  });

  describe.each([1e25, 1e-25])("at a scale of %d, no sum of powers leaves the range", (scale) => {
    const image = np.array([[[3 * scale, -4 * scale]]]);
    test.each([
      ["ReduceL2", {}, [5 * scale]],
      ["GlobalLpPool", {}, [5 * scale]],
      ["LpPool", { kernel_shape: [2], p: 3 }, [Math.cbrt(91) * scale]],
      ["LpNormalization", {}, [0.6, -0.8]],
      ["ai.onnx.ml:Normalizer", { norm: { type: 3, s: Buffer.from("L2") } }, [0.6, -0.8]],
    ])("in %s", (op, attributes, data) =>
      expectTensor(run(image, [node(op, "x", "y", attributes)]), { data }, { rtol: 1e-5, atol: 0 }),
    );
  });

  test("ReduceLogSum takes a sum that is beyond float32", () =>
    expectTensor(run(np.array([3e38, 3e38]), [node("ReduceLogSum", "x", "y")]), { data: [Math.log(6e38)] }, RELATIVE));

  test.each(
    [
      Int32Array.of(2e9, 2e9, 2e9 + 4),
      Int32Array.of(-2e9, -2e9, -2e9 - 4),
      Uint32Array.of(4e9, 4e9 + 3),
      BigInt64Array.of(2n ** 63n - 1n, 2n ** 63n - 2n, 2n ** 63n - 6n),
      BigInt64Array.of(-(2n ** 63n), -(2n ** 63n), 7n),
      BigInt64Array.of(-9n, 2n, 1n),
    ].map((values) => [values]),
  )("the mean of the integers %s is exact, and truncated", async (values) => {
    const mean = Array.from(values, BigInt).reduce((a, b) => a + b) / BigInt(values.length);
    const x = np.array(values);
    const data = [x.dtype === "int64" ? mean : Number(mean)];
    await expectTensor(run(x, [node("ReduceMean", "x", "y")]), { dtype: x.dtype, data });
  });

  const table = floats("table", [2, 2], [1, 2, 3, 4]);
  test.each(
    [
      [node("ai.onnx.ml:ArrayFeatureExtractor", "table,x", "y")],
      [node("NegativeLogLikelihoodLoss", "table,x", "y")],
      [node("ReverseSequence", "table,x", "y")],
      [node("Unsqueeze", "x,zero", "ids"), node("com.microsoft:EmbedLayerNormalization", "ids,,table,table,,g,g", "y")],
    ].map((nodes) => [nodes.at(-1).opType, nodes]),
  )("an index out of range is an error in %s", async (op, nodes) => {
    const indices = (...values) => np.array(values, { dtype: "int64" });
    const f = prepare(functionOf(indices(0, 1), nodes, [table, ints("zero", [1], [0]), floats("g", [2], [1, 1])]));
    await f(indices(0, 1)).read();
    for (const bad of [3, -1, 2 ** 32]) {
      await expect((async () => f(indices(0, bad)).read())()).rejects.toMatchObject({
        code: mode === "eager" ? "invalid-index" : "check-failed",
        message: expect.stringContaining(op),
      });
    }
  });
});

test("16-bit weights have gradients, by grad and on a tape", async () => {
  const w = { name: "w", dims: [1n], dataType: FLOAT16, int32Data: [0x4200] };
  const model = loadOnnx(modelBytes(graph([], [node("Mul", "w,w", "y")], "y", [w])));
  const slope = { dtype: "float16", data: [6] };
  await expectTensor(grad((weights) => model.call({}, weights).y.sum())(model.weights).w, slope);
  const tape = new GradientTape();
  tape.watch(model.weights.w);
  await expectTensor(tape.gradient(model.call({}).y.sum(), model.weights.w), slope);
});

test.each([
  ["ReduceL2", 0],
  ["ReduceMax", -Infinity],
  ["ReduceMin", Infinity],
])("%s of a symbolic axis that is empty gives %d", (op, identity) => {
  const model = loadOnnx(modelBytes(graph([port("x", ["n"])], [node(op, "x", "y")], "y")));
  const f = jit((x) => model.call({ x }).y, { specs: [spec("float32", ["n"])] });
  return expectTensor(f(np.zeros([0])), { data: [identity] });
});

describe("attributes and opsets", () => {
  const x = np.array([[[[1, 3]], [[5, 7]]]]);
  const withAttributes = (op, input, attributes, opset) =>
    functionOf(x, [node(op, input, "y", attributes)], [], { opset });

  test("one that is not known is refused at loading, also in a subgraph", () => {
    expectFailure(
      () => withAttributes("Relu", "x", { slope: 1 }, 17),
      "unsupported",
      /"y" \(Relu\) the attribute "slope"/,
    );
    const body = graph("entry", [node("Relu", "entry", "r", { slope: 1 })], "r");
    expectFailure(() => withAttributes("Scan", "x", { body, num_scan_inputs: 1 }, 17), "unsupported", '"slope"');
  });

  test("one that only other opsets have is refused", () => {
    withAttributes("Add", "x,x", { broadcast: 1, axis: 0 }, 6);
    expectFailure(() => withAttributes("Add", "x,x", { axis: 0 }, 7), "unsupported", "does not have in opset 7");
  });

  test("an op is refused in a newer opset than its record knows", () => {
    withAttributes("Gelu", "x", {}, 20);
    withAttributes("Gelu", "x", {}, 19);
    // Opset 28 has a new version of Celu, and none of Relu.
    withAttributes("Relu", "x", {}, 28);
    withAttributes("Celu", "x", {}, 27);
    expectFailure(() => withAttributes("Celu", "x", {}, 28), "unsupported", "Celu is known only up to opset 27");
  });

  test("harmless ones are accepted", async () => {
    await expectTensor(withAttributes("Relu", "x", { consumed_inputs: [0], __note: 1 }, 5)(x), { data: [1, 3, 5, 7] });
    await expectTensor(withAttributes("Dropout", "x", { seed: 1 }, 17)(x), { data: [1, 3, 5, 7] });
  });

  test("those of the experimental MeanVarianceNormalization are read", async () => {
    const f = withAttributes("MeanVarianceNormalization", "x", { across_channels: 1, normalize_variance: 0 }, 8);
    await expectTensor(f(x), { data: [-3, -1, 1, 3] });
  });
});
