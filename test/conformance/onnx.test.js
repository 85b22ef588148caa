import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { jit, TracefuseError } from "tracefuse";
import { expect, test } from "vitest";
import { report } from "../../conformance/report.js";
import { onnxSuite } from "../../conformance/suites/onnx.js";

const tenth = existsSync(onnxSuite.path) ? onnxSuite.load().filter(({ disputed }, i) => i % 10 === 0 && !disputed) : [];

test.skipIf(tenth.length === 0)(
  "a tenth of ONNX's node tests pass on wasm, or are beyond scope and refused",
  async () => {
    const faults = [];
    for (const { name, check, beyondScope } of tenth) {
      const error = await check(jit).catch((thrown) => thrown);
      if (error && !(beyondScope && error instanceof TracefuseError)) faults.push(`${name}: ${error.message}`);
    }
    expect(faults).toEqual([]);
  },
);

test("a refusal is no failure, but a wrong answer is, and so is a count below the floor", () => {
  const error = new Error("why");
  const outcomes = [{ name: "a" }, { name: "b", error, refused: true }, { name: "c", error }];
  const runs = [{ target: "wasm", outcomes }];
  const reported = (floor) => report([{ name: "onnx", cases: outcomes, runs, floors: { wasm: floor } }]);
  expect(reported(1).text).toContain("1 of 3, 1 refused, 1 wrong");
  expect([reported(1).failures, reported(2).failures]).toEqual([1, 2]);
});

test("the docs list exactly the supported ops", () => {
  const script = fileURLToPath(new URL("../../scripts/onnx-ops.js", import.meta.url));
  const { status, stderr } = spawnSync(process.execPath, [script, "--check"], { encoding: "utf8" });
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
});
