import { createServer } from "node:http";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { compile, initWebGpu, jit, np, spec } from "tracefuse";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { sharedWasmSession } from "../../runtime/jit/sessions.ts";
import { loadFiles } from "../support/artefacts.js";
import { execute } from "../support/cli.js";
import { temporaryFolder } from "../support/folders.js";
import { defaultDevice, hasGpu } from "../support/gpu.js";

const MEGABYTE = 1e6;

/** A table of `rows` by 1,024 floats, which take 4 KB a row. Each element is the number of its row. */
function tableOf(rows) {
  const data = new Float32Array(rows * 1024);
  for (let row = 0; row < rows; row++) data.fill(row, row * 1024, (row + 1) * 1024);
  return np.array(data, { shape: [rows, 1024] });
}

const lookUpIn = (table) =>
  function lookUp(ids) {
    return np.take(table, ids, { axis: 0 });
  };

const rowNumbers = (length, row) => np.full([length], row, { dtype: "int32" });

async function measure(...args) {
  const script = fileURLToPath(new URL("../support/weight-memory.js", import.meta.url));
  const { stdout, stderr } = await execute(".", process.execPath, ["--expose-gc", script, ...args]);
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

describe("on wasm", () => {
  /** `live` counts the blocks of 2 MiB or more that have been allocated since, and not freed. */
  function watchBlocks() {
    const { heap } = sharedWasmSession(1);
    const blocks = [];
    heap.allocate = (bytes) => {
      const block = Object.getPrototypeOf(heap).allocate.call(heap, bytes);
      if (bytes >= 2 ** 21) blocks.push(block);
      return block;
    };
    onTestFinished(() => delete heap.allocate);
    return { heap, blocks, live: () => blocks.filter(({ live }) => live).length };
  }

  test("shapes and functions share one copy of a weight, until the last lets go of it", () => {
    const { live } = watchBlocks();
    const f = jit(lookUpIn(tableOf(1000)));
    const g = jit(lookUpIn(tableOf(1000)));
    for (const length of [1, 2, 3]) expect(f(rowNumbers(length, 7)).data()[0]).toBe(7);
    g(rowNumbers(1, 0));
    expect(live()).toBe(1);
    f.clearCache();
    expect([live(), g(rowNumbers(1, 9)).data()[0]]).toEqual([1, 9]);
    g.clearCache();
    expect(live()).toBe(0);
  });

  test("weights that begin alike stay apart, and come back after an eviction", () => {
    const { heap } = watchBlocks();
    const tables = [tableOf(600), tableOf(600).at(599).set(-1)];
    const functions = tables.map((table) => jit(lookUpIn(table)));
    for (let round = 0; round < 2; round++) {
      expect(functions.map((f) => f(rowNumbers(1, 599)).data()[0])).toEqual([599, -1]);
      heap.evictAll();
    }
  });

  test.each([
    ["constants", (table) => jit(lookUpIn(table))],
    ["arguments", (table) => jit((own, ids) => lookUpIn(own)(ids)).bind(undefined, table)],
  ])("functions that take turns keep their weights in memory, as %s", (_, bind) => {
    const { heap, blocks } = watchBlocks();
    // Together they are nearly twice what the heap would hold.
    heap.evictAll();
    heap.budget = 0;
    const functions = Array.from({ length: 16 }, (_, i) => bind(tableOf(1500 + i)));
    const copiesInRound = () => {
      const before = blocks.length;
      for (const f of functions) expect(f(rowNumbers(1, 7)).data()[0]).toBe(7);
      return blocks.length - before;
    };
    const copies = Array.from({ length: 4 }, copiesInRound);
    expect([copies[0], copies[3]]).toEqual([16, 0]);
  });

  test("a packed weight comes back after an eviction, whichever function packed it first", () => {
    const { heap } = watchBlocks();
    const w = np.array(
      Float32Array.from({ length: 64 * 64 }, (_, i) => (i % 64) + 1),
      { shape: [64, 64] },
    );
    // This one needs the plain weight too, so its module packs from that. The host packs for the other.
    const both = jit((x, y) => [x.matmul(w), y.mul(w)]);
    const product = jit((x) => x.matmul(w));
    const x = np.ones([8, 64]);
    const wanted = Array.from({ length: 8 * 64 }, (_, i) => 64 * ((i % 64) + 1));
    for (let round = 0; round < 2; round++) {
      expect([...both(x, np.ones([64, 64]))[0].data()]).toEqual(wanted);
      expect([...product(x).data()]).toEqual(wanted);
      heap.evictAll();
      new Uint8Array(heap.memory.buffer).fill(0);
      expect([...product(x).data()]).toEqual(wanted);
      heap.evictAll();
    }
  });

  test("a shape that falls out of the cache takes its weights along", () => {
    const { live } = watchBlocks();
    const table = tableOf(600);
    const f = jit((ids, large) => (large ? lookUpIn(table)(ids) : ids), { staticArgnums: 1 });
    f(rowNumbers(1, 0), true);
    expect(live()).toBe(1);
    for (let length = 1; length <= 256; length++) f(rowNumbers(length, 0), false);
    expect(live()).toBe(0);
  });

  test("a constant that is folded for each shape is kept once", async () => {
    const { values, added } = await measure("shapes", "8000");
    expect(values).toEqual([6, 6, 6, 6, 6]);
    // Five more copies would be 164 MB in JavaScript, and as much again in wasm memory.
    expect(added).toBeLessThan(80);
  });

  test.skipIf(process.platform !== "linux")(
    "an artefact needs little more than its weights, and closing gives them back",
    async () => {
      const { files } = await compile(lookUpIn(tableOf(25_000)), [spec("int32", ["n"])]);
      const folder = temporaryFolder({ ...files, "package.json": '{"type":"module"}' });
      const weights = files["lookUp.weights.bin"].length / MEGABYTE;
      const { value, loaded, closed } = await measure("artefact", join(folder, "lookUp.js"));
      expect(value).toBe(3);
      // The larger prepared call zeroes 82 MB of its own.
      expect(loaded - 82).toBeLessThan(1.25 * weights);
      expect(closed).toBeLessThan(0.25 * weights);
    },
  );
});

describe.skipIf(!hasGpu)("on a GPU", () => {
  /** A device of its own for one test, and the bytes of its buffers that have not been destroyed. */
  async function watchedDevice() {
    const device = await defaultDevice();
    const create = device.createBuffer.bind(device);
    let bytes = 0;
    device.createBuffer = (descriptor) => {
      const buffer = create(descriptor);
      const destroy = buffer.destroy.bind(buffer);
      bytes += descriptor.size;
      buffer.destroy = () => {
        bytes -= descriptor.size;
        destroy();
      };
      return buffer;
    };
    return { device, bytes: () => bytes };
  }

  test("shapes share one copy of a weight, and clearing the cache destroys it", async () => {
    const { device, bytes } = await watchedDevice();
    await initWebGpu(device);
    onTestFinished(() => initWebGpu(globalThis.testDevice));
    const f = jit(lookUpIn(tableOf(1000)), { target: "webgpu" });
    for (const length of [1, 2, 3]) expect((await f(rowNumbers(length, 7)).read())[0]).toBe(7);
    expect(Math.round(bytes() / MEGABYTE)).toBe(4);
    const queued = f(rowNumbers(1, 8));
    f.clearCache();
    expect([(await queued.read())[0], Math.round(bytes() / MEGABYTE)]).toEqual([8, 0]);
  });

  test("closing an artefact destroys all its buffers", async () => {
    const { device, bytes } = await watchedDevice();
    const table = tableOf(100);
    const step = (sum, ids) => sum.add(lookUpIn(table)(ids));
    const specs = [spec("float32", [1, 1024]), spec("int32", [1])];
    const model = await loadFiles(await compile(step, specs, { target: "webgpu", carry: { output: "sum" } }), {
      device,
    });
    await model.step.prepare().run();
    expect(bytes()).toBeGreaterThan(400_000);
    model.close();
    expect(bytes()).toBe(0);
  });

  describe("with a device that load() asks for,", () => {
    const count = (sum) => sum.add(1);
    const compileCount = () => compile(count, [spec("float32", [2])], { target: "webgpu", carry: { output: "sum" } });

    /** The device that `navigator.gpu` gives for the rest of the test. */
    async function offerDevice() {
      const device = await defaultDevice();
      const adapter = { limits: device.limits, features: new Set(), requestDevice: async () => device };
      vi.stubGlobal("navigator", { gpu: { requestAdapter: async () => adapter } });
      onTestFinished(() => vi.unstubAllGlobals());
      return vi.spyOn(device, "destroy");
    }

    test("closing waits for readState", async () => {
      const destroy = await offerDevice();
      const model = await loadFiles(await compileCount(), { device: undefined });
      const call = model.count.prepare();
      await call.run();
      const reading = call.readState();
      model.close();
      await reading;
      await vi.waitFor(() => expect(destroy).toHaveBeenCalled());
    });

    test("a load that cannot read the shaders destroys it", async () => {
      const destroy = await offerDevice();
      const wgsl = pathToFileURL(join(temporaryFolder(), "missing.wgsl"));
      await expect(loadFiles(await compileCount(), { device: undefined, wgsl })).rejects.toThrow("Cannot read");
      expect(destroy).toHaveBeenCalled();
    });
  });
});

test.each(hasGpu ? ["wasm", "webgpu"] : ["wasm"])(
  "on %s, weights of several pieces arrive from a response in chunks of any length",
  async (target) => {
    const table = tableOf(300);
    const bytes = np.array(Int8Array.from({ length: 1_200_001 }, (_, i) => (i % 251) - 125));
    const ends = (ids) => [lookUpIn(table)(ids).max({ axis: 1 }), np.take(bytes, ids.mul(4013))];
    const artefact = await compile(ends, [spec("int32", [3])], { target });
    const file = artefact.files["ends.weights.bin"];
    const bodies = { "/good": file, "/short": file.subarray(0, -8), "/long": Buffer.concat([file, Buffer.alloc(8)]) };
    const server = createServer(({ url }, response) => {
      for (let start = 0; start < bodies[url].length; start += 70_001) {
        response.write(bodies[url].subarray(start, start + 70_001));
      }
      response.end();
    });
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    onTestFinished(() => server.close());
    const loadFrom = (path) => loadFiles(artefact, { weights: `http://127.0.0.1:${server.address().port}${path}` });

    const ids = [0, 255, 299];
    const results = await (await loadFrom("/good")).ends(Int32Array.from(ids));
    expect(results.map(({ data }) => [...data])).toEqual([ids, ids.map((id) => ((id * 4013) % 251) - 125)]);
    for (const path of ["/short", "/long"]) await expect(loadFrom(path)).rejects.toThrow("cut off, damaged");
  },
);
