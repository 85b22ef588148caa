import { jit, np, trace } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { FLOAT, graph, modelBytes, node, port } from "../support/onnx-graphs.js";

// Products between DequantizeLinear nodes, against the interpreter, which multiplies their floats.

const UINT8 = 2;
const INT8 = 3;

const countOf = (dims) => dims.reduce((a, b) => a * b, 1);
const noise = (i) => Math.imul((i + 1) ** 2, 0x9e3779b1) >>> 16;

function constant(name, dims, dataType, element = noise) {
  const { buffer } = (dataType === FLOAT ? Float32Array : Uint8Array).from({ length: countOf(dims) }, (_, i) =>
    element(i),
  );
  return { name, dims: dims.map(BigInt), dataType, rawData: new Uint8Array(buffer) };
}

/** Checks `product` of `xd` and `wd`, and gives its kernels. The weights have a scale along `axis`, or only one. */
function kernelsOf(product, shape, weightShape, { axis, type = INT8, scale = (i) => (1 + (i % 5)) / 100 } = {}) {
  const each = axis === undefined ? [] : [weightShape[axis]];
  const nodes = [
    node("QuantizeLinear", "x,xs,xz", "xq"),
    node("DequantizeLinear", "xq,xs,xz", "xd"),
    node("DequantizeLinear", "w,ws,wz", "wd", { axis: axis ?? 0 }),
    ...[product].flat(),
  ];
  const constants = [
    constant("xs", [], FLOAT, () => 1 / 64),
    constant("xz", [], type, () => 100),
    constant("w", weightShape, type),
    constant("ws", each, FLOAT, scale),
    constant("wz", each, type),
  ];
  const model = loadOnnx(modelBytes(graph([port("x", shape)], nodes, "y", constants)));
  const f = (x) => model.call({ x }).y;
  const x = np
    .array(Float32Array.from({ length: countOf(shape) }, (_, i) => noise(3 * i) / 2 ** 13 - 4))
    .reshape(shape);
  const wanted = jit(f, { target: "interpreter" })(x);
  expect(jit(f)(x).sub(wanted).abs().max().item()).toBeLessThan(1e-5 * wanted.abs().max().item());
  return stageText(trace(f, [x]), "kernels", {});
}

const IN_INTEGERS = "as bytes once";
const matmul = node("MatMul", "xd,wd", "y");

test.each([UINT8, INT8])("products of the type %i are taken in integers", (type) => {
  const conv = [
    node("Conv", "xd,wd", "c", { pads: [1, 1, 1, 1], strides: [2, 1] }),
    node("Transpose", "c", "y", { perm: [0, 2, 3, 1] }),
  ];
  expect(kernelsOf(conv, [2, 20, 7, 6], [20, 20, 3, 3], { axis: 0, type })).toContain(IN_INTEGERS);
  expect(kernelsOf(matmul, [2, 9, 40], [40, 40], { axis: 1, type })).toContain(IN_INTEGERS);
  expect(kernelsOf(matmul, [17, 33], [33, 37], { type })).toContain(IN_INTEGERS);
  const gemm = node("Gemm", "xd,wd", "y", { transB: 1 });
  expect(kernelsOf(gemm, [17, 40], [40, 40], { axis: 0, type })).toContain(IN_INTEGERS);
});

test("so is a depthwise convolution, though its filters are small", () => {
  const conv = [
    node("Transpose", "xd", "t", { perm: [0, 3, 1, 2] }),
    node("Conv", "t,wd", "c", { pads: [1, 1, 1, 1], group: 24 }),
    node("Transpose", "c", "y", { perm: [0, 2, 3, 1] }),
  ];
  expect(kernelsOf(conv, [1, 7, 6, 24], [24, 1, 3, 3], { axis: 0 })).toContain("depthwise bytes");
});

test("scales along the sum, or too small to multiply, stay in a product of floats", () => {
  expect(kernelsOf(matmul, [17, 40], [40, 40], { axis: 0 })).not.toContain(IN_INTEGERS);
  expect(kernelsOf(matmul, [17, 40], [40, 40], { scale: () => 2 ** -124 })).not.toContain(IN_INTEGERS);
});

test("so does a sum that could overflow int32", () => {
  expect(kernelsOf(matmul, [16, 33000], [33000, 4])).toContain(IN_INTEGERS);
  expect(kernelsOf(matmul, [16, 33100], [33100, 4])).not.toContain(IN_INTEGERS);
});
