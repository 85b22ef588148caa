import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as tracefuse from "tracefuse";
import { beforeAll, describe, expect, test } from "vitest";
import { WRITERS } from "../../cli/files/writers.ts";
import { DTYPE_NAMES } from "../../compiler/ir/dtype.ts";
import { allOperations } from "../../compiler/ir/operations.ts";
import { kindsWhere, PRIMITIVES } from "../../compiler/ops/index.ts";
import { interpret } from "../../compiler/ops/interpreter.ts";
import { prepareForExport } from "../../compiler/passes/pipeline.ts";
import { CLASSES, HIDDEN, logits, PIXELS } from "../../examples/mnist/network.ts";
import { RULES, refusalOf } from "../../formats/export/stablehlo/rules/index.ts";
import { writeStableHlo } from "../../formats/export/stablehlo/write.ts";
import { callCli, useFolders } from "../support/cli.js";
import { primitivesIn } from "../support/primitive-cases.js";
import { sample, tensorFrom } from "../support/tensors.js";
import { runInXla, XLA_PYTHON } from "../support/xla.js";

const { checkpoint, grad, jit, lax, linalg, namedScope, nn, np, optim, random, spec, trace, tree, valueAndGrad } =
  tracefuse;

const textOf = (graph, sharding) => Buffer.from(writeStableHlo(graph, sharding)).toString();
const exported = (graph, sharding) => textOf(prepareForExport(graph, WRITERS.stablehlo.unsupported, {}), sharding);
const plain = (x) => ({ dtype: x.dtype, shape: x.shape, data: x.data() });
const floats = (shape, seed, scale = 1) => tensorFrom(sample(shape, seed)).mul(scale);

test("every primitive has a rule or a refusal, but for those that are spelled out first", () => {
  expect([...Object.keys(RULES), ...kindsWhere(refusalOf), "attention", "dequantize"].sort()).toEqual(
    [...PRIMITIVES.keys()].sort(),
  );
});

test("a barrier holds what a checkpoint recomputes apart from the forward pass", () => {
  const f = (x) => x.sin().sin().sum();
  const barriers = (g) => exported(trace(valueAndGrad(g), [spec("float32", [3])])).match(/optimization_barrier/g);
  expect([barriers(f), barriers(checkpoint(f))]).toEqual([null, ["optimization_barrier"]]);
});

describe("export --to stablehlo", () => {
  const folderWith = useFolders();
  const total = (batch, w) => batch.x.matmul(w).sum();
  const graph = trace(total, [{ x: spec("float32", ["n", 3]) }, spec("float32", [3, 2])]);
  const run = async (flags) => {
    const folder = folderWith({ "f.ir": String(graph) });
    const outcome = await callCli(folder, `export f.ir --out f.mlir ${flags}`);
    return { ...outcome, text: outcome.status === 0 && readFileSync(join(folder, "f.mlir"), "utf8") };
  };

  test("writes the sharding of a tree of inputs, and replicates the rest", async () => {
    const { text } = await run("--to stablehlo --dim n=8 --shard batch=0 --devices 4");
    expect(text).toContain("mhlo.num_partitions = 4");
    expect(text).toContain('tensor<8x3xf32> {mhlo.sharding = "{devices=[4,1]<=[4]}"} loc("batch.x")');
    expect(text).toContain('tensor<3x2xf32> {mhlo.sharding = "{replicated}"} loc("w")');
  });

  test.each([
    ["--to stablehlo", 1, "Pass --dim n=SIZE"],
    ["--to stablehlo --dim n=8 --shard y=0 --devices 2", 1, "The inputs are: batch.x, w"],
    ["--to stablehlo --dim n=8 --shard w=2 --devices 2", 1, "Axes count from 0"],
    ["--to stablehlo --dim n=7 --shard batch.x=0 --devices 2", 1, "evenly over 2 devices"],
    ["--to stablehlo --dim n=8 --shard w=0", 2, "--devices"],
    ["--to stablehlo --dim n=8 --devices 2", 2, "--shard"],
    ["--to stablehlo --dim n=8 --shard w=-1 --devices 2", 2, "--shard"],
    ["--to stablehlo --dim n=8 --shard w=0 --devices 0", 2, "--devices"],
    ["--to onnx --dim n=8 --shard w=1 --devices 2", 2, "only with --to stablehlo"],
  ])("refuses %s", async (flags, status, message) => {
    expect(await run(flags)).toMatchObject({ status, stderr: expect.stringContaining(message) });
  });
});

