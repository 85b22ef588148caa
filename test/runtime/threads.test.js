import { checkNumerics, compile, initThreads, jit, lax, nn, np, spec, trace } from "tracefuse";
import { beforeAll, expect, test } from "vitest";
import { WasmModule } from "../../compiler/codegen-wasm/binaryen/builder.ts";
import { stageText } from "../../compiler/stages.ts";
import { newSharedMemory } from "../../runtime/threads/memory.ts";
import { WorkerPool } from "../../runtime/threads/pool.ts";
import { ISOLATED, inChromium } from "../support/browser.js";
import { callCli, execute } from "../support/cli.js";
import { expectFailure } from "../support/errors.js";
import { temporaryFolder } from "../support/folders.js";
import { chromiumPath } from "../support/gpu.js";
import { sample, tensorFrom } from "../support/tensors.js";

const random = (shape, seed = 1) => tensorFrom(sample(shape, seed));
const bits = (tensor) => Buffer.from(tensor.data().buffer);
const isShared = (f, args, threads) => stageText(trace(f, args), "wat", { threads }).includes('"share"');

beforeAll(async () => expect(await initThreads(3)).toBe(3));

const [weights, mixing, taps, filters] = [
  [301, 523],
  [20, 3, 3, 3],
  [20, 1, 3, 3],
  [64, 64, 3, 3],
].map(random);
const layers = (x) => {
  const mixed = nn.relu(lax.conv(x, mixing, [1, 1], "SAME"));
  return lax.convGeneralDilated(mixed, taps, [1, 1], "SAME", { featureGroupCount: 20 });
};

test.each([
  ["the rows of a product", (x) => np.tanh(x.matmul(weights)), [203, 301], ["n", 301]],
  ["the columns of a product of few rows", (x) => x.matmul(weights), [5, 301], ["n", 301]],
  ["a batch of products", (x) => x.matmul(x.transpose(0, 2, 1)), [5, 71, 37], ["n", "m", 37]],
  ["convolutions", layers, [2, 3, 45, 51], ["n", 3, "h", "w"]],
  ["Winograd's tiles", (x) => lax.conv(x, filters, [1, 1], "SAME"), [2, 64, 29, 31], ["n", 64, "h", "w"]],
  ["a softmax", (x) => nn.softmax(x), [3, 67, 131], ["n", "m", 131]],
  ["one long loop", (x) => np.exp(x), [100_003], ["n"]],
  ["sums of columns", (x) => np.exp(x).sum(0), [999, 77], ["n", "m"]],
])("%s: the same bits on any number of threads", (_, f, shape, sizes) => {
  const x = random(shape);
  expect(isShared(f, [x], 2)).toBe(true);
  expect(bits(jit(f, { threads: 2 })(x)).equals(bits(jit(f)(x)))).toBe(true);
  const [one, three] = [1, 3].map((threads) => jit(f, { threads, specs: [spec("float32", sizes)] }));
  for (const count of [shape[0], 1, 0]) {
    const part = random([count, ...shape.slice(1)], 2);
    expect(bits(three(part)).equals(bits(one(part))), `with ${count}`).toBe(true);
  }
});

test("small kernels, sums and colliding updates stay on one thread", () => {
  const long = spec("float32", [1_000_000]);
  expect(isShared(np.exp, [spec("float32", [100])], 2)).toBe(false);
  expect(isShared(np.exp, [long], 1)).toBe(false);
  const histogram = (x, i) => x.at(i).add(1);
  expect(isShared(histogram, [spec("float32", [9]), spec("int32", [1_000_000])], 2)).toBe(false);
  const x = random([300_000]);
  expect(bits(jit((y) => y.sum(), { threads: 2 })(x))).toEqual(bits(jit((y) => y.sum())(x)));
});

test("tensors pass between functions with and without threads, and can be donated", () => {
  const double = jit((x) => x.mul(2), { threads: 2, donateArgnums: 0 });
  const increment = jit((x) => x.add(1));
  let x = np.zeros([200_000]);
  for (let i = 0; i < 4; i++) x = double(double(increment(x)));
  expect(new Set(x.data())).toEqual(new Set([340]));
});

test("a check and a timeout stop a call, and the next one works", () => {
  const x = np.ones([100_000]);
  const checked = jit((y) => checkNumerics(np.log(y), "the logarithm"), { threads: 2 });
  expectFailure(() => checked(x.at(99_999).set(-1)), "check-failed", "the logarithm");
  expect(new Set(checked(x).data())).toEqual(new Set([0]));
  const isSmall = (y) => y.max().less(5);
  const grow = jit((y) => lax.whileLoop(isSmall, (z) => np.exp(np.log(z)).mul(2), y), { threads: 2, timeout: 300 });
  expectFailure(() => grow(x.mul(0)), "timeout");
  expect(grow(x).min().item()).toBeCloseTo(8);
});

