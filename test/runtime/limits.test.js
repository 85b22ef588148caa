import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create, toBinary } from "@bufbuild/protobuf";
import { checkNumerics, compile, customJvp, grad, jit, lax, np, parseIR, spec, trace, tree } from "tracefuse";
import { loadTensorFlow } from "tracefuse/node";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { LIMITS } from "../../compiler/ir/limits.ts";
import { GraphDefSchema } from "../../formats/schemas/tensorflow/core/framework/graph_pb.ts";
import { loadFiles } from "../support/artefacts.js";
import { callCli } from "../support/cli.js";
import { expectFailure } from "../support/errors.js";
import { temporaryFolder } from "../support/folders.js";
import { graph, modelBytes, node, port } from "../support/onnx-graphs.js";
import { targets } from "../support/targets.js";

const nest = (depth, wrap, innermost) =>
  Array.from({ length: depth }).reduce((inner, _, i) => wrap(inner, i), innermost);
const refused = (action, message) => expectFailure(action, "limit-exceeded", message);
const one = np.array(1);
const specs = [spec("float32", ["n"]), spec("float32", ["m"])];
const long = new Float32Array(2 ** 16);
const short = Float32Array.of(1, 2);
const pairs = (x, y) => x.reshape([-1, 1]).add(y);

test("the page of limits states each of them", () => {
  const page = readFileSync(new URL("../../docs/reference/limits.md", import.meta.url), "utf8");
  const { tensorBytes, memoryBytes, size, ...counts } = LIMITS;
  const figures = [...Object.values(counts), ...Object.values(size)].map((limit) => limit.toLocaleString("en"));
  for (const figure of [...figures, `${(tensorBytes + 1) / 2 ** 30} GiB`, `${memoryBytes / 2 ** 30} GiB`])
    expect(page).toContain(` ${figure} `);
});

describe("memory", () => {
  /** It stores n × m floats, which for `long` is 2³⁴ bytes: 0 in 32 bits. */
  const stored = (x, y) => pairs(x, y).at(0, 0).add(10).sum();
  const needs = /needs 1718\d{7} bytes/;

  test("fixed sizes that need over 4 GiB are refused when compiled", async () => {
    expectFailure(() => jit(stored)(long, long), "out-of-memory", needs);
    await expect(compile(stored, [long, long])).rejects.toMatchObject({ code: "out-of-memory" });
    await expect(compile(stored, [long, long], { target: "webgpu" })).rejects.toThrow("17179869184 bytes on the GPU");
  });

  test("named sizes are refused at the call, and the next call works", async () => {
    const jitted = jit(stored, { specs });
    const { stored: method } = await loadFiles(await compile(stored, specs));
    const prepared = method.prepare({ n: 2, m: 2 });
    for (const f of [jitted, jitted, method, () => method.prepare({ n: 2 ** 16, m: 2 ** 16 })])
      expect(() => f(long, long)).toThrow(
        expect.objectContaining({ code: "out-of-memory", reason: expect.stringMatching(needs) }),
      );
    prepared.run();
    expect([jitted(short, short).item(), method(short, short).data[0], prepared.outputs.output[0]]).toEqual([
      22, 22, 10,
    ]);
  });

  test("the command line refuses what --dim asks for", async () => {
    const folder = temporaryFolder({ "m.ir": String(trace(stored, specs)) });
    for (const command of ["compile m.ir --out out", "bench m.ir"]) {
      const { status, stderr } = await callCli(folder, `${command} --dim n=65536 --dim m=65536`);
      expect([status, stderr]).toEqual([1, expect.stringMatching(needs)]);
    }
    expect((await callCli(folder, "bench m.ir --dim n=2000000000 --dim m=1")).stderr).toMatch(/\d{10} bytes/);
  });

  test("the interpreter refuses a value that it would have to store", () => {
    refused(() => jit((x, y) => pairs(x, y).sum(), { target: "interpreter" })(long, long), "17179869184 bytes");
  });

  test("constant folding leaves a slice of a huge broadcast alone", () => {
    const f = (x) =>
      x.add(
        np
          .broadcastTo(short, [2 ** 20, 2 ** 20, 2])
          .get(3, 5)
          .neg(),
      );
    expect(jit(f)(one).toArray()).toEqual([0, -1]);
  });
});

