import { spawnSync } from "node:child_process";
import { compile, initWebGpu, jit, lax, np, spec, tuneWebGpu } from "tracefuse";
import * as ort from "tracefuse/ort";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Winners } from "../../runtime/gpu/tuning/adapter.ts";
import { race } from "../../runtime/gpu/tuning/race.ts";
import { tuningClock } from "../../runtime/gpu/tuning/trial.ts";
import { evaluateArtefact } from "../support/artefacts.js";
import { defaultDevice, hasGpu } from "../support/gpu.js";
import { floats, graph, modelBytes, node, port } from "../support/onnx-graphs.js";
import { float32, openSession } from "../support/ort.js";

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllGlobals();
});

describe("a race", () => {
  /** Candidate `i` takes `each[i]` milliseconds a run. `noise` adds to the nth measurement. */
  function stopwatch(each, { latency = 0.5, noise = () => 0 } = {}) {
    const times = [];
    async function time(candidate, runs) {
      times.push(latency + runs * each[candidate] + noise(times.length, candidate));
      return times.at(-1);
    }
    return { time, times };
  }
  const winnerOf = (each, options) => race(stopwatch(each, options), each.length);

  test("is won by the fastest, even where a run is far shorter than a submit", async () => {
    expect(await winnerOf([3, 2, 1])).toBe(2);
    expect(await winnerOf([1, 2, 3])).toBe(0);
    expect(await winnerOf([0.02, 0.01, 0.03], { latency: 3 })).toBe(1);
  });

  test("leaves the default where a rival is hardly faster", async () => {
    expect(await winnerOf([10, 9.9])).toBe(0);
  });

  test("is not decided by a few stalls", async () => {
    for (const period of [4, 5, 7]) {
      const noise = (n) => (n % period === 0 ? 20 : 0);
      expect(await winnerOf([5, 6, 7], { noise })).toBe(0);
      expect(await winnerOf([5, 6, 3], { noise })).toBe(2);
    }
  });

  test("queues no batch of a hopeless rival", async () => {
    const watch = stopwatch([0.01, 50]);
    expect(await race(watch, 2)).toBe(0);
    expect(Math.max(...watch.times)).toBeLessThan(51);
  });

  test("has no winner where the host only polls the GPU, or the kernel is very long", async () => {
    expect(await winnerOf([2, 1], { latency: 100 })).toBeUndefined();
    expect(await winnerOf([500, 100])).toBeUndefined();
  });
});

test("a page keeps winners for each adapter, and gets over damaged storage", () => {
  const items = new Map();
  vi.stubGlobal("document", {});
  vi.stubGlobal("localStorage", { getItem: (key) => items.get(key), setItem: (key, text) => items.set(key, text) });
  const otherTab = new Winners("a");
  new Winners("a").set("product", 2);
  otherTab.set("sum", 1);
  expect([new Winners("a").get("product"), new Winners("a").get("sum")]).toEqual([2, 1]);
  expect(new Winners("b").get("product")).toBeUndefined();
  for (const key of items.keys()) items.set(key, "{");
  expect(new Winners("a").get("product")).toBeUndefined();
});

// Small whole numbers, whose sums are exact in any order.
const DEPTH = 1024;
const COLUMNS = 512;
const ramp = (length) => Float32Array.from({ length }, (_, i) => ((i * 7) % 11) - 5);
const weights = ramp(DEPTH * COLUMNS);
const w = np.array(weights, { shape: [DEPTH, COLUMNS] });
const rowsOf = (count, depth = DEPTH) => np.array(ramp(count * depth), { shape: [count, depth] });
const project = (x) => x.matmul(w);
const specs = [spec("float32", ["rows", DEPTH])];

test("an artefact carries rivals only for heavy kernels, and none when it is deterministic", async () => {
  const sourceOf = async (f, shape, options) =>
    (await compile(f, [spec("float32", shape)], { target: "webgpu", name: "m", ...options })).files["m.js"];
  const timed = /timing"?: ?\{ ?"?hash/;
  const light = await sourceOf((x) => x.matmul(np.ones([64, 10])), ["rows", 64]);
  expect(light).not.toContain("shortlists");
  await evaluateArtefact(light).tuneWebGpu();
  expect(await sourceOf(project, ["rows", DEPTH])).toMatch(timed);
  expect(await sourceOf(project, ["rows", DEPTH], { deterministic: true })).not.toMatch(timed);
});

