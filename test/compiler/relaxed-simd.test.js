import { execFileSync } from "node:child_process";
import { compile, np, spec } from "tracefuse";
import { describe, expect, test } from "vitest";
import { temporaryFolder } from "../support/folders.js";

// (1 + 2⁻¹²)² is 1 + 2⁻¹¹ + 2⁻²⁴. Added to -(1 + 2⁻¹¹), the last term survives only if the product is not rounded first.
const factor = 1 + 2 ** -12;
const square = 1 + 2 ** -11;
const FUSED = [2 ** -24];
const PLAIN = [0];

// Enough rows that workers take some of them.
const ROWS = 16384;
const COLUMN = [[-square], [factor], [0], [0]];
const INPUT = `const x = Float32Array.from({ length: ${ROWS} * 4 }, (_, i) => [1, ${factor}, 0, 0][i % 4]);`;

// Node 20 has relaxed SIMD behind a flag that later versions refuse.
const WITH_RELAXED = Number.parseInt(process.versions.node, 10) < 21 ? ["--experimental-wasm-relaxed-simd"] : [];

/** The different sums among the `results` that `script` defines. */
function sumsOf(script, flags, files = {}) {
  const main = `${INPUT}\n${script}\nconsole.log(JSON.stringify([...new Set(results.flatMap((sums) => [...new Set(sums)]))]));`;
  const cwd = temporaryFolder({ ...files, "package.json": '{ "type": "module" }', "main.js": main });
  return JSON.parse(execFileSync(process.execPath, [...flags, "main.js"], { cwd, encoding: "utf8" }));
}

describe("an artefact", () => {
  const weights = np.broadcastTo(np.array(COLUMN), [4, 64]).add(0);
  const product = (x) => x.matmul(weights);

  async function sums(options, flags, loading = "const model = await load();") {
    const { files } = await compile(product, [spec("float32", [ROWS, 4])], options);
    const script = `import { readFileSync } from "node:fs";
      import { load } from "./product.js";
      ${loading}
      const results = Array.from({ length: 20 }, () => model.product(x).data);`;
    return sumsOf(script, flags, files);
  }
  const precompiled = (then = "") => `const wasm = new WebAssembly.Module(readFileSync("product.wasm")); ${then}
    const model = await load({ wasm });`;

  test("fuses its multiply-adds where the host has relaxed SIMD", async () => {
    expect(await sums({}, WITH_RELAXED)).toEqual(FUSED);
  });

  test("does so on every thread", async () => {
    const loading = 'const model = await load(); if (model.threads !== 2) throw new Error("No worker has started.");';
    expect(await sums({ threads: 2 }, WITH_RELAXED, loading)).toEqual(FUSED);
  });

  test("does so from a compiled module, unless the host forbids compiling any other", async () => {
    expect(await sums({}, WITH_RELAXED, precompiled())).toEqual(FUSED);
    const forbid = `WebAssembly.Module = new Proxy(WebAssembly.Module, { construct() { throw new WebAssembly.CompileError(); } });`;
    expect(await sums({}, WITH_RELAXED, precompiled(forbid))).toEqual(PLAIN);
  });

  test("never does if it is deterministic", async () => {
    expect(await sums({ deterministic: true }, WITH_RELAXED)).toEqual(PLAIN);
  });

  test.runIf(WITH_RELAXED.length > 0)("runs from the same files where the host has only plain SIMD", async () => {
    expect(await sums({}, [])).toEqual(PLAIN);
  });
});

describe("jit", () => {
  const script = (options) => `import { jit, np } from "${new URL("../../dist/library/index.js", import.meta.url)}";
    const weights = np.broadcastTo(np.array(${JSON.stringify(COLUMN)}), [4, 64]).add(0);
    const results = [jit((x) => x.matmul(weights), ${JSON.stringify(options)})(np.array(x, { shape: [${ROWS}, 4] })).data()];`;

  test("fuses where the host has relaxed SIMD, unless it is deterministic", () => {
    expect(sumsOf(script({}), WITH_RELAXED)).toEqual(FUSED);
    expect(sumsOf(script({ deterministic: true }), WITH_RELAXED)).toEqual(PLAIN);
  });
});
