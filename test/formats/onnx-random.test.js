import { compile, jit, np, spec } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { expect, test } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { callCli, useFolders } from "../support/cli.js";
import { expectFailure } from "../support/errors.js";
import { FLOAT16, float, floats, graph, ints, modelBytes, node, port } from "../support/onnx-graphs.js";

const makeFolder = useFolders();
const N = 20_000;
const load = (nodes, outputs = "y", constants = [], inputs = []) =>
  loadOnnx(modelBytes(graph(inputs, nodes, outputs, constants)));
const valuesOf = ({ y }) => [...y.data()];

test.each([
  ["RandomNormal", "", { shape: [N], mean: float(3), scale: float(2) }, 3, 2],
  ["RandomNormalLike", "p", {}, 0, 1],
  ["RandomUniform", "", { shape: [N], low: float(-1), high: float(5) }, 2, Math.sqrt(3)],
  ["RandomUniformLike", "p", {}, 0.5, Math.sqrt(1 / 12)],
  ["Bernoulli", "p", {}, 0.2, 0.4],
])("%s has the mean and the deviation of its distribution", (op, input, attributes, mean, deviation) => {
  const { call } = load([node(op, input, "y", attributes)], "y", [floats("p", [N], Array(N).fill(0.2))]);
  const { y } = call({ random_seed: 1 });
  const standardError = deviation / Math.sqrt(N);
  expect(Math.abs(y.mean().item() - mean)).toBeLessThan(4 * standardError);
  expect(Math.abs(y.std().item() - deviation)).toBeLessThan(4 * standardError);
});

test("Multinomial draws the classes of each row by the softmax of its logits", () => {
  const logits = floats("p", [2, 2], [1, 3, 9, 1].map(Math.log));
  const { y } = load([node("Multinomial", "p", "y", { sample_size: N })], "y", [logits]).call({ random_seed: 1 });
  expect([y.dtype, y.shape]).toEqual(["int32", [2, N]]);
  const shares = y.astype("float32").mean(1).data();
  expect(Math.abs(shares[0] - 0.75)).toBeLessThan(0.015);
  expect(Math.abs(shares[1] - 0.1)).toBeLessThan(0.015);
});

test("a draw like its input has that one's dtype and shape", () => {
  const { call } = load([node("RandomNormalLike", "x", "y")], "y", [], [port("x", ["n", 2], FLOAT16)]);
  const { y } = call({ x: np.ones([3, 2], { dtype: "float16" }) });
  expect([y.dtype, y.shape]).toEqual(["float16", [3, 2]]);
});

const uniform = (output, attributes) => node("RandomUniform", "", output, { shape: [8], ...attributes });

test("without a seed, calls differ, eagerly and under jit, and what would repeat its draws is refused", async () => {
  const { call } = load([uniform("y")]);
  for (const run of [call, jit(call)]) expect(valuesOf(run({}))).not.toEqual(valuesOf(run({})));
  expectFailure(() => jit(() => jit(call)({}))(), "unsupported", "random_seed");
  await expect(compile(() => call({}), [])).rejects.toThrow(/"y" \(RandomUniform\) has no seed/);
});

test("an artefact draws anew at each call and each run, unless it is given a seed", async () => {
  const { call } = load([node("RandomUniformLike", "x", "y")], "y", [], [port("x", ["n"])]);
  const specs = [{ x: spec("float32", ["n"]) }];
  const x = new Float32Array(8);
  const expected = valuesOf(call({ x, random_seed: 5 }));
  const jitted = jit(call, { specs });
  expect(valuesOf(jitted({ x }))).not.toEqual(valuesOf(jitted({ x })));

  const compiled = await compile(call, specs);
  expect(compiled.files["call.d.ts"]).toContain("random_seed?:");
  const artefact = await loadFiles(compiled);
  expect(artefact.call({ x }).y.data).not.toEqual(artefact.call({ x }).y.data);
  expect([...artefact.call({ x, random_seed: 5 }).y.data]).toEqual(expected);

  const prepared = artefact.call.prepare({ n: 8 });
  const draw = () => {
    prepared.run();
    return [...prepared.outputs.y];
  };
  expect(draw()).not.toEqual(draw());
  const seedName = Object.keys(prepared.inputs).find((name) => name.endsWith("random_seed"));
  prepared.inputs[seedName][0] = 5;
  expect(draw()).toEqual(expected);
  expect(draw()).not.toEqual(expected);
});

test("the command line runs and compiles a model that draws, with no seed given", async () => {
  const folder = makeFolder({ "noise.onnx": modelBytes(graph([], [uniform("y")], "y", [])) });
  const draw = async (flags = "") => (await callCli(folder, `run noise.onnx --json ${flags}`)).stdout;
  expect(await draw()).not.toEqual(await draw());
  expect(await draw("--input random_seed=3")).toEqual(await draw("--input random_seed=3"));
  expect((await callCli(folder, "compile noise.onnx --out dist")).status).toBe(0);
});

test.each([{}, { seed: float(0.5) }])("random_seed decides the draws of a node with %j", (attributes) => {
  const { call } = load([uniform("y", attributes)]);
  const compiled = jit(call);
  const seeded = (seed) => ({ random_seed: np.array(seed, { dtype: "int32" }) });
  expect(valuesOf(compiled(seeded(1)))).toEqual(valuesOf(call(seeded(1))));
  expect(valuesOf(compiled(seeded(2)))).not.toEqual(valuesOf(compiled(seeded(1))));
});

test("the attribute seed repeats a draw, and two nodes without one differ", () => {
  const seeded = (seed) => valuesOf(load([uniform("y", { seed: float(seed) })]).call({}));
  expect(seeded(0.25)).toEqual(seeded(0.25));
  expect(seeded(0.25)).not.toEqual(seeded(0.5));
  const { y, z } = load([uniform("y"), uniform("z")], "y,z").call({ random_seed: 1 });
  expect(y.data()).not.toEqual(z.data());
});

test("a draw in a loop is refused, as every trip would repeat it", () => {
  const body = graph("i,go", [uniform("r")], "go,r");
  expectFailure(() => load([node("Loop", "n,", "y", { body })], "y", [ints("n", [], [3])]), "unsupported", "Loop");
});