describe.skipIf(!hasGpu)("on a device", () => {
  let adapters = 0;

  /**
   * A new device, with a name of its own and a fake clock. Timing runs nothing on it: a kernel that a real call has run
   * moves the clock by 20 ms, and any other by 5. So the default always loses.
   */
  async function fakeDevice({ software = true, name = `adapter ${adapters++}` } = {}) {
    const device = await defaultDevice();
    Object.defineProperty(device, "adapterInfo", { value: { description: name, isFallbackAdapter: software } });
    const fake = { device, name, now: 0, timed: 0, buffers: new Set() };
    const called = new Set();
    let recorded;
    const wrap = (object, method, around) => {
      const original = object[method].bind(object);
      object[method] = (...args) => around(original, ...args);
    };
    wrap(device, "createBuffer", (create, descriptor) => {
      const buffer = create(descriptor);
      if (!recorded) fake.buffers.add(buffer);
      wrap(buffer, "destroy", (destroy) => {
        fake.buffers.delete(buffer);
        destroy();
      });
      return buffer;
    });
    let queued = 0;
    wrap(device.queue, "onSubmittedWorkDone", async (done) => {
      await done();
      fake.now += queued;
      queued = 0;
    });
    wrap(device, "createCommandEncoder", (create) => {
      const encoder = create();
      wrap(encoder, "beginComputePass", (begin) => {
        const pass = begin();
        let pipeline;
        wrap(pass, "setPipeline", (set, given) => {
          pipeline = given;
          set(given);
        });
        wrap(pass, "dispatchWorkgroups", (dispatch, ...counts) => {
          if (recorded) {
            recorded.push(pipeline);
            called.add(pipeline);
            return dispatch(...counts);
          }
          queued += called.has(pipeline) ? 20 : 5;
          fake.timed++;
        });
        return pass;
      });
      return encoder;
    });
    const numbers = new Map();
    /** Checks what `call` gives for `count` rows, and returns the numbers of the pipelines that it ran. */
    fake.run = async (call, count, reference = project, depth = DEPTH) => {
      const x = rowsOf(count, depth);
      recorded = [];
      expect(await call(x)).toEqual(reference(x).data());
      const pipelines = recorded;
      recorded = undefined;
      return pipelines.map((pipeline) => numbers.get(pipeline) ?? numbers.set(pipeline, numbers.size).size - 1);
    };
    vi.spyOn(tuningClock, "now").mockImplementation(() => fake.now);
    await initWebGpu(device);
    onTestFinished(async () => {
      device.destroy();
      await initWebGpu(globalThis.testDevice);
    });
    return fake;
  }

  function jitted(options, f = project) {
    const compiled = jit(f, { specs, target: "webgpu", ...options });
    return (x) => compiled(x).read();
  }

  test("one row and many get different schedules, which deterministic never tunes", async () => {
    const fake = await fakeDevice();
    const call = jitted({ deterministic: true });
    const token = await fake.run(call, 1);
    expect(await fake.run(call, 32)).not.toEqual(token);
    await tuneWebGpu();
    expect([await fake.run(call, 1), fake.timed]).toEqual([token, 0]);
  });

  test("the winner serves its class of sizes only, and a software adapter is timed only when asked", async () => {
    const fake = await fakeDevice();
    const call = jitted();
    const before = await fake.run(call, 8);
    await new Promise((resolve) => setTimeout(resolve, 200));
    expect(fake.timed).toBe(0);
    await tuneWebGpu();
    expect(fake.buffers.size, "scratch buffers that are left").toBe(0);
    const after = await fake.run(call, 8);
    expect(after).not.toEqual(before);
    expect(await fake.run(call, 9)).toEqual(after);
    const timed = fake.timed;
    await tuneWebGpu();
    expect(fake.timed).toBe(timed);
    expect(await fake.run(call, 7)).toEqual(before);
  });

  test("a GPU is timed in the background, once for all devices of its adapter", async () => {
    const first = await fakeDevice({ software: false });
    const call = jitted();
    await first.run(call, 8);
    await vi.waitFor(() => expect(first.timed).toBeGreaterThan(0), 20_000);
    await tuneWebGpu();
    const second = await fakeDevice({ name: first.name });
    await second.run(call, 8);
    await tuneWebGpu();
    expect(second.timed).toBe(0);
  });

  test("a deep product is right at each level of sizes, before and after tuning", async () => {
    // Its candidates split the depth, and so need a buffer of partial sums that grows with the rows.
    const fake = await fakeDevice();
    const deep = np.array(ramp(8192 * 64), { shape: [8192, 64] });
    const f = (x) => x.matmul(deep);
    const call = jitted({ specs: [spec("float32", ["rows", 8192])] }, f);
    for (const rows of [1, 5, 33]) {
      await fake.run(call, rows, f, 8192);
      await tuneWebGpu();
      await fake.run(call, rows, f, 8192);
    }
  });

  test("kernels in a loop are tuned too", async () => {
    const fake = await fakeDevice();
    const call = jitted({}, (x) =>
      lax.foriLoop(0, 2, (i, sum) => sum.add(project(x.mul(i.astype("float32")))), np.zeros([x.shape[0], COLUMNS])),
    );
    const before = await fake.run(call, 8);
    await tuneWebGpu();
    expect(await fake.run(call, 8)).not.toEqual(before);
  });

  async function loadArtefact(device) {
    const { files } = await compile(project, specs, { target: "webgpu", name: "m" });
    const artefact = evaluateArtefact(files["m.js"]);
    const model = await artefact.load({ device, wgsl: files["m.wgsl"], weights: files["m.weights.bin"] });
    const call = async (x) => (await model.project(x.data())).data;
    return { call, close: model.close, tune: artefact.tuneWebGpu };
  }

  async function loadSession(device) {
    const ports = [port("x", ["rows", DEPTH]), port("y", ["rows", COLUMNS])];
    const model = graph([ports[0]], [node("MatMul", "x,w", "y")], [ports[1]], [floats("w", w.shape, [...weights])]);
    const session = await openSession(modelBytes(model), { executionProviders: [{ name: "webgpu", device }] });
    const call = async (x) => (await session.run({ x: float32(x.data(), x.shape) })).y.data;
    return { call, close: () => session.release(), tune: ort.tuneWebGpu };
  }

  test.each([
    ["an artefact", loadArtefact],
    ["a session of tracefuse/ort", loadSession],
  ])("%s is tuned, until it is closed", async (_, load) => {
    const fake = await fakeDevice();
    // An artefact has its own copy of the runtime.
    vi.spyOn(performance, "now").mockImplementation(() => fake.now);
    const { call, close, tune } = await load(fake.device);
    const before = await fake.run(call, 8);
    await tune();
    expect(await fake.run(call, 8)).not.toEqual(before);
    await fake.run(call, 4);
    const timed = fake.timed;
    await close();
    await tune();
    expect(fake.timed).toBe(timed);
  });

  test("env.tracefuse.deterministic keeps a session from being tuned", async () => {
    const fake = await fakeDevice();
    ort.env.tracefuse.deterministic = true;
    const { call, tune } = await loadSession(fake.device).finally(() => delete ort.env.tracefuse.deterministic);
    await fake.run(call, 8);
    await tune();
    expect(fake.timed).toBe(0);
  });

  test("a device that is lost in the midst of a trial ends it quietly", async () => {
    const fake = await fakeDevice();
    const call = jitted();
    await fake.run(call, 8);
    tuningClock.now.mockImplementation(() => {
      if (fake.timed > 0) fake.device.destroy();
      return fake.now;
    });
    await tuneWebGpu();
    expect([fake.timed > 0, fake.buffers.size]).toEqual([true, 0]);
    await expect(async () => call(rowsOf(8))).rejects.toMatchObject({ code: "device-lost" });
  });

  test("a process ends without waiting for the tuning, unless it awaits it", () => {
    const script = (last) => `
      import { initWebGpu, jit, np, tuneWebGpu } from "tracefuse";
      const device = await initWebGpu();
      Object.defineProperty(device, "adapterInfo", { value: { description: "a GPU" } });
      let waits = 0;
      const wait = device.queue.onSubmittedWorkDone.bind(device.queue);
      globalThis.f = jit((a) => a.matmul(a), { target: "webgpu" });
      await f(np.ones([96, 96])).read();
      device.queue.onSubmittedWorkDone = () => (waits++, wait());
      process.on("exit", () => console.log(waits > 2 ? "timed" : "not timed"));
      ${last}`;
    const outcomeOf = (last) => {
      const { status, stdout } = spawnSync(process.execPath, ["--input-type=module", "-e", script(last)]);
      return [status, String(stdout).trim()];
    };
    expect(outcomeOf("")).toEqual([0, "not timed"]);
    expect(outcomeOf("await tuneWebGpu();")).toEqual([0, "timed"]);
  });
});
