import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { jit, TracefuseError } from "tracefuse";
import { expect, test } from "vitest";
import { readPassList } from "../../conformance/pass-list.js";
import { report } from "../../conformance/report.js";
import { hasReference } from "../../conformance/shared.js";
import { onnxSuite } from "../../conformance/suites/onnx.js";

test.runIf(hasReference("onnx-node.tar.gz"))(
  "a tenth of ONNX's node tests pass on wasm if they are listed as passing, and are refused if not",
  async () => {
    const mustPass = readPassList(onnxSuite.passList);
    const faults = [];
    for (const { name, check } of onnxSuite.load().filter(({ disputed }, i) => i % 10 === 0 && !disputed)) {
      const error = await check(jit).catch((thrown) => thrown);
      if (mustPass.has(name) ? error : !(error instanceof TracefuseError)) faults.push(`${name}: ${error ?? "passes"}`);
    }
    expect(faults).toEqual([]);
  },
);

test("a wrong answer is a failure, and so is any departure from the list of cases that pass", () => {
  const error = new Error("why");
  const outcomes = [{ name: "a" }, { name: "b", error, refused: true }, { name: "c", error }];
  const runs = [{ target: "wasm", outcomes }];
  const reported = (...names) => report([{ name: "onnx", cases: outcomes, runs, mustPass: new Set(names) }]);
  expect(reported("a").text).toContain("1 of 3, 1 refused, 1 wrong");
  expect(reported("a").failures).toBe(1);
  expect(reported("a", "absent").failures).toBe(2);
  const swapped = reported("b");
  expect(swapped.failures).toBe(3);
  expect(swapped.text).toMatch(/b: It is listed as passing.*a: It passes, but is not listed/s);
});

test("the docs list exactly the supported ops", () => {
  const script = fileURLToPath(new URL("../../scripts/onnx-ops.js", import.meta.url));
  const { status, stderr } = spawnSync(process.execPath, [script, "--check"], { encoding: "utf8" });
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
});
