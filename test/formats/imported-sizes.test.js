import { compile, grad, jit, lax, np, parseIR, spec, trace, vmap } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { expectFailure } from "../support/errors.js";
import { hasGpu } from "../support/gpu.js";
import { BOOL, FLOAT, floats, graph, INT64, ints, modelBytes, node, port, truth } from "../support/onnx-graphs.js";

const modelOf = (inputs, nodes, constants = []) => loadOnnx(modelBytes(graph(inputs, nodes, "y", constants)));
const specsOf = ({ inputs }) => [
  Object.fromEntries(inputs.map(({ name, dtype, shape }) => [name, spec(dtype, shape)])),
];
const vector = (name, ...values) => ints(name, [values.length], values);
const counting = (...shape) =>
  np
    .arange(shape.reduce((a, b) => a * b, 1))
    .astype("float32")
    .add(1)
    .reshape(shape);
const plain = ({ shape, data }) => ({ shape, values: Array.from(data, Number) });

const underJit = (target) => (model) => {
  const call = jit(model.call, { specs: specsOf(model), target });
  return async (inputs) => {
    const { y } = call(inputs);
    return plain({ shape: y.shape, data: await y.read() });
  };
};

const asArtefact = (target) => async (model) => {
  const { call } = await loadFiles(await compile(model.call, specsOf(model), { target }));
  const bare = (inputs) => Object.entries(inputs).map(([name, x]) => [name, { shape: x.shape, data: x.data() }]);
  return async (inputs) => plain((await call(Object.fromEntries(bare(inputs)))).y);
};

const WAYS = [
  ["jit", underJit("wasm")],
  ["an artefact", asArtefact("wasm")],
  ...(hasGpu
    ? [
        ["jit on WebGPU", underJit("webgpu")],
        ["an artefact on WebGPU", asArtefact("webgpu")],
      ]
    : []),
];

const sum = modelOf([port("a", ["n"]), port("b", ["m"])], [node("Add", "a,b", "y")]);

