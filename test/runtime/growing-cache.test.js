import { readFileSync } from "node:fs";
import { join } from "node:path";
import { checkNumerics, compile, nn, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { buildArtefact } from "../../compiler/artefact/index.ts";
import { loadFiles } from "../support/artefacts.js";
import { callCli, useFolders } from "../support/cli.js";
import { hasGpu } from "../support/gpu.js";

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
