import { grad, jit, np, vmap } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { expect, test } from "vitest";
import { attribute, BOOL, floats, graph, INT64, ints, modelBytes, node, port, truth } from "../support/onnx-graphs.js";

const load = (main, options) => loadOnnx(modelBytes(main, options));
const compiled = (f) => jit(f, { target: "interpreter" });
const list = (x) => x.toArray();
const X = port("x", ["n"]);
const x = np.array([1, 2]);

/** Eagerly and traced. */
function expectOutputs(model, inputs, expected) {
  for (const call of [model.call, compiled(model.call)])
    expect(Object.values(call(inputs)).map(list)).toEqual(expected);
}

const choose = (yes, no) =>
  node("If", "c", "y", { then_branch: graph("", [yes], "r"), else_branch: graph("", [no], "r") });

test("an If reads outer values, and has a gradient", () => {
  const model = load(graph([X, port("c", [1], BOOL)], [choose(node("Mul", "x,x", "r"), node("Neg", "x", "r"))], "y"));
  expectOutputs(model, { x, c: np.array([true]) }, [[1, 4]]);
  expectOutputs(model, { x, c: np.array([false]) }, [[-1, -2]]);
  expect(list(compiled(grad((x, c) => model.call({ x, c }).y.sum()))(x, np.array([true])))).toEqual([2, 4]);
});

test("a concrete condition keeps one branch, so that the branches may differ in shape", () => {
  const model = load(graph([X, port("c", [], BOOL)], [choose(node("Size", "x", "r"), node("Neg", "x", "r"))], "y"));
  expect(list(compiled((x) => model.call({ x, c: false }).y)(x))).toEqual([-1, -2]);
  expect(() => compiled((x) => model.call({ x, c: x.sum().greater(0) }))(x)).toThrow(/node "y" \(If\).*--const/);
});

test("a branch that does not fit the shapes fails only when it is taken", () => {
  const nodes = [choose(node("Add", "x,w", "r"), node("Neg", "x", "r"))];
  const call = compiled(load(graph([X, port("c", [], BOOL)], nodes, "y", [floats("w", [3], [1, 2, 3])])).call);
  expect(list(call({ x, c: np.array(false) }).y)).toEqual([-1, -2]);
  expect(() => call({ x, c: np.array(true) })).toThrow(/took its then_branch/);
});

const times = node("Mul", "v,x", "w");

test("a Loop over a size is a scan with a gradient", () => {
  const body = graph("i,c,v", [times], "c,w,w");
  const nodes = [node("Size", "x", "n"), node("Loop", "n,yes,x", "y,all", { body })];
  const model = load(graph([X], nodes, "y,all", [truth("yes", true)]));
  expect(model.outputs.map(({ shape }) => shape)).toEqual([["n"], ["n", "n"]]);
  expectOutputs(model, { x }, [
    [1, 8],
    [
      [1, 4],
      [1, 8],
    ],
  ]);
  expect(model.call({ x: np.zeros([0]) }).all.shape).toEqual([0, 0]);
  expect(list(compiled(grad((x) => model.call({ x }).y.sum()))(x))).toEqual([3, 12]);
});

test("a Loop whose condition counts up to a bound is a scan too", () => {
  const steps = [times, node("Add", "k,one", "l"), node("Less", "l,bound", "d")];
  const loop = node("Loop", ",yes,one,x", "last,y,all", { body: graph("i,c,k,v", steps, "d,l,w,w") });
  const model = load(graph([X], [loop], "all", [truth("yes", true), ints("one", [], [1]), ints("bound", [], [3])]));
  expectOutputs(model, { x }, [
    [
      [1, 4],
      [1, 8],
    ],
  ]);
});

