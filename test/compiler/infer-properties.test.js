import { checkNumerics, inferProperties, lax, namedScope, nn, np, parseIR, spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";

const f32 = (...shape) => spec("float32", shape);
const valuesOf = (list) => list.map(({ value }) => value?.toArray());

test("gives the types of each op under the name that the IR text has for it", () => {
  const f = (x) => namedScope("encoder", () => nn.relu(nn.relu(x).matmul(np.ones([3, 2])))).greater(0);
  const graph = trace(f, [f32("batch", 3)]);
  const properties = inferProperties(graph);
  for (const [, name] of String(graph).matchAll(/name\("(.*?)"\)/g)) expect(Object.keys(properties)).toContain(name);
  const summary = ({ dtype, shape }) => `${dtype}[${shape}]`;
  expect(properties["encoder/matmul"].inputs.map(summary)).toEqual(["float32[batch,3]", "float32[3,2]"]);
  expect(properties["encoder/relu_1"].outputs.map(summary)).toEqual(["float32[batch,2]"]);
  expect(properties.gt.outputs.map(summary)).toEqual(["bool[batch,2]"]);
  expect(properties.gt.outputs[0]).not.toHaveProperty("value");
});

test("follows constants through ops, composites and a check that would fail", () => {
  const f = (x) => x.mul(nn.relu(checkNumerics(np.array([-1, 2, Infinity]).add(0.5), "never run")));
  const { add, relu, max, mul } = inferProperties(trace(f, [f32(3)]));
  expect(valuesOf(add.inputs)).toEqual([[-1, 2, Infinity], 0.5]);
  for (const op of [relu, max]) expect(valuesOf(op.outputs)).toEqual([[0, 2.5, Infinity]]);
  expect(valuesOf([...mul.inputs, ...mul.outputs])).toEqual([undefined, [0, 2.5, Infinity], undefined]);
});

test("knows the constants of a loop but not its state, and does not run it", () => {
  const f = () => {
    const step = np.array(3).neg();
    return lax.whileLoop(
      (x) => x.less(1),
      (x) => x.add(step),
      np.array(0),
    );
  };
  const properties = inferProperties(trace(f, []));
  expect(valuesOf(properties.add.inputs)).toEqual([undefined, -3]);
  expect(valuesOf(properties.while.outputs)).toEqual([undefined]);
});

test("takes the result of the branch that a constant chooses", () => {
  const f = (x) =>
    [np.array(true), x.greater(0)].map((p) =>
      lax.cond(
        p,
        () => np.array(1),
        () => np.array(2),
      ),
    );
  const { cond, cond_1 } = inferProperties(trace(f, [f32()]));
  expect(valuesOf([...cond.outputs, ...cond_1.outputs])).toEqual([1, undefined]);
});

test("gives an empty constant, but none of a symbolic or an enormous shape", () => {
  const properties = inferProperties(
    parseIR(`tracefuse-ir 1
      func @f(%x: f32[n]) -> () {
        %0 = const [] : f32[0]
        %1 = arith.constant 1 : f32[n]
        %2 = const 1 : f32[100000, 100000]
        %3 = dim {size = n} : i32[]
        return
      }`),
  );
  expect(Object.values(properties).flatMap(({ outputs }) => valuesOf(outputs))).toEqual([
    [],
    undefined,
    undefined,
    undefined,
  ]);
});

test("needs a graph", () => {
  expectFailure(() => inferProperties((x) => x), "invalid-argument", "needs a graph");
});
