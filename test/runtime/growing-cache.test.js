import { readFileSync } from "node:fs";
import { join } from "node:path";
import { checkNumerics, compile, nn, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { buildArtefact } from "../../compiler/artefact/index.ts";
import { loadFiles } from "../support/artefacts.js";
import { callCli, useFolders } from "../support/cli.js";
import { hasGpu } from "../support/gpu.js";
import { graph, modelBytes, node, port } from "../support/onnx-graphs.js";

const f32 = (...shape) => spec("float32", shape);
const failure = (code, text = "") => expect.objectContaining({ code, message: expect.stringContaining(text) });
const folderWith = useFolders();

/** Attention of two heads over all keys so far, which are also the values. The cache grows along its middle axis. */
function attend(keys, x) {
  const all = np.concatenate([keys, checkNumerics(x, "x")], { axis: 1 });
  return { keys: all, y: nn.softmax(x.matmul(all.transpose(0, 2, 1))).matmul(all) };
}
const ATTEND = [f32(2, "past", 4), f32(2, "n", 4)];
const OPTIONS = { carry: { keys: "keys" }, grow: "past" };
const tokens = (n, seed) => Float32Array.from({ length: 8 * n }, (_, i) => Math.sin(seed + 3 * i));

describe.each(hasGpu ? ["wasm", "webgpu"] : ["wasm"])("a cache that grows, on %s,", (target) => {
  const load = async (f, args, options) => loadFiles(await compile(f, args, { target, ...options }));

  test("gives what passing it from call to call gives, through a failure, a rewind and a reset", async () => {
    const model = await load(attend, ATTEND, OPTIONS);
    const token = model.attend.prepare({ capacity: 7, n: 1 });
    const prompt = model.attend.prepare({ capacity: 7, n: 3 }, { state: token.state });
    expect(Object.keys(token.inputs)).toEqual(["keys", "x"]);
    let keys = np.zeros([2, 0, 4]);
    async function step(call, seed) {
      const n = call.inputs.x.length / 8;
      call.inputs.x.set(tokens(n, seed));
      await call.run();
      const wanted = attend(keys, np.array(tokens(n, seed), { shape: [2, n, 4] }));
      keys = wanted.keys;
      expect([...call.outputs.y]).toEqual([...wanted.y.data()].map((y) => expect.closeTo(y, 4)));
      expect(token.state.length).toBe(keys.shape[1]);
    }
    await step(prompt, 1);
    await step(token, 2);
    token.inputs.x.fill(Number.NaN);
    await expect((async () => token.run())()).rejects.toEqual(failure("check-failed"));
    await step(prompt, 3);
    await expect(step(token, 4)).rejects.toEqual(failure("limit-exceeded", "8 long, but its capacity is 7"));

    token.state.length = 2;
    keys = keys.get(":", ":2");
    await step(token, 5);
    prompt.reset();
    keys = np.zeros([2, 0, 4]);
    await step(token, 6);
  });

  test("may be rewritten whole, read by another function, and followed by a mask", async () => {
    const push = (stack, x) => ({ stack: np.concatenate([x, stack.mul(2)]) });
    const weigh = (stack, mask) => np.concatenate([stack, np.ones([1])]).mul(mask);
    const graphs = [trace(push, [f32("past"), f32(1)]), trace(weigh, [f32("past"), f32("total")])];
    const options = { target, carry: { stack: "stack" }, grow: ["past", "total"] };
    const functions = graphs.map((graph) => ({ graph }));
    const model = await loadFiles({ files: buildArtefact("stack", functions, options) });
    const pushing = model.push.prepare({ capacity: 4 });
    const weighing = model.weigh.prepare({ capacity: 4, total: 1 }, { state: pushing.state });
    pushing.inputs.x[0] = 1;
    await Promise.all([pushing.run(), pushing.run(), pushing.run()]);
    weighing.inputs.mask.set([1, 10, 100, 1000, 7]);
    await weighing.run();
    expect([...weighing.outputs.output.subarray(0, 4)]).toEqual([1, 20, 400, 1000]);
  });

  /** `push` appends a number to a list, and `total` only reads that. */
  async function listCalls() {
    const push = (list, x) => ({ list: np.concatenate([list, x.add(np.zeros([1], { dtype: "int32" }))]) });
    const total = (list, scale) => checkNumerics(scale.mul(list.sum().astype("float32")), "total");
    const list = spec("int32", ["past"]);
    const graphs = [trace(push, [list, spec("int32", [])]), trace(total, [list, f32()])];
    const functions = graphs.map((graph) => ({ graph }));
    const options = { target, carry: { list: "list" }, grow: "past" };
    const model = await loadFiles({ files: buildArtefact("list", functions, options) });
    const pushing = model.push.prepare({ capacity: 4 });
    return { pushing, totalling: model.total.prepare({ capacity: 4 }, { state: pushing.state }) };
  }
  const attempt = async (call) => call.run();

  test("keeps what was appended behind a failed run that only reads it", async () => {
    const { pushing, totalling } = await listCalls();
    pushing.inputs.x[0] = 5;
    totalling.inputs.scale[0] = Number.NaN;
    const runs = await Promise.allSettled([pushing, totalling, pushing].map(attempt));
    expect(runs.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
    expect(pushing.state.length).toBe(2);
  });

  test.runIf(target === "webgpu")("leaves no gap for a run that is refused before it is queued", async () => {
    const { pushing } = await listCalls();
    pushing.inputs.x[0] = 5;
    await pushing.run();
    pushing.inputs.list[0] = 9;
    const runs = await Promise.allSettled([pushing, pushing].map(attempt));
    expect(runs.map(({ status }) => status)).toEqual(["rejected", "fulfilled"]);
    await pushing.readState();
    expect([pushing.state.length, ...pushing.inputs.list]).toEqual([2, 5, 5, 0, 0]);
  });
});

test("an append is made in place, and such a method can only be prepared", async () => {
  const model = await loadFiles(await compile(attend, ATTEND, OPTIONS));
  const { inputs, outputs, state, run } = model.attend.prepare({ capacity: 100, n: 1 });
  expect(outputs.keys).toBe(inputs.keys);
  expect(() => model.attend(new Float32Array(8), new Float32Array(8))).toThrow(failure("unsupported", "prepare"));
  expect(() => model.attend.prepare({ n: 1 })).toThrow("{capacity, n}");
  expect(() => model.attend.prepare({ capacity: 1, n: 2 })).toThrow(failure("limit-exceeded"));
  state.length = -1;
  expect(run).toThrow(failure("invalid-argument", "state.length"));
});

test("a cache is shared with a function that has state named length", async () => {
  const push = (list, x) => ({ list: np.concatenate([list, x]) });
  const measure = (list, length) => ({ length: length.add(list.sum()) });
  const graphs = [trace(push, [f32("past"), f32(1)]), trace(measure, [f32("past"), f32()])];
  const functions = graphs.map((traced) => ({ graph: traced }));
  const options = { carry: { list: "list", length: "length" }, grow: "past" };
  const model = await loadFiles({ files: buildArtefact("list", functions, options) });
  const pushing = model.push.prepare({ capacity: 4 });
  const measuring = model.measure.prepare({ capacity: 4 }, { state: pushing.state });
  pushing.inputs.x[0] = 3;
  for (const call of [pushing, measuring, pushing, measuring]) call.run();
  expect(measuring.inputs.length[0]).toBe(9);
});

test.each([
  [(a, b) => ({ a: np.concatenate([a, a]), b }), {}, "shape-mismatch", "appends past and 0"],
  [(a, b) => ({ a, b }), { grow: "future" }, "invalid-option", '"future"'],
  [(a, b) => ({ a, b }), { grow: ["past", "future"] }, "invalid-option", '"future"'],
  [(a, b) => ({ a, b }), { grow: 1 }, "invalid-option", "named size"],
])("a wrong growth is refused: %#", async (f, options, code, text) => {
  const compiling = compile(f, [f32("past"), f32("past")], { carry: { a: "a", b: "b" }, grow: "past", ...options });
  await expect(compiling).rejects.toEqual(failure(code, text));
});

test("the command line takes --grow, and declares the sizes that prepare needs", async () => {
  const folder = folderWith({ "f.ir": String(trace((keys, x) => np.concatenate([keys, x]), [f32("past"), f32("n")])) });
  expect(await callCli(folder, "compile f.ir --out out --carry output=keys --grow past")).toMatchObject({ status: 0 });
  expect(readFileSync(join(folder, "out/f.d.ts"), "utf8")).toContain("prepare(sizes: { capacity: number; n: number }");
});

test("the past of an ONNX model grows, though its present has a size of another name", async () => {
  const inputs = [port("past_key_values.0.key", ["batch", "past_sequence_length", 2]), port("x", ["batch", "n", 2])];
  const outputs = [port("present.0.key", ["batch", "total_sequence_length", 2]), port("sum", ["batch", 1, 2])];
  const nodes = [
    node("Concat", "past_key_values.0.key,x", "present.0.key", { axis: 1 }),
    node("ReduceSum", "present.0.key", "sum", { axes: [1] }),
  ];
  const folder = folderWith({ "lm.onnx": modelBytes(graph(inputs, nodes, outputs), { opset: 11 }) });
  const command = "compile lm.onnx --out out --inline --carry present=past_key_values --grow past_sequence_length";
  expect(await callCli(folder, command)).toMatchObject({ status: 0 });
  const [method] = Object.values(
    await loadFiles({ files: { "lm.js": readFileSync(join(folder, "out/lm.js"), "utf8") } }),
  );
  const call = method.prepare({ batch: 2, capacity: 5, n: 1 });
  call.inputs.x.set([1, 2, 3, 4]);
  for (let i = 0; i < 3; i++) call.run();
  expect([...call.outputs.sum]).toEqual([3, 6, 9, 12]);
});
