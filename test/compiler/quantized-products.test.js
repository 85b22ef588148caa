import { compile, initThreads, jit, lax, np, spec, trace } from "tracefuse";
import { beforeAll, expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { dequantize } from "../../library/primitives/dequantize.ts";
import { narrow } from "../../library/primitives/views.ts";
import { loadFiles } from "../support/artefacts.js";

// Products with weights of 4 and 8 bits on wasm, against sums in float64.

const noise = (i) => (Math.imul(i + 1, 0x9e3779b1) ^ Math.imul(i >> 3, 0x85ebca6b)) >>> 12;
const floats = (length) => Float32Array.from({ length }, (_, i) => Math.sin(i * i));

/** A matrix in the form of ONNX's MatMulNBits, and its element at a term and a column. */
function quantizedMatrix({ depth, columns, block, bits = 4, zeros = false, signed = false, activations }) {
  const blocks = Math.ceil(depth / block);
  const Codes = signed ? Int8Array : Uint8Array;
  const codes = new Codes((columns * blocks * block * bits) / 8).map((_, i) => noise(i));
  const zeroBytes = Math.ceil((blocks * bits) / 8);
  const points = new Codes(columns * zeroBytes).map((_, i) => noise(7 * i));
  const scales = floats(columns * blocks).map((x) => x / 2 ** bits);
  const middle = signed ? 0 : 2 ** (bits - 1);
  const field = (bytes, i) => (bits === 8 ? bytes[i] : (bytes[i >> 1] >> (4 * (i & 1))) & 15);
  const at = (term, column) => {
    const own = Math.floor(term / block);
    const zero = zeros ? field(points, (column * zeroBytes * 8) / bits + own) : middle;
    return (field(codes, column * blocks * block + term) - zero) * scales[column * blocks + own];
  };
  const encoding = bits === 4 ? "uint4" : "integer";
  const stored = np.array(codes).reshape(columns, blocks, -1);
  const storedZeros = np.array(points).reshape(columns, -1);
  const scale = np.array(scales).reshape(columns, blocks, 1);
  const matrix = () => {
    const zero = zeros
      ? narrow(dequantize(storedZeros, encoding), 1, 0, blocks).reshape(columns, blocks, 1)
      : np.full([], middle, { dtype: "uint8" });
    return narrow(
      dequantize(stored, encoding, zero, scale, activations && { activations }).reshape(columns, -1),
      1,
      0,
      depth,
    ).T;
  };
  const times = (x) =>
    Array.from({ length: (x.length / depth) * columns }, (_, i) => {
      const first = Math.floor(i / columns) * depth;
      let sum = 0;
      for (let term = 0; term < depth; term++) sum += x[first + term] * at(term, i % columns);
      return sum;
    });
  return { matrix, times };
}

function expectClose(actual, wanted, tolerance = 1e-4) {
  const largest = wanted.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
  const error = wanted.reduce((most, x, i) => Math.max(most, Math.abs(x - actual[i])), 0);
  expect(actual.length).toBe(wanted.length);
  expect(error).toBeLessThan(tolerance * largest);
}

const expectRounded = (f, x) => expect(stageText(trace(f, [x]), "kernels", {})).toContain("rows rounded to int16");

beforeAll(() => initThreads(2));

test.each([
  { depth: 128, columns: 160, block: 32 },
  { depth: 150, columns: 131, block: 16, zeros: true },
  { depth: 300, columns: 2100, block: 128, zeros: true },
  // So few zero points are folded to float32.
  { depth: 256, columns: 96, block: 32, zeros: true },
  { depth: 40, columns: 500, block: 64 },
  // Several strips of columns, each of which the epilogue takes in whole steps.
  { depth: 576, columns: 1536, block: 32 },
  { depth: 2048, columns: 2051, block: 32, bits: 8, zeros: true },
  { depth: 2051, columns: 2050, block: 2051, bits: 8, signed: true },
])("%j gives a row the same result in any batch and on any threads", (form) => {
  const { depth, columns } = form;
  const { matrix, times } = quantizedMatrix(form);
  const f = (x) => x.matmul(matrix());
  const data = floats(6 * depth);
  const x = np.array(data).reshape(6, depth);
  const first = np.array(data.slice(0, depth)).reshape(1, depth);
  expectRounded(f, x);
  expectRounded(f, first);
  const all = jit(f)(x).data();
  expectClose(all, times(data));
  expect(jit(f)(first).data()).toEqual(all.slice(0, columns));
  expect(jit(f, { specs: [spec("float32", ["n", depth])], threads: 2 })(x).data()).toEqual(all);
});

const SMALL = { depth: 256, columns: 96, block: 32, zeros: true };

test("an outlier leaves the result within 1e-3, and a row of zeros gives zeros", () => {
  const { matrix, times } = quantizedMatrix(SMALL);
  const f = jit((x) => x.matmul(matrix()));
  const data = floats(256).with(37, 5000);
  expectClose(f(np.array(data)).data(), times(data), 1e-3);
  expect(f(np.zeros([256])).data()).toEqual(new Float32Array(96));
});

test.each([1, 6])("an outlier does not swamp the other terms of its group, in the last of %i rows", (rows) => {
  const { matrix, times } = quantizedMatrix(SMALL);
  const position = (rows - 1) * 256 + 37;
  const data = floats(rows * 256).with(position, 30_000);
  const actual = jit((x) => x.matmul(matrix()))(np.array(data).reshape(rows, 256)).data();
  // Where the outlier meets a weight of 0, a result is only the small terms.
  const outlierPart = times(new Float32Array(data.length).with(position, 1));
  const smallOnes = (values) => [...values].filter((_, i) => outlierPart[i] === 0);
  expect(smallOnes(actual).length).toBeGreaterThan((rows - 1) * 96);
  expectClose(smallOnes(actual), smallOnes(times(data)));
});

test.each([NaN, Infinity, -Infinity])("%f comes through, in its own row only", (special) => {
  const { matrix, times } = quantizedMatrix(SMALL);
  const data = floats(4 * 256).with(70, special);
  const actual = [...jit((x) => x.matmul(matrix()))(np.array(data).reshape(4, 256)).data()];
  const wanted = times(data);
  expect(actual.slice(0, 96)).toEqual(wanted.slice(0, 96));
  expectClose(actual.slice(96), wanted.slice(96));
});

test("a batch of rows, with an epilogue that splits the columns into heads", () => {
  const { matrix } = quantizedMatrix(SMALL);
  const f = (x) => np.tanh(x.matmul(matrix()).reshape(2, 5, 4, 24).transpose(0, 2, 1, 3));
  const x = np
    .array(floats(10 * 256))
    .reshape(2, 5, 256)
    .mul(0.1);
  expectRounded(f, x);
  expectClose(jit(f)(x).data(), [...jit(f, { target: "interpreter" })(x).data()], 1e-3);
});

test.each([
  SMALL,
  { ...SMALL, columns: 203 },
  { depth: 2051, columns: 2050, block: 2051, bits: 8, signed: true, zeros: true },
])("the module packs %j itself when another kernel reads the plain codes", (form) => {
  const { matrix, times } = quantizedMatrix(form);
  const data = floats(form.depth);
  const f = (x) => [x.matmul(matrix()), matrix().mul(x.reshape(-1, 1)).max(0)];
  expectRounded(f, np.array(data));
  const [product] = jit(f)(np.array(data));
  expectClose(product.data(), times(data));
});

test.each([
  ["int4", 256, 512, 5.25],
  ["int8", 2048, 2056, 8.02],
])("an artefact in %s holds a matrix of %i × %i once, packed", async (quantize, depth, columns, bits) => {
  const matrix = np.array(floats(depth * columns)).reshape(depth, columns);
  const compiled = await compile((x) => x.matmul(matrix), [spec("float32", ["n", depth])], { name: "m", quantize });
  expect(compiled.files["m.weights.bin"].length).toBeLessThan((depth * columns * bits) / 8 + 1024);
  const [method] = Object.values(await loadFiles(compiled));
  const row = floats(depth);
  expectClose(method(row).data, [...np.array(row).matmul(matrix).data()], quantize === "int4" ? 0.2 : 0.02);
});

test.each([
  ["heads that are reduced", (y) => y.reshape(-1, 4, 24).max(1)],
  ["heads with a bias each", (y) => y.reshape(-1, 4, 24).add(np.arange(4).astype("float32").reshape(4, 1))],
  ["heads that lead", (y) => y.reshape(-1, 4, 24).transpose(1, 0, 2)],
  ["a transpose", (y) => y.T],
])("the product is right before %s", (_, after) => {
  const { matrix } = quantizedMatrix(SMALL);
  const f = (x) => after(x.T.matmul(matrix()));
  for (const rows of [1, 7]) {
    const x = np.array(floats(rows * 256)).reshape(256, rows);
    expectRounded(f, x);
    expectClose(jit(f)(x).data(), [...jit(f, { target: "interpreter" })(x).data()]);
  }
});

test("a product inside a loop takes the tiles too", () => {
  const { matrix, times } = quantizedMatrix({ depth: 160, columns: 160, block: 32 });
  const f = (x) => {
    const weights = matrix();
    return lax.foriLoop(0, 3, (_, state) => state.matmul(weights), x);
  };
  const data = floats(160);
  expectRounded(f, np.array(data));
  expectClose(jit(f)(np.array(data)).data(), times(times(times(data))));
});

test("an artefact reads scales that it stores in 16 bits", async () => {
  const codes = np.array(new Uint8Array(256 * 8 * 16).map((_, i) => noise(i))).reshape(256, 8, 16);
  const scales = np
    .array(floats(256 * 8))
    .reshape(256, 8, 1)
    .astype("float16");
  const f = (x) => x.matmul(dequantize(codes, "uint4", np.full([], 8, { dtype: "uint8" }), scales).reshape(256, -1).T);
  const compiled = await compile(f, [spec("float32", [1, 256])], { name: "m" });
  // In panels the scales are float32.
  expect(compiled.files["m.weights.bin"].length).toBeGreaterThan(256 * 8 * 20);
  expect(compiled.files["m.weights.bin"].length).toBeLessThan(256 * 8 * 20 + 256);
  const [method] = Object.values(await loadFiles(compiled));
  const row = floats(256);
  expectClose(method(row).data, [...jit(f, { target: "interpreter" })(np.array(row)).data()]);
});

test("rows in several blocks, with some left over, get the same results on threads, call after call", () => {
  const { matrix, times } = quantizedMatrix(SMALL);
  const f = (x) => x.matmul(matrix());
  const shared = jit(f, { specs: [spec("float32", ["n", 256])], threads: 2 });
  for (const [i, rows] of [263, 70, 70, 1, 1].entries()) {
    const data = floats(rows * 256).map((x) => x + i);
    const x = np.array(data).reshape(rows, 256);
    expectClose(shared(x).data(), times(data));
    expect(shared(x).data()).toEqual(jit(f)(x).data());
  }
});

test("tiny activations keep their precision", () => {
  const { matrix, times } = quantizedMatrix(SMALL);
  const data = floats(256).map((x) => x * 2 ** -105);
  expectClose(jit((x) => x.matmul(matrix()))(np.array(data)).data(), times(data));
});

/** `x` with each group rounded to 255 levels that span its largest magnitude. */
function roundedToInt8(x, group) {
  return Array.from(x, (value, i) => {
    const first = i - (i % group);
    const step = Math.max(...x.subarray(first, first + group).map(Math.abs)) / 127;
    return Math.round(value / step) * step;
  });
}

test.each([{ depth: 128, columns: 160, block: 32 }, { depth: 160, columns: 1031, block: 16, zeros: true }, SMALL])(
  "%j rounds activations to int8 where the weights allow it",
  async (form) => {
    const { depth, columns, block } = form;
    const { matrix, times } = quantizedMatrix({ ...form, activations: "int8" });
    const f = (x) => x.matmul(matrix());
    const data = floats(5 * depth);
    const x = np.array(data).reshape(5, depth);
    const wanted = times(roundedToInt8(data, block));
    const all = jit(f)(x).data();
    expectClose(all, wanted, 1e-5);
    expect(jit(f)(np.array(data.slice(0, depth))).data()).toEqual(all.slice(0, columns));
    const compiled = (options) => compile(f, [spec("float32", ["n", depth])], { name: "m", ...options });
    const run = async (options) => Object.values(await loadFiles(await compiled(options)))[0](data).data;
    expectClose(await run({}), wanted, 1e-5);
    expect(await run({ deterministic: true })).toEqual(jit(f, { deterministic: true })(x).data());
    expect(jit(f)(np.array(data.with(3, NaN)).reshape(5, depth)).data()[0]).toBeNaN();
  },
);

test.each([
  { depth: 2051, columns: 2050, blocks: 1, bits: 8 },
  { depth: 256, columns: 134, blocks: 4, bits: 4 },
])("codes that lie row by row, %j, take the tiles, whoever packs them", ({ depth, columns, blocks, bits }) => {
  const codes = new Uint8Array((depth * columns * bits) / 8).map((_, i) => noise(i));
  const zeros = new Uint8Array(blocks * columns).map((_, i) => noise(3 * i) % 2 ** bits);
  const scales = floats(blocks * columns);
  const stored = np.array(codes).reshape(blocks, depth / blocks, -1);
  const [zero, scale] = [zeros, scales].map((table) => np.array(table).reshape(blocks, 1, columns));
  const matrix = () => dequantize(stored, bits === 4 ? "uint4" : "integer", zero, scale).reshape(depth, columns);
  const data = floats(depth);
  const wanted = Array.from({ length: columns }, (_, column) =>
    data.reduce((sum, x, term) => {
      const i = term * columns + column;
      const code = bits === 8 ? codes[i] : (codes[i >> 1] >> (4 * (i & 1))) & 15;
      const entry = Math.floor((term * blocks) / depth) * columns + column;
      return sum + x * (code - zeros[entry]) * scales[entry];
    }, 0),
  );
  const alone = (x) => [x.matmul(matrix())];
  const withPlain = (x) => [...alone(x), matrix().mul(x.reshape(-1, 1)).max(0)];
  for (const f of [alone, withPlain]) {
    expectRounded(f, np.array(data));
    expectClose(jit(f)(np.array(data))[0].data(), wanted);
  }
});

test("the largest codes by the largest activations do not overflow", () => {
  const codes = np.full([512, 2, 16], 255, { dtype: "uint8" });
  const f = (x) => x.matmul(dequantize(codes, "uint4").reshape(512, 64).T);
  for (const rows of [1, 4]) {
    const x = np.full([rows, 64], -3);
    expectRounded(f, x);
    expectClose(jit(f)(x).data(), new Array(rows * 512).fill(-3 * 15 * 64), 1e-6);
  }
});
