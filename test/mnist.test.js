import { execFileSync } from "node:child_process";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { beforeAll, expect, test } from "vitest";
import { temporaryFolder } from "./support/artefacts.js";

const root = fileURLToPath(new URL("..", import.meta.url));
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

test("its artefact is under 8 KB gzipped, weights aside", () => {
  expect(gzippedSize(join(artefact, "digits.js"), join(artefact, "digits.wasm"))).toBeLessThan(8000);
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
