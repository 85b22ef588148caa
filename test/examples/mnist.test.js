import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, test } from "vitest";
import { readDigits } from "../../examples/mnist/data.ts";
import { inChromium } from "../support/browser.js";
import { temporaryFolder } from "../support/folders.js";
import { chromiumPath, hasGpu } from "../support/gpu.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
const artefact = join(root, "build/mnist/artefact");
const node = (args, cwd) => execFileSync(process.execPath, args, { cwd, encoding: "utf8", stdio: "pipe" });
const gzippedSize = (...paths) => paths.reduce((sum, path) => sum + gzipSync(readFileSync(path)).length, 0);

let printed;
beforeAll(() => {
  printed = node(["dist/examples/mnist/main.js"], root);
});

test("the example reaches 97% on the test digits", () => {
  expect(Number(/^accuracy (\d+\.\d)%$/m.exec(printed)[1])).toBeGreaterThanOrEqual(97);
});

test("its artefact is under 12 KB gzipped, weights aside", () => {
  expect(gzippedSize(join(artefact, "digits.js"), join(artefact, "digits.wasm"))).toBeLessThan(12_000);
});

test("its artefact runs without node_modules, and a row's result does not depend on the batch", () => {
  const cwd = temporaryFolder({
    "main.mjs": `import { load } from "./digits.js";
      const { predict } = await load();
      const rows = [1, 2, 7, 64].map((batch) => predict(Float32Array.from({ length: batch * 784 }, (_, i) => (i % 784) / 784)));
      console.log(JSON.stringify(rows.map(({ shape, data }) => [shape, [...data.slice(-10)]])));`,
  });
  cpSync(artefact, cwd, { recursive: true });
  const results = JSON.parse(node(["main.mjs"], cwd));
  expect(results.map(([shape]) => shape)).toEqual([1, 2, 7, 64].map((batch) => [batch, 10]));
  for (const [, row] of results) {
    expect(row.reduce((sum, p) => sum + p)).toBeCloseTo(1, 5);
    expect(row).toEqual(results[0][1].map((p) => expect.closeTo(p, 5)));
  }
});

describe("compiled for WebGPU", () => {
  const folder = join(root, "build/mnist/webgpu");
  const loadFrom = async (place, options) => (await import(pathToFileURL(join(place, "digits.js")).href)).load(options);
  const labelsOf = (scores) =>
    Array.from({ length: scores.length / 10 }, (_, i) => {
      const row = scores.slice(10 * i, 10 * i + 10);
      return row.indexOf(Math.max(...row));
    });
  let pixels;
  let wanted;

  beforeAll(async () => {
    node(["dist/cli/main.js", "compile", "examples/mnist/digits.ts", "--target", "webgpu", "--out", folder], root);
    pixels = readDigits("t10k").pixels.slice(0, 1000 * 784);
    wanted = labelsOf((await loadFrom(artefact)).predict(pixels).data);
  });

  test("it is under 15 KB gzipped, weights aside", () => {
    expect(gzippedSize(join(folder, "digits.js"), join(folder, "digits.wgsl"))).toBeLessThan(15_000);
  });

  test.skipIf(!hasGpu)("it gives wasm's labels for 1,000 test digits in Node", async () => {
    const model = await loadFrom(folder, { device: globalThis.testDevice });
    expect(labelsOf((await model.predict(pixels)).data)).toEqual(wanted);
  });

  test.skipIf(!hasGpu || !chromiumPath)("and in a page in Chromium", async () => {
    const served = temporaryFolder();
    cpSync(folder, served, { recursive: true });
    writeFileSync(join(served, "pixels.bin"), pixels);
    const script = `import { load } from "./digits.js";
      const images = new Float32Array(await (await fetch("pixels.bin")).arrayBuffer());
      export default [...(await (await load()).predict(images)).data];`;
    expect(labelsOf(await inChromium(served, script))).toEqual(wanted);
  });
});
