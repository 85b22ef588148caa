import { compile, initThreads, jit, lax, np, spec, trace } from "tracefuse";
import { beforeAll, describe, expect, test } from "vitest";
import { compileForWasm } from "../../compiler/pipeline.ts";
import { stageText } from "../../compiler/stages.ts";
import { dequantize } from "../../library/primitives/dequantize.ts";
import { loadFiles } from "../support/artefacts.js";

// Weights that stay narrow in the panels of a product on wasm, and gathers that read those panels.

// Just enough weights to stay encoded, in sizes that fill neither a panel nor a pair.
const DEPTH = 1027;
const COLUMNS = 4091;

const noise = (i) => (Math.imul(i + 1, 0x9e3779b1) ^ Math.imul(i >> 3, 0x85ebca6b)) >>> 12;
const floats = (length) => new Float32Array(length).map((_, i) => noise(i) / 2 ** 19 - 1);
const ids = (...values) => np.array(Int32Array.from(values));

const kernelsOf = (f, ...args) => stageText(trace(f, args), "kernels", {});
const heldBytes = (f, ...args) => compileForWasm(trace(f, args), {}).weights.reduce((sum, { bytes }) => sum + bytes, 0);

function expectSame(actual, wanted) {
  expect(actual.length).toBe(wanted.length);
  expect(wanted.findIndex((value, i) => !Object.is(value, actual[i]))).toBe(-1);
}

beforeAll(() => initThreads(2));

describe.each(["float16", "bfloat16"])("weights in %s", (dtype) => {
  // Subnormals of float16 everywhere, and in every third panel a value that leaves no room to raise them.
  const data = floats(DEPTH * COLUMNS).map((x, i) => (i % 5 === 0 ? x * 2 ** -(10 + (i % 17)) : x));
  for (let column = 0; column < COLUMNS; column += 24) data[column] = 60000;
  const halves = np.array(data).reshape(DEPTH, COLUMNS).astype(dtype);
  const wide = np.array(halves.astype("float32").data().slice()).reshape(DEPTH, COLUMNS);
  const rows = (count) => np.array(floats(count * DEPTH)).reshape(count, DEPTH);
  const specs = [spec("float32", ["n", DEPTH])];
  const times = (x) => x.matmul(halves.astype("float32"));
  const wanted = jit((x) => x.matmul(wide), { specs });

  test("give the bits of float32 for any rows, on any threads", () => {
    expect(kernelsOf(times, rows(1))).toContain(`packed as ${dtype} once`);
    expect(heldBytes(times, rows(1))).toBeLessThan(2.02 * data.length);
    const shared = jit(times, { specs, threads: 2 });
    for (const count of [1, 3, 9, 70]) expectSame(shared(rows(count)).data(), wanted(rows(count)).data());
    expectSame(jit(times)(rows(4)).data(), wanted(rows(4)).data());
  });

  test("are packed by the module if it needs them plain too", () => {
    const f = (x) => [times(x), halves.astype("float32").mul(x.reshape(-1, 1)).max(0)];
    expectSame(jit(f)(rows(1))[0].data(), wanted(rows(1)).data());
  });

  test("are gathered from their panels", () => {
    const f = (x, i) => [times(x), np.take(halves.astype("float32"), i, { axis: 0 })];
    const positions = ids(0, 1026, 5);
    expect(heldBytes(f, rows(1), positions)).toBeLessThan(2.02 * data.length);
    expectSame(jit(f)(rows(1), positions)[1].data(), np.take(wide, positions, { axis: 0 }).data());
  });
});

