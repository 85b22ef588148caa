import { grad, jit, lax, nn, np, spec, trace, tree } from "tracefuse";
import { expect, test } from "vitest";
import { programOf } from "../../compiler/pipeline.ts";
import { stageText } from "../../compiler/stages.ts";
import { CLOSE, expectTensor, sample, tensorFrom } from "../support/tensors.js";

const random = (shape, seed = 1) => tensorFrom(sample(shape, seed));
const kernelCount = (f, args) => programOf(trace(f, args), {}).kernels.length;

async function expectSameAsInterpreter(f, args, tolerance, options = {}) {
  const wanted = tree.leaves(jit(f, { target: "interpreter" })(...args));
  for (const [i, result] of tree.leaves(jit(f, options)(...args)).entries())
    await expectTensor(result, { data: [...wanted[i].data()], shape: wanted[i].shape }, tolerance);
}

const differences = (p) => p.get(null).sub(p.get(":", null));
const squaredDistances = (p) => differences(p).square().sum({ axis: -1 });

function accelerations(p) {
  const d = differences(p);
  const weights = d.square().sum({ axis: -1 }).add(1).pow(-1.5);
  return d.mul(weights.get("...", null)).sum({ axis: 1 });
}

function edges(image, padding = "VALID") {
  const kx = np.array([
    [-1, 0, 1],
    [-2, 0, 2],
    [-1, 0, 1],
  ]);
  const [gx, gy] = lax.conv(image.get(null, null), np.stack([kx, kx.T]).get(":", null), [1, 1], padding).get(0);
  return np.hypot(gx, gy);
}

const mixing = random([3, 3], 5);

test.each([
  ["distances of all pairs", squaredDistances, [21, 2]],
  ["forces of all pairs", accelerations, [21, 3]],
  ["forces in float64", accelerations, [21, 4], "float64"],
  ["unit vectors", (p) => p.div(p.square().sum({ axis: -1, keepdims: true }).sqrt()), [203, 3]],
  ["a mix of colours", (p) => p.get(":", ":3").exp().matmul(mixing).tanh(), [203, 4]],
  ["a softmax", (p) => nn.softmax(p), [203, 4]],
  ["columns less their means", (p) => p.sub(p.mean(0)).square().sum(0), [203, 3]],
  ["the features of a small convolution", edges, [19, 25]],
])("%s are one kernel", async (_, f, shape, dtype = "float32") => {
  const args = [random(shape).astype(dtype)];
  expect(kernelCount(f, args)).toBe(1);
  await expectSameAsInterpreter(f, args, CLOSE);
});

test("the sums of a short axis share one sweep, at any size", async () => {
  const specs = [spec("float32", ["n", 3])];
  expect(stageText(trace(accelerations, specs), "kernels", {})).toContain("with the last axis unrolled");
  for (const n of [0, 1, 141]) await expectSameAsInterpreter(accelerations, [random([n, 3])], CLOSE, { specs });
});

test.each([
  ["the gradient of an energy", grad((p) => squaredDistances(p).add(1).pow(-0.5).mean()), [21, 3]],
  ["a padded convolution", (image) => edges(image, "SAME"), [19, 25]],
])("%s agrees with the interpreter", (_, f, shape) => expectSameAsInterpreter(f, [random(shape)], CLOSE));

test("short reductions keep special values and wrap", async () => {
  const special = [-0, -0, -0, Number.NaN, 1, 2, Infinity, -Infinity, 0, 100, 100, 100];
  const x = np.tile(np.array(special).reshape(4, 3), [50, 1]);
  for (const name of ["sum", "prod", "min", "max"]) {
    for (const dtype of ["float32", "int8"])
      await expectSameAsInterpreter((v) => v[name]({ axis: -1 }), [x.astype(dtype)]);
  }
  expect(Object.is(jit((v) => v.sum({ axis: -1 }))(x).data()[0], 0)).toBe(true);
});

test.each(["uint8", "int8", "uint16", "int16", "bool", "float32"])("vectors pick interleaved %s", (dtype) => {
  const x = random([96])
    .mul(dtype === "bool" ? 2 : 40_000)
    .astype("int32")
    .astype(dtype);
  return expectSameAsInterpreter(
    (v) => ["::2", "1::2", "2::3", "::4", "3::4"].map((run) => v.get(run).astype("float32")),
    [x],
  );
});

test("vectors of floats saturate to narrow integers", () => {
  const values = [
    Number.NaN,
    Infinity,
    -Infinity,
    -0,
    0.9,
    -0.9,
    1.5,
    -1.5,
    127.5,
    -128.5,
    254.9,
    255.5,
    65535.5,
    -32768.5,
    3e9,
    -3e9,
  ];
  const narrowed = (v) => ["uint8", "int8", "uint16", "int16"].map((dtype) => v.astype(dtype));
  return expectSameAsInterpreter(narrowed, [np.array(values)]);
});

test.each(["int8", "int32", "int64"])("%s divides by powers of two, rounding down", (dtype) => {
  const values = [-128, -9, -8, -1, 0, 1, 7, 8, 127];
  for (const divisor of [1, 2, 8, 64]) {
    const [quotients, rests] = [np.floorDivide, np.mod].map((f) =>
      [...f(np.array(values, { dtype }), divisor).data()].map(Number),
    );
    expect(quotients).toEqual(values.map((x) => Math.floor(x / divisor)));
    expect(rests).toEqual(values.map((x) => x - divisor * Math.floor(x / divisor)));
  }
});
