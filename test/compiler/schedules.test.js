import { jit, lax, linalg, nn, np, spec, trace } from "tracefuse";
import { afterEach, describe, expect, test } from "vitest";
import { WASM_FAMILIES } from "../../compiler/codegen-wasm/families.ts";
import { WGSL_FAMILIES } from "../../compiler/codegen-wgsl/families.ts";
import { scheduleSettings } from "../../compiler/kernels/scheduling.ts";
import { stageText } from "../../compiler/stages.ts";
import { dequantize } from "../../library/primitives/dequantize.ts";
import { hasGpu } from "../support/gpu.js";
import { expectTensor, sample, tensorFrom, valuesOf } from "../support/tensors.js";

const floats = (shape, seed = 1) => tensorFrom(sample(shape, seed));
const integers = (shape, dtype, seed = 1) => floats(shape, seed).mul(50).astype(dtype);
const matmul = (a, b) => a.matmul(b);
const places = np.array([3, 0, 3, 7, 1, 3, 0, 9, 9], { dtype: "int32" });
const weights = floats([37, 45], 2);
const filters = floats([9, 5, 3, 3], 3);
const taps = floats([6, 1, 3, 3], 4);
const depthwise = (x) =>
  lax.convGeneralDilated(x.transpose(0, 3, 1, 2), taps, [1, 1], "SAME", { featureGroupCount: 6 }).transpose(0, 2, 3, 1);
const codes = integers([173, 3, 16], "int8", 5).astype("uint8");
const scales = floats([173, 3, 1], 6).mul(0.01);
const quantized = (x) =>
  x.matmul(dequantize(codes, "uint4", np.full([], 8, { dtype: "uint8" }), scales).reshape(173, 96).T);

/** Each is `[function, arguments, options]`. The sizes leave part of a vector and part of a tile over. */
const CASES = {
  map: [(a, b) => a.mul(b.T).tanh(), [floats([12, 20]), floats([20, 12], 2)]],
  softmax: [(x) => nn.softmax(x), [floats([7, 70])]],
  "sums of columns": [(x) => x.sum({ axis: 0 }), [floats([150, 21])]],
  "batched product": [(a, b) => a.matmul(b).tanh(), [floats([2, 13, 19]), floats([2, 19, 43], 2)]],
  "thin product": [matmul, [floats([2, 3]), floats([3, 5], 2)]],
  "deep product": [matmul, [floats([5, 2100]), floats([2100, 6], 2)]],
  "constant factor": [(x) => x.matmul(weights), [floats([6, 37])]],
  "quantized product": [quantized, [floats([6, 96])]],
  "integer product": [
    (a, b) => a.astype("int32").matmul(b.astype("int32")),
    [integers([7, 21], "int8"), integers([21, 11], "int8", 2)],
  ],
  "depthwise convolution of bytes": [
    (x) =>
      lax.convGeneralDilated(x.astype("int32"), integers([3, 3, 1, 9], "int8", 2).astype("int32"), [1, 1], "SAME", {
        featureGroupCount: 9,
        dimensionNumbers: ["NHWC", "HWIO", "NHWC"],
      }),
    [integers([2, 5, 7, 9], "int8")],
  ],
  convolution: [(x) => lax.conv(x, filters, [1, 1], "SAME"), [floats([2, 5, 7, 9])], { fastMath: true }],
  "depthwise convolution": [depthwise, [floats([2, 5, 11, 6])]],
  "depthwise convolution, channels first": [
    (x) => lax.convGeneralDilated(x, taps, [2, 2], "SAME", { featureGroupCount: 6 }),
    [floats([2, 6, 9, 23])],
  ],
  pooling: [(x) => lax.reduceWindow(x, -Infinity, np.maximum, [1, 3, 3], { padding: "SAME" }), [floats([2, 7, 19])]],
  attention: [nn.dotProductAttention, [floats([9, 6, 12]), floats([21, 2, 12], 2), floats([21, 2, 12], 3)]],
  "two independent maps": [(x, y) => x.tanh().matmul(y.exp()), [floats([2, 3]), floats([3, 5], 2)]],
  "colliding additions": [(x, y) => x.at(places).add(y), [floats([10, 6]), floats([9, 6], 2)]],
  "colliding writes": [(x, y) => x.at(places).set(y), [floats([10, 6]), floats([9, 6], 2)]],
  "colliding int64 maxima": [(x, y) => x.at(places).max(y), [integers([10], "int64"), integers([9], "int64", 2)]],
  loop: [(x) => lax.foriLoop(0, 5, (_, state) => state.mul(x).add(1), x), [floats([3])]],
  factorisation: [(x) => linalg.cholesky(x.matmul(x.T).add(np.eye(9))), [floats([9, 9])]],
  "cumulative sum": [(x) => np.cumsum(x, { axis: 1 }), [floats([3, 40])]],
};

