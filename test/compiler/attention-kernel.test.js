import { initThreads, jit, nn, np, spec, trace } from "tracefuse";
import { afterEach, describe, expect, test } from "vitest";
import { scheduleSettings } from "../../compiler/kernels/scheduling.ts";
import { stageText } from "../../compiler/stages.ts";
import { attend } from "../../library/nn/attention-op.ts";
import { hasGpu } from "../support/gpu.js";
import { CLOSE, expectTensor, sample, tensorFrom } from "../support/tensors.js";

const random = (shape, seed) => tensorFrom(sample(shape, seed));
const kernelsOf = (f, args, target) => stageText(trace(f, args), "kernels", { target });

async function expectAgreement(compiled, f, args, label) {
  const wanted = jit(f, { target: "interpreter" })(...args);
  await expectTensor(compiled(...args), { shape: wanted.shape, data: wanted.data() }, CLOSE, label);
}

afterEach(() => {
  scheduleSettings.pick = undefined;
});

const shapesOf = (queries, keys, group = 3) => [
  [2, 2 * group, queries, 12],
  [2, 2, keys, 12],
  [2, 2, keys, 20],
];
const SPECS = shapesOf("queries", "keys").map((shape) => spec("float32", shape));

/** How far each key is ahead of each query, when the last query stands at the last key. */
function ahead(query, key) {
  const fromEnd = (x) => np.cumsum(np.onesLike(x.get(0, 0, ":", 0))).sub(np.onesLike(x.get(0, 0, ":", 0)).sum());
  return fromEnd(key).sub(np.expandDims(fromEnd(query), 1));
}
const biasOf = (visible, hidden) => np.where(visible, 0, hidden).astype("float32");
const counts = (...values) => np.array(values, { dtype: "int32", shape: [2, 1, 1, 1] });

const MASKS = {
  none: () => ({}),
  causal: () => ({ settings: { window_right: 0 } }),
  "a window, with rows that see nothing": () => ({
    offset: counts(-9, 30),
    settings: { window_left: 11, window_right: 2, masked_row: "zeros", softcap: 2 },
  }),
  "lengths, and rows of NaN": () => ({ key_lengths: counts(0, 19), query_lengths: counts(3, 40) }),
  "a finite fill, and rows that see nothing": (gap) => ({
    mask: gap.add(30).abs().less(10),
    fill: np.array(-1e30),
  }),
  "a bias of -Infinity": (gap) => ({
    biases: [biasOf(gap.lessEqual(-9), -Infinity)],
    settings: { masked_row: "nan_to_zero", divides: true },
  }),
  "a bias of -10,000 and a negative scale": (gap) => ({
    scale: np.array(-0.5),
    biases: [biasOf(gap.abs().less(7), -1e4)],
  }),
  "hidden weights set to zero": (gap) => ({ mask: gap.less(-9), settings: { masked_row: "hidden_to_zero" } }),
};
const attendUnder = (mask) => (query, key, value) =>
  attend({ query, key, value, settings: {}, ...mask(ahead(query, key)) });

/** Each is a target, how its schedule is described, and a test for that schedule. */
const SCHEDULES = [
  ...["packed", "streamed"].map((name) => ["wasm", `over ${name} keys`, ({ method }) => method === name]),
  ...(hasGpu ? [16, 32, 4] : []).map((count) => ["webgpu", `up to ${count} queries`, ({ rows }) => rows === count]),
];

