import { checkGrads, checkpoint, grad, jit, lax, nn, np, parseIR, spec, trace, vmap } from "tracefuse";
import { expect, test } from "vitest";
import { programOf } from "../../compiler/pipeline.ts";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

const points = [0.3, -1.2, 2];
const twice = checkpoint((x) => x.sin().sin());
const slope = (x) => Math.cos(Math.sin(x)) * Math.cos(x);
const slopes = { data: points.map(slope) };

test.each(modes)("a checkpoint has the gradient of its function: %s", async (_, prepare) => {
  await expectTensor(prepare(grad((x) => twice(x).sum()))(np.array(points)), slopes, CLOSE);
});

test("it nests with vmap, jit and itself", async () => {
  const x = np.array(points);
  await expectTensor(vmap(grad(twice))(x), slopes, CLOSE);
  await expectTensor(grad((v) => vmap(jit(checkpoint(twice)))(v).sum())(x), slopes, CLOSE);
});

test("it takes trees, static values and closures, in both modes and to second order", () => {
  const f = (a, x) => {
    const block = checkpoint(({ v }, axis) => ({ y: nn.gelu(v.mul(a)).sum(axis), top: np.argmax(v), name: "block" }));
    const { y, name } = block({ v: x }, 0);
    expect(name).toBe("block");
    return y.exp();
  };
  checkGrads(f, [np.array(0.7), np.array(points)]);
});

test("the memory plan of a deep network shrinks", () => {
  const bytes = (wrap) => {
    const block = wrap((h, weights) => weights.reduce((x, w) => x.matmul(w).tanh(), h));
    const loss = (blocks, x) => blocks.reduce((h, weights) => block(h, weights), x).sum();
    const blocks = Array(6).fill(Array(6).fill(spec("float32", [16, 16])));
    const { slots } = programOf(trace(grad(loss), [blocks, spec("float32", [1024, 16])]), {});
    return slots.reduce((sum, size) => sum + size, 0);
  };
  expect(bytes(checkpoint)).toBeLessThan(bytes((f) => f) / 2);
});

const iterate = (wrap) => (x) => {
  const step = wrap((h) => [h.sin().exp().cos().tanh(), null]);
  return lax.scan(step, x, null, { length: 50 })[0].sum();
};

test("a scan stacks nothing but the state of a checkpointed body", () => {
  const stacks = (wrap) =>
    trace(grad(iterate(wrap)), [spec("float32", [7])])
      .operations.flatMap((op) => op.results)
      .filter(({ type }) => String(type.shape) === "50,7").length;
  expect(stacks(checkpoint)).toBe(1);
  expect(stacks((f) => f)).toBeGreaterThan(2);
});

test.each(modes)("loops and checkpoints hold each other: %s", async (_, prepare) => {
  const loop = checkpoint((x) => lax.scan((h) => [twice(h), null], x, null, { length: 2 })[0].sum());
  const data = points.map((x) => slope(x) * slope(Math.sin(Math.sin(x))));
  await expectTensor(prepare(grad(loop))(np.array(points)), { data }, CLOSE);
});

test("its gradient prints and parses, with symbolic sizes", () => {
  const text = String(
    trace(
      grad((x) => twice(x).sum()),
      [spec("float32", ["n"])],
    ),
  );
  expect(text).toContain("recomputes = true");
  expect(String(parseIR(text))).toBe(text);
});

test("it needs a function", () => {
  expectFailure(() => checkpoint(3), "invalid-argument", "checkpoint needs a function");
});