describe("counts", () => {
  const flat = (x, y) => pairs(x, y).reshape([-1]).max();
  const counting = /count to 4294967296 .*The limit is 2147483647/;

  test.each(targets.slice(1))("an axis beyond int32 is refused on %s, though it is never stored", async (target) => {
    refused(() => jit(flat, { target })(long, long), counting);
    const jitted = jit(flat, { target, specs });
    refused(() => jitted(long, long), counting);
    expect([...(await jitted(short, short).read())]).toEqual([4]);
    const model = await loadFiles(await compile(flat, specs, { target }));
    await expect(async () => model.flat(long, long)).rejects.toThrow(counting);
    expect([...(await model.flat(short, short)).data]).toEqual([4]);
  });

  test("so is a size that is used as a value, and an axis of an empty input", async () => {
    refused(() => jit((x, y) => x.div(x.size.mul(y.size)), { specs })(long, long), counting);
    const model = await loadFiles(await compile((x) => x.sum(), [spec("float32", ["n", "m"])]));
    expect(() => model.main({ data: new Float32Array(), shape: [2 ** 32, 0] })).toThrow(counting);
  });

  test("WebGPU refuses a sum of too many terms", async () => {
    const compiled = compile((x, y) => pairs(x, y).sum(), [long, long], { target: "webgpu" });
    await expect(compiled).rejects.toThrow(counting);
  });

  test("a mean counts past int32 where its sizes are named", () => {
    const mean = jit((x, y) => pairs(x, y).mean(), { specs });
    const ones = new Float32Array(2 ** 16).fill(1);
    expect(mean(ones, ones.subarray(2 ** 15)).item()).toBe(2);
  });

  test("a reshape finds its elements in a view of 2⁴² of them", () => {
    const huge = (x) => np.broadcastTo(x, [2 ** 20, 2 ** 20, 4]).reshape([2 ** 20, 2 ** 10, 2 ** 10, 2, 2]);
    const far = np.array([2 ** 20 - 1, 2 ** 19], { dtype: "int32" });
    expect(jit((x, at) => huge(x).get(at, 1000, 3, 1))(Float32Array.of(1, 2, 3, 4), far).toArray()).toEqual([
      [3, 4],
      [3, 4],
    ]);
  });

  test.each([
    ["padding that is cropped again", () => jit((x) => lax.pad(x, 0, [[2 ** 32, -(2 ** 32), 0]]))(short), "4294967298"],
    ["the trips of a scan", () => lax.scan((s) => [s.sin(), null], one, null, { length: 2 ** 32 }), "4294967296"],
    ["a Fourier transform", () => jit((x) => np.fft.rfft(x, { n: 2 ** 30 }).get(0))(short), "length 1073741824"],
    ["a triangle", () => np.triuIndices(1e5), "20000200000 bytes"],
    ["a split", () => np.arraySplit(short, 5e7), "50000000 tensors"],
    ["unstacking", () => np.unstack(np.zeros([5e6, 0])), "5000000 tensors"],
    ["uneven repeats", () => np.repeat(short, [1e13, 1e13]), "80000000000000 bytes"],
    ["an eager Fourier transform", () => np.fft.fft(short, { n: 2 ** 28 }), "np.fft.fft has the length 268435456"],
    ["nested arrays", () => np.array(nest(30, (inner) => [inner, inner], 1)), "2147483646 entries"],
    ["toArray", () => np.zeros([2 ** 40, 0]).toArray(), "1099511627776 entries"],
    ["a tree", () => tree.leaves(new Array(4e9)), "4000000000 nodes"],
    ["a shape", () => np.zeros(new Array(33).fill(1)), "32 axes, but np.zeros got 33"],
    ["a computed rank", () => nest(70, (x) => np.expandDims(x, 0), one), "axes"],
  ])("%s has a limit", (_, action, message) => refused(action, message));
});