describe.each(WAYS)("with symbolic sizes, %s", (_, prepare) => {
  test("broadcasts a size that is 1 at the call, and refuses sizes that differ", async () => {
    const run = await prepare(sum);
    expect(await run({ a: counting(1), b: counting(3) })).toEqual({ shape: [3], values: [2, 3, 4] });
    expect(await run({ a: counting(2), b: counting(2) })).toEqual({ shape: [2], values: [2, 4] });
    expect(await run({ a: counting(2), b: counting(1) })).toEqual({ shape: [2], values: [2, 3] });
    expect(await run({ a: counting(1), b: counting(0) })).toEqual({ shape: [0], values: [] });
    await expect(run({ a: counting(2), b: counting(3) })).rejects.toMatchObject({
      code: "shape-mismatch",
      message: expect.stringContaining("n == m"),
    });
  });

  test("expands x[:1] to the length of x", async () => {
    const nodes = [
      node("Slice", "x,zero,one", "first"),
      node("Shape", "x", "shape"),
      node("Expand", "first,shape", "y"),
    ];
    const run = await prepare(modelOf([port("x", ["t", 2])], nodes, [vector("zero", 0), vector("one", 1)]));
    expect(await run({ x: counting(3, 2) })).toEqual({ shape: [3, 2], values: [1, 2, 1, 2, 1, 2] });
    expect(await run({ x: counting(0, 2) })).toEqual({ shape: [0, 2], values: [] });
  });

  test("broadcasts the batch of a MatMul", async () => {
    const run = await prepare(modelOf([port("a", ["n", 1, 2]), port("b", ["m", 2, 1])], [node("MatMul", "a,b", "y")]));
    expect(await run({ a: counting(1, 1, 2), b: counting(2, 2, 1) })).toEqual({ shape: [2, 1, 1], values: [5, 11] });
  });

  test("copies a size where a Reshape computes a 0", async () => {
    const nodes = [
      node("Shape", "z", "n"),
      node("Concat", "n,rest", "shape", { axis: 0 }),
      node("Reshape", "x,shape", "y"),
    ];
    const run = await prepare(modelOf([port("x", [2, 3]), port("z", ["n"])], nodes, [vector("rest", -1)]));
    expect((await run({ x: counting(2, 3), z: counting(3) })).shape).toEqual([3, 2]);
    expect((await run({ x: counting(2, 3), z: counting(0) })).shape).toEqual([2, 3]);
  });

  test("squeezes the axes that are 1 at the call", async () => {
    const run = await prepare(modelOf([port("x", ["n", "m"])], [node("Squeeze", "x", "y")]));
    for (const [given, shape] of [
      [
        [2, 3],
        [2, 3],
      ],
      [[1, 3], [3]],
      [[2, 1], [2]],
      [[1, 1], []],
    ]) {
      expect((await run({ x: counting(...given) })).shape).toEqual(shape);
    }
  });

  const third = graph("", [node("Gather", "x,two", "t")], "t");

  test("takes the branch that a size picks, whatever the other needs and gives", async () => {
    const branches = { then_branch: third, else_branch: graph("", [node("Neg", "x", "e")], "e") };
    const nodes = [node("Size", "x", "n"), node("Greater", "n,two", "long"), node("If", "long", "y", branches)];
    const run = await prepare(modelOf([port("x", ["n"])], nodes, [ints("two", [], [2])]));
    expect(await run({ x: counting(4) })).toEqual({ shape: [], values: [3] });
    expect(await run({ x: counting(2) })).toEqual({ shape: [2], values: [-1, -2] });
  });

  test("lets a branch that data picks constrain sizes only when it is taken", async () => {
    const branches = {
      then_branch: third,
      else_branch: graph("", [node("ReduceSum", "x", "e", { keepdims: 0 })], "e"),
    };
    const run = await prepare(
      modelOf([port("x", ["n"]), port("c", [], BOOL)], [node("If", "c", "y", branches)], [ints("two", [], [2])]),
    );
    expect((await run({ x: counting(4), c: np.array(true) })).values).toEqual([3]);
    expect((await run({ x: counting(2), c: np.array(false) })).values).toEqual([3]);
    await expect(run({ x: counting(2), c: np.array(true) })).rejects.toMatchObject({ code: "check-failed" });
  });

  test("lets a loop that makes no trip constrain nothing", async () => {
    const body = graph("i,go,s", [node("Gather", "x,two", "t"), node("Add", "s,t", "next")], "go,next");
    const nodes = [node("Size", "z", "trips"), node("Loop", "trips,yes,start", "y", { body })];
    const constants = [ints("two", [], [2]), truth("yes", true), floats("start", [], [10])];
    const run = await prepare(modelOf([port("x", ["n"]), port("z", ["m"])], nodes, constants));
    expect((await run({ x: counting(3), z: counting(2) })).values).toEqual([16]);
    expect((await run({ x: counting(1), z: counting(0) })).values).toEqual([10]);
  });

  test.each([
    ["a root", [node("Sqrt", "f", "g")], (n) => Math.sqrt(n)],
    ["a product with 0.7", [node("Mul", "f,scale", "g")], (n) => Math.fround(n * Math.fround(0.7))],
    [
      "a quotient of sizes",
      [node("Sqrt", "f", "r"), node("Div", "f,r", "g")],
      (n) => Math.fround(n / Math.fround(Math.sqrt(n))),
    ],
  ])("takes a size from %s", async (_, steps, formula) => {
    const nodes = [
      node("Shape", "x", "n"),
      node("Cast", "n", "f", { to: FLOAT }),
      ...steps,
      node("Cast", "g", "end", { to: INT64 }),
      node("Slice", "x,zero,end", "y"),
    ];
    const run = await prepare(modelOf([port("x", ["n"])], nodes, [floats("scale", [], [0.7]), vector("zero", 0)]));
    for (const n of [1, 2, 9, 10, 24, 90, 170]) {
      const length = Math.trunc(formula(n));
      expect(await run({ x: counting(n) })).toEqual({
        shape: [length],
        values: Array.from({ length }, (_, i) => i + 1),
      });
    }
  });
});

