import {
  checkpoint,
  customVjp,
  GradientTape,
  grad,
  jit,
  lax,
  namedScope,
  nn,
  np,
  registerGradient,
  spec,
  trace,
  vmap,
} from "tracefuse";

import { expect, test } from "vitest";
import { isFollowed } from "../../library/core/tape-recording.ts";
import { expectFailure } from "../support/errors.js";
import { hasGpu } from "../support/gpu.js";
import { modes } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

const expectValues = (tensor, data) => expectTensor(tensor, { data }, CLOSE);
const fresh = () => np.array([1, 2, 3]);
const taped = (f) => (x) => {
  const tape = new GradientTape();
  return tape.gradient(f(tape.watch(x)), x);
};

test.each(modes)("a tape differentiates what it saw: %s", async (_, prepare) => {
  await expectValues(
    prepare(taped((x) => x.mul(x).add(x.exp())))(fresh()),
    [1, 2, 3].map((x) => 2 * x + Math.exp(x)),
  );
});

test("eager values can be read while it records", () => {
  const tape = new GradientTape();
  const x = tape.watch(np.array(3));
  const y = x.mul(x);
  expect(y.item()).toBe(9);
  expect(tape.gradient(y, x).item()).toBe(6);
  expectFailure(() => tape.gradient(y, x), "invalid-argument", "persistent");
});

test("sources are trees, with null where the target does not depend on them", async () => {
  const tape = new GradientTape();
  const p = tape.watch({ a: fresh(), stopped: fresh(), unused: fresh(), count: np.arange(3) });
  const unwatched = fresh();
  const middle = jit((a) => a.mul(2))(p.a, p.unused);
  const y = middle.mul(lax.stopGradient(p.stopped)).add(p.count).add(unwatched);
  const { a, middle: inner, ...rest } = tape.gradient(y, { ...p, middle, unwatched }, np.array([1, 10, 100]));
  await expectValues(a, [2, 40, 600]);
  await expectValues(inner, [1, 20, 300]);
  expect(rest).toEqual({ stopped: null, unused: null, count: null, unwatched: null });
});

test("tapes nest with each other and with transformations", async () => {
  const cube = (x) => x.mul(x).mul(x);
  const jitted = jit(cube);
  for (const f of [
    taped(taped(cube)),
    taped(taped(jitted)),
    jit(taped(taped(cube))),
    taped(vmap(grad(cube))),
    vmap(grad(taped(cube))),
  ]) {
    await expectValues(f(fresh()), [6, 12, 18]);
  }
  expect(jit(taped(cube))(2).item()).toBe(12);
});

test("a persistent tape gives several gradients, of its own gradients too", () => {
  const tape = new GradientTape({ persistent: true });
  const x = tape.watch(np.array(2));
  const slope = tape.gradient(x.exp(), x);
  expect(tape.gradient(slope.mul(x), x).item()).toBeCloseTo(3 * Math.exp(2), 4);
  tape.dispose();
  expect(isFollowed(x)).toBe(false);
});

test("record bounds the recording", () => {
  const tape = new GradientTape({ persistent: true });
  const x = np.array(3);
  const y = tape.record(() => tape.watch(x).square());
  expect(tape.gradient(y, x).item()).toBe(6);
  expect(tape.gradient(x.square(), x)).toBeNull();
  tape.dispose();
});

test("it follows a tensor that a loop or an already compiled function closes over", () => {
  const w = np.array(2);
  const loop = (h) => lax.scan((v) => [v.mul(w), null], h, null, { length: 3 })[0];
  const jitted = jit(loop);
  expect(jitted(np.array(1)).item()).toBe(8);
  for (const f of [loop, jitted, jit(jitted), checkpoint(loop)]) expect(taped(() => f(np.array(1)))(w).item()).toBe(12);
  expect(jitted(np.array(1)).item()).toBe(8);
});

test("it uses the rules of composites, and custom and registered ones", async () => {
  const signs = np.array([-1, 0, 2]);
  await expectValues(taped(nn.relu)(signs), [0, 0, 1]);
  const flip = customVjp((x) => x, { fwd: (x) => [x, null], bwd: (_, g) => [g.neg()] });
  await expectValues(taped((x) => flip(x).add(x.mul(3)))(signs), [2, 2, 2]);
  registerGradient("relu", (_, __, [g]) => [g.mul(5)]);
  try {
    for (const f of [nn.relu, jit(nn.relu)]) await expectValues(taped(f)(signs), [5, 5, 5]);
  } finally {
    registerGradient("relu", null);
  }
});

test("a name reaches the traced op, which is not repeated", () => {
  const text = String(
    trace(
      taped((x) => namedScope("layer", () => x.exp())),
      [spec("float32", ["n"])],
    ),
  );
  expect(text).toContain('name("layer/exp")');
  expect(text.match(/= exp /g)).toHaveLength(1);
});

test("no zeros are made for an unused result", () => {
  const both = (x) => [x.exp(), np.broadcastTo(x, [5, 3])];
  const graph = trace(
    taped((x) => lax.cond(x.sum().greater(0), both, both, x)[0]),
    [spec("float32", [3])],
  );
  expect(graph.operations.filter((op) => op.kind === "broadcast" && op.attributes.shape.length === 2)).toEqual([]);
});

test("abandoned tapes do not pile up, and do not stop tracing", () => {
  const x = fresh();
  const tapes = Array.from({ length: 100 }, () => new GradientTape());
  for (const tape of tapes) tape.watch(x);
  expect(trace(() => x.sin(), []).parameters).toEqual([]);
  const y = x.sum();
  expectFailure(() => tapes[0].gradient(y, x), "limit-exceeded", "abandoned");
  expect(tapes[99].gradient(y, x).toArray()).toEqual([1, 1, 1]);
  expect(isFollowed(fresh().sin())).toBe(false);
});

test("bad input is refused", () => {
  const tape = new GradientTape();
  const x = tape.watch(fresh());
  expectFailure(() => tape.watch(3), "invalid-argument", "np.array");
  expectFailure(() => tape.gradient(x, x, np.ones([2])), "shape-mismatch", "outputGradients");
  expectFailure(() => new GradientTape({ persist: true }), "invalid-option", "persistent");
});

test("a long recording is differentiated in order", () => {
  const repeated = (x) => Array.from({ length: 1000 }).reduce((y) => y.neg(), x);
  expect(taped(repeated)(np.array(2)).item()).toBe(1);
});

test.each([
  ["np.array", (x) => np.array(x)],
  ["np.array with a shape", (x) => np.array(x, { shape: [2, 1] })],
  ["np.array of a list", (x) => np.array([x])],
  ...(hasGpu ? [["the GPU and back", (x) => x.to("webgpu").toCpu()]] : []),
])("a tape follows a copy through %s", async (_, copy) => {
  const tape = new GradientTape();
  const w = tape.watch(np.array([1, 2]));
  const total = (await copy(w.square())).sum().add(w.sum());
  expect(Array.from(await tape.gradient(total, w).read())).toEqual([3, 5]);
});
