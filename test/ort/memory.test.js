import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { hasReference } from "../../conformance/shared.js";

const SCRIPT = fileURLToPath(new URL("../support/ort-memory.js", import.meta.url));

const measure = (...args) => JSON.parse(execFileSync(process.execPath, ["--expose-gc", SCRIPT, ...args.map(String)]));

test.each([1, 2])("a session on %i threads holds its weights once, and release frees them", (threads) => {
  const { created, released, value } = measure("weights", 200, threads);
  expect(value).toBe(2);
  expect(created).toBeLessThan(240);
  expect(released).toBeLessThan(30);
});

// A leak of each session's weights would add 600 MB.
test.each([1, 2])("200 rounds of create, run and release on %i threads leave memory level", (threads) => {
  const { added, value } = measure("rounds", 200, threads);
  expect(value).toBe(2);
  expect(added).toBeLessThan(40);
});

test.skipIf(!hasReference("onnx-models"))("2,000 tokens whose caches are never disposed leave memory level", () => {
  const { short, long, length } = measure("tokens", 2000);
  expect(length).toBe(2000);
  expect(short).toBeLessThan(15);
  expect(long).toBeLessThan(30);
});