test("workers take pieces from the back while the caller is busy at the front", async () => {
  const w = new WasmModule({ shared: true });
  w.define("mark", 3, ([job, piece, thread]) => [
    w.access("i32.store8", w.op("i32.add", w.get(job), w.get(piece)), 0, w.get(thread)),
  ]);
  w.export("mark", "piece 7");
  const module = new WebAssembly.Module(w.binary());
  const memory = newSharedMemory();
  w.dispose();
  const marks = new Uint8Array(memory.buffer, 64, 4);
  const pool = new WorkerPool();
  await (await pool.grow(2, (name) => import(name))).started;
  const slow = (_, piece) => {
    for (const end = Date.now() + 10_000; !Atomics.load(marks, 1) && Date.now() < end; );
    marks[piece] = 9;
  };
  const { share } = pool.withWorkers(2, (_module, _memory, env) => ({ ...env, "piece 7": slow }))(module, memory);
  share(7, 64, 4);
  pool.shrink(1);
  expect([...marks.slice(1)]).toEqual([1, 1, 1]);
});

test("workers can fill the pages that the caller has just added to the memory", async () => {
  const page = 65_536;
  const w = new WasmModule({ shared: true });
  w.define("clear", 3, ([address]) => [w.zeroFill(w.get(address), w.i32(page))]);
  w.export("clear", "piece 0");
  const module = new WebAssembly.Module(w.binary());
  w.dispose();
  const pool = new WorkerPool();
  await (await pool.grow(2, (name) => import(name))).started;
  const link = (_module, memory, env) => ({ ...env, ...new WebAssembly.Instance(module, { env: { memory } }).exports });
  // It is a race, which a worker loses most often while it is taking up a new memory.
  for (let round = 0; round < 1000; round++) {
    const memory = newSharedMemory();
    const { share } = pool.withWorkers(2, link)(module, memory);
    for (let i = 0; i < 10; i++) {
      const address = memory.grow(1) * page;
      new Uint8Array(memory.buffer)[address] = 1;
      share(0, address, 32);
      expect(new Uint8Array(memory.buffer)[address]).toBe(0);
    }
    await new Promise(setImmediate);
  }
  pool.shrink(1);
});

test("bad counts, and threads that were not started, are refused", async () => {
  for (const threads of [0, 1.5, 65, "2"]) {
    expectFailure(() => jit(np.exp, { threads }), "invalid-option", "from 1 to 64");
    await expect(initThreads(threads)).rejects.toMatchObject({ code: "invalid-argument" });
  }
  expectFailure(() => jit(np.exp, { threads: 9 })(np.ones([2])), "invalid-option", "await initThreads(9)");
  const close = (x) => x;
  await expect(compile(close, [np.ones([2])], { threads: 2 })).rejects.toMatchObject({ code: "invalid-model" });
});

test("the command line takes --threads", async () => {
  const text = String(
    trace(function ramp() {
      return np.arange(4).mul(2);
    }, []),
  );
  const folder = temporaryFolder({ "ramp.ir": text });
  expect((await callCli(folder, "run ramp.ir --threads 2 --json")).stdout).toContain("[0,2,4,6]");
  expect((await callCli(folder, "run ramp.ir --threads 0")).stderr).toContain("from 1 to 64");
  expect((await callCli(folder, "export ramp.ir --threads 2 --to onnx --out ramp.onnx")).stderr).toContain("--threads");
});

/** A threaded artefact that multiplies rows by a matrix of ones, and a script that tries it. */
async function artefactFolder() {
  const ones = np.ones([64, 96]);
  const project = (x) => x.matmul(ones);
  const { files } = await compile(project, [spec("float32", ["n", 64])], { threads: 2, inline: true });
  const script = `import { load, loadSync } from "./project.js";
    const rows = (n) => Float32Array.from({ length: 64 * n }, (_, i) => i >> 6);
    const isRight = (data, n) => data.length === 96 * n && data.every((y, i) => y === 64 * Math.floor(i / 96));
    const report = (model) => [model.threads, [500, 3, 20000].every((n) => isRight(model.project(rows(n)).data, n))];
    const [model, unclosed] = [await load(), await load()];
    const prepared = model.project.prepare({ n: 900 });
    prepared.inputs.x.set(rows(900));
    const loaded = report(model);
    prepared.run();
    const result = { loaded, prepared: isRight(Object.values(prepared.outputs)[0], 900), sync: report(loadSync()) };
    model.close();
    result.closed = model.threads;
    console.log(JSON.stringify(result));
    export default result;`;
  return { script, folder: temporaryFolder({ ...files, "package.json": '{"type":"module"}', "main.js": script }) };
}

const reportOf = (threads) => ({ loaded: [threads, true], prepared: true, closed: 1, sync: [1, true] });

test("an artefact starts its workers in Node, and they let the process end", async () => {
  const { folder } = await artefactFolder();
  const { status, stdout, stderr } = await execute(folder, process.execPath, ["main.js"]);
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  expect(JSON.parse(stdout)).toEqual(reportOf(2));
});

test.skipIf(!chromiumPath).each([
  ["two threads in an isolated page", ISOLATED, 2],
  ["one thread in any other", {}, 1],
  ["one thread where workers are forbidden", { ...ISOLATED, "content-security-policy": "worker-src 'none'" }, 1],
])("an artefact in Chromium has %s", async (_, headers, threads) => {
  const { folder, script } = await artefactFolder();
  expect(await inChromium(folder, script, headers)).toEqual(reportOf(threads));
});
