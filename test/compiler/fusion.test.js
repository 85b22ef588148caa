import { grad, lax, nn, np, spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { programOf } from "../../compiler/pipeline.ts";

const f32 = (...shape) => spec("float32", shape);
const program = (f, ...args) => programOf(trace(f, args), {});
const NHWC = { dimensionNumbers: ["NHWC", "HWIO", "NHWC"] };

test.each([
  ["matmul, bias and GELU", (x, w, b) => nn.gelu(x.matmul(w).add(b)), [f32("n", 5, 64), f32(64, 32), f32(32)]],
  ["softmax", (x) => nn.softmax(x.mul(0.5)), [f32("n", "m")]],
  [
    "a residual and layer norm",
    (x, y, scale) => nn.layerNorm(x.add(y), { scale }),
    [f32("n", 48), f32("n", 48), f32(48)],
  ],
  [
    "a padded convolution and relu",
    (x, w) => nn.relu(lax.convGeneralDilated(x, w, [1, 1], "SAME", NHWC)),
    [f32("n", 9, 9, 4), f32(3, 3, 4, 8)],
  ],
  [
    "a channels-first convolution and relu",
    (x, w) => nn.relu(lax.conv(x, w, [2, 2], "SAME")),
    [f32(2, 4, 9, 9), f32(8, 4, 3, 3)],
  ],
  [
    "a chain of views",
    (x) =>
      np
        .flip(x.T.reshape([6, -1]))
        .get("1:", "::2")
        .exp(),
    [f32(4, 12)],
  ],
  [
    "an update with three results",
    (p, m, g) => [m.add(g), g.square().add(m), p.sub(m.add(g).div(g.square().add(m)))],
    [f32(99), f32(99), f32(99)],
  ],
  [
    "an update in place, after the kernel that makes its base",
    (x, i) => x.at(i).add(1),
    [f32(99), spec("int32", [])],
    2,
  ],
])("%s is one kernel, with nothing stored on the way", (_, f, args, kernels = 1) => {
  const made = program(f, ...args);
  expect(made.kernels).toHaveLength(kernels);
  expect(made.slots).toEqual([]);
});

test("a chain of updates copies nothing", () => {
  const { kernels, slots } = program(
    (x, i) => x.exp().at(i).set(1).at(i).mul(2).at(i).add(3),
    f32(1000),
    spec("int32", []),
  );
  expect(kernels.filter(({ outer }) => outer.length > 0)).toHaveLength(1);
  expect(slots).toEqual([]);
});

test("layers take turns with two slots", () => {
  const deep = (x, w) => Array.from({ length: 12 }).reduce((hidden) => hidden.matmul(w).tanh(), x);
  expect(program(deep, f32("n", 64), f32(64, 64)).slots.map(String)).toEqual(["256*n", "256*n"]);
});

test("relu's gradient keeps its output, not its input", () => {
  const loss = (w, x) => nn.relu(x.matmul(w)).matmul(w).square().sum();
  const [first] = program(grad(loss), f32(64, 64), f32(32, 64)).kernels;
  expect(first.stores).toHaveLength(1);
});

test("a reshaped outer product is summed without being stored, and without division", () => {
  const f = (a, b) => a.matmul(b).reshape([-1, 35]).square().sum(1);
  const { kernels, slots } = program(f, f32("n", 5, 1), f32("n", 1, 7));
  expect([slots, kernels.map(({ inner }) => inner.map(({ extent }) => extent))]).toEqual([[], [[5, 7]]]);
});

test("scales that are worked out after a product do not keep their use out of its epilogue", () => {
  const f = (x, w, a, b) => x.matmul(w).mul(a.mul(b).exp()).tanh();
  const made = program(f, f32("n", 16), f32(16, 32), f32(32), f32());
  expect(made.kernels.map(({ kind }) => kind)).toEqual(["map", "product"]);
});

test("scales that depend on a product stay after it", () => {
  const f = (x, w) => {
    const y = x.matmul(w);
    return y.mul(y.get(0).exp()).tanh();
  };
  expect(program(f, f32(8, 16), f32(16, 32)).kernels.map(({ kind }) => kind)).toEqual(["product", "map", "map"]);
});
