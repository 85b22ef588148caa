import {
  checkGrads,
  checkNumerics,
  checkpoint,
  customJvp,
  debug,
  grad,
  jit,
  lax,
  nn,
  np,
  special,
  trace,
  vjp,
} from "tracefuse";
import { describe, expect, test, vi } from "vitest";
import { PRIMITIVES } from "../../compiler/ops/index.ts";
import { dequantize } from "../../library/primitives/dequantize.ts";
import { expectFailure } from "../support/errors.js";
import { sample, tensorFrom } from "../support/tensors.js";

// The case of print_gradient prints.
vi.spyOn(console, "log").mockImplementation(() => {});

let seed = 0;
const any = (...shape) => tensorFrom(sample(shape, ++seed));
const positive = (...shape) =>
  any(...shape)
    .abs()
    .add(0.5);
/** Values a step of 0.25 apart, and as far from 0, so that no difference crosses a kink or a tie. */
function apart(...shape) {
  const { data } = sample(shape, ++seed);
  const ranks = data.map((x) => data.filter((other) => other < x).length - (data.length >> 1));
  return np.array(
    ranks.map((rank) => (rank + 0.5) / 4),
    { shape },
  );
}

const pool = (strides) => (x) => nn.avgPool(x, [3], { strides });
const update = (kind) => (x, values) => x.at([2, 0, 2, 9])[kind](values);
const conv = (options) => (x, w) =>
  lax.convGeneralDilated(x, w, [2], "SAME", { dimensionNumbers: ["NHC", "HIO", "NHC"], ...options });

