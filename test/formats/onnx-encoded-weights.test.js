import { jit, lax, np, trace } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { expect, test } from "vitest";
import { compileForWasm } from "../../compiler/pipeline.ts";
import { stageText } from "../../compiler/stages.ts";
import { FLOAT, FLOAT16, floats, graph, INT64, modelBytes, node, port } from "../support/onnx-graphs.js";

// The forms in which ONNX models hold large weights. On wasm each must stay as small as it is in the file.

const UINT8 = 2;
const INT8 = 3;
const DEPTH = 1024;
const COLUMNS = 4104;
const COUNT = DEPTH * COLUMNS;

const noise = (i) => Math.imul(i + 1, 0x9e3779b1) >>> 16;
const bytes = (length) => new Uint8Array(length).map((_, i) => noise(i));
const values = (length) => new Float32Array(length).map((_, i) => noise(i) / 2 ** 15 - 1);
const raw = (name, dims, dataType, { buffer }) => ({
  name,
  dims: dims.map(BigInt),
  dataType,
  rawData: new Uint8Array(buffer),
});

/** Compiles the model, checks its `y` against the eager one, and gives its kernels and the bytes that it holds. */
function compiled(input, x, nodes, weights) {
  const file = modelBytes(graph([input], nodes, "y", weights), { domains: ["com.microsoft"] });
  const model = loadOnnx(file);
  const f = (x) => model.call({ x }).y.astype("float32");
  const wanted = f(x);
  expect(jit(f)(x).sub(wanted).abs().max().item()).toBeLessThan(1e-3 * wanted.abs().max().item());
  const held = compileForWasm(trace(f, [x]), {}).weights.reduce((sum, weight) => sum + weight.bytes, 0);
  return { kernels: stageText(trace(f, [x]), "kernels", {}), held };
}

const row = np.array(values(DEPTH)).reshape(1, DEPTH);
const token = np.array(BigInt64Array.of(77n));

test("float16 weights under jit", () => {
  const bits = lax.bitcastConvertType(np.array(values(COUNT)).astype("float16"), "uint16").data();
  const weights = [raw("w", [DEPTH, COLUMNS], FLOAT16, bits)];
  const { held } = compiled(
    port("x", [1, DEPTH], FLOAT16),
    row.astype("float16"),
    [node("MatMul", "x,w", "y")],
    weights,
  );
  expect(held).toBeLessThan(2.02 * COUNT);
});

test("dynamic int8", () => {
  const nodes = [node("DynamicQuantizeLinear", "x", "q,scale,zero"), node("MatMulInteger", "q,w,zero,wz", "y")];
  const weights = [raw("w", [DEPTH, COLUMNS], UINT8, bytes(COUNT)), raw("wz", [], UINT8, Uint8Array.of(121))];
  expect(compiled(port("x", [1, DEPTH]), row, nodes, weights).held).toBeLessThan(1.02 * COUNT);
});

test.each([
  ["the tensor", []],
  ["each column", [COLUMNS]],
])("DequantizeLinear, with a scale for %s, before MatMul", (_, dims) => {
  const count = dims[0] ?? 1;
  const nodes = [node("DequantizeLinear", "w,scale,zero", "d", { axis: 1 }), node("MatMul", "x,d", "y")];
  const weights = [
    raw("w", [DEPTH, COLUMNS], INT8, bytes(COUNT)),
    floats("scale", dims, [...values(count)]),
    raw("zero", dims, INT8, bytes(count)),
  ];
  const { kernels, held } = compiled(port("x", [1, DEPTH]), row, nodes, weights);
  expect(kernels).toContain("8-bit columns packed once");
  expect(held).toBeLessThan(1.02 * COUNT);
});

test("an embedding that is tied through a Transpose", () => {
  const nodes = [node("Gather", "w,x", "e"), node("Transpose", "w", "t"), node("MatMul", "e,t", "y")];
  const weights = [raw("w", [1000, 128], FLOAT, values(128_000))];
  expect(compiled(port("x", [1], INT64), token, nodes, weights).held).toBeLessThan(1.02 * 4 * 128_000);
});

const FOUR_BITS = [raw("w", [2000, 4, 16], UINT8, bytes(128_000)), raw("scales", [2000, 4], FLOAT, values(8000))];
const matMulNBits = (input, attributes) =>
  node("com.microsoft:MatMulNBits", `${input},w,scales`, "y", { K: 128, N: 2000, block_size: 32, ...attributes });

test("an embedding of 4 bits that is tied to MatMulNBits", () => {
  const nodes = [
    node("Reshape", "w,shape", "table"),
    node("com.microsoft:GatherBlockQuantized", "table,x,scales", "e", { block_size: 32 }),
    matMulNBits("e"),
  ];
  const weights = [...FOUR_BITS, raw("shape", [2], INT64, BigInt64Array.of(2000n, 64n))];
  // The scales are held plain too.
  expect(compiled(port("x", [1], INT64), token, nodes, weights).held).toBeLessThan(128_000 + 2 * 32_000 + 1024);
});

test.each([
  [0, "int16"],
  [3, "int16"],
  [4, "int8"],
])("MatMulNBits with an accuracy_level of %i rounds its input to %s", (level, dtype) => {
  const main = graph([port("x", [1, 128])], [matMulNBits("x", { accuracy_level: level })], "y", FOUR_BITS);
  const model = loadOnnx(modelBytes(main, { domains: ["com.microsoft"] }));
  const traced = trace((x) => model.call({ x }).y, [np.ones([1, 128])]);
  expect(stageText(traced, "kernels", {})).toContain(`rows rounded to ${dtype} `);
});
