import { inspect } from "node:util";
import { create, toBinary } from "@bufbuild/protobuf";
import * as ort from "onnxruntime-web";
import { checkGrads, jit, np, spec, trace } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { ModelProtoSchema } from "../../formats/schemas/onnx/onnx_pb.ts";
import { CLOSE, expectTensor, sample, tensorFrom } from "../support/tensors.js";

// What ONNX's own node tests leave out: symbolic sizes, older opsets, and attributes in combination.

const floats = (...data) => ({ dims: [BigInt(data.length)], dataType: 1, floatData: data });
const longs = (...data) => ({ dims: [BigInt(data.length)], dataType: 7, int64Data: data.map(BigInt) });
const shaped = (shape, data) => ({ ...floats(...data), dims: shape.map(BigInt) });
const noise = (shape, scale = 1, shift = 0) =>
  shaped(
    shape,
    sample(shape, 7 + shape.length).data.map((x) => x * scale + shift),
  );

function attribute([name, value]) {
  if (typeof value === "string") return { name, type: 3, s: new TextEncoder().encode(value) };
  if (value.floatData) return { name, type: 6, floats: value.floatData };
  if (Array.isArray(value)) return { name, type: 7, ints: value.map(BigInt) };
  return Number.isInteger(value) ? { name, type: 2, i: BigInt(value) } : { name, type: 1, f: value };
}

/** A model of one node. Its first operand is the input `x`, and the others are constants. */
function modelOf(opType, attributes, constants, { opset = 19, indices } = {}) {
  const port = (name, elemType = 1) => ({ name, type: { value: { case: "tensorType", value: { elemType } } } });
  const initializer = constants.map((tensor, i) => ({ ...tensor, name: tensor ? `c${i}` : "" }));
  const output = indices ? [port("y"), port("indices", 7)] : [port("y")];
  const node = {
    opType,
    input: ["x", ...initializer.map(({ name }) => name)],
    output: output.map(({ name }) => name),
    attribute: Object.entries(attributes).map(attribute),
  };
  const graph = {
    name: "g",
    node: [node],
    input: [port("x")],
    output,
    initializer: initializer.filter(({ name }) => name),
  };
  return toBinary(
    ModelProtoSchema,
    create(ModelProtoSchema, { irVersion: 9n, opsetImport: [{ version: BigInt(opset) }], graph }),
  );
}

const scales = (...factors) => [undefined, floats(1, 1, ...factors)];
const sizes = (...space) => [undefined, undefined, longs(...space)];
const coordinates = (name) => ({ coordinate_transformation_mode: name });
const REGIONS = [shaped([3, 4], [0.3, 1, 9, 7.5, -4, -3, 3, 2.2, 5, 2, 21, 19]), longs(0, 0, 0)];
const PER_CHANNEL = [noise([4]), noise([4], 2), noise([4], 3), noise([4], 1, 2)];