/** For each primitive, functions that use it and the points at which they are checked. */
const CASES = {
  neg: [[np.negative, any(2)]],
  abs: [[np.abs, apart(4)]],
  add: [[np.add, any(2, 1), any(2)]],
  sub: [[np.subtract, any(2), any()]],
  mul: [[np.multiply, any(2, 1), any(2)]],
  div: [[np.divide, any(2), positive(2)]],
  rem: [[np.remainder, np.array([2.5, -3.25]), np.array([1.1, 0.9])]],
  min: [[np.minimum, apart(4), 0.05]],
  max: [[np.maximum, apart(4), 0.05]],
  pow: [[np.power, positive(2), any(2)]],
  sqrt: [[np.sqrt, positive(3)]],
  dequantize: [
    [(zero, scale) => dequantize(np.array([1, -2, 3], { dtype: "int8" }), "integer", zero, scale), any(2, 1), any(3)],
  ],
  rsqrt: [[lax.rsqrt, positive(3)]],
  exp: [[np.exp, any(3)]],
  expm1: [[np.expm1, any(3)]],
  log: [[np.log, positive(3)]],
  log1p: [[np.log1p, positive(3)]],
  tanh: [[np.tanh, any(3)]],
  logistic: [[nn.sigmoid, any(3)]],
  erf: [[special.erf, any(3)]],
  erfc: [[special.erfc, any(3)]],
  erfinv: [[special.erfinv, any(3).mul(0.7)]],
  sin: [[np.sin, any(3)]],
  cos: [[np.cos, any(3)]],
  select: [[(x, y) => np.where([true, false], x, y), any(2, 1), any(2)]],
  convert: [[(x) => x.mul(x.astype("int32")), np.array([1.5, -2.5])]],
  reshape: [[(x) => x.reshape(3, 2), any(2, 3)]],
  transpose: [[(x) => x.transpose(1, 2, 0), any(2, 2, 2)]],
  broadcast: [[(x) => np.broadcastTo(x, [2, 2, 3]), any(2, 1)]],
  reverse: [[np.flip, any(3)]],
  slice: [[(x) => x.get("1::2"), any(5)]],
  pad: [[(x, fill) => lax.pad(x, fill, [[1, 2, 1]]), any(3), any()]],
  concatenate: [[(x, y) => np.concatenate([x, y, x]), any(2), any(1)]],
  windows: [
    [pool([2]), any(1, 7, 1)],
    [pool([3]), any(1, 7, 1)],
  ],
  overlap_add: [[(y) => vjp(pool([1]), np.zeros([1, 5, 1]))[1](y)[0], any(1, 3, 1)]],
  reduce_sum: [[(x) => x.sum(0), any(2, 2)]],
  reduce_prod: [
    [
      (x) => x.prod(1),
      np.array([
        [0.5, 0, 2],
        [1, -1.5, 0.25],
      ]),
    ],
  ],
  reduce_min: [[(x) => x.min(0), apart(3, 2)]],
  reduce_max: [[(x) => x.max(1), apart(2, 3)]],
  matmul: [[np.matmul, any(2, 3), any(3, 2)]],
  conv: [
    [conv({ lhsDilation: [1], rhsDilation: [2] }), any(1, 5, 1), any(2, 1, 2)],
    [conv({ featureGroupCount: 2 }), any(1, 3, 2), any(2, 1, 2)],
  ],
  gather: [[(x) => x.get([2, 0, 2, 9]), any(4)]],
  scatter: [
    ...["set", "add", "mul"].map((kind) => [update(kind), any(3), any(4)]),
    ...["min", "max"].map((kind) => [update(kind), np.array([0.05, 0.3, -0.05]), apart(4)]),
  ],
  sort: [[np.sort, apart(2, 3)]],
  print_gradient: [[(x) => debug.printGradient("gradient", x.sum()), any(2)]],
  check_numerics: [[(x) => checkNumerics(x, "x"), any(2)]],
  dynamic_slice: [[(x) => lax.dynamicSlice(x, [1, 9], [1, 2]), any(2, 3)]],
  dynamic_update_slice: [[(x, part) => lax.dynamicUpdateSlice(x, part, [1]), any(4), any(2)]],
  cond: [-1, 1].map((sign) => [(x, y) => lax.cond(x.greater(0), (v) => v.mul(x), np.exp, y), sign, any(2)]),
  scan: [
    [
      (k, xs) => lax.scan((state, x) => [state.mul(k).add(x), state.mul(x)], k, xs, { reverse: true })[1],
      any(),
      any(3),
    ],
  ],
  while: [
    [
      (k) =>
        lax.whileLoop(
          (v) => v.less(2),
          (v) => v.mul(k),
          np.array(1),
        ),
      1.3,
    ],
  ],
  complex: [[(x, y) => lax.complex(x, y).abs(), positive(2), any(2)]],
  real: [[(x, y) => np.real(lax.complex(x, y).exp()), any(2), any(2)]],
  imag: [[(x, y) => np.imag(lax.complex(x, y).sqrt().div(lax.complex(y, x))), positive(2), any(2)]],
  cumsum: [[np.cumsum, any(3)]],
  cumprod: [[np.cumprod, any(3)]],
  cummin: [[(x) => lax.cummin(x), apart(4)]],
  cummax: [[(x) => lax.cummax(x), apart(4)]],
  fft: [[(x, y) => np.imag(np.fft.fft(lax.complex(x, y))), any(3), any(3)]],
  rfft: [[(x) => np.imag(np.fft.rfft(x)), any(4)]],
  irfft: [[(x, y) => np.fft.irfft(lax.complex(x, y)), any(3), any(3)]],
  checkpoint: [[checkpoint((x, y) => x.mul(y).tanh()), any(2), any()]],
  custom_derivative: [[customJvp(np.exp, ([x], [tangent]) => [x.exp(), x.exp().mul(tangent)]), any(2)]],
  composite: [
    [nn.relu, apart(4)],
    [nn.gelu, any(3)],
    [(x) => nn.gelu(x, { approximate: false }), any(3)],
    [nn.softmax, any(2, 2)],
    [nn.logSoftmax, any(3)],
    [(x, scale) => nn.layerNorm(x, { scale }), apart(4).mul(3), any()],
    [(x) => nn.maxPool(x, [2], { strides: [1] }), apart(1, 4, 1)],
  ],
  attention: [[(q, k) => nn.dotProductAttention(q, k, k, { isCausal: true }), any(2, 1, 2), any(2, 1, 2)]],
};

const ONE_MODE = { while: ["fwd"] };

const kindsIn = (graph) => graph.operations.flatMap((op) => [op.kind, ...op.regions.flatMap(kindsIn)]);