test("a Loop that data ends compiles, with its scan outputs", () => {
  const body = graph("i,c,v", [times, node("Less", "w,top", "d")], "d,w,w");
  const stored = [truth("yes", true), floats("top", [], [10]), ints("most", [], [5])];
  const until = (inputs, outputs) =>
    load(graph([port("x", [])], [node("Loop", inputs, outputs, { body })], outputs, stored));
  const two = np.array(2);
  expectOutputs(until(",yes,x", "y"), { x: two }, [16]);
  expectOutputs(until("most,yes,x", "y"), { x: np.array(-1) }, [1]);
  const slope = (model) => grad((x) => model.call({ x }).y);
  expect(list(compiled(slope(until("most,yes,x", "y")))(two))).toBe(32);
  expect(list(slope(until(",yes,x", "y"))(two))).toBe(32);
  expect(list(until(",yes,x", "y,all").call({ x: two }).all)).toEqual([4, 8, 16]);
  expect(list(jit(until(",yes,x", "y,all").call)({ x: two }).all)).toEqual([4, 8, 16]);
});

test("a Loop whose state grows, or is a sequence, is unrolled", () => {
  const grows = graph(
    "i,c,v,s",
    [node("Concat", "v,x", "w", { axis: 0 }), node("SequenceInsert", "s,v", "t")],
    "c,w,t",
  );
  const nodes = [
    node("SequenceEmpty", "", "none"),
    node("Loop", "two,,x,none", "y,items", { body: grows }),
    node("ConcatFromSequence", "items", "z", { axis: 0 }),
  ];
  const thrice = [1, 2, 1, 2, 1, 2];
  expectOutputs(load(graph([X], nodes, "y,z", [ints("two", [], [2])])), { x }, [thrice, thrice]);
});

const sums = graph("s,e", [node("Add", "s,e", "t")], "t,t");

test("Scan follows its axes and directions, and maps", () => {
  const scan = node("Scan", "s,x", "y,all", {
    body: sums,
    num_scan_inputs: 1,
    scan_input_axes: [-1],
    scan_input_directions: [1],
    scan_output_axes: [1],
  });
  const model = load(graph([port("s", [1]), port("x", [1, "n"])], [scan], "y,all"));
  expectOutputs(model, { s: np.array([0]), x: np.array([[1, 2, 4]]) }, [[7], [[4, 6, 7]]]);
  expect(list(vmap((x) => model.call({ s: [0], x }).y)(np.array([[[1, 2]], [[3, 4]]])))).toEqual([[3], [7]]);
});

test("Scan of opset 8 has a batch, and lengths", () => {
  const scan = node("Scan", "lengths,s,x", "y", { body: sums, num_scan_inputs: 1, directions: [1] });
  const model = load(graph([port("lengths", [2], INT64), port("s", [2]), port("x", [2, 3])], [scan], "y"), {
    opset: 8,
  });
  const inputs = {
    lengths: np.array([2, 3], { dtype: "int64" }),
    s: np.zeros([2]),
    x: np.array([
      [1, 2, 4],
      [1, 2, 4],
    ]),
  };
  expectOutputs(model, inputs, [[3, 7]]);
});

test("functions nest, and take attributes, defaults and optional inputs", () => {
  const define = (name, nodes, rest) => ({
    domain: "my",
    name,
    input: ["a", "low"],
    output: ["b"],
    node: nodes,
    ...rest,
  });
  const functions = [
    define(
      "Leaky",
      [node("Clip", "a,low", "t"), node("LeakyRelu", "t", "b", { alpha: { type: 1, refAttrName: "k" } })],
      {
        attributeProto: [attribute("k", { type: 1, f: 0.5 })],
      },
    ),
    define("Outer", [node("my:Leaky", "a,low", "b", { k: { type: 1, refAttrName: "slope" } })]),
    define("Again", [node("my:Again", "a", "b")]),
  ];
  const nodes = [node("my:Outer", "x", "y"), node("my:Outer", "x,floor", "z", { slope: { type: 1, f: 0.25 } })];
  const model = load(graph([X], nodes, "y,z", [floats("floor", [], [-4])]), { functions });
  expectOutputs(model, { x: np.array([-8]) }, [[-4], [-1]]);
  expect(() => load(graph([X], [node("my:Again", "x", "y")], "y"), { functions })).toThrow(/"Again" calls itself/);
});
