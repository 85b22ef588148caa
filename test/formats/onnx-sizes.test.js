import { compile, grad, jit, np, spec, trace } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { afterEach, describe, expect, test, vi } from "vitest";
import { BOOL, graph, ints, modelBytes, node, port } from "../support/onnx-graphs.js";

const load = (main) => loadOnnx(modelBytes(main));
const specsOf = (model) => [
  Object.fromEntries(model.inputs.map(({ name, dtype, shape }) => [name, spec(dtype, shape)])),
];

/** `jit(model.call)`, and how often it has compiled. */
function counting(model) {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  return { call: jit(model.call, { debug: { logCompiles: true } }), compilations: () => warn.mock.calls.length };
}

async function artefactOf(model) {
  const { files } = await compile(model.call, specsOf(model), { name: "model", inline: true });
  const module = await import(`data:text/javascript;base64,${Buffer.from(files["model.js"]).toString("base64")}`);
  return module.loadSync();
}

afterEach(() => vi.restoreAllMocks());

const join = (output) => node("Concat", "past,x", output, { axis: 0 });

describe("jit(model.call)", () => {
  test("compiles twice for a cache that grows", () => {
    const { call, compilations } = counting(load(graph([port("past", ["p"]), port("x", ["n"])], [join("y")], "y")));
    let past = call({ past: np.zeros([0]), x: np.array([1, 2]) }).y;
    for (const token of [3, 4, 5, 6]) past = call({ past, x: Float32Array.of(token) }).y;
    expect(past.toArray()).toEqual([1, 2, 3, 4, 5, 6]);
    expect(compilations()).toBe(2);
  });

  test("takes different sizes for axes that the file names alike", () => {
    const { call, compilations } = counting(load(graph([port("past", ["n"]), port("x", ["n"])], [join("y")], "y")));
    for (const length of [2, 3, 4, 5]) {
      expect(call({ past: np.ones([length]), x: np.ones([1]) }).y.shape).toEqual([length + 1]);
    }
    expect(compilations()).toBe(2);
  });

  test("compiles for each shape if the model needs fixed sizes", () => {
    const nodes = [node("SplitToSequence", "x", "items"), node("SequenceLength", "items", "y")];
    const call = jit(load(graph([port("x", ["n"])], nodes, "y")).call);
    expect([2, 3, 4].map((n) => Number(call({ x: np.ones([n]) }).y.item()))).toEqual([2, 3, 4]);
  });

  test("names the input that is wrong after the sizes have changed", () => {
    const call = jit(load(graph([port("x", ["n", 2])], [node("Neg", "x", "y")], "y")).call);
    for (const n of [1, 2]) call({ x: np.ones([n, 2]) });
    expect(() => call({ x: np.ones([3, 5]) })).toThrow(/"x" must have the shape \[n, 2\], but it has \[3, 5\]/);
  });
});

describe("an If whose branches differ in shape", () => {
  const branches = { then_branch: graph("", [join("r")], "r"), else_branch: graph("", [node("Neg", "x", "r")], "r") };
  const ports = [port("past", ["p"]), port("x", ["n"]), port("cached", [1], BOOL)];
  const merged = load(graph(ports, [node("If", "cached", "y", branches)], "y"));
  const past = Float32Array.of(1, 2);
  const x = Float32Array.of(3);

  test("follows a bool input under jit, with specs, and in a nested jit", () => {
    const inner = jit(merged.call);
    for (const call of [inner, jit(merged.call, { specs: specsOf(merged) }), jit((inputs) => inner(inputs))]) {
      const results = [true, false, true].map((cached) => call({ past, x, cached: np.array([cached]) }).y.toArray());
      expect(results).toEqual([[1, 2, 3], [-3], [1, 2, 3]]);
    }
  });

  test("follows it in an artefact, whose prepared call refuses the other value", async () => {
    const { call } = await artefactOf(merged);
    const results = [1, 0].map((cached) => [...call({ past, x, cached: Uint8Array.of(cached) }).y.data]);
    expect(results).toEqual([[1, 2, 3], [-3]]);

    expect(() => call.prepare({ p: 2, n: 1 })).toThrow(/given.cached/);
    const { inputs, outputs, run } = call.prepare({ p: 2, n: 1, "given.cached": 1 });
    inputs["given.past"].set(past);
    expect(run).toThrow(/prepared for a condition that is true/);
    inputs["given.cached"][0] = 1;
    run();
    expect([...outputs.y]).toEqual([1, 2, 0]);
  });

  test("binds the shape where one graph must serve both branches", async () => {
    expect(String(trace(merged.call, specsOf(merged)))).toContain("bind_size");
    const computed = load(graph(ports, [node("Not", "cached", "c"), node("If", "c", "y", branches)], "y"));
    const { call } = await artefactOf(computed);
    const results = [0, 1].map((cached) => [...call({ past, x, cached: Uint8Array.of(cached) }).y.data]);
    expect(results).toEqual([[1, 2, 3], [-3]]);
  });
});

