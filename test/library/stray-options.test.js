import { createTracingEngine, grad, jit, jvp, lax, nn, np, optim, special, tree } from "tracefuse";
import { expect, test } from "vitest";
import * as laxModule from "../../library/lax/index.ts";
import * as nnModule from "../../library/nn/index.ts";
import * as npModule from "../../library/np/index.ts";
import * as optimModule from "../../library/optim/index.ts";
import { expectFailure } from "../support/errors.js";

const x = np.array([0, 1]);

test("no function ignores options after its last parameter", () => {
  for (const namespace of [np, np.fft, nn, lax, special]) {
    for (const f of Object.values(namespace).filter((member) => typeof member === "function")) {
      // The operands of these are trees, and so may be any object.
      if (f === lax.cond || f === lax.switch) continue;
      // These take any number of tensors, so their options are in the right place.
      const words =
        f === np.einsum || f === np.meshgrid ? /has no option "out"/ : /no options as argument 13|by position/;
      expectFailure(() => f(...Array(12).fill(x), { out: x }), "invalid-option", words);
    }
  }
});

test("an object reaches every function that has a rest parameter for it", () => {
  const pairs = [
    [np, npModule],
    [nn, nnModule],
    [lax, laxModule],
    [optim, optimModule],
  ];
  const variadic = pairs.flatMap(([namespace, module]) =>
    Object.keys(module)
      .filter((name) => typeof module[name] === "function" && /^[^)]*\.\.\./.test(module[name]))
      .map((name) => namespace[name]),
  );
  expect(variadic).toEqual(expect.arrayContaining([np.sum, lax.cond]));
  for (const f of variadic.filter((f) => f !== np.broadcastArrays && f !== np.broadcastShapes)) {
    expect(() => f(...Array(f.length).fill(x), { out: x }), f.name).toThrow(/^(?!.*takes no options)/s);
  }
});

test("a branch takes objects as operands", () => {
  const add = (p, q) => p.a.add(q.b);
  const sub = (p, q) => p.a.sub(q.b);
  expect(lax.cond(true, add, sub, { a: x }, { b: 2 }).toArray()).toEqual([2, 3]);
  expect(lax.switch(1, [add, sub], { a: x }, { b: 2 }).toArray()).toEqual([-2, -1]);
});

test.each([
  () => optim.clip(1, { perLeaf: true }),
  () => np.exp(x, { dtype: "int32" }),
  () => np.outer(x, x, { out: x }),
  () => nn.relu(x, { inplace: true }),
  () => lax.stopGradient({ x }, { deep: true }),
  () => np.sum(x, { axis: 0 }, { keepdims: true }),
  () => np.clip(x, 0, 1, { out: x }),
  () => x.exp({ a: 1 }),
  () => x.ravel({ axis: 0 }),
  () => x.add(x, { out: x }),
  () => x.astype("int32", { copy: true }),
  () => x.clip(0, 1, { out: x }),
  () => x.sum({ axis: 0 }, { keepdims: true }),
  () => jvp(np.exp, [x], [x], { hasAux: true }),
  () => grad(np.sum, { hasAux: "no" }),
])("%s throws", (call) => {
  expectFailure(call, "invalid-option");
});

test("functions still serve as callbacks, and keep their names", () => {
  expect([x, x].map(np.negative)[1].toArray()).toEqual([-0, -1]);
  expect([x, x, x].reduce(np.add).toArray()).toEqual([0, 3]);
  expect(np.sum(x, 0, { keepdims: true }).toArray()).toEqual([1]);
  expect(np.arange(1, 6, 2, { dtype: "uint8" }).toArray()).toEqual([1, 3, 5]);
  expect(jit(np.square)(x, {}).toArray()).toEqual([0, 1]);
  expect(np.exp.name).toBe("exp");
});

test("tensors in a JavaScript array are pointed to np.stack", () => {
  expectFailure(() => np.sum([x, x]), "invalid-argument", /np.stack/);
  expectFailure(() => x.add([[0, 1], x]), "invalid-argument", /np.stack/);
});

test("a tracing engine is named by a string", () => {
  expectFailure(() => createTracingEngine(Symbol(), "f"), "invalid-argument", /symbol/);
});

test("tree functions refuse what is not a structure or a predicate", () => {
  for (const structure of [undefined, x, "a", [0, 0], [1], { a: undefined }]) {
    expectFailure(() => tree.unflatten(structure, [1]), "invalid-argument", /structure from tree.flatten/);
  }
  expectFailure(() => tree.leaves([1], { isLeaf: true }), "invalid-argument", /isLeaf/);
});