// biome-ignore format: one case on each line
const CASES = [
  ["Conv", { group: 2, strides: [2, 1], dilations: [1, 2], pads: [0, 1, 2, 1] }, [noise([6, 2, 3, 2]), noise([6])]],
  ["Conv", { auto_pad: "SAME_LOWER", strides: [2, 3] }, [noise([3, 4, 2, 4])]],
  ["ConvTranspose", { strides: [2, 3] }, [noise([4, 3, 2, 3]), noise([3])]],
  ["ConvTranspose", { strides: [2, 3], group: 2, pads: [1, 0, 2, 1], output_padding: [1, 2] }, [noise([4, 3, 4, 2]), noise([6])]],
  ["ConvTranspose", { strides: [2, 1], dilations: [3, 2] }, [noise([4, 2, 2, 3])]],
  ["ConvTranspose", { strides: [2, 2], auto_pad: "SAME_LOWER" }, [noise([4, 2, 3, 5])]],
  ["ConvTranspose", { strides: [2, 2], pads: [1, 1, 1, 1], output_padding: [1, 1] }, [noise([4, 8, 3, 3]), noise([8])]],
  ["ConvTranspose", { strides: [3, 2], group: 2, pads: [0, 2, 1, 0] }, [noise([4, 5, 4, 3])]],
  ["MaxPool", { kernel_shape: [3, 2], strides: [2, 3], pads: [1, 0, 0, 1], ceil_mode: 1 }, [], { indices: true }],
  ["MaxPool", { kernel_shape: [2, 2], dilations: [2, 1], storage_order: 1 }, [], { indices: true }],
  ["AveragePool", { kernel_shape: [3, 3], strides: [2, 3], pads: [1, 1, 0, 1], ceil_mode: 1, count_include_pad: 1 }, []],
  ["AveragePool", { kernel_shape: [3, 2], strides: [2, 2], auto_pad: "SAME_UPPER" }, []],
  ["LpPool", { kernel_shape: [2, 3], p: 3, pads: [1, 1, 0, 0] }, []],
  ["GlobalLpPool", {}, []],
  ["Resize", { ...coordinates("asymmetric"), nearest_mode: "floor" }, scales(2, 3)],
  ["Resize", coordinates("asymmetric"), scales(3, 0.5)],
  ["Resize", { nearest_mode: "ceil" }, scales(2, 1.5)],
  ["Resize", { ...coordinates("tf_half_pixel_for_nn"), nearest_mode: "floor" }, [floats(), floats(1, 1, 0.75, 2)], { opset: 11 }],
  ["Resize", { mode: "linear" }, scales(0.7, 2.5)],
  ["Resize", { mode: "linear", ...coordinates("align_corners") }, scales(0.6, 3)],
  ["Resize", { mode: "cubic", ...coordinates("align_corners") }, scales(0.8, 0.8)],
  ["Resize", { mode: "linear", ...coordinates("half_pixel_symmetric") }, scales(0.6, 1.5)],
  ["Resize", { mode: "linear", antialias: 1 }, scales(0.4, 0.75)],
  ["Resize", { mode: "linear", axes: [3, 2], ...coordinates("pytorch_half_pixel") }, sizes(1, 11)],
  ["Resize", { mode: "cubic", axes: [2, 3], exclude_outside: 1, cubic_coeff_a: -0.5 }, sizes(4, 13)],
  ["Resize", { mode: "linear", ...coordinates("tf_crop_and_resize"), extrapolation_value: 2.5 }, [floats(0, 0, 0.1, -0.23, 1, 1, 0.8, 1.17), floats(1, 1, 2, 1.5)]],
  ["Resize", {}, [floats(1, 1, 0.6, 1.5)], { opset: 10 }],
  ["Upsample", { mode: "linear", scales: floats(1, 1, 2, 1.5) }, [], { opset: 7 }],
  ["BatchNormalization", { epsilon: 0.01 }, PER_CHANNEL, { opset: 7 }],
  ["InstanceNormalization", {}, PER_CHANNEL.slice(0, 2)],
  ["GroupNormalization", { num_groups: 2 }, PER_CHANNEL.slice(0, 2), { opset: 21 }],
  ["LRN", { size: 3, alpha: 0.5 }, []],
  ["GridSample", { padding_mode: "reflection", mode: "bicubic" }, [noise([1, 4, 5, 2], 4)], { batch: 1 }],
  ["GridSample", { padding_mode: "reflection", align_corners: 1 }, [noise([1, 4, 5, 2], 4)], { batch: 1 }],
  ["GridSample", { padding_mode: "border", mode: "nearest" }, [noise([1, 4, 5, 2], 2)], { batch: 1 }],
  ["RoiAlign", { output_height: 2, output_width: 3, spatial_scale: 0.5 }, REGIONS],
  ["RoiAlign", { output_height: 2, output_width: 2, sampling_ratio: 2 }, REGIONS, { opset: 10 }],
];

const named = (cases) =>
  cases.map(([op, attributes, constants, options = {}]) => [
    op,
    inspect(attributes, { depth: 1, breakLength: Infinity, compact: true }),
    modelOf(op, attributes, constants, options),
    options,
  ]);

async function expectLikeOnnxRuntime(bytes, run, inputs) {
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(bytes, { logSeverityLevel: 3 });
  for (const x of inputs) {
    const outputs = run({ x: tensorFrom(x) });
    const expected = await session.run({ x: new ort.Tensor("float32", x.data, x.shape) });
    for (const [name, { dims, data }] of Object.entries(expected)) {
      await expectTensor(outputs[name].astype("float32"), { shape: dims, data: Array.from(data, Number) }, CLOSE, name);
    }
  }
  await session.release();
}

