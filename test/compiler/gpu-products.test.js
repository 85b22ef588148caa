import { jit, lax, nn, spec, trace } from "tracefuse";
import { afterEach, describe, expect, test } from "vitest";
import { scheduleSettings } from "../../compiler/kernels/scheduling.ts";
import { stageText } from "../../compiler/stages.ts";
import { dequantize } from "../../library/primitives/dequantize.ts";
import { hasGpu } from "../support/gpu.js";
import { expectTensor, sample, tensorFrom, valuesOf } from "../support/tensors.js";

const floats = (shape, seed = 1) => tensorFrom(sample(shape, seed));
/** Integers from the whole range of a byte. */
const bytes = (shape, dtype, seed = 1) => floats(shape, seed).mul(128).floor().astype("int32").astype(dtype);
const matmul = (a, b) => a.matmul(b);
const times = (matrix) => (x) => x.matmul(matrix()).add(1).tanh();

/** A matrix of `blocks * 32` terms in a 4-bit encoding, which lie side by side. */
function fourBits(encoding, blocks, columns) {
  const codes = bytes([columns, blocks, 16], "uint8", 5);
  const zeros = floats([columns, blocks, 1], 7).abs().mul(15).astype("uint8");
  const scales = floats([columns, blocks, 1], 6).mul(0.02);
  return () => dequantize(codes, encoding, zeros, scales).reshape(columns, blocks * 32).T;
}

function eightBits(shape) {
  const codes = bytes(shape, "int8", 5);
  const scales = floats([shape[0], 1], 6).mul(0.002);
  return () => dequantize(codes, "integer", undefined, scales);
}

/** Finite 16-bit floats below 1, of both signs, subnormal ones among them. */
function halves(shape) {
  const { data } = sample(shape, 8);
  const bits = data.map((value) => Math.floor(Math.abs(value) * 0x3800) - (value < 0 ? 0x8000 : 0));
  const codes = tensorFrom({ data: bits, shape, dtype: "int16" });
  return () => dequantize(codes, "float16");
}

const transposed = (matrix) => () => matrix().T;
const wide = (x) => x.astype("int32");
const byteWeights = bytes([80, 11], "int8", 2);
const byteFilters = bytes([3, 3, 4, 6], "uint8", 2);
const NHWC = ["NHWC", "HWIO", "NHWC"];
const depthwise = (stride, featureGroupCount, dimensionNumbers) => (x, taps) =>
  lax.convGeneralDilated(x, taps, [stride, stride], "SAME", { featureGroupCount, dimensionNumbers }).add(1);
const withNaN = floats([3, 150]).at(1, 77).set(Number.NaN);

/** Each is `[family, function, arguments, the shapes that it is compiled for]`. */
const CASES = {
  "a vector by float32 rows": ["matvec", (x, m) => x.matmul(m.T), [floats([1, 268]), floats([11, 268], 2)]],
  "a few vectors by float32 columns": ["matvec", matmul, [floats([5, 36]), floats([36, 12], 2)]],
  "a batch of odd matrices by vectors": ["matvec", matmul, [floats([2, 7, 67]), floats([2, 67, 1], 2)]],
  "a symbolic matrix by a vector": ["matvec", matmul, [floats([5, 600]), floats([600], 2)], [["n", "k"], ["k"]]],
  "vectors by 4 bits": ["matvec", times(fourBits("uint4", 17, 9)), [floats([2, 544])], [["n", 544]]],
  "a vector by bytes": ["matvec", times(transposed(eightBits([6, 48]))), [floats([1, 48])]],
  "a vector by columns of bytes": ["matvec", times(eightBits([20, 24])), [floats([1, 20])]],
  "a vector by float16": ["matvec", times(transposed(halves([7, 40]))), [floats([1, 40])]],
  "a vector of integers": ["matvec", (x) => wide(x).sub(3).matmul(wide(byteWeights)), [bytes([1, 80], "uint8")]],
  "aligned factors": ["tiles", matmul, [floats([20, 24]), floats([24, 36], 2)]],
  "odd, symbolic factors": [
    "tiles",
    (a, b) => a.T.matmul(b.T),
    [floats([19, 35]), floats([6, 19], 2)],
    [
      ["k", "m"],
      ["n", "k"],
    ],
  ],
  "rows by float16": ["tiles", times(halves([20, 12])), [floats([9, 20])]],
  "rows of bytes": ["tiles", (x) => wide(x).sub(3).matmul(wide(byteWeights)), [bytes([9, 80], "uint8")]],
  "deep bytes with zero points that are arguments": [
    "split",
    (a, b, zeroA, zeroB) =>
      wide(a)
        .sub(wide(zeroA))
        .matmul(wide(b).sub(wide(zeroB))),
    [bytes([5, 1030], "uint8"), bytes([1030, 6], "int8", 2), bytes([5, 1], "uint8", 3), bytes([6], "int8", 4)],
  ],
  "a padded convolution of bytes": [
    "smallest",
    (x) =>
      lax.convGeneralDilated(wide(x).sub(200), wide(byteFilters).sub(9), [1, 1], "SAME", { dimensionNumbers: NHWC }),
    [bytes([1, 4, 5, 4], "uint8")],
  ],
  "rows by 4 bits": ["smallest", times(fourBits("nf4", 2, 9)), [floats([9, 64])]],
  "channels last": ["depthwise", depthwise(1, 8, NHWC), [floats([2, 5, 7, 8]), floats([3, 3, 1, 8], 2)]],
  "channels first, with a stride": ["depthwise", depthwise(2, 3), [floats([1, 3, 6, 17]), floats([3, 1, 5, 5], 2)]],
  "a symbolic width": [
    "depthwise",
    depthwise(1, 4, NHWC),
    [floats([1, 3, 5, 4]), floats([3, 3, 1, 4], 2)],
    [
      [1, 3, "width", 4],
      [3, 3, 1, 4],
    ],
  ],
  softmax: ["rows", (x) => nn.softmax(x), [floats([3, 7])], [["n", "length"]]],
  "maxima with a NaN": ["rows", (x) => x.max({ axis: 1 }), [withNaN]],
  "minima of integers": ["rows", (x) => wide(x).min({ axis: 1 }), [bytes([2, 700], "int8")]],
};

