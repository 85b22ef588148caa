import { initThreads, jit, lax, np, spec, trace } from "tracefuse";
import { afterEach, describe, expect, test } from "vitest";
import { scheduleSettings } from "../../compiler/kernels/scheduling.ts";
import { stageText } from "../../compiler/stages.ts";
import { expectTensor, sample, tensorFrom, valuesOf } from "../support/tensors.js";

const floats = (shape, seed = 1) => tensorFrom(sample(shape, seed));
const TOLERANCE = { rtol: 1e-4, atol: 1e-4 };
const CHANNELS_LAST = ["NHWC", "HWIO", "NHWC"];

function convolution(shape, strides, padding, options) {
  const weights = floats(shape, 2);
  return (x) => lax.convGeneralDilated(x, weights, strides, padding, options).add(1);
}

const pooling = (start, reducer, window, windowStrides) => (x) =>
  lax.reduceWindow(x, start, reducer, window, { windowStrides, padding: "SAME" });

/** Each is a function and the shape of its input, whose third axis is one of the image. */
const CASES = {
  depthwise: [convolution([3, 1, 3, 3], [1, 1], "SAME", { featureGroupCount: 3 }), [2, 3, 9, 21]],
  "strides of 2": [convolution([3, 2, 5, 4], [2, 2], "SAME"), [1, 2, 12, 27]],
  "strides of 3 and 4": [convolution([2, 2, 4, 7], [3, 4], "VALID"), [1, 2, 13, 30]],
  dilation: [convolution([4, 1, 3, 3], [1, 1], "SAME", { rhsDilation: [2, 5], featureGroupCount: 2 }), [1, 2, 8, 19]],
  "a spread input": [convolution([2, 2, 3, 3], [1, 1], Array(2).fill([2, 1]), { lhsDilation: [2, 3] }), [1, 2, 5, 7]],
  "a last tile with fewer features": [convolution([7, 2, 3], [1], "SAME"), [2, 2, 37]],
  "a window of one column": [convolution([1, 2, 3, 1], [1, 2], "SAME"), [1, 2, 8, 19]],
  "three axes": [convolution([2, 2, 2, 3, 3], [1, 1, 1], "SAME"), [1, 2, 4, 5, 9]],
  "groups, channels last": [
    convolution([3, 3, 2, 6], [1, 1], "SAME", { featureGroupCount: 2, dimensionNumbers: CHANNELS_LAST }),
    [1, 6, 11, 4],
  ],
  "several blocks each way": [convolution([3, 1, 3, 3], [1, 1], "SAME"), [1, 1, 23, 530]],
  "max pooling": [pooling(-Infinity, np.maximum, [1, 1, 3, 3], [1, 1, 2, 2]), [1, 2, 9, 22]],
  "min pooling": [pooling(Infinity, np.minimum, [1, 1, 2, 5], [1, 1, 1, 1]), [1, 2, 9, 22]],
  "sum pooling": [pooling(0, np.add, [1, 1, 3, 3], [1, 1, 1, 1]), [1, 2, 9, 22]],
};

afterEach(() => {
  scheduleSettings.pick = undefined;
});

/** Checks `f` on each of `inputs`, with the planar schedule wherever that is offered. */
async function expectPlanar(f, inputs, options) {
  let offers = 0;
  scheduleSettings.pick = (candidates) => {
    const planar = candidates.find(({ family }) => family.name === "planar");
    if (planar) offers++;
    return planar;
  };
  const compiled = jit((x) => f(x), options);
  for (const x of inputs) {
    const expected = jit(f, { target: "interpreter" })(x);
    await expectTensor(compiled(x), { data: await valuesOf(expected), shape: expected.shape }, TOLERANCE);
  }
  expect(offers).toBeGreaterThan(0);
}

describe("the planar schedule", () => {
  test.each(Object.keys(CASES))("is right for %s", (name) => {
    const [f, shape] = CASES[name];
    return expectPlanar(f, [floats(shape)]);
  });

  test.each(["depthwise", "strides of 2", "dilation", "max pooling"])("is right at any size for %s", (name) => {
    const [f, [batch, channels]] = CASES[name];
    const sizes = [
      [1, 1],
      [2, 7],
      [19, 3],
      [3, 270],
    ];
    const inputs = sizes.map((size) => floats([batch, channels, ...size]));
    return expectPlanar(f, inputs, { specs: [spec("float32", [batch, channels, "height", "width"])] });
  });

  test.each(["depthwise", "max pooling", "min pooling"])(
    "keeps NaN and infinity within their windows for %s",
    (name) => {
      const [f, shape] = CASES[name];
      const x = floats(shape).at(0, 0, 4, -1).set(Number.NaN).at(0, 1, 2, 0).set(Infinity);
      return expectPlanar(f, [x]);
    },
  );

  test("gives the same bits on two threads", async () => {
    await initThreads(2);
    const [f] = CASES.depthwise;
    const x = floats([1, 3, 70, 600]);
    expect(await valuesOf(jit(f, { threads: 2 })(x))).toEqual(await valuesOf(jit(f, { threads: 1 })(x)));
  });

  const depthwise = { featureGroupCount: 32 };
  test.each([
    ["planar", convolution([32, 1, 3, 3], [1, 1], "SAME", depthwise), [1, 32, 56, 56]],
    ["planar", convolution([3, 3, 3, 3], [1, 1], "SAME"), [1, 3, 64, 64]],
    [
      "depthwise",
      convolution([3, 3, 1, 32], [1, 1], "SAME", { ...depthwise, dimensionNumbers: CHANNELS_LAST }),
      [1, 56, 56, 32],
    ],
    ["product", convolution([64, 128, 3], [2], "SAME"), [1, 128, "frames"]],
    ["product", convolution([5, 5, 16, 32], [1, 1], "SAME", { dimensionNumbers: CHANNELS_LAST }), [1, 28, 28, 16]],
  ])("is chosen only where channels cannot fill the lanes: %s, case %#", (family, f, shape) => {
    expect(stageText(trace(f, [spec("float32", shape)]), "kernels", {})).toContain(`schedule: ${family}`);
  });
});
