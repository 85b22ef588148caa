import { jit, np, trace } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { expectResults, runOnnx } from "../support/onnx-export.js";
import { FLOAT, floats, graph, modelBytes, node, port } from "../support/onnx-graphs.js";

// Weights of under 8 bits. ONNX Runtime gives the expected values.

const UINT8 = 2;
const INT32 = 6;
const UINT4 = 21;
const INT4 = 22;
const UINT2 = 25;
const INT2 = 26;
const BITS = { [UINT8]: 8, [UINT4]: 4, [INT4]: 4, [UINT2]: 2, [INT2]: 2 };

const count = (shape) => shape.reduce((a, b) => a * b, 1);
const waves = (shape) => Array.from({ length: count(shape) }, (_, i) => Math.sin(i * i + 1));
const scales = (shape) => floats("s", shape, waves(shape));
const stored = (name, shape, dataType) => ({
  name,
  dims: shape.map(BigInt),
  dataType,
  rawData: Uint8Array.from(
    waves([Math.ceil((count(shape) * BITS[dataType]) / 8)]),
    (x) => x * 1e6 + name.charCodeAt(0),
  ),
});
const floatInput = (shape) => ({ dtype: "float32", shape, data: Float32Array.from(waves(shape)) });

function modelOf(nodes, initializers, { dtype, shape }, opset = 21) {
  const input = port("x", shape, dtype === "int32" ? INT32 : FLOAT);
  return modelBytes(graph([input], nodes, "y", initializers), { opset, domains: ["com.microsoft"] });
}

async function expectAgrees(nodes, initializers, input, opset) {
  const bytes = modelOf(nodes, initializers, input, opset);
  const { results } = await runOnnx(bytes, [input]);
  const { call } = loadOnnx(bytes);
  for (const run of [call, jit(call)]) {
    const { y } = run({ x: np.array(input.data).reshape(input.shape) });
    expectResults([{ dtype: y.dtype, shape: y.shape, data: y.data() }], results[0], { atol: 1e-4 });
  }
}

describe("GatherBlockQuantized", () => {
  const indices = { dtype: "int32", shape: [2, 2], data: Int32Array.of(2, -1, 0, 2) };
  const gather = (inputs, attributes) => [
    node("com.microsoft:GatherBlockQuantized", inputs, "y", { block_size: 16, ...attributes }),
  ];

  test.each([
    [4, 48],
    [4, 40],
    [8, 48],
    [2, 48],
  ])("reads uint8 that holds %i bits, in rows of %i", async (bits, width) => {
    const table = [stored("w", [5, (width * bits) / 8], UINT8), scales([5, 3])];
    await expectAgrees(gather("w,x,s", { bits }), table, indices);
    const zeros = stored("z", [5, Math.ceil((3 * bits) / 8)], UINT8);
    await expectAgrees(gather("w,x,s,z", { bits }), [...table, zeros], indices);
  });

  test.each([
    [INT4, [5, 48], 0, 1],
    [UINT4, [5, 35], 0, 1],
    [INT4, [32, 6], 0, 0],
    [UINT4, [32, 5], 1, 0],
    [INT4, [32, 3, 4], 1, 0],
  ])(
    "reads type %i of shape %j along axis %i, with blocks along %i",
    async (type, shape, gather_axis, quantize_axis) => {
      const blocked = shape.with(quantize_axis, Math.ceil(shape[quantize_axis] / 16));
      const table = [stored("w", shape, type), scales(blocked)];
      const axes = { gather_axis, quantize_axis };
      await expectAgrees(gather("w,x,s", axes), table, indices);
      await expectAgrees(gather("w,x,s,z", axes), [...table, stored("z", blocked, type)], indices);
    },
  );

  test("decodes only the rows that it reads, and refuses one that is not there", () => {
    const { call } = loadOnnx(modelOf(gather("w,x,s"), [stored("w", [500, 32], INT4), scales([500, 2])], indices));
    const x = np.array(indices.data).reshape(2, 2);
    expect(String(trace(call, [{ x }]))).toMatch(/dequantize .*: f32\[2, 2, 2, 16\]/);
    expectFailure(() => jit(call)({ x: x.add(498) }), "check-failed", "out of range");
  });
});