const TOLERANCES = { float16: 2e-3, bfloat16: 2e-2, float32: 1e-5, complex64: 1e-5, float64: 1e-12 };

/** Where `got` is not `wanted`. Integers, NaN and infinities must match exactly. */
const differences = (got, wanted, labels = []) =>
  wanted.flatMap(({ dtype, shape, data }, i) => {
    const label = labels[i] ?? `result ${i}`;
    if (`${got[i].dtype} ${got[i].shape}` !== `${dtype} ${shape}`)
      return `${label} is ${got[i].dtype}[${got[i].shape}]`;
    const agrees = (x, y) =>
      Object.is(x, y) || (Number.isFinite(x) && Math.abs(x - y) <= TOLERANCES[dtype] * Math.max(Math.abs(x), 0.1));
    const at = data.findIndex((value, j) => !agrees(value, got[i].data[j]));
    return at < 0 ? [] : `${label} has ${got[i].data[at]} at ${at}, not ${data[at]}`;
  });

function primitivesCase(dtype) {
  const { graph, inputs, labels } = primitivesIn(dtype);
  const check = ({ outputs }) => expect(differences(outputs, interpret(graph, inputs), labels)).toEqual([]);
  return { graph, text: textOf(graph), inputs, check };
}

function functionCase(f, args, sharding) {
  const graph = trace(f, args);
  const check = ({ outputs, communicates }) => {
    expect(differences(outputs, tree.leaves(jit(f)(...args)).map(plain))).toEqual([]);
    expect(communicates).toBe(Boolean(sharding));
  };
  return { graph, text: exported(graph, sharding), inputs: tree.leaves(args).map(plain), check };
}

function trainingCase(sharding) {
  const optimizer = optim.sgd(optim.linearSchedule(0.15, 0, 100), { momentum: 0.9 });
  const loss = (parameters, pixels, labels) =>
    nn.logSoftmax(logits(parameters, pixels)).mul(nn.oneHot(labels, CLASSES)).sum().div(-8);
  const step = (parameters, state, pixels, labels) => {
    const [value, gradients] = valueAndGrad(loss)(parameters, pixels, labels);
    const [updates, next] = optimizer.update(gradients, state);
    return { parameters: optim.applyUpdates(parameters, updates), state: next, loss: value };
  };
  const shapes = { w1: [PIXELS, HIDDEN], b1: [HIDDEN], w2: [HIDDEN, CLASSES], b2: [CLASSES] };
  const parameters = Object.fromEntries(
    Object.entries(shapes).map(([name, shape], i) => [name, floats(shape, i, 0.1)]),
  );
  const batch = [floats([8, PIXELS], 9), np.array(Int32Array.of(3, 1, 4, 1, 5, 9, 2, 6))];
  const job = functionCase(step, [parameters, optimizer.init(parameters), ...batch], sharding);
  if (!sharding) return job;
  const inputs = job.inputs.map((x, i) => (i < job.inputs.length - batch.length ? x : { ...x, axis: 0 }));
  return { ...job, inputs, devices: sharding.devices };
}

function recurrence(w, xs) {
  const cell = (w, h, x) => h.matmul(w).add(x).tanh();
  const run = (weights, reverse) =>
    lax.scan((h, x) => [checkpoint(cell)(weights, h, x), h.sum()], np.ones([3]), xs, { reverse });
  return [run(w, false), run(w, true), grad((weights) => run(weights, false)[1].sum())(w)];
}

