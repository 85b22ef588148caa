import { spawnSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { fuzzModel } from "../../fuzz/models/index.js";
import { STEPS } from "../../fuzz/models/steps.js";
import { compare } from "../../fuzz/programs/compare.js";
import { fuzzProgram } from "../../fuzz/programs/index.js";
import { checkCase, runInterpreter } from "../../fuzz/programs/run.js";
import { DTYPE_NAMES, np, PRIMITIVES, parseIR, spec, trace } from "../../fuzz/programs/tracefuse.js";
import { temporaryFolder } from "../support/folders.js";
import { hasGpu } from "../support/gpu.js";

describe("the comparison with the interpreter", () => {
  const input = { dtype: "float32", shape: [3], data: Float32Array.of(0.1, 1.7, -2.3) };

  /** What is made of the result of `f` once `change` has been applied to its first element. */
  async function verdict(f, change, loose = false) {
    const graph = trace(f, [spec("float32", [3])]);
    const { wanted } = await runInterpreter({ graph, inputs: [input], names: new Map() });
    const [result] = wanted.results;
    const got = { ...wanted, results: [{ ...result, data: result.data.with(0, change(result.data[0])) }] };
    return compare(got, wanted, { graphs: [graph], inputs: [input], loose });
  }
  const byUlps = (count) => (value) =>
    new Float32Array(Int32Array.of(new Int32Array(Float32Array.of(value).buffer)[0] + count).buffer)[0];

  test.each([
    ["an approximated function", np.exp, byUlps(2)],
    ["a sum", (x) => x.sum(), byUlps(4)],
    ["a whole number that hangs on the last bit of one", (x) => x.exp().log().div(x).floor(), (value) => 1 - value],
  ])("allows rounding in %s", async (_, f, change) => {
    expect(await verdict(f, change)).toEqual({ exact: false });
  });

  test.each([
    ["the last bit of a product", (x) => x.mul(x), byUlps(1)],
    ["the sign of a zero", (x) => x.mul(0), (value) => -value],
    ["a function that is 40 ulp off", np.exp, byUlps(40)],
    ["a sum that lacks a term", (x) => x.sum(), (value) => value - 0.1],
    ["a NaN in the place of a number", np.tanh, () => NaN],
    ["a wrong position", (x) => np.argmax(x.exp()), () => 0],
  ])("refuses %s", async (_, f, change) => {
    expect((await verdict(f, change)).disagreement).toMatch(/^result 0 has/);
  });

  test("allows a GPU the last bit of a product, but no more than rounding", async () => {
    expect(await verdict((x) => x.mul(x), byUlps(1), true)).toEqual({ exact: false });
    expect(await verdict((x) => x.mul(x), byUlps(40), true)).toHaveProperty("disagreement");
  });
});

test("a planted fault is found, and shrunk to the op that has it", async () => {
  async function withFaultyMin(given, setup) {
    const graph = parseIR(String(given.graph).replaceAll("= min ", "= max "), { weights: given.graph.weights });
    return checkCase({ ...given, graph }, { ...setup, options: { target: "wasm" } }, await runInterpreter(given));
  }
  const sizes = [];
  for (let seed = 0; sizes.length < 3 && seed < 200; seed++) {
    const { failure } = await fuzzProgram(seed, "wasm", withFaultyMin);
    if (!failure) continue;
    const { graph } = failure.cases.program;
    expect(String(graph)).toContain("= min ");
    sizes.push(graph.operations.filter(({ inputs }) => inputs.length > 0).length);
  }
  expect(sizes).toEqual([1, 1, 1]);
});

test("a model that is compiled for one set of sizes only is found out", async () => {
  const rememberingFirstCall = (model) => {
    let first;
    return (inputs) => {
      first ??= Object.entries(model.call(inputs)).map(([name, x]) => [name, { shape: x.shape, data: x.data() }]);
      return Object.fromEntries(first);
    };
  };
  const outcomes = await Promise.all([0, 1, 2, 3, 4].map((seed) => fuzzModel(seed, rememberingFirstCall)));
  expect(outcomes.map(({ failure }) => failure?.message).join()).toContain("has the shape");
});

describe("npm run fuzz", { timeout: 600_000 }, () => {
  function fuzz(...args) {
    const { status, stdout } = spawnSync(process.execPath, ["fuzz/main.js", ...args, "--out", temporaryFolder()], {
      encoding: "utf8",
    });
    expect(stdout).toContain(" 0 failed");
    expect(status).toBe(0);
    return stdout;
  }

  test("finds no disagreement on wasm, in programs that have every op and dtype", () => {
    const report = fuzz("wasm", "--seed", "0", "--count", "1200", "--coverage");
    const madeByPasses = [
      "block_prefixes",
      "empty",
      "fft_mirror",
      "fft_stage",
      "put_row",
      "radix_sort",
      "rank_positions",
      "repeat",
      "smallest_positions",
      "take_row",
      "true_positions",
    ];
    // The op of a custom reverse rule is transposed away while it is traced, so its step stands for it.
    const ops = [...PRIMITIVES.keys()].filter((kind) => !madeByPasses.includes(kind) && kind !== "custom_linear");
    const features = [
      "step customRule",
      ...ops.map((kind) => `op ${kind}`),
      ...DTYPE_NAMES.map((dtype) => `dtype ${dtype}`),
      "shape empty",
      "shape symbolic",
    ];
    expect(features.filter((feature) => !report.includes(`  ${feature}: `))).toEqual([]);
  });

  test("finds none in ONNX models with dynamic axes, which have every kind of step", () => {
    const report = fuzz("models", "--seed", "0", "--count", "400", "--coverage");
    expect(Object.keys(STEPS).filter((name) => !report.includes(`  step ${name}: `))).toEqual([]);
  });

  test.runIf(hasGpu)("finds none on WebGPU", () => {
    fuzz("webgpu", "--seed", "0", "--count", "100");
  });
});