// The deep product sums 2,100 terms of about 1.
const TOLERANCE = { rtol: 1e-4, atol: 1e-4 };

afterEach(() => {
  scheduleSettings.pick = undefined;
});

/** A software GPU takes a second to compile each shape of tile, so all but the smallest are left to the long run. */
const isQuickToCompile = ({ family, schedule }) => family.name !== "tiles" || String(schedule.tiling.threads) === "8,8";

/** Makes each kernel take its candidate at `position`, if it has that many. Gives `choices`, which fills as kernels are compiled. */
function pickCandidate(position) {
  const choices = [];
  scheduleSettings.pick = (offered) => {
    const candidates = process.env.TRACEFUSE_TESTS === "all" ? offered : offered.filter(isQuickToCompile);
    choices.push({ count: candidates.length, family: candidates[position]?.family });
    return candidates[position];
  };
  return choices;
}

describe.each([
  ["wasm", WASM_FAMILIES],
  ["webgpu", WGSL_FAMILIES],
])("on %s", (target, families) => {
  test.skipIf(target === "webgpu" && !hasGpu).each(Object.keys(CASES))(
    "every candidate for %s is right",
    async (name) => {
      const [f, args, options] = CASES[name];
      const expected = jit(f, { target: "interpreter" })(...args);
      const reference = { data: await valuesOf(expected), shape: expected.shape };
      for (let position = 0, count = 1; position < count; position++) {
        const choices = pickCandidate(position);
        const result = jit((...inputs) => f(...inputs), { ...options, target })(...args);
        const names = choices.flatMap(({ family }) => family?.name ?? []);
        expect(names).not.toEqual([]);
        await expectTensor(result, reference, TOLERANCE, `candidate ${position} (${names})`);
        count = Math.max(...choices.map((choice) => choice.count));
      }
    },
  );

  test("every family has a case", () => {
    const offered = new Set();
    scheduleSettings.pick = (candidates) => {
      for (const { family } of candidates) offered.add(family.name);
    };
    for (const [f, args, options] of Object.values(CASES)) stageText(trace(f, args), "kernels", { ...options, target });
    expect([...offered].sort()).toEqual(families.map(({ name }) => name).sort());
  });
});

describe("a product with a symbolic number of rows", () => {
  const specs = [spec("float32", ["rows", 64]), spec("float32", [64, "keys"])];
  const scheduleOf = (f, args) => /schedule: (.*)/.exec(stageText(trace(f, args), "kernels", {}))[1];

  test("keeps plain loops for too few rows, beside its tiles", () => {
    expect(scheduleOf(matmul, specs)).toMatch(/tiles.*; if rows < 2, loops rows × keys \(\d+ at a time\)/);
  });

  test("has tiles alone if its columns are packed once, or its rows always fill a tile", () => {
    const constant = floats([64, 32]);
    expect(scheduleOf((x) => x.matmul(constant), [specs[0]])).toMatch(/^[^;]*tiles[^;]*$/);
    expect(scheduleOf(matmul, [spec("float32", ["n", 8, 64]), specs[1]])).toMatch(/^[^;]*tiles[^;]*$/);
  });

  // The two schedules add up a long sum in different orders, so the bits show which one ran.
  test.each([
    [3, "nest"],
    [4, "product"],
  ])("takes for %i rows the schedule of the family %s", async (rows, name) => {
    const deep = [spec("float32", ["rows", 700]), spec("float32", [700, 32])];
    const args = [floats([rows, 700]), floats([700, 32], 2)];
    const run = () => valuesOf(jit((a, b) => a.matmul(b), { specs: deep })(...args));
    const chosen = await run();
    scheduleSettings.pick = (candidates) => candidates.find(({ family }) => family.name === "product");
    expect(String(await run()) === String(chosen)).toBe(name === "product");
  });

  test.each([0, 1, 2, 3, 9])("is right for %i", async (rows) => {
    const args = [floats([rows, 64]), floats([64, 50], 2)];
    const data = await valuesOf(jit(matmul, { target: "interpreter" })(...args));
    await expectTensor(jit(matmul, { specs })(...args), { data, shape: [rows, 50] }, TOLERANCE);
  });
});

test("a product over a symbolic length gets tiles, however far that has been downsampled", () => {
  const weights = floats([64, 64]);
  const f = (sound) => lax.reduceWindow(sound, 0, np.add, [320, 1], { windowStrides: [320, 1] }).matmul(weights);
  expect(stageText(trace(f, [spec("float32", ["samples", 64])]), "kernels", {})).toContain("in 4 × 8 tiles");
});
