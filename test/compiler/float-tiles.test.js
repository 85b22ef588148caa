import { execFileSync } from "node:child_process";
import { spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { temporaryFolder } from "../support/folders.js";

// Node 20 has relaxed SIMD behind a flag that later versions refuse.
const WITH_RELAXED = Number.parseInt(process.versions.node, 10) < 21 ? ["--experimental-wasm-relaxed-simd"] : [];

test("a tile has a fifth row where multiply-adds are fused", () => {
  const graph = trace((x, y) => x.matmul(y), [spec("float32", [40, 64]), spec("float32", [64, 64])]);
  expect(stageText(graph, "kernels", {})).toContain("in 4 × 8 tiles");
  expect(stageText(graph, "kernels", { features: { relaxedSimd: true } })).toContain("in 5 × 8 tiles");
});

// Sums of small integers are exact in any order, fused or not. The script prints the cases that differ from plain loops.
const SCRIPT = `import { initThreads, jit, lax, nn, np, spec } from "${new URL("../../dist/library/index.js", import.meta.url)}";
  const threads = Number(process.argv[2]);
  if (threads > 1) await initThreads(threads);
  const integers = (length, seed) => Float32Array.from({ length }, (_, i) => ((i * i + seed * i) % 1009) % 9 - 4);
  const tensor = (data, ...shape) => np.array(data, { shape });
  const wrong = [];
  function check(name, result, length, expectedAt, tolerance = 0) {
    const data = result.data();
    if (data.length !== length || !data.every((value, i) => Math.abs(value - expectedAt(i)) <= tolerance)) wrong.push(name);
  }
  function sum(count, term) {
    let total = 0;
    for (let i = 0; i < count; i++) total += term(i);
    return total;
  }

  const depth = 531;
  const columns = 301;
  const w = integers(depth * columns, 1);
  const weights = tensor(w, depth, columns);
  const dense = jit((x) => x.matmul(weights), { threads, specs: [spec("float32", ["rows", depth])] });
  const product = jit((x, y) => x.neg().matmul(y).neg(), { threads, specs: [spec("float32", ["rows", depth]), spec("float32", [depth, columns])] });
  const doubles = jit((x, y) => x.astype("float64").matmul(y), { threads, specs: [spec("float32", ["rows", depth]), spec("float64", [depth, columns])] });
  for (const rows of [1, 3, 4, 5, 6, 9, 10, 14, 43]) {
    const x = integers(rows * depth, rows);
    const expectedAt = (i) => sum(depth, (t) => x[Math.floor(i / columns) * depth + t] * w[t * columns + (i % columns)]);
    check("weights by " + rows, dense(tensor(x, rows, depth)), rows * columns, expectedAt);
    check("arguments by " + rows, product(tensor(x, rows, depth), weights), rows * columns, expectedAt);
    check("float64 by " + rows, doubles(tensor(x, rows, depth), weights.astype("float64")), rows * columns, expectedAt);
  }

  // A padded window is three runs, each with its own pointer.
  const channels = 177;
  const signal = integers(14 * channels, 2);
  const filters = weights.reshape(3, channels, columns).transpose(2, 1, 0);
  const convolve = jit((x) => lax.conv(x.transpose(0, 2, 1), filters, [1], "SAME").transpose(0, 2, 1), { threads });
  check("convolution", convolve(tensor(signal, 1, 14, channels)), 14 * columns, (i) =>
    sum(depth, (t) => (signal[(Math.floor(i / columns) - 1) * channels + t] ?? 0) * w[t * columns + (i % columns)]),
  );

  // Equal keys make causal attention a running mean of the values.
  const length = 334;
  const values = integers(length * 16, 3);
  const attend = jit((q, k, v) => nn.dotProductAttention(q, k, v, { isCausal: true }), { threads });
  const attended = attend(tensor(values, length, 1, 16), np.ones([length, 1, 16]), tensor(values, length, 1, 16));
  const meanAt = (i) => sum((i >> 4) + 1, (key) => values[16 * key + (i % 16)]) / ((i >> 4) + 1);
  check("attention", attended, length * 16, meanAt, 1e-5);
  console.log(JSON.stringify(wrong));`;

test.each([
  ["the host's own SIMD", [], 1],
  ["relaxed SIMD", WITH_RELAXED, 1],
  ["relaxed SIMD on two threads", WITH_RELAXED, 2],
])("whole tiles and the rows left over from them are right in %s", (_, flags, threads) => {
  const cwd = temporaryFolder({ "package.json": '{ "type": "module" }', "main.js": SCRIPT });
  const output = execFileSync(process.execPath, [...flags, "main.js", String(threads)], { cwd, encoding: "utf8" });
  expect(JSON.parse(output)).toEqual([]);
});
