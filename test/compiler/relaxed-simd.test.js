import { execFileSync } from "node:child_process";
import { compile, np, spec } from "tracefuse";
import { expect, test } from "vitest";
import { temporaryFolder } from "../support/folders.js";

// (1 + 2⁻¹²)² is 1 + 2⁻¹¹ + 2⁻²⁴. Added to -(1 + 2⁻¹¹), the last term survives only if the product is not rounded first.
const [factor, square] = [1 + 2 ** -12, 1 + 2 ** -11];
const weights = np.broadcastTo(np.array([[-square], [factor], [0], [0]]), [4, 64]).add(0);
const SCRIPT = `import { load } from "./product.js";
  const x = Float32Array.from({ length: 64 * 4 }, (_, i) => [1, ${factor}, 0, 0][i % 4]);
  console.log(JSON.stringify([...new Set((await load()).product(x).data)]));`;

// Node 20 has relaxed SIMD behind a flag that later versions refuse.
const WITH_RELAXED = Number.parseInt(process.versions.node, 10) < 21 ? ["--experimental-wasm-relaxed-simd"] : [];

async function sums(options, flags) {
  const product = (x) => x.matmul(weights);
  const { files } = await compile(product, [spec("float32", [64, 4])], options);
  const cwd = temporaryFolder({ ...files, "package.json": '{ "type": "module" }', "main.js": SCRIPT });
  return JSON.parse(execFileSync(process.execPath, [...flags, "main.js"], { cwd, encoding: "utf8" }));
}

test("an artefact fuses its multiply-adds where the host has relaxed SIMD", async () => {
  expect(await sums({}, WITH_RELAXED)).toEqual([2 ** -24]);
});

test("a deterministic one never does", async () => {
  expect(await sums({ deterministic: true }, WITH_RELAXED)).toEqual([0]);
});

test.runIf(WITH_RELAXED.length > 0)("the same file runs where the host has only plain SIMD", async () => {
  expect(await sums({}, [])).toEqual([0]);
});
