import { readFileSync } from "node:fs";
import { join } from "node:path";
import { compile, jit, lax, np, spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { formatSafetensors } from "../../formats/arrays/safetensors.ts";
import { loadFiles } from "../support/artefacts.js";
import { callCli, useFolders } from "../support/cli.js";
import { targets } from "../support/targets.js";

const ROWS = 96;
const COLUMNS = 50;
const identity = Float32Array.from({ length: ROWS * ROWS }, (_, i) => +(i % (ROWS + 1) === 0));
// Each column has a magnitude of its own, down to subnormals of float16, and the first is zeros.
const magnitude = (column) => (column === 0 ? 0 : 2 ** (4 - column / 2));
const values = Float32Array.from({ length: ROWS * COLUMNS }, (_, i) => Math.sin(i * i) * magnitude(i % COLUMNS));
const weights = np.array(values).reshape(ROWS, COLUMNS);
const rows = [spec("float32", ["n", ROWS])];
const fileOf = ({ files }) => files["m.weights.bin"];

/** The header, the table of offsets on wasm, and the weights, each aligned. */
function sizeOfFile(target, weightBytes) {
  const [alignment, table] = target === "wasm" ? [64, 4 * weightBytes.length] : [8, 0];
  return [table, ...weightBytes].reduce((sum, bytes) => sum + Math.ceil(bytes / alignment) * alignment, 8);
}

/** The weights that the artefact of `f` multiplies by. */
async function weightsOf(f, options) {
  const compiled = await compile(f, rows, { name: "m", ...options });
  const [method] = Object.values(await loadFiles(compiled));
  return { ...compiled, data: (await method(identity)).data };
}

function expectWithinHalfAStep(data) {
  const excess = data.map((value, i) => Math.abs(value - values[i]) - (1.001 * magnitude(i % COLUMNS)) / 254);
  expect(Math.max(...excess)).toBeLessThanOrEqual(0);
  expect(data).not.toEqual(values);
}

test.each(targets.slice(1))("int8 has a scale for each column, and a quarter of the size, on %s", async (target) => {
  const result = await weightsOf((x) => x.matmul(weights), { quantize: "int8", target });
  expectWithinHalfAStep(result.data);
  expect(fileOf(result).length).toBe(sizeOfFile(target, [ROWS * COLUMNS, 4 * COLUMNS]));
  const error = Math.hypot(...result.data.map((value, i) => value - values[i])) / Math.hypot(...values);
  expect(result.quantization).toEqual({
    tensors: 1,
    bytesBefore: 19200,
    bytesAfter: 5000,
    error: expect.closeTo(error, 6),
  });
});

test("the channels follow the product through a transpose, a convolution and a loop", async () => {
  const stored = np.array(weights.T.data()).reshape(COLUMNS, ROWS);
  const kernel = stored.reshape(COLUMNS, ROWS, 1);
  const forms = [
    (x) => x.matmul(stored.T),
    (x) => lax.conv(np.expandDims(x, 2), kernel, [1], "VALID"),
    (x) => lax.scan((carry, row) => [carry, row.matmul(weights)], np.zeros([]), x)[1],
  ];
  for (const f of forms) expectWithinHalfAStep((await weightsOf(f, { quantize: "int8" })).data);
});

test("a table of embeddings has a scale for each row, and a narrow table stays exact", async () => {
  const table = np.array(weights.T.data()).reshape(COLUMNS, ROWS);
  const pairs = np.array(values.map((value) => value + 1)).reshape(-1, 2);
  const f = (ids) => [np.take(table, ids, { axis: 0 }).T, np.take(pairs, ids, { axis: 0 })];
  const model = await loadFiles(await compile(f, [spec("int32", [COLUMNS])], { quantize: "int8" }));
  const [embedded, exact] = model.f(Int32Array.from({ length: COLUMNS }, (_, i) => i));
  expectWithinHalfAStep(embedded.data);
  expect(exact.data).toEqual(pairs.data().slice(0, 2 * COLUMNS));
});

/** The squared error of the plain way to round to 4 bits: 15 equal steps over each block of 32 rows of a column. */
function errorOfPlainRounding(exact, column) {
  let error = 0;
  for (let first = 0; first < ROWS; first += 32) {
    const block = Array.from({ length: 32 }, (_, i) => exact[(first + i) * COLUMNS + column]);
    const scale = (Math.max(0, ...block) - Math.min(0, ...block)) / 15 || 1;
    for (const value of block) error += (Math.round(value / scale) * scale - value) ** 2;
  }
  return error;
}

test.each(targets.slice(1))("int4 takes 21 bytes for 32 values, and beats plain rounding, on %s", async (target) => {
  const { data, quantization } = await weightsOf((x) => x.matmul(weights), { quantize: "int4", target });
  const changes = data.map((value, i) => value - values[i]);
  const error = expect.closeTo(Math.hypot(...changes) / Math.hypot(...values), 6);
  expect(quantization).toEqual({ tensors: 1, bytesBefore: 19200, bytesAfter: 21 * 3 * COLUMNS, error });
  const ofColumn = (array, column) => array.filter((_, i) => i % COLUMNS === column);
  expect(Math.hypot(...ofColumn(data, 0))).toBe(0);
  let meanRatio = 0;
  for (let column = 1; column < COLUMNS; column++) {
    meanRatio += Math.hypot(...ofColumn(changes, column)) ** 2 / errorOfPlainRounding(values, column) / (COLUMNS - 1);
  }
  expect(meanRatio).toBeLessThan(0.95);
});

test.each([64, 45])(
  "int4 is exact for blocks of 16 levels along a sum of %d terms, however they are stored",
  async (terms) => {
    // Each block has its own scale and zero point, so blocks along any other axis would round.
    const at = (row, column) => {
      const block = column + (row >> 5);
      return (((row * 15) % 16) - (block % 16)) * 2 ** (block % 5);
    };
    const exact = Float32Array.from({ length: terms * COLUMNS }, (_, i) => at(Math.floor(i / COLUMNS), i % COLUMNS));
    const matrix = np.array(exact).reshape(terms, COLUMNS);
    const stored = np.array(matrix.T.data()).reshape(COLUMNS, terms);
    const forms = [
      (x) => x.matmul(matrix),
      (x) => x.matmul(stored.T),
      (x) => stored.matmul(x.T).T,
      (x) => lax.scan((carry, row) => [carry, row.matmul(matrix)], np.zeros([]), x)[1],
    ];
    for (const f of forms) {
      const compiled = await compile(f, [spec("float32", ["n", terms])], { name: "m", quantize: "int4" });
      expect(compiled.quantization.bytesAfter).toBe(21 * 2 * COLUMNS);
      const [method] = Object.values(await loadFiles(compiled));
      expect(method(np.eye(terms).data()).data).toEqual(exact);
    }
  },
);

test("int4 gives embeddings, convolutions and short sums 8 bits", async () => {
  const stored = np.array(weights.T.data()).reshape(COLUMNS, ROWS);
  const forms = [
    [(ids) => np.take(stored, ids, { axis: 0 }).matmul(stored.T), spec("int32", [3])],
    [(x) => lax.conv(x, stored.reshape(COLUMNS, ROWS / 3, 3), [1], "VALID"), spec("float32", [1, ROWS / 3, 8])],
    [(x) => x.matmul(weights.reshape(16, -1)), spec("float32", [2, 16])],
  ];
  for (const [f, input] of forms) {
    const [four, eight] = await Promise.all(
      ["int4", "int8"].map((quantize) => compile(f, [input], { name: "m", quantize })),
    );
    expect(four.quantization.tensors).toBe(1);
    expect(fileOf(four)).toEqual(fileOf(eight));
  }
});

test("float16 rounds as the dtype does, and leaves other constants alone", async () => {
  const bias = np.linspace(0.1, 1, { num: COLUMNS });
  const result = await weightsOf((x) => x.matmul(weights).add(bias), { quantize: "float16" });
  const wanted = jit(() => weights.astype("float16").astype("float32").add(bias), { target: "interpreter" })();
  expect(result.data).toEqual(wanted.data());
  expect(fileOf(result).length).toBe(sizeOfFile("wasm", [2 * ROWS * COLUMNS, 4 * COLUMNS]));
});

test.each([
  ["float16", 1e6],
  ["int4", Infinity],
  ["int4", Number.NaN],
  ["int8", Infinity],
  ["int8", Number.NaN],
])("%s leaves a tensor that holds %d", async (quantize, value) => {
  const odd = np.array(values.with(7, value)).reshape(ROWS, COLUMNS);
  const [plain, asked] = await Promise.all(
    [{}, { quantize }].map((options) => compile((x) => x.matmul(odd), rows, { name: "m", ...options })),
  );
  expect(asked.quantization.tensors).toBe(0);
  expect(fileOf(asked)).toEqual(fileOf(plain));
});

test("an unknown format, and a file of another format, are refused", async () => {
  const f = (x) => x.matmul(weights);
  await expect(compile(f, rows, { quantize: "int3" })).rejects.toMatchObject({ code: "invalid-option" });
  const [small, half] = await Promise.all(
    ["int8", "float16"].map((quantize) => compile(f, rows, { name: "m", quantize })),
  );
  await expect(loadFiles(small, { weights: fileOf(half) })).rejects.toMatchObject({ code: "load-failed" });
});

const newFolder = useFolders();

test("the commands print the error, and run agrees with the artefact", async () => {
  const f = (x) => x.matmul(weights);
  const graph = trace(f, rows);
  const folder = newFolder({
    "m.ir": String(graph),
    "m.safetensors": formatSafetensors(new Map(Object.entries(graph.weights))),
    "x.safetensors": formatSafetensors(new Map([["x", { dtype: "float32", shape: [ROWS, ROWS], data: identity }]])),
  });
  const { data, quantization } = await weightsOf(f, { quantize: "int8" });
  const error = `${Number((100 * quantization.error).toPrecision(2))}%`;

  const compiled = await callCli(folder, "compile m.ir --out out --quantize int8");
  expect(compiled.stderr).toContain(`weights: relative error at most ${error}`);
  expect(compiled.stderr).toMatch(/output: relative error 0\.\d+%, .* on random inputs, n = 32/);
  expect(readFileSync(join(folder, "out/m.weights.bin")).length).toBe(
    sizeOfFile("wasm", [ROWS * COLUMNS, 4 * COLUMNS]),
  );

  const given = await callCli(folder, "compile m.ir --out out --quantize int8 --input x.safetensors");
  const ran = await callCli(folder, "run m.ir --quantize int8 --input x.safetensors --json");
  for (const { stderr } of [given, ran]) expect(stderr).toContain(`output: relative error ${error}`);
  expect(Float32Array.from(JSON.parse(ran.stdout).output.data)).toEqual(data);

  for (const line of [
    "compile m.ir --out out --input x.safetensors",
    "run m.ir --quantize int8 --target interpreter",
  ]) {
    expect((await callCli(folder, line)).stderr).toContain("[usage]");
  }
});