function branches(x, indices) {
  const choose = (i) => lax.switch(i, [(v) => v.neg(), (v) => v.mul(2), (v) => v.add(1)], x);
  const double = (v) => v.mul(2);
  return [[...indices].map(choose), lax.whileLoop((v) => v.abs().sum().less(50), double, x)];
}

const draws = (key) => [
  random.bits(key, { shape: [5] }),
  random.normal(key, { shape: [5] }),
  random.permutation(key, 9),
];

function oddNames() {
  const name = 'a"} \\ \n é\u0000 // %0';
  const f = (p) => ({ [name]: namedScope(name, () => p[name].add(floats([2000], 3))) });
  return functionCase(Object.defineProperty(f, "name", { value: name }), [{ [name]: floats([1], 1) }]);
}

function asTraced() {
  const f = (a, b) => nn.softmax(linalg.solve(a, lax.stopGradient(b)));
  const job = functionCase(f, [floats([3, 3], 4).add(np.eye(3).mul(3)), floats([3], 5)]);
  return { ...job, text: textOf(job.graph) };
}

/** XLA hands long rows to other kernels than short ones. */
function longRows() {
  const f = (x) => [
    x.max(1),
    x.min(1),
    x.max(0),
    np.maximum(x, 1),
    np.minimum(x, 2).sum(1),
    np.maximum(3, x).matmul(np.ones([5000, 8])),
    np.argmax(x, { axis: 1 }),
    lax.cummax(x, { axis: 1 }),
    np.argsort(x),
  ];
  return functionCase(f, [floats([4, 5000], 6, 50).floor().at(1, 777).set(NaN).at(2, 0).set(NaN)]);
}

const CASES = [
  ["the MNIST training step", () => trainingCase()],
  [
    "that step with its batch on two devices",
    () => trainingCase({ devices: 2, axes: new Map(["pixels", "labels"].map((name) => [name, 0])) }),
  ],
  ["a scan both ways, and its gradient", () => functionCase(recurrence, [floats([3, 3], 1), floats([5, 3], 2)])],
  ["a scan of nothing", () => functionCase(recurrence, [floats([3, 3], 1), np.zeros([0, 3])])],
  [
    "branches out of range, and a while",
    () => functionCase(branches, [floats([3], 1), np.array(Int32Array.of(-4, 1, 7))]),
  ],
  ["a print, which is left out", () => functionCase((x) => tracefuse.debug.print("x", x).neg(), [floats([3], 1)])],
  ["long rows with ties and NaN", longRows],
  ["random draws", () => functionCase(draws, [random.key(7)])],
  ["a solve as it was traced, before any pass", asTraced],
  ["a large constant, and names that look like code", oddNames],
  ...DTYPE_NAMES.map((dtype) => [`every primitive in ${dtype}`, () => primitivesCase(dtype)]),
];

if (!XLA_PYTHON) console.warn("Skipping the tests in XLA: set TRACEFUSE_XLA_PYTHON to a Python that has jax.");

describe.skipIf(!XLA_PYTHON)("XLA gives tracefuse's results for", () => {
  let jobs, outcomes;
  beforeAll(async () => {
    jobs = CASES.map(([, make]) => make());
    outcomes = await runInXla(jobs.map(({ text, inputs, devices = 1 }) => ({ text, inputs, devices })));
  }, 600_000);

  test.each(CASES.map(([name], i) => [name, i]))("%s", (_, i) => {
    expect(outcomes[i].error).toBeUndefined();
    jobs[i].check(outcomes[i]);
  });

  test("cases that between them hold every op that computes", () => {
    const met = new Set(jobs.flatMap(({ graph }) => allOperations(graph).map(({ kind }) => kind)));
    expect(Object.keys(RULES).filter((kind) => !met.has(kind))).toEqual(["custom_linear", "print_gradient"]);
  });
});
