import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import * as web from "onnxruntime-web";
import entry, { env, InferenceSession, Tensor } from "tracefuse/ort";
import { describe, expect, onTestFinished, test } from "vitest";
import { sharedPool } from "../../ort/providers/threads.ts";
import {
  BOOL,
  externalModel,
  FLOAT,
  FLOAT16,
  floats,
  graph,
  INT64,
  modelBytes,
  node,
  port,
} from "../support/onnx-graphs.js";
import { float32, int64, openSession, watchWasm } from "../support/ort.js";

/** sum = x + w and product = x * w, for x of [n, 2]. */
const AFFINE = modelBytes(
  graph(
    [port("x", ["n", 2])],
    [node("Add", "x,w", "sum"), node("Mul", "x,w", "product")],
    [port("sum", ["n", 2]), port("product", [null, 2])],
    [floats("w", [2], [10, 100])],
  ),
);

const unranked = (name, elemType = FLOAT) => ({ name, type: { value: { case: "tensorType", value: { elemType } } } });
const valuesOf = ({ data }) => Array.from(data);
const rows = (count, value = 1) => float32(new Array(2 * count).fill(value), [count, 2]);
const failure = (code, message) => ({ code, message: expect.stringMatching(message) });

function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "tracefuse-ort-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Serves `files` by path, and gives the origin. */
async function serve(files) {
  const server = createServer(({ url }, response) => response.writeHead(files[url] ? 200 : 404).end(files[url]));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

async function expectAffine(session) {
  const { sum } = await session.run({ x: float32([1, 2], [1, 2]) });
  expect(valuesOf(sum)).toEqual([11, 102]);
}

describe("create", () => {
  test("takes bytes, a buffer, and a range of a buffer", async () => {
    const padded = new Uint8Array(AFFINE.length + 8).fill(255);
    padded.set(AFFINE, 3);
    await expectAffine(await openSession(padded.subarray(3, -5)));
    await expectAffine(await openSession(AFFINE.slice().buffer));
    await expectAffine(await InferenceSession.create(padded.buffer, 3, AFFINE.length, { intraOpNumThreads: 1 }));
    await expectAffine(await InferenceSession.create(padded.buffer.slice(0, -5), 3));
  });

  test("takes a path and a URL", async () => {
    const path = join(temporaryFolder(), "model.onnx");
    writeFileSync(path, AFFINE);
    const origin = await serve({ "/model.onnx": AFFINE });
    for (const model of [path, pathToFileURL(path), `${origin}/model.onnx`])
      await expectAffine(await openSession(model));
    await expect(openSession(`${origin}/other.onnx`)).rejects.toMatchObject(failure("load-failed", /other.onnx.*404/));
    await expect(openSession(`${path}x`)).rejects.toMatchObject(failure("file-not-found", /model.onnxx/));
  });

  test("takes external data in every form", async () => {
    const weight = new Uint8Array(Float32Array.of(7).buffer);
    const folder = temporaryFolder();
    const model = externalModel("w.bin");
    writeFileSync(join(folder, "w.bin"), weight);
    writeFileSync(join(folder, "model.onnx"), model);
    const origin = await serve({ "/w": weight });
    const forms = [weight, weight.buffer, new Blob([weight]), join(folder, "w.bin"), `${origin}/w`];
    const sessions = [await openSession(join(folder, "model.onnx"))];
    for (const data of forms) sessions.push(await openSession(model, { externalData: [{ path: "./w.bin", data }] }));
    for (const session of sessions) expect(valuesOf((await session.run({ x: float32([3]) })).y)).toEqual([21]);
    await expect(openSession(model)).rejects.toMatchObject(failure("file-not-found", /externalData.*w\.bin/));
  });

  test.each([4, 2 ** 19])("compiles later variants once the caller's %i weights are gone", async (count) => {
    const weights = floats("w", [count], new Array(count).fill(2));
    const nodes = [node("Gather", "w,x", "y")];
    const bytes = modelBytes(graph([unranked("x", INT64)], nodes, [unranked("y")], [weights]));
    const path = join(temporaryFolder(), "model.onnx");
    writeFileSync(path, bytes);
    const sessions = [await openSession(bytes), await openSession(path)];
    bytes.fill(0);
    rmSync(path);
    for (const session of sessions) expect(valuesOf((await session.run({ x: int64([3], [1, 1]) })).y)).toEqual([2]);
  });

  test("names the ops that are not supported", async () => {
    const nodes = [node("Frobnicate", "x", "t"), node("Defenestrate", "t", "y")];
    const created = openSession(modelBytes(graph([port("x", [1])], nodes, [port("y", [1])])));
    await expect(created).rejects.toMatchObject(
      failure("unsupported", /Frobnicate.*Defenestrate|Defenestrate.*Frobnicate/s),
    );
  });

  test("uses the first provider that it has, and ignores the options that tune ONNX Runtime", async () => {
    const tuning = { graphOptimizationLevel: "disabled", enableCpuMemArena: false, extra: { session: {} } };
    await expectAffine(await openSession(AFFINE, { executionProviders: ["cuda", { name: "cpu" }], ...tuning }));
  });

  test.each([
    [{ executionProviders: ["cuda"] }, "invalid-option", /"cuda"/],
    [{ freeDimensionOverrides: { n: -1 } }, "invalid-option", /"n"/],
    [{ intraOpNumThreads: 1.5 }, "invalid-option", /intraOpNumThreads/],
    [{ preferredOutputLocation: "texture" }, "invalid-option", /texture/],
    [{ optimizedModelFilePath: "out.onnx" }, "unsupported", /optimizedModelFilePath/],
  ])("refuses %j", async (options, code, message) => {
    await expect(openSession(AFFINE, options)).rejects.toMatchObject(failure(code, message));
  });
});

describe("metadata", () => {
  const outputs = [port("y", ["n", null]), unranked("z", INT64)];
  const nodes = [node("Relu", "x", "y"), node("Neg", "k", "z")];
  const model = modelBytes(graph([port("x", ["n", null]), unranked("k", INT64)], nodes, outputs));

  test.each([{}, { freeDimensionOverrides: { n: 3 } }])("is ONNX Runtime's, with %j", async (options) => {
    const theirs = await web.InferenceSession.create(model, { ...options });
    const ours = await openSession(model, options);
    for (const key of ["inputNames", "outputNames", "inputMetadata", "outputMetadata"]) {
      // For a size without a name ONNX Runtime Web gives -1 as an unsigned number, where onnxruntime-node gives "".
      expect(ours[key], key).toEqual(JSON.parse(JSON.stringify(theirs[key]).replaceAll(2 ** 32 - 1, '""')));
    }
    await theirs.release();
  });

  test("a size that is overridden is enforced", async () => {
    const session = await openSession(AFFINE, { freeDimensionOverrides: { n: 1 } });
    await expectAffine(session);
    await expect(session.run({ x: rows(2) })).rejects.toMatchObject(failure("shape-mismatch", /\[1, 2\].*\[2, 2\]/));
  });
});

describe("run", () => {
  test("gives only the fetches, in new tensors or in the caller's", async () => {
    const session = await openSession(AFFINE);
    const x = float32([1, 2], [1, 2]);
    expect(Object.keys(await session.run({ x }, ["product"]))).toEqual(["product"]);
    const product = rows(1, 0);
    const results = await session.run({ x }, { product, sum: null });
    expect(results.product).toBe(product);
    expect([valuesOf(product), valuesOf(results.sum)]).toEqual([
      [10, 200],
      [11, 102],
    ]);
    await expect(session.run({ x }, { sum: rows(2) })).rejects.toMatchObject(failure("shape-mismatch", /"sum"/));
  });

  test("refuses bad feeds, and goes on working", async () => {
    const session = await openSession(AFFINE);
    const disposed = rows(1);
    disposed.dispose();
    const cases = [
      [{ x: int64([1, 2], [1, 2]) }, "dtype-mismatch", /"x" must be float32/],
      [{ x: float32([1, 2]) }, "shape-mismatch", /\[n, 2\]/],
      [{ x: Object.assign(rows(1), { dims: [4, 2] }) }, "shape-mismatch", /2 elements/],
      [{ x: [1, 2] }, "invalid-argument", /must be a Tensor/],
      [{ x: disposed }, "disposed-tensor", /"x"/],
      [{ x: rows(1), y: rows(1) }, "invalid-argument", /no input "y"/],
    ];
    for (const [feeds, ...why] of cases) await expect(session.run(feeds)).rejects.toMatchObject(failure(...why));
    await expectAffine(session);
  });

  test("takes and gives float16 as bits, and bools as bytes", async () => {
    const inputs = [port("x", ["n"], FLOAT16), port("keep", ["n"], BOOL)];
    const nodes = [node("Add", "x,x", "twice"), node("Where", "keep,twice,x", "y"), node("Not", "keep", "not")];
    const session = await openSession(
      modelBytes(graph(inputs, nodes, [port("y", ["n"], FLOAT16), port("not", ["n"], BOOL)])),
    );
    // 1, -2 and the largest float16.
    const x = new Tensor("float16", Uint16Array.of(0x3c00, 0xc000, 0x7bff));
    const { y, not } = await session.run({ x, keep: new Tensor("bool", Uint8Array.of(1, 0, 2)) });
    expect(y.type).toBe("float16");
    expect(y.data).toBeInstanceOf(globalThis.Float16Array ?? Uint16Array);
    expect(Array.from(new Uint16Array(y.data.buffer))).toEqual([0x4000, 0xc000, 0x7c00]);
    expect(not.data).toEqual(Uint8Array.of(0, 1, 0));
  });

  test("replaces an initializer that is also an input, for that run alone", async () => {
    const main = graph(
      [port("x", [1]), port("w", [1])],
      [node("Mul", "x,w", "y")],
      [port("y", [1])],
      [floats("w", [1], [2])],
    );
    const session = await openSession(modelBytes(main));
    expect(session.inputNames).toEqual(["x"]);
    const x = float32([3]);
    expect(valuesOf((await session.run({ x, w: float32([5]) })).y)).toEqual([15]);
    expect(valuesOf((await session.run({ x })).y)).toEqual([6]);
  });

  test("draws new random numbers each time", async () => {
    const session = await openSession(
      modelBytes(graph([], [node("RandomUniform", "", "y", { shape: [8] })], [port("y", [8])])),
    );
    expect(session.inputNames).toEqual([]);
    expect(valuesOf((await session.run({})).y)).not.toEqual(valuesOf((await session.run({})).y));
  });

  test("queues runs, each with the values that it was called with", async () => {
    const session = await openSession(modelBytes(graph([unranked("x")], [node("Neg", "x", "y")], [unranked("y")])));
    const x = float32([0]);
    const order = [];
    const runs = [1, 2, 3].map((value) => {
      x.data[0] = value;
      x.dims = value === 2 ? [1, 1] : [1];
      return session.run({ x }).then(({ y }) => order.push(y.data[0]));
    });
    const options = {};
    const stopped = session.run({ x }, options);
    options.terminate = true;
    await Promise.all([...runs, expect(stopped).rejects.toMatchObject({ code: "aborted" }), session.release()]);
    expect(order).toEqual([-1, -2, -3]);
    await expect(session.run({ x })).rejects.toMatchObject({ code: "closed" });
  });
});

describe("outputs", () => {
  test("stay right through later runs, other sessions and release", async () => {
    const first = await openSession(AFFINE);
    const second = await openSession(AFFINE);
    const { sum: a } = await first.run({ x: rows(1000, 1) });
    const { sum: b } = await first.run({ x: a });
    const { sum: c } = await second.run({ x: b });
    const { sum: d } = await first.run({ x: rows(1000, 5) });
    await first.release();
    await second.release();
    expect([a, b, c, d].map(({ data }) => data.at(-1))).toEqual([101, 201, 301, 105]);
  });

  test("are fed with the data and the dims that the caller has written", async () => {
    const session = await openSession(
      modelBytes(graph([unranked("x")], [node("Transpose", "x", "y")], [unranked("y")])),
    );
    const { y } = await session.run({ x: float32(Array(1000).keys(), [1, 1000]) });
    y.dims = [500, 2];
    expect(valuesOf((await session.run({ x: y })).y).slice(0, 3)).toEqual([0, 2, 4]);
    y.data[2] = -1;
    expect(valuesOf((await session.run({ x: y })).y).slice(0, 3)).toEqual([0, -1, 4]);
  });

  test("may be disposed while a run that takes them waits", async () => {
    const session = await openSession(modelBytes(graph([unranked("x")], [node("Neg", "x", "y")], [unranked("y")])));
    const { y } = await session.run({ x: rows(1000, 3) });
    y.dims = [2000];
    const waiting = session.run({ x: y });
    y.dispose();
    expect((await waiting).y.data.at(-1)).toBe(3);
    expect(() => y.data).toThrow(/disposed/);
  });
});

describe("a session compiles", () => {
  test("once for all sizes", async () => {
    const wasm = watchWasm();
    const session = await openSession(AFFINE);
    for (const count of [1, 0, 7, 300]) expect((await session.run({ x: rows(count) })).sum.dims).toEqual([count, 2]);
    expect(wasm.variants()).toBe(1);
  });

  test("once for each rank, and each value that decides a shape", async () => {
    const nodes = [node("ReduceSum", "x,axes", "y", { keepdims: 0 })];
    const wasm = watchWasm();
    const session = await openSession(
      modelBytes(graph([unranked("x"), unranked("axes", INT64)], nodes, [unranked("y")])),
    );
    const sums = async (x, axis) => valuesOf((await session.run({ x, axes: int64([axis]) })).y);
    expect(await sums(rows(3, 1), 0)).toEqual([3, 3]);
    expect(await sums(rows(4, 2), 0)).toEqual([8, 8]);
    expect(wasm.variants()).toBe(1);
    expect(await sums(rows(3, 1), 1)).toEqual([2, 2, 2]);
    expect(await sums(float32([1, 2, 3]), 0)).toEqual([6]);
    expect(await sums(rows(5, 1), 0)).toEqual([5, 5]);
    expect(wasm.variants()).toBe(3);
  });

  test("once for sizes that come from data", async () => {
    const wasm = watchWasm();
    const main = graph([port("x", ["n"])], [node("NonZero", "x", "y")], [port("y", [1, "found"], INT64)]);
    const session = await openSession(modelBytes(main));
    expect(valuesOf((await session.run({ x: float32([0, 4, 0, 5]) })).y)).toEqual([1n, 3n]);
    expect((await session.run({ x: float32([0, 0]) })).y.dims).toEqual([1, 0]);
    expect(wasm.variants()).toBe(1);
  });

  test("both branches of a merged decoder in create, though its first cache is empty", async () => {
    const first = graph([], [node("Neg", "encoded", "fresh")], "fresh");
    const later = graph([], [node("Concat", "past,encoded", "joined", { axis: 0 })], "joined");
    const inputs = [port("encoded", ["n"]), port("past", ["n"]), port("use_cache_branch", [1], BOOL)];
    const branch = node("If", "use_cache_branch", "y", { else_branch: first, then_branch: later });
    const wasm = watchWasm();
    const session = await openSession(modelBytes(graph(inputs, [branch], [port("y", ["m"])])));
    const step = async (past, flag) =>
      (await session.run({ encoded: float32([1, 2]), past, use_cache_branch: new Tensor([flag]) })).y;
    const past = await step(float32([]), false);
    expect(valuesOf(await step(past, true))).toEqual([-1, -2, 1, 2]);
    expect(wasm.variants()).toBe(2);
  });

  test("for axes of one name that differ, and for one that broadcasts", async () => {
    const main = graph([port("a", ["n"]), port("b", ["n"])], [node("Add", "a,b", "y")], [port("y", ["n"])]);
    const session = await openSession(modelBytes(main));
    const add = async (a, b) => valuesOf((await session.run({ a: float32(a), b: float32(b) })).y);
    expect(await add([1, 2], [10])).toEqual([11, 12]);
    expect(await add([1], [10, 20, 30])).toEqual([11, 21, 31]);
    await expect(add([1, 2], [1, 2, 3])).rejects.toMatchObject({ code: "shape-mismatch" });
  });

  test("any number of values, and keeps the weights of the variants that stay", async () => {
    const inputs = [port("x", [1, 1]), port("scales", [2])];
    const nodes = [node("Mul", "x,w", "t"), node("Resize", "t,,scales", "y")];
    const session = await openSession(modelBytes(graph(inputs, nodes, [unranked("y")], [floats("w", [2], [2, 3])])));
    for (const scale of [...Array(70).keys(), 0]) {
      const { y } = await session.run({ x: float32([5], [1, 1]), scales: float32([scale + 1, 1]) });
      expect([y.dims, valuesOf(y).slice(-2)]).toEqual([
        [scale + 1, 2],
        [10, 15],
      ]);
    }
  });
});

test("sessions share threads, which outlast the release of another session", async () => {
  const size = 256;
  const weights = floats(
    "w",
    [size, size],
    Array.from({ length: size * size }, (_, i) => (i % 7) - 3),
  );
  const model = modelBytes(
    graph([port("x", ["n", size])], [node("MatMul", "x,w", "y")], [port("y", ["n", size])], [weights]),
  );
  const x = float32(
    Array.from({ length: size * size }, (_, i) => i % 5),
    [size, size],
  );
  const { y: expected } = await (await openSession(model)).run({ x });
  const first = await openSession(model, { intraOpNumThreads: 2 });
  const second = await openSession(model, { intraOpNumThreads: 3 });
  for (const sessions of [[first, second], [second]]) {
    // Nothing here yields to the event loop, as nothing does in a generation.
    for (const session of [...sessions, ...sessions]) {
      const { y } = await session.run({ x });
      expect(Buffer.from(y.data.buffer).equals(Buffer.from(expected.data.buffer))).toBe(true);
      expect(sharedPool(2).pool.size).toBe(3);
    }
    await first.release();
  }
});

describe("the entry", () => {
  test("has its names on its default export too", () => {
    expect(entry).toMatchObject({ InferenceSession, Tensor, env });
  });

  test("runs its own engine beside ONNX Runtime's, on tensors of the other build of onnxruntime-common", async () => {
    const { Tensor: Other } = createRequire(import.meta.url)("onnxruntime-common");
    expect(Other).not.toBe(Tensor);
    const wasm = watchWasm();
    for (const options of [{}, { executionProviders: ["wasm"] }]) {
      await (await web.InferenceSession.create(AFFINE, options)).release();
    }
    expect(wasm.variants()).toBe(0);
    const session = await openSession(AFFINE, { executionProviders: ["wasm"] });
    expect(wasm.variants()).toBe(1);
    expect(session).toBeInstanceOf(InferenceSession);
    expect(valuesOf((await session.run({ x: new Other("float32", [1, 2], [1, 2]) })).sum)).toEqual([11, 102]);
  });

  test("leaves ONNX Runtime its engine when that is loaded later", () => {
    const program = `
      const ours = await import("tracefuse/ort");
      const theirs = await import("onnxruntime-web");
      ours.env.tracefuse.cache = false;
      theirs.env.wasm.numThreads = 1;
      for (const { InferenceSession } of [ours, theirs]) {
        for (const options of [{}, { executionProviders: ["wasm"] }]) {
          const session = await InferenceSession.create(Uint8Array.of(${AFFINE}), options);
          console.log(await session.run({ x: new ours.Tensor("int32", [1]) }).catch((error) => error.name));
          await session.release();
        }
      }`;
    const output = execFileSync(process.execPath, ["--input-type=module", "-e", program], { encoding: "utf8" });
    expect(output).toBe("TracefuseError\nTracefuseError\nError\nError\n");
  });

  test("can be required, and then gives tensors of the CommonJS build", () => {
    const program = `
      const ort = require("tracefuse/ort");
      ort.env.tracefuse.cache = false;
      ort.InferenceSession.create(Uint8Array.of(${AFFINE})).then(async (session) => {
        const { sum } = await session.run({ x: new ort.default.Tensor("float32", new Float32Array(2000), [1000, 2]) });
        console.log(sum instanceof require("onnxruntime-common").Tensor, sum.data[1]);
      });`;
    const env = { ...process.env, FORCE_COLOR: "0" };
    expect(execFileSync(process.execPath, ["-e", program], { encoding: "utf8", env })).toBe("true 100\n");
  });
});
