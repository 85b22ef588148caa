import { jit, lax, nn, np, spec, trace } from "tracefuse";
import { afterEach, describe, expect, test } from "vitest";
import { scheduleSettings } from "../../compiler/kernels/scheduling.ts";
import { programOf } from "../../compiler/pipeline.ts";
import { hasGpu } from "../support/gpu.js";
import { expectTensor, sample, tensorFrom } from "../support/tensors.js";

const random = (shape, seed = 0) => tensorFrom(sample(shape, seed));
const TOLERANCE = { rtol: 1e-4, atol: 1e-4 };

/** Each launch of `f` on WebGPU: the kind of a kernel, or those of a bundle with a colon after its prologue. */
const launchesOf = (f, args) =>
  programOf(trace(f, args), { target: "webgpu" }).kernels.map(({ kind, prologue, parts }) =>
    parts ? `${prologue ? `${prologue.kernel.kind}: ` : ""}${parts.map((part) => part.kind).join(" ")}` : kind,
  );

async function expectAgreement(compiled, f, args, label) {
  const wanted = jit(f, { target: "interpreter" })(...args);
  const results = compiled(...args);
  for (const [i, own] of wanted.entries())
    await expectTensor(results[i], { shape: own.shape, data: own.data() }, TOLERANCE, `result ${i} ${label}`);
}

afterEach(() => {
  scheduleSettings.pick = undefined;
});

const WIDTH = 72;
const gain = random([WIDTH], 1);
const matrix = (seed, columns, rows = WIDTH) => random([rows, columns], seed).mul(0.2);
const wq = matrix(2, 40);
const wk = matrix(3, 13);
const wv = matrix(4, 8);
const gate = matrix(5, 100);
const up = matrix(6, 100);
const down = matrix(7, WIDTH, 100);
const rmsNorm = (x) => x.mul(lax.rsqrt(x.square().mean({ axis: -1, keepdims: true }).add(1e-5))).mul(gain);

/** Each is a function of `[batch, tokens, WIDTH]`, and its launches. */
const CASES = {
  "a norm and its projections": [
    (x) => [wq, wk, wv].map((w) => rmsNorm(x).matmul(w)),
    ["reduction: product product product"],
  ],
  "a gated layer": [
    (x) => [nn.silu(rmsNorm(x).matmul(gate)).mul(rmsNorm(x).matmul(up)).matmul(down).add(x)],
    ["reduction: product product", "map: product"],
  ],
  "a norm whose rows and means are results too": [
    (x) => {
      const mean = x.mean({ axis: -1, keepdims: true });
      const normed = rmsNorm(x.sub(mean));
      return [normed.matmul(wq), normed, mean];
    },
    ["reduction: product"],
  ],
  "more projections than one dispatch can bind": [
    (x) => [wq, wk, wv, gate, up].map((w) => rmsNorm(x).matmul(w)),
    ["reduction: product product", "product product product"],
  ],
  "a product that reads the rows again in its epilogue": [
    (x) => [rmsNorm(x).matmul(up.matmul(down)).add(rmsNorm(x))],
    ["reduction", "product"],
  ],
  "maps of different sizes": [
    (x) => [x.get(":", ":", "3:10").exp(), x.add(gain), gain.add(x.get(0, 0))],
    ["map map map"],
  ],
};
const SPECS = [spec("float32", ["batch", "tokens", WIDTH])];

describe.each(Object.keys(CASES))("%s", (name) => {
  const [f, launches] = CASES[name];

  test("take few launches", () => {
    expect(launchesOf(f, SPECS)).toEqual(launches);
  });

  test.skipIf(!hasGpu)("are right for a token and for a prompt", async () => {
    const compiled = jit(f, { specs: SPECS, target: "webgpu" });
    for (const sizes of [
      [1, 1],
      [2, 1],
      [2, 37],
    ])
      await expectAgreement(compiled, f, [random([...sizes, WIDTH])], `at ${sizes}`);
  });
});

test.skipIf(!hasGpu).each(["a gated layer", "a norm whose rows and means are results too"])(
  "every candidate for %s is right",
  async (name) => {
    const [f] = CASES[name];
    for (let position = 0, count = 1; position < count; position++) {
      scheduleSettings.pick = (candidates) => {
        if (candidates[0].family.name !== "bundle") return undefined;
        count = Math.max(count, candidates.length);
        return candidates[position];
      };
      const compiled = jit((x) => f(x), { target: "webgpu" });
      await expectAgreement(compiled, f, [random([1, 3, WIDTH])], `of candidate ${position}`);
    }
  },
);

test("many rows have no prologue, and keep an activation in the epilogue", () => {
  const [f] = CASES["a gated layer"];
  expect(launchesOf(f, [spec("float32", [64, WIDTH])])).toEqual(["reduction", "product", "product", "product"]);
});

describe("updates at positions that count on from a start", () => {
  const counted = (starts) => np.arange(3, { dtype: "int32" }).add(starts);
  const examples = np.array([[0], [1]], { dtype: "int32" });
  const args = [random([2, 9]), random([2, 3], 1), np.array([[1], [2]], { dtype: "int32" })];

  test.skipIf(!hasGpu)("still let the last win where two examples meet", async () => {
    const f = (x, fresh, starts) => [
      x.at(examples.mul(0), counted(starts)).set(fresh),
      x.get(0).at(counted(starts)).set(fresh),
    ];
    await expectAgreement(jit(f, { target: "webgpu" }), f, args, "");
  });
});