describe("DequantizeLinear", () => {
  test.each([
    [INT4, [8, 6], { axis: 0, block_size: 4 }, [2, 6]],
    [UINT4, [3, 8], { axis: 1, block_size: 4 }, [3, 2]],
    [INT4, [7, 6], { axis: 0, block_size: 4 }, [2, 6]],
    [INT4, [8, 5], { axis: 0, block_size: 4 }, [2, 5]],
    [UINT4, [3, 9], { axis: 1, block_size: 3 }, [3, 3]],
    [INT4, [3, 4], { axis: 0 }, [3]],
    [INT4, [3, 5], {}, []],
    [INT2, [3, 8], { axis: 1, block_size: 4 }, [3, 2]],
    [UINT2, [3, 5], { axis: 1 }, [5]],
  ])("reads type %i of shape %j with %j", async (type, shape, attributes, blocked) => {
    const input = floatInput([2, shape[0]]);
    const constants = [stored("w", shape, type), scales(blocked), stored("z", blocked, type)];
    for (const inputs of ["w,s", "w,s,z"]) {
      const nodes = [
        node("DequantizeLinear", inputs, "f", attributes),
        node("Einsum", "x,f", "y", { equation: { type: 3, s: Buffer.from("ij,jk->ik") } }),
      ];
      await expectAgrees(nodes, constants, input, BITS[type] === 2 ? 25 : 21);
    }
  });

  test.each([INT4, UINT4])("follows a QuantizeLinear that saturates at type %i", async (type) => {
    const nodes = [node("QuantizeLinear", "x,s,z", "q"), node("DequantizeLinear", "q,s,z", "y")];
    await expectAgrees(nodes, [floats("s", [], [0.05]), stored("z", [], type)], floatInput([4, 8]));
  });

  test("is not preceded by an op that would read the bytes as values", () => {
    const nodes = [node("Transpose", "w", "t"), node("DequantizeLinear", "t,s", "y")];
    const bytes = modelOf(nodes, [stored("w", [2, 4], INT4), scales([])], floatInput([1]));
    expectFailure(() => loadOnnx(bytes), "unsupported-dtype", /Transpose.*under 8 bits/);
  });
});

test("Cast reads 4-bit integers that are listed, two to a value", () => {
  const w = { name: "w", dims: [3n], dataType: INT4, int32Data: [0x78, 0x0f] };
  const { call } = loadOnnx(modelBytes(graph([], [node("Cast", "w", "y", { to: FLOAT })], "y", [w]), { opset: 21 }));
  expect([...call({}).y.data()]).toEqual([-8, 7, -1]);
});

describe("MatMulNBits with g_idx", () => {
  const product = (inputs, K) => [node("com.microsoft:MatMulNBits", inputs, "y", { K, N: 5, bits: 4, block_size: 16 })];
  const constants = (K, groupOf) => [
    stored("w", [5, 3, 8], UINT8),
    scales([5, 3]),
    floats(
      "z",
      [5, 3],
      waves([15]).map((x) => 8 + Math.round(7 * x)),
    ),
    { name: "g", dims: [BigInt(K)], dataType: INT32, int32Data: Array.from({ length: K }, (_, i) => groupOf(i)) },
  ];

  test.each([
    ["groups of one size", 48, (i) => i % 3],
    ["a short last block", 40, (i) => (i * 7) % 3],
    ["a large group and an empty one", 48, (i) => (i % 5 ? 2 : 0)],
  ])("takes %s", async (_, K, groupOf) => {
    for (const inputs of ["x,w,s,,g", "x,w,s,z,g"])
      await expectAgrees(product(inputs, K), constants(K, groupOf), floatInput([2, K]));
  });

  test("refuses a group that has no scale", () => {
    const bytes = modelOf(
      product("x,w,s,,g", 48),
      constants(48, (i) => i % 4),
      floatInput([2, 48]),
    );
    expectFailure(() => loadOnnx(bytes).call({ x: np.ones([2, 48]) }), "invalid-index", "group 3");
  });
});

test.each([
  [0, 32, 6],
  [1, 32, 6],
  [1, 11, 5],
  [0, 24, 4],
])("MatMulBnb4 of quant_type %i takes K = %i and N = %i", async (quant_type, K, N) => {
  const nodes = [node("com.microsoft:MatMulBnb4", "x,w,s", "y", { K, N, block_size: 16, quant_type })];
  const constants = [stored("w", [Math.ceil((K * N) / 2)], UINT8), scales([Math.ceil((K * N) / 16)])];
  await expectAgrees(nodes, constants, floatInput([3, K]));
});