test.each([
  ["uint8 with a zero point for each column", Uint8Array, COLUMNS],
  ["uint8 with one zero point", Uint8Array, 1],
  ["int8 with a zero point for each column", Int8Array, COLUMNS],
  ["int8 with none", Int8Array, 0],
])("an integer product holds %s as bytes, and is exact", (_, Codes, zeroCount) => {
  const codes = new Codes(DEPTH * COLUMNS).map((_, i) => noise(i));
  const zeros = new Codes(zeroCount).map((_, i) => noise(3 * i) | 1);
  const stored = np.array(codes).reshape(DEPTH, COLUMNS);
  const weights = () =>
    zeroCount ? stored.astype("int32").sub(np.array(zeros).astype("int32")) : stored.astype("int32");
  const times = (x) => x.astype("int32").matmul(weights());
  const data = new Uint8Array(5 * DEPTH).map((_, i) => noise(7 * i));
  const wanted = new Int32Array(5 * COLUMNS);
  for (let i = 0; i < data.length; i++) {
    const row = Math.floor(i / DEPTH);
    for (let column = 0; column < COLUMNS; column++)
      wanted[row * COLUMNS + column] +=
        data[i] * (codes[(i % DEPTH) * COLUMNS + column] - (zeros[column % zeroCount] ?? 0));
  }
  const all = np.array(data).reshape(5, DEPTH);
  const first = np.array(data.slice(0, DEPTH)).reshape(1, DEPTH);
  const tied = (x, i) => [times(x), np.take(stored, i, { axis: 0 })];
  expect(heldBytes(tied, first, ids(1))).toBeLessThan(1.02 * codes.length);
  const anyRows = jit(tied, { specs: [spec("uint8", ["n", DEPTH]), spec("int32", [1])] });
  expectSame(anyRows(all, ids(1))[0].data(), wanted);
  const [product, row] = anyRows(first, ids(1026));
  expectSame(product.data(), wanted.slice(0, COLUMNS));
  expectSame(row.data(), codes.slice(1026 * COLUMNS));
  const withPlain = (x) => [times(x), stored.add(x.reshape(-1, 1)).max(0)];
  expectSame(jit(withPlain)(first)[0].data(), wanted.slice(0, COLUMNS));
});

describe("a tied embedding", () => {
  const tiedTo = (table) => (i) => {
    const embedded = np.take(table(), i, { axis: 0 });
    return [embedded, np.tanh(embedded).matmul(table().T)];
  };
  const bytes = (Codes, ...shape) =>
    np.array(new Codes(shape.reduce((a, b) => a * b)).map((_, i) => noise(i))).reshape(shape);
  const scales = (...shape) => np.array(floats(shape.reduce((a, b) => a * b))).reshape(shape);
  const plain = scales(1003, 96);
  const nibbles = [bytes(Uint8Array, 2003, 3, 16), "uint4", np.full([], 8, { dtype: "uint8" }), scales(2003, 3, 1)];
  const signed = [bytes(Int8Array, COLUMNS, DEPTH), "integer", undefined, scales(COLUMNS, 1)];

  test.each([
    ["float32", () => plain, 4 * plain.size],
    // The gather reads the scales plain.
    ["4 bits", () => dequantize(...nibbles).reshape(2003, 96), 2003 * 3 * 24],
    ["int8", () => dequantize(...signed), COLUMNS * 1056],
  ])("in %s is held once", (_, table, size) => {
    const f = tiedTo(table);
    const positions = ids(7, 1002, 0, 8, -1);
    expect(heldBytes(f, positions)).toBeLessThan(1.03 * size);
    const [embedded, logits] = jit(f)(positions);
    const wanted = f(positions);
    expectSame(embedded.data(), wanted[0].data());
    expect(logits.sub(wanted[1]).abs().max().item()).toBeLessThan(1e-4 * wanted[1].abs().max().item());
  });

  test("is read from panels that an artefact's file holds", async () => {
    const compiled = await compile((i) => tiedTo(() => plain)(i)[1], [spec("int32", ["n"])], { name: "m" });
    const [method] = Object.values(await loadFiles(compiled));
    const wanted = tiedTo(() => plain)(ids(3, 1001))[1];
    const actual = np.array(method(Int32Array.of(3, 1001)).data).reshape(wanted.shape);
    expect(actual.sub(wanted).abs().max().item()).toBeLessThan(1e-4);
  });
});

describe("in a large model", () => {
  const ballast = np.array(new Int8Array(2 ** 22));
  const halves = (...shape) =>
    np
      .array(floats(shape.reduce((a, b) => a * b)))
      .reshape(shape)
      .astype("float16");
  const filters = lax.bitcastConvertType(halves(3, 3, 20, 43), "int16");
  const matrix = lax.bitcastConvertType(halves(20, 96), "int16");
  const x = halves(2, 9, 5, 20).astype("float32");
  const channelsLast = { dimensionNumbers: ["NHWC", "HWIO", "NHWC"] };

  test.each([
    [
      "a padded convolution",
      (y) => lax.convGeneralDilated(y, dequantize(filters, "float16"), [1, 1], "SAME", channelsLast),
    ],
    ["heads", (y) => y.matmul(dequantize(matrix, "float16")).reshape(90, 4, 24).transpose(1, 0, 2).add(1)],
  ])("narrow panels serve %s", (_, layer) => {
    const f = (y, i) => [layer(y), np.take(ballast, i)];
    expect(kernelsOf(f, x, ids(0))).toContain("packed as float16 once");
    expect(jit(f)(x, ids(0))[0].sub(layer(x)).abs().max().item()).toBeLessThan(1e-4);
  });
});