test("the usual sizes get a graph that stretches nothing, and jit compiles twice at most", () => {
  expect(String(trace(sum.call, specsOf(sum)))).not.toContain("gather");
  let traces = 0;
  const call = jit(
    (inputs) => {
      traces++;
      return sum.call(inputs);
    },
    { specs: specsOf(sum) },
  );
  for (const n of [2, 3, 4]) call({ a: counting(n), b: counting(n) });
  expect(traces).toBe(1);
  call({ a: counting(1), b: counting(2) });
  const afterFirstBroadcast = traces;
  for (const n of [3, 4]) call({ a: counting(n), b: counting(1) });
  expect(traces).toBe(afterFirstBroadcast);
});

test("a size broadcasts through grad, vmap and an inner jit", async () => {
  const inner = jit(sum.call, { specs: specsOf(sum) });
  const n = spec("float32", ["p"]);
  const m = spec("float32", ["q"]);
  const slope = grad((a, b) => inner({ a, b }).y.square().sum());
  // The sum of (1 + b)² over b = 1, 2, 3 has the slope 2 (2 + 3 + 4).
  expect(jit(slope, { specs: [n, m] })(counting(1), counting(3)).toArray()).toEqual([18]);
  const [method] = Object.values(await loadFiles(await compile(slope, [n, m])));
  expect([...method(Float32Array.of(1), Float32Array.of(1, 2, 3)).data]).toEqual([18]);
  const rows = jit(
    vmap((a, b) => sum.call({ a, b }).y),
    { specs: [spec("float32", [2, "p"]), spec("float32", [2, "q"])] },
  );
  expect(rows(counting(2, 1), counting(2, 2)).toArray()).toEqual([
    [2, 3],
    [5, 6],
  ]);
});

test("a Resize to the size that the input turns out to have keeps an infinite pixel to itself", async () => {
  const linear = { mode: { type: 3, s: new TextEncoder().encode("linear") } };
  const model = modelOf([port("x", ["n"])], [node("Resize", "x,,,size", "y", linear)], [vector("size", 3)]);
  const { values } = await underJit("wasm")(model)({ x: np.array([1, Infinity, 3]) });
  expect(values).toEqual([1, Infinity, 3]);
});

test("a size in floats survives IR text", () => {
  const nodes = [
    node("Shape", "x", "n"),
    node("Cast", "n", "f", { to: FLOAT }),
    node("Sqrt", "f", "g"),
    node("Cast", "g", "side", { to: INT64 }),
    node("ConstantOfShape", "side", "y"),
  ];
  const model = modelOf([port("x", ["n"])], nodes);
  const text = String(trace(model.call, specsOf(model)));
  expect(text).toContain("f32[int(fround(sqrt(n)))]");
  expect(String(parseIR(text))).toBe(text);
});

test("in the library, a named size that is declared to be 1 stays so through the passes", () => {
  const repeatFirst = (x, y) => np.broadcastTo(np.broadcastTo(x, [1]), y.shape);
  const specs = [spec("float32", ["n"]), spec("float32", ["m"])];
  expect(jit(repeatFirst, { specs })(counting(1), counting(3)).toArray()).toEqual([1, 1, 1]);
});

test("np.broadcastShapes makes the agreement of named sizes a condition", () => {
  const filled = (x, y) => lax.iota("int32", np.broadcastShapes(x.shape, y.shape)[0]);
  const call = jit(filled, { specs: [spec("float32", ["n"]), spec("float32", ["m"])] });
  expectFailure(() => call(counting(1), counting(3)), "shape-mismatch", "n == m");
});