/** Tests for the candidates of a case, where those are not all of one family. */
const SUBSETS = {
  split: ({ schedule }) => schedule.splitTerms !== undefined,
  smallest: ({ schedule }) => String(schedule.tiling?.threads) === "8,8",
};

afterEach(() => {
  scheduleSettings.pick = undefined;
});

/** Runs the candidates of a case against the interpreter, and gives their number. */
async function checkCandidates(name) {
  const [family, f, args, shapes] = CASES[name];
  const specs = shapes?.map((shape, i) => spec(args[i].dtype, shape));
  const expected = jit(f, { target: "interpreter" })(...args);
  const reference = { data: await valuesOf(expected), shape: expected.shape };
  const tolerance = expected.dtype === "float32" ? { rtol: 1e-5, atol: 2e-5 } : undefined;
  const belongs = SUBSETS[family] ?? ((candidate) => candidate.family.name === family);
  let count = 0;
  for (let position = 0; position === 0 || position < count; position++) {
    scheduleSettings.pick = (candidates) => {
      const own = candidates.filter(belongs);
      count = Math.max(count, own.length);
      return own[position];
    };
    // Folding would decode matrices as small as these.
    const options = { target: "webgpu", specs, debug: { disableConstantFolding: true } };
    const result = jit((...inputs) => f(...inputs), options)(...args);
    await expectTensor(result, reference, tolerance, `candidate ${position}`);
  }
  return count;
}

// The device has the optional features of its adapter. Those add candidates, and leave the others as they are.
describe.skipIf(!hasGpu)("on WebGPU", () => {
  test.each(Object.keys(CASES))("every candidate for %s is right", async (name) => {
    expect(await checkCandidates(name)).toBeGreaterThan(0);
  });

  test.each([0, 1, 8, 9])("a product with a symbolic number of rows is right for %i", async (rows) => {
    const args = [floats([rows, 64]), floats([64, 72], 2)];
    const specs = [spec("float32", ["rows", 64]), spec("float32", [64, 72])];
    const data = await valuesOf(jit(matmul, { target: "interpreter" })(...args));
    await expectTensor(jit(matmul, { target: "webgpu", specs })(...args), { data }, { rtol: 1e-5, atol: 1e-5 });
  });
});

describe("the default schedule", () => {
  const textOf = (stage, f, specs, features) => stageText(trace(f, specs), stage, { target: "webgpu", features });
  const tokens = [spec("float32", ["tokens", 512])];
  const project = times(fourBits("uint4", 16, 512));

  test("for a symbolic number of rows has tiles for many, and reads the matrix once for few", () => {
    const code = textOf("wgsl", project, tokens);
    expect(code).toMatch(/product of tokens × 512 × 512 in .* tiles/);
    expect(code).toContain("matrix-vector product of tokens × 512 × 512");
  });

  test("reads 4-bit codes and the vector as vec4", () => {
    const code = textOf("wgsl", project, [spec("float32", [1, 512])]);
    expect(code).toContain("array<vec4<u32>>");
    expect(code).toContain("array<vec4<f32>>");
  });

  test.each([
    ["subgroups", "subgroupAdd", (x) => nn.softmax(x), tokens],
    ["shaderF16", "vec4<f16>", times(halves([512, 64])), tokens],
    ["packedDot", "dot4I8Packed", (x) => wide(x).matmul(wide(byteWeights)), [spec("uint8", [64, 80])]],
  ])("uses %s only where the target has it", (feature, word, f, specs) => {
    expect(textOf("wgsl", f, specs, { [feature]: true })).toContain(word);
    expect(textOf("wgsl", f, specs)).not.toContain(word);
  });
});
