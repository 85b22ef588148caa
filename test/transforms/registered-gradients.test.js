import {
  checkpoint,
  customJvp,
  GradientTape,
  grad,
  jit,
  jvp,
  lax,
  nn,
  np,
  registerGradient,
  spec,
  vmap,
} from "tracefuse";
import { describe, expect, onTestFinished, test } from "vitest";

const xs = np.arange(24, { dtype: "float32" }).reshape(2, 3, 1, 4).div(24);
const keys = xs.get(0);

/** Registers a rule whose cotangents are the size of the operand, which shows whether it saw one example. */
function registerSize(name) {
  registerGradient(name, (inputs) => inputs.map((x) => (x.dtype === "float32" ? np.fullLike(x, x.size) : null)));
  onTestFinished(() => registerGradient(name, null));
}

const total = (f) => (x) => f(x).sum();
const BATCHED_GRADIENTS = Object.entries({
  "vmap(grad)": (f) => vmap(grad(total(f))),
  "grad(vmap)": (f) => grad(total(vmap(f))),
  "jit(grad(jit(vmap)))": (f) => jit(grad(total(jit(vmap(f), { specs: [spec("float32", ["n", 3, 1, 4])] })))),
  "grad(vmap(vmap))": (f) => grad((x) => vmap(vmap(f))(x.get(null)).sum()),
  "grad(vmap(checkpoint))": (f) => grad(total(vmap(checkpoint(f)))),
  "grad(vmap(map))": (f) => grad(total(vmap((x) => lax.map(f, x.get(null))))),
  "grad(vmap(cond))": (f) => grad(total(vmap((x) => lax.cond(x.sum().greater(2), f, f, x)))),
  "grad(map)": (f) => grad((x) => lax.map(f, x, { batchSize: 2 }).sum()),
  "tape(vmap)": (f) => (x) => {
    const tape = new GradientTape();
    return tape.gradient(vmap(f)(tape.watch(x)), x);
  },
});

describe.each([
  ["dot_product_attention", (x) => nn.dotProductAttention(x, keys, keys)],
  ["layer_norm", (x) => nn.layerNorm(x, { scale: lax.stopGradient(x) })],
  ["softmax", (x) => nn.softmax(x)],
  ["sinh", np.sinh],
  ["exp", np.exp],
  ["matmul", (x) => x.reshape(3, 4).matmul(np.ones([4, 2]))],
  ["dynamic_slice", (x) => lax.dynamicSliceInDim(x, x.argmin(), 1)],
])("the gradient registered for %s", (name, f) => {
  test.each(BATCHED_GRADIENTS)("sees one example in %s", (_, differentiate) => {
    registerSize(name);
    expect(Array.from(differentiate(f)(xs).data())).toEqual(Array(24).fill(12));
  });
});

test("forward mode keeps the built-in rule under vmap", () => {
  registerSize("pow");
  const [, slopes] = jvp(
    vmap((x) => x.pow(np.array(3))),
    [np.array([-1, 2])],
    [np.ones([2])],
  );
  expect(slopes.toArray()).toEqual([3, 12]);
});

test("a custom rule may apply such an op to its tangents", () => {
  registerSize("mul");
  const f = customJvp(
    (x) => x,
    ([x], [t]) => [x, t.mul(5)],
  );
  expect(grad(total(vmap(f)))(np.ones([2])).toArray()).toEqual([5, 5]);
});