describe("nesting", () => {
  const cyclic = [1];
  cyclic.push(cyclic, cyclic);
  const recursive = {
    plain: (x) => recursive.plain(x),
    grad: (x) => grad(recursive.grad)(x),
    cond: (x) => lax.cond(x.greater(0), recursive.cond, np.negative, x),
    custom: customJvp(
      (x) => recursive.custom(x),
      ([x], [t]) => [x, t],
    ),
  };
  const withSize = (size) => parseIR(`tracefuse-ir 1\nfunc @f(%x: f32[${size}]) -> () {\nreturn\n}`);

  test.each([
    ["a cyclic array", () => np.array(cyclic), "32 deep"],
    ["a cyclic argument", () => jit(() => one)(cyclic), "200 deep"],
    ["a cyclic result", () => jit(() => cyclic)(), "200 deep"],
    ["jit within jit", () => nest(600, (f) => jit(f), np.sin)(one), "501 deep. The limit is 500"],
    ["plain recursion under jit", () => jit(recursive.plain)(one), "call itself"],
    ["recursion through grad", () => recursive.grad(one), "call itself"],
    ["recursion through a branch", () => recursive.cond(one), "call itself"],
    ["recursion through a custom derivative", () => recursive.custom(one), "call itself"],
    ["a size of many factors", () => withSize(new Array(1e4).fill("n").join("*")), "257 factors"],
    [
      "a size that doubles",
      () => trace((x) => np.zeros([nest(40, (n) => n.floorDiv(n.add(1)), x.shape[0])]), [specs[0]]),
      "characters",
    ],
  ])("%s is refused", (_, action, message) => refused(action, message));

  test("the error for recursion has the user's line, and tracing works afterwards", () => {
    expect(refused(() => jit(recursive.plain)(one)).position.file).toMatch(/limits\.test\.js$/);
    expect(nest(100, (f) => jit(f), np.negative)(one).item()).toBe(-1);
  });
});

describe("models", () => {
  /** Each of `depth` functions calls the one before it `calls` times. */
  function onnxCalls(depth, calls) {
    const body = (op) => (calls === 1 ? [node(op, "a", "b")] : [node(op, "a", "t"), node(op, "t", "b")]);
    const define = (i) => ({
      name: `F${i}`,
      domain: "my",
      input: ["a"],
      output: ["b"],
      node: body(i > 0 ? `my:F${i - 1}` : "Neg"),
    });
    const functions = Array.from({ length: depth }, (_, i) => define(i));
    return loadOnnx(modelBytes(graph([port("x", [])], [node(`my:F${depth - 1}`, "x", "y")], "y"), { functions }));
  }

  const float = { value: { case: "type", value: 1 } };
  function loadGraphDef(nodes, functions = []) {
    const x = { name: "x", op: "Placeholder", attr: { dtype: float, shape: { value: { case: "shape", value: {} } } } };
    const file = join(temporaryFolder(), "graph.pb");
    writeFileSync(
      file,
      toBinary(GraphDefSchema, create(GraphDefSchema, { node: [x, ...nodes], library: { function: functions } })),
    );
    return loadTensorFlow(file);
  }

  function tensorFlowCalls(depth, calls) {
    const call = (op, name, input) => ({ name, op, input: [input] });
    const define = (i, op = i > 0 ? `F${i - 1}` : "Neg") => ({
      signature: { name: `F${i}`, inputArg: [{ name: "a", type: 1 }], outputArg: [{ name: "b", type: 1 }] },
      nodeDef: calls === 1 ? [call(op, "u", "a")] : [call(op, "t", "a"), call(op, "u", "t:b:0")],
      ret: { b: "u:b:0" },
    });
    return loadGraphDef(
      [call(`F${depth - 1}`, "y", "x")],
      Array.from({ length: depth }, (_, i) => define(i)),
    );
  }

  test.each([
    ["ONNX", onnxCalls],
    ["TensorFlow", tensorFlowCalls],
  ])("the functions of %s may nest deep, but not too deep, and may not multiply without bound", (_, model) => {
    expect(model(200, 1).call({ x: one }).y.item()).toBe(-1);
    refused(() => model(1000, 1), "201 deep or more. The limit is 200");
    refused(() => model(40, 2), `${2 ** 41 - 1} nodes`);
  });

  test("messages may not nest without bound", () => {
    const branches = (inner) => graph("", [node("If", "x", "y", { then_branch: inner })], "y");
    refused(() => loadOnnx(modelBytes(nest(80, branches, graph("", [], "x")))), "201 deep");
    const attr = nest(120, (inner) => ({ f: { value: { case: "func", value: { attr: inner } } } }), {});
    refused(() => loadGraphDef([{ name: "y", op: "Neg", input: ["x"], attr }]), "200 deep");
  });
});

test("in a very long trace a check and an error still have their line", () => {
  const afterMany = (last) => (x) => {
    for (let i = 0; i < LIMITS.locatedOperations; i++) x.neg();
    return last(x.exp());
  };
  const { operations } = trace(
    afterMany((x) => checkNumerics(x, "late")),
    [one],
  );
  const here = expect.stringContaining("limits.test.js");
  expect([0, -2, -1].map((i) => operations.at(i).location.position?.file)).toEqual([here, undefined, here]);
  const error = expectFailure(
    () =>
      trace(
        afterMany((x) => x.reshape([2])),
        [one],
      ),
    "shape-mismatch",
    "reshape",
  );
  expect(error.position.file).toEqual(here);
});