describe("one compilation matches onnxruntime at two image sizes", () => {
  test.each(named(CASES))("%s %s", async (_op, _attributes, bytes, { batch }) => {
    const specs = [{ x: spec("float32", [batch ?? "batch", 4, "height", "width"]) }];
    const { call } = loadOnnx(bytes);
    await expectLikeOnnxRuntime(
      bytes,
      jit((inputs) => call(inputs), { specs }),
      [sample([batch ?? 2, 4, 5, 8]), sample([1, 4, 10, 7])],
    );
  });
});

test("MaxUnpool counts its indices in the shape that it is given, as onnxruntime does", async () => {
  const indices = { ...longs(6, 3, 15, 18), dims: [1n, 1n, 2n, 2n] };
  const bytes = modelOf("MaxUnpool", { kernel_shape: [2, 2], strides: [2, 2] }, [indices, longs(1, 1, 5, 5)]);
  await expectLikeOnnxRuntime(bytes, loadOnnx(bytes).call, [sample([1, 1, 2, 2])]);
});

test("DeformConv with whole offsets is a convolution of the shifted image", async () => {
  const w = noise([6, 2, 2, 2]);
  const x = tensorFrom(sample([1, 4, 4, 5]));
  // The first group of channels reads one row further down, and the second one column further right.
  const moves = np.broadcastTo(np.array([1, 0, 0, 1]).reshape([2, 1, 2, 1]), [2, 4, 2, 12]);
  const deformed = loadOnnx(
    modelOf("DeformConv", { group: 2, offset_group: 2 }, [w, shaped([1, 16, 3, 4], moves.data())]),
  );
  const padded = np.pad(x, [
    [0, 0],
    [0, 0],
    [0, 1],
    [0, 1],
  ]);
  const shifted = np.concatenate([padded.get(":", ":2", "1:", ":-1"), padded.get(":", "2:", ":-1", "1:")], { axis: 1 });
  const { y } = loadOnnx(modelOf("Conv", { group: 2 }, [w])).call({ x: shifted });
  await expectTensor(deformed.call({ x }).y, { shape: y.shape, data: y.data() }, CLOSE);
});

const ONE_OF_EACH = ["ConvTranspose", "AveragePool", "GridSample", "RoiAlign"].map((op) =>
  CASES.find(([kind]) => kind === op),
);

test.each(named(ONE_OF_EACH))("%s has the gradient of its finite differences", (_op, _attributes, bytes) => {
  const { call } = loadOnnx(bytes);
  checkGrads((x) => call({ x }).y, [tensorFrom(sample([1, 4, 3, 4]))], { order: 1, modes: ["rev"] });
});

test.each([
  ["unsupported", /"lanczos", and not one of nearest, linear, cubic\./, "Resize", { mode: "lanczos" }, scales(2, 2)],
  ["unsupported", /"erf", and not one of none, tanh\./, "Gelu", { approximate: "erf" }, [], { opset: 20 }],
  ["invalid-argument", /sizes are \[-1, 2\], but/, "Resize", { axes: [2, 3] }, sizes(-1, 2)],
  ["unsupported", /positive/, "Resize", {}, scales(0, 2)],
  ["traced-value", /size height.*--dim/, "Resize", { mode: "linear", antialias: 1, axes: [2] }, sizes(3)],
  [
    "unsupported",
    /strides must be 2 numbers of 1 or more, but are \[0, 1\]\./,
    "MaxPool",
    { kernel_shape: [2, 2], strides: [0, 1] },
    [],
  ],
  ["shape-mismatch", /a bias for each of its 3 features/, "Conv", {}, [noise([3, 4, 1, 1]), noise([1])]],
  ["shape-mismatch", /kernel_shape/, "Conv", { kernel_shape: [3, 3] }, [noise([3, 4, 1, 1])]],
])("the error %s says %s", (code, message, ...node) => {
  const { call } = loadOnnx(modelOf(...node));
  const tracing = () => trace((x) => call({ x }), [spec("float32", [1, 4, "height", 6])]);
  expect(tracing).toThrow(expect.objectContaining({ code, message: expect.stringMatching(message) }));
});
