import { checkGrads, grad, jit, lax, np, optim, tree, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { callRecorded, recorded } from "../support/jax-fixtures.js";
import { modes } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

const start = () => ({ w: np.array([1, -2, 0.5]), b: np.array(0.25) });
const joined = ({ w, b }) => np.concatenate([w, b.reshape(1)]);

/** One step on the gradient `sin(params)`. */
const stepWith =
  (optimizer) =>
  ([params, state]) => {
    const [updates, next] = optimizer.update(tree.map(np.sin, params), state, params);
    return [optim.applyUpdates(params, updates), next];
  };

const descend = (optimizer, params) =>
  joined(lax.foriLoop(0, 4, (_, pair) => stepWith(optimizer)(pair), [params, optimizer.init(params)])[0]);

const titled = (cases) => cases.map((one) => [`${one.fn} ${JSON.stringify(one.options)}`, one]);

describe.each(modes.filter(([mode]) => mode !== "webgpu"))("as optax, %s", (_, prepare) => {
  test.each(titled(recorded.schedules))("%s", async (_, one) => {
    const schedule = prepare(callRecorded(optim, one));
    const values = np.stack([...np.arange(12)].map((count) => schedule(count)));
    await expectTensor(values, one.out, CLOSE);
    expect(schedule(5).item()).toBeCloseTo(one.out.data[5], 5);
  });

  test.each(titled(recorded.transformations))("%s", async (_, one) => {
    const optimizer = callRecorded(optim, one);
    const step = prepare(stepWith(optimizer));
    await expectTensor(joined(step(step(step(step([start(), optimizer.init(start())]))))[0]), one.out, CLOSE);
  });
});

test.each(modes)("the state passes through a loop, and the rate may be traced: %s", async (_, prepare) => {
  const { args, options, out } = recorded.transformations[0];
  await expectTensor(
    prepare((rate, params) => descend(optim.adam(rate, options), params))(args[0], start()),
    out,
    CLOSE,
  );
});

test("training can be batched and differentiated over its learning rate", async () => {
  const square = (x) => x.square().div(2);
  const after = (rate) => {
    const optimizer = optim.sgd(rate);
    const step = (_, x) => optim.applyUpdates(x, optimizer.update(grad(square)(x), optimizer.init(x))[0]);
    return lax.foriLoop(0, 3, step, np.array(1));
  };
  // Each step multiplies x by 1 - rate.
  await expectTensor(jit(vmap(grad(after)))(np.array([0.1, 0.5])), { data: [-3 * 0.81, -3 * 0.25] }, CLOSE);
  checkGrads((rate) => descend(optim.adam(rate), start()), [np.array(0.02)], { order: 1 });
});

test("states are plain trees", () => {
  const state = optim.adam(optim.constantSchedule(1)).init({ w: np.ones([2]), none: null });
  const zeros = { w: [0, 0], none: null };
  expect(tree.map((x) => x.toArray(), state)).toEqual([{ count: 0, mu: zeros, nu: zeros }, { count: 0 }]);
});

test("a mask may be a function of the parameters", () => {
  const decay = optim.addDecayedWeights({ weightDecay: 2, mask: (params) => tree.map((x) => x.ndim > 0, params) });
  expect(joined(decay.update(start(), null, start())[0]).toArray()).toEqual([3, -6, 1.5, 0.25]);
});

test("globalNorm covers the whole tree, and an empty one", () => {
  expect(optim.globalNorm({ a: np.array([3]), b: [np.array(4), np.zeros([0])] }).item()).toBe(5);
  expect(optim.globalNorm([]).item()).toBe(0);
});

const adam = optim.adamw(0.1);

test.each([
  [() => optim.adam({ learningRate: 0.1 }), "invalid-argument", /learning rate/],
  [() => optim.adam(0.1, { beta1: 0.9 }), "invalid-option", /b1/],
  [() => optim.chain(optim.clip(1), optim.adam), "invalid-argument", /Argument 2/],
  [() => adam.update(start(), adam.init(start())), "invalid-argument", /needs the parameters/],
  [() => adam.update(start(), start()), "tree-mismatch", /update\(gradients, state, params\)/],
  [() => adam.update({ w: start().w }, adam.init(start()), start()), "tree-mismatch", /keys/],
  [() => optim.applyUpdates(np.ones([3, 1]), np.ones([3])), "shape-mismatch", /\[3, 1\]/],
  [() => optim.sgd(() => undefined).update(np.ones([1]), [null, { count: 0 }]), "invalid-argument", /schedule/],
  [() => optim.warmupCosineDecaySchedule(0, 1, 10, 10), "invalid-argument", /decaySteps/],
])("%s throws", (call, code, message) => {
  expectFailure(call, code, message);
});
