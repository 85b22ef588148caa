import { initThreads, jit, np, spec, trace } from "tracefuse";
import { beforeAll, expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { dequantize } from "../../library/primitives/dequantize.ts";
import { narrow } from "../../library/primitives/views.ts";

// Products with weights of 4 and 8 bits on wasm, against sums in float64.

const noise = (i) => (Math.imul(i + 1, 0x9e3779b1) ^ Math.imul(i >> 3, 0x85ebca6b)) >>> 12;
const floats = (length) => Float32Array.from({ length }, (_, i) => Math.sin(i * i));

/** A matrix in the form of ONNX's MatMulNBits, and its element at a term and a column. */
function quantizedMatrix({ depth, columns, block, bits = 4, zeros = false, signed = false }) {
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
    return narrow(dequantize(stored, encoding, zero, scale).reshape(columns, -1), 1, 0, depth).T;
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
