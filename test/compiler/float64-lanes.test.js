import { jit, lax, nn, np, spec, special, trace } from "tracefuse";
import { afterEach, describe, expect, test } from "vitest";
import { scheduleSettings } from "../../compiler/kernels/scheduling.ts";
import { stageText } from "../../compiler/stages.ts";
import { expectTensor, valuesOf } from "../support/tensors.js";

/** Values in (-2, 2) that float32 cannot hold. */
function doubles(shape, seed = 1) {
  const length = shape.reduce((product, size) => product * size, 1);
  return np.array(Float64Array.from({ length }, (_, i) => 2 * Math.sin(seed + 1.7 * i * i))).reshape(shape);
}

const matmul = (a, b) => a.matmul(b);
const weights = doubles([37, 45], 2);
const filters = doubles([9, 5, 3, 3], 3);
const table = doubles([530, 17], 4);
const places = np.array([3, 0, 3, 7, 1, 3, 0, 9, 9], { dtype: "int32" });
const EDGES = [0, -0, 5e-324, -1e-310, 0.5, -1.5, 2.5, 3e9, -3e9, 1e19, 1e300, Infinity, -Infinity, Number.NaN, 710, 1];
const edges = np.array(Float64Array.from(EDGES));
const through = (dtype) => [(x) => x.astype(dtype).astype("float64").add(x), [edges]];

/** Each is `[function, arguments]`. The sizes leave part of a vector and part of a tile over. */
const CASES = {
  "a map": [(a, b) => a.mul(b.T).tanh(), [doubles([13, 21]), doubles([21, 13], 2)]],
  "a large transposing map": [(a, b) => a.add(b.T), [doubles([70, 67]), doubles([67, 70], 2)]],
  "selection by both widths": [
    (a, b) =>
      np.where(np.logicalAnd(a.greater(0), b.less(0)), a, np.where(np.logicalOr(a.less(-1), a.greater(1)), b, 0)),
    [doubles([23]), doubles([23], 2).astype("float32")],
  ],
  "float32 selected by float64": [
    (a, b) => np.where(a.greater(0), b, 2),
    [doubles([23]), doubles([23], 2).astype("float32")],
  ],
  "a stored comparison": [(a, b) => a.less(b), [doubles([23]), doubles([23], 2)]],
  "a conversion to float32": through("float32"),
  "a conversion to int32": through("int32"),
  "a conversion to uint32": through("uint32"),
  "a conversion to int64": through("int64"),
  "int64 beside float64": [
    (x, y) => np.maximum(x.mul(99).astype("int64"), y.astype("int64")).mul(3).astype("float32"),
    [doubles([23]), doubles([23], 2).mul(99).astype("float32")],
  ],
  padding: [
    (x) =>
      np.pad(x, [
        [1, 2],
        [3, 2],
      ]),
    [doubles([5, 11])],
  ],
  "a gather": [(x) => np.take(x, places), [doubles([10])]],
  "colliding additions": [(x, y) => x.at(places).add(y), [doubles([10, 6]), doubles([9, 6], 2)]],
  softmax: [(x) => nn.softmax(x), [doubles([7, 70])]],
  "sums of columns": [(x) => x.sum({ axis: 0 }), [doubles([150, 71])]],
  "maxima with a NaN": [(x) => x.max({ axis: 1 }), [doubles([6, 19]).at(2, 6).set(Number.NaN)]],
  argmin: [(x) => x.argmin({ axis: 1 }), [doubles([6, 19])]],
  "a batched product": [
    (a, b) => a.matmul(b.transpose(0, 2, 1)).tanh(),
    [doubles([2, 13, 19]), doubles([2, 43, 19], 2)],
  ],
  "a deep product": [matmul, [doubles([5, 2100]), doubles([2100, 38], 2)]],
  "a product of widened factors": [
    (a, b) => a.astype("float64").matmul(b.astype("float64")),
    [doubles([7, 21]).astype("float32"), doubles([21, 11], 2).mul(50).astype("int8")],
  ],
  "a constant factor": [(x) => x.matmul(weights), [doubles([6, 37])]],
  "a table that is also a factor": [(ids) => np.take(table, ids, { axis: 0 }).matmul(table.T), [places]],
  "a convolution": [(x) => lax.conv(x, filters, [1, 1], "SAME"), [doubles([2, 5, 7, 9])]],
};

const TOLERANCE = { rtol: 1e-12, atol: 1e-11 };

async function interpreted(f, args) {
  const result = jit(f, { target: "interpreter" })(...args);
  return { data: await valuesOf(result), shape: result.shape };
}

const scheduleOf = (f, args) => /schedule: (.*)/.exec(stageText(trace(f, args), "kernels", {}))[1];

afterEach(() => {
  scheduleSettings.pick = undefined;
});

test.each(Object.keys(CASES))("every candidate for %s is right", async (name) => {
  const [f, args] = CASES[name];
  const expected = await interpreted(f, args);
  for (let position = 0, count = 1; position < count; position++) {
    scheduleSettings.pick = (candidates) => {
      count = Math.max(count, candidates.length);
      return candidates[position];
    };
    await expectTensor(jit((...inputs) => f(...inputs))(...args), expected, TOLERANCE, `candidate ${position}`);
  }
});

test("maps and sums are in lanes, and products in tiles", () => {
  expect(scheduleOf((x) => x.exp(), [doubles([100])])).toContain("(4 at a time)");
  expect(scheduleOf((x) => x.sum(), [doubles([100])])).toContain("(8 at a time)");
  expect(scheduleOf(matmul, [doubles([40, 40]), doubles([40, 40])])).toContain("in 4 × 4 tiles");
});

test("a product of symbolic sizes is right at each", async () => {
  const compiled = jit(matmul, { specs: [spec("float64", ["m", "k"]), spec("float64", ["k", "n"])] });
  for (const [m, k, n] of [
    [1, 9, 21],
    [4, 0, 5],
    [23, 70, 3],
    [41, 33, 530],
  ]) {
    const args = [doubles([m, k]), doubles([k, n], 2)];
    await expectTensor(compiled(...args), await interpreted(matmul, args), TOLERANCE);
  }
});

describe("in lanes, a math function has the bits that it has for one value", () => {
  const x = np.concatenate([edges, doubles([40]), doubles([20]).mul(1e7), doubles([20]).mul(30)]);
  const y = np.flip(x);
  const { exp, expm1, log, log1p, tanh, sin, cos, power, fmod } = np;
  const { erf, erfc, erfinv } = special;
  const unary = { exp, expm1, log, log1p, tanh, sin, cos, erf, erfc, erfinv, sigmoid: nn.sigmoid };
  const cases = [
    ...Object.entries(unary).map(([name, f]) => [name, f, [x]]),
    ["power", power, [x, y]],
    ["fmod", fmod, [x, y]],
  ];
  test.each(cases)("%s", async (_, f, args) => {
    const run = (position) => {
      scheduleSettings.pick = (candidates) => candidates[position];
      return valuesOf(jit((...inputs) => f(...inputs))(...args));
    };
    expect(await run(1)).toEqual(await run(0));
  });
});