describe.each(SCHEDULES)("on %s, %s", (target, description, isWanted) => {
  const pickMethod = () => {
    scheduleSettings.pick = (candidates) =>
      candidates.find(({ family, schedule }) => family.name === "attention" && isWanted(schedule));
  };

  // The schedules on WebGPU differ only in how they divide the work, and each takes seconds to compile.
  const masks = target === "wasm" || description.includes("16") ? Object.keys(MASKS) : ["lengths, and rows of NaN"];

  test.each(masks)("%s", async (name) => {
    pickMethod();
    const f = attendUnder(MASKS[name]);
    expect(kernelsOf(f, SPECS, target)).toContain(description);
    const compiled = jit(f, { specs: SPECS, target });
    for (const sizes of [
      [1, 1],
      [1, 67],
      [3, 0],
      [0, 3],
      [45, 45],
      [22, 64],
    ]) {
      await expectAgreement(compiled, f, shapesOf(...sizes).map(random), `${sizes}`);
    }

    // What is hidden still reaches the result if it is not finite, or large enough to outweigh a bias.
    const args = shapesOf(13, 50).map(random);
    for (const [operand, value] of [
      [0, Number.NaN],
      [1, Number.NaN],
      [1, Infinity],
      [1, 1e7],
      [2, Infinity],
    ]) {
      for (const position of [1, -1]) {
        const spoiled = args.with(operand, args[operand].at(1, 0, position, 2).set(value));
        await expectAgreement(compiled, f, spoiled, `${value} in operand ${operand} at ${position}`);
      }
    }
  });

  test.each(target === "wasm" ? [1, 2, 4, 7] : [2])(
    "groups of %i heads, and more keys than one block of a sum",
    async (group) => {
      pickMethod();
      const f = attendUnder(MASKS.none);
      await expectAgreement(jit(f, { target }), f, shapesOf(2, 1031, group).map(random));
    },
  );

  test.each([
    [1, 1],
    [7, 5],
    [72, 136],
    [67, 65],
  ])("keys of %i features and values of %i", async (depth, width) => {
    pickMethod();
    const f = attendUnder(MASKS.causal);
    const shapes = [
      [1, 2, 5, depth],
      [1, 1, 9, depth],
      [1, 1, 9, width],
    ];
    await expectAgreement(jit(f, { target }), f, shapes.map(random));
  });

  test("values near the largest float do not overflow", async () => {
    pickMethod();
    const f = (query, key, value) => attendUnder(MASKS.none)(query, key, value.abs().add(1).mul(5e37));
    await expectAgreement(jit(f, { target }), f, shapesOf(17, 90, 1).map(random));
  });

  test.runIf(target === "wasm")("threads do not change the bits", async () => {
    await initThreads(2);
    pickMethod();
    const f = attendUnder(MASKS["a bias of -10,000 and a negative scale"]);
    const args = shapesOf(150, 201, 5).map(random);
    const [alone, shared] = [1, 2].map((threads) => jit(f, { threads })(...args).data());
    expect(alone.findIndex((value, i) => value !== shared[i])).toBe(-1);
  });
});

test.skipIf(!hasGpu)("more operands than WebGPU can bind", async () => {
  const f = (query, key, value, ...biases) => attend({ query, key, value, biases, settings: {} });
  const args = [...shapesOf(3, 5), ...Array(5).fill([3, 5])].map(random);
  await expectAgreement(jit(f, { target: "webgpu" }), f, args);
});

test("operands and masks that are worked out in 64 bits", async () => {
  const f = (query, key, value) => {
    const [q, k, v] = [query, key, value].map((x) => x.astype("float64").mul(3).astype("float32"));
    return attend({ query: q, key: k, value: v, mask: np.arange(40, { dtype: "int64" }).less(20), settings: {} });
  };
  await expectAgreement(jit(f), f, shapesOf(9, 40).map(random));
});

test("a symbolic number of queries is streamed while it is small", () => {
  expect(kernelsOf(attendUnder(MASKS.causal), SPECS)).toMatch(
    /packed keys; if queries < 8, .* 3 at a time over streamed/,
  );
});

describe("heads that a model repeats", () => {
  const repeated = (x) =>
    np.broadcastTo(np.expandDims(x, 2), [2, 2, 3, ...x.shape.slice(2)]).reshape(2, 6, ...x.shape.slice(2));
  const tiled = (x) =>
    np.broadcastTo(np.expandDims(x, 1), [2, 3, ...x.shape.slice(1)]).reshape(2, 6, ...x.shape.slice(2));
  const spelledOut = (ofKeys, ofValues) => (q, k, v) =>
    nn.softmax(q.mul(0.6).matmul(np.swapaxes(ofKeys(k), 2, 3).mul(0.6))).matmul(ofValues(v));
  const args = shapesOf(2, 9).map(random);

  test("are read once, by the only kernel", async () => {
    const f = spelledOut(repeated, repeated);
    expect(kernelsOf(f, args).match(/schedule: .*/g)).toEqual([expect.stringContaining("attention of 6 × 9 ")]);
    await expectAgreement(jit(f), f, args);
  });

  test.skipIf(!hasGpu)("give the same result on WebGPU", async () => {
    const f = spelledOut(repeated, repeated);
    await expectAgreement(jit(f, { target: "webgpu" }), f, args);
  });

  test.each([
    ["both", tiled, tiled],
    ["the values", repeated, tiled],
  ])("are not grouped if %s are in another order", async (_, ofKeys, ofValues) => {
    const f = spelledOut(ofKeys, ofValues);
    await expectAgreement(jit(f), f, args);
  });
});