describe("a Loop of a symbolic count that appends to a sequence", () => {
  /** The list of x, 2x, 4x and so on, with one trip for each element of x, and then `reader`. */
  function doubling(reader, start = node("SequenceConstruct", "x", "start")) {
    const body = graph("i,c,v,s", [node("Add", "v,v", "w"), node("SequenceInsert", "s,w", "t")], "c,w,t");
    const nodes = [start, node("Size", "x", "n"), node("Loop", "n,,x,start", "last,list", { body }), reader];
    const model = load(graph([port("x", [1, "n"])], nodes, "y", [ints("back", [], [-2]), ints("far", [], [3])]));
    return jit(model.call, { specs: specsOf(model) });
  }
  const x = np.array([[1, 3]]);
  const concat = (attributes) => node("ConcatFromSequence", "list", "y", attributes);

  test.each([
    [concat({ axis: 0 }), [3, 2], [1, 3, 2, 6, 4, 12]],
    [concat({ axis: -1 }), [1, 6], [1, 3, 2, 6, 4, 12]],
    [concat({ axis: -1, new_axis: 1 }), [1, 2, 3], [1, 2, 4, 3, 6, 12]],
    [node("SequenceAt", "list,back", "y"), [1, 2], [2, 6]],
    [node("SequenceLength", "list", "y"), [], [3]],
  ])("is read by $0.opType", (reader, shape, values) => {
    const { y } = doubling(reader)({ x });
    expect(y.shape).toEqual(shape);
    expect(Array.from(y.data(), Number)).toEqual(values);
  });

  test("has a gradient", () => {
    const call = doubling(concat({ axis: 0 }), node("SequenceEmpty", "", "start"));
    expect(grad((x) => call({ x }).y.sum())(x).toArray()).toEqual([[6, 6]]);
  });

  test("refuses a position outside it, and an op that needs its length", () => {
    expect(() => doubling(node("SequenceAt", "list,far", "y"))({ x })).toThrow(/outside its sequence/);
    expect(() => doubling(node("SequenceErase", "list", "y"))({ x })).toThrow(/SequenceErase.*must be a number/);
  });
});

describe("a subgraph that does not fit and does not run", () => {
  const x = np.array([[1, 2, 3]]);
  const resultOf = (model) => jit(model.call, { specs: specsOf(model) })({ x }).y.toArray();

  test("may be the body of a loop whose symbolic count is negative", () => {
    const squeezing = [node("Squeeze", "x,axis", "s"), node("Add", "state,s", "next"), node("Identity", "go", "on")];
    const body = graph("i,go,state", squeezing, "on,next");
    const nodes = [node("Size", "x", "size"), node("Neg", "size", "count"), node("Loop", "count,,x", "y", { body })];
    const model = load(graph([port("x", [1, "n"])], nodes, "y", [ints("axis", [1], [5])]));
    expect(resultOf(model)).toEqual([[1, 2, 3]]);
  });

  test("may be a branch with a Gemm of vectors", () => {
    const gemm = graph("", [node("Squeeze", "x,axis", "v"), node("Gemm", "v,x", "r")], "r");
    const branches = { then_branch: gemm, else_branch: graph("", [node("Neg", "x", "r")], "r") };
    const nodes = [node("ReduceSum", "x", "sum"), node("IsNaN", "sum", "odd"), node("If", "odd", "y", branches)];
    const model = load(graph([port("x", [1, "n"])], nodes, "y", [ints("axis", [1], [0])]));
    expect(resultOf(model)).toEqual([[-1, -2, -3]]);
  });
});
