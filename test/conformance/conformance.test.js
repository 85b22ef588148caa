import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test, vi } from "vitest";
import { caseOf } from "../../conformance/recorded-calls.js";
import { report } from "../../conformance/report.js";
import { hasReference } from "../../conformance/shared.js";

const recorded = (data, dtype = "float32") => ({ dtype, shape: [data.length], data });
const right = {
  fn: "np.square",
  args: [recorded([3])],
  options: {},
  out: recorded([9]),
  cotangent: recorded([1]),
  grads: [recorded([6])],
};
const check = (changes) => caseOf({ ...right, ...changes }).check((f) => f);

test.each([
  [{ out: recorded([9.0005]) }, "Element 0 of the result is 9"],
  [{ out: recorded(["NaN"]) }, "should be NaN"],
  [{ out: recorded([9], "int32") }, "should be int32[1]"],
  [{ grads: [recorded([6.01])] }, "of the gradient[0]"],
  [{ error: "no such words", cotangent: undefined }, "There should be an error"],
  [{ fn: "np.nothing" }, "There is no function"],
  [
    { fn: "np.ravel", args: [recorded(["9007199254740992"], "int64")], out: recorded(["9007199254740993"], "int64") },
    "should be 9007199254740993",
  ],
])("a wrong outcome is noticed: %j", async (changes, words) => {
  await check({});
  await expect(check(changes)).rejects.toThrow(words);
});

test("only float64 and arithmetic on NaN or infinity are beyond WebGPU", () => {
  const beyond = (fn, arg) => caseOf({ fn, args: [arg], options: {}, out: arg }).beyondWebGpu;
  expect(beyond("np.ravel", recorded([1], "float64"))).toBe("float64");
  expect(beyond("np.sqrt", recorded(["Infinity"]))).toBe("NaN or infinity");
  expect(beyond("np.ravel", recorded(["NaN"]))).toBeUndefined();
  expect(beyond("np.sqrt", recorded([1]))).toBeUndefined();
});

test("the report lists failures, and exempts what WebGPU does not promise", () => {
  const error = new Error("wrong");
  const outcomes = [{ name: "a" }, { name: "b", error }, { name: "c", error, exempt: "float64" }];
  const { text, failures } = report([{ name: "suite", cases: outcomes, runs: [{ target: "webgpu", outcomes }] }]);
  expect(failures).toBe(1);
  for (const words of ["1 of 2, 1 exempt", "suite, webgpu, b: wrong", "float64: 0 of 1 agree.\n  c: wrong"])
    expect(text).toContain(words);
});

test.runIf(hasReference("tf-ops.json"))("the command runs the cases that a filter names", () => {
  const main = fileURLToPath(new URL("../../conformance/main.js", import.meta.url));
  const { status, stdout } = spawnSync(process.execPath, [main, "ReluGrad/", "--targets", "eager"], {
    encoding: "utf8",
  });
  expect(stdout).toMatch(/tf-ops\.json +\| 4 +\| 2 +\| 4 of 4/);
  expect(status).toBe(0);
});

test("a missing reference file skips its tests, unless they are required", () => {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  onTestFinished(() => {
    vi.unstubAllEnvs();
    warn.mockRestore();
  });
  vi.stubEnv("TRACEFUSE_REFERENCE", "");
  expect(hasReference("absent.json")).toBe(false);
  vi.stubEnv("TRACEFUSE_REFERENCE", "required");
  expect(() => hasReference("absent.json")).toThrow("absent.json is missing");
});