describe("both modes agree with central differences, to second order:", () => {
  test.each(Object.entries(CASES))("%s", (kind, cases) => {
    for (const [f, ...args] of cases) {
      expect(kindsIn(trace(f, args))).toContain(kind);
      // The second derivative of a linear op is zero, and would show nothing.
      checkGrads((...xs) => np.sin(f(...xs)), args, { modes: ONE_MODE[kind] });
    }
  });

  test("no primitive with a derivative is left out", () => {
    const differentiable = [...PRIMITIVES.values()].filter(({ jvp }) => jvp).map(({ name }) => name);
    expect(differentiable.filter((kind) => !(kind in CASES))).toEqual([]);
  });
});

test("the size of a complex zero has no slope, as in JAX", () => {
  expect(grad((x) => lax.complex(x, x).abs())(0).item()).toBe(0);
});

describe("checkGrads", () => {
  /** `x`, with no derivative for the element at `index`. */
  const blindAt = (x, ...index) => x.at(...index).set(lax.stopGradient(x.get(...index)));

  test.each([
    [
      "fwd",
      /forward derivative of loss is worst at params.w\[13, 5\]: for result it is 0, but central differences give 3\b/,
    ],
    [
      "rev",
      /reverse derivative of loss is worst at params.w\[13, 5\]: .* it is 0, but central differences give -?[1-3]\./,
    ],
  ])("names the one wrong element of many, in the mode %s", (mode, message) => {
    const loss = (scale, params) => blindAt(params.w, 13, 5).mul(scale).sum().add(params.b);
    const args = [np.array(3, { dtype: "int32" }), { w: np.zeros([20, 30]), b: 0 }];
    const error = expectFailure(() => checkGrads(loss, args, { modes: [mode] }), "wrong-derivative", message);
    expect(error.position.file).toContain("gradients.test.js");
  });

  test("names the worst of several", () => {
    const f = (x) => ({ y: x.add(lax.stopGradient(x).mul([0.1, 0.9, 0.3])) });
    const message = /at x\[1\]: for result.y\[1\] it is 1, but central differences give 1\.9/;
    expectFailure(() => checkGrads(f, [any(3)], { modes: ["fwd"] }), "wrong-derivative", message);
  });

  test("finds a fault that only the second derivative has", () => {
    const square = (x) => lax.stopGradient(x).mul(x.mul(2).sub(lax.stopGradient(x)));
    checkGrads(square, [any(2)], { order: 1 });
    expectFailure(() => checkGrads(square, [any(2)]), "wrong-derivative", /derivative of the \w+ derivative of square/);
  });

  test("fails on a derivative that is NaN", () => {
    const f = (x) => np.where(x.greater(0), x.sqrt(), 0);
    expectFailure(() => checkGrads(f, [-1], { modes: ["rev"] }), "wrong-derivative", /at x: .* it is NaN/);
  });

  test("sees an error of a percent, unless the tolerances allow it", () => {
    const f = (x) => x.add(lax.stopGradient(x).mul(0.01));
    expectFailure(() => checkGrads(f, [1]), "wrong-derivative");
    checkGrads(f, [1], { rtol: 0.02 });
  });

  test("accepts large values, empty tensors, static leaves and branching", () => {
    checkGrads((x) => x.square(), [1000]);
    checkGrads((x, y) => [x.sum().add(y), y.greater(0)], [np.zeros([0]), 1]);
    checkGrads((x, how) => (how === "exp" && x.greater(0).item() ? x.exp() : x), [0.5, "exp"]);
  });

  test.each([
    [() => checkGrads(np.exp, [1], { order: 0 }), "invalid-option"],
    [() => checkGrads(np.exp, [1], { modes: ["backward"] }), "invalid-option"],
    [() => checkGrads(np.exp, [1], { modes: [] }), "invalid-option"],
    [() => checkGrads(np.sin, [1e7]), "invalid-option"],
    [() => checkGrads(np.exp, 1), "invalid-argument"],
    [() => checkGrads(np.exp, [np.arange(2)]), "not-differentiable"],
    [() => checkGrads(np.argmax, [any(2)]), "not-differentiable"],
    [() => jit((x) => checkGrads(grad(np.exp), [x]))(1), "traced-value"],
  ])("refuses %s", (call, code) => {
    expectFailure(call, code);
  });
});
