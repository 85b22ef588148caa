import { checkNumerics, compile, debug, initWebGpu, jit, lax, np, spec } from "tracefuse";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { defaultDevice, hasGpu } from "../support/gpu.js";

// WebGPU drops faulty work without throwing. Here a real device is made to refuse some, and no result may hide that.

const vector = spec("float32", ["n"]);
const onGpu = (values) => np.array(values).to("webgpu");
const codeOf = (promise) =>
  promise.then(
    () => "no error",
    (error) => error.code,
  );

/** For each fault: the method that it spoils, on the device or on its queue, and the call that is made in its place. */
const FAULTS = {
  shader: ["createShaderModule", (call, { code }) => call({ code: `${code} broken` })],
  allocation: ["createBuffer", (call, { size }) => call({ size, usage: 0 })],
  upload: ["writeBuffer", (call, buffer, _, ...data) => call(buffer, buffer.size, ...data)],
  // A command buffer may be submitted only once.
  submit: ["submit", (call, commands) => call([...commands, ...commands])],
};

/** Switches to a device of its own for one test. `during` runs an action with one of the faults. */
async function faultyDevice() {
  const device = await defaultDevice();
  Object.defineProperty(device, "queue", { value: device.queue });
  await initWebGpu(device);
  onTestFinished(() => initWebGpu(globalThis.testDevice));
  function during(fault, action) {
    const [method, replacement] = FAULTS[fault];
    const owner = method in device ? device : device.queue;
    const original = owner[method];
    owner[method] = (...args) => replacement(original.bind(owner), ...args);
    try {
      return action();
    } finally {
      owner[method] = original;
    }
  }
  return { device, during };
}

/** It never ends on zeros, which are what a new buffer holds. */
const doubleUp = (x) =>
  lax.whileLoop(
    (y) => y.sum().less(1000),
    (y) => y.mul(2),
    x,
  );

describe.skipIf(!hasGpu)("a failure on the GPU", () => {
  test.each(Object.keys(FAULTS))("of one %s reaches all that depends on it, and nothing else", async (fault) => {
    const { during } = await faultyDevice();
    const sound = onGpu([1, 2]);
    const failed = during(fault, () => jit((x) => x.add(1))(onGpu([5, 6])));
    const overwrite = jit((x, y) => x.at(0).set(y.sum()), { donateArgnums: 0 });
    const twice = failed.neg();
    const results = [failed, failed.mul(sound), overwrite(failed.neg(), sound), overwrite(twice, twice)];
    for (const result of results) expect(await codeOf(result.read())).toBe("device-failed");
    for (const result of results) result.dispose();
    expect([...(await sound.mul(3).read())]).toEqual([3, 6]);
  });

  test("for want of memory has its own code", async () => {
    const { device } = await faultyDevice();
    // No test can fill a GPU, so the device only says that it is full.
    const { pushErrorScope: push, popErrorScope: pop } = device;
    const filters = [];
    device.pushErrorScope = (filter) => filters.push(filter) && push.call(device, filter);
    device.popErrorScope = () => {
      const full = filters.pop() === "out-of-memory";
      return pop.call(device).then((error) => (full ? { message: "full" } : error));
    };
    expect(await codeOf(onGpu([1]).add(1).read())).toBe("out-of-memory");
  });

  test("keeps a later call from printing values that were never computed", async () => {
    const { during } = await faultyDevice();
    const log = vi.spyOn(console, "log").mockImplementation(() => {});
    onTestFinished(() => log.mockRestore());
    const show = jit((x) => debug.print("x", x).neg());
    const x = onGpu([1]);
    await codeOf(show(during("submit", () => x.add(1))).read());
    await show(x).read();
    expect(log).toHaveBeenCalledTimes(1);
  });

  test("of the copy to the host rejects that read alone", async () => {
    const { during } = await faultyDevice();
    await onGpu([7]).read();
    const x = onGpu([1]);
    expect(await codeOf(during("submit", () => x.read()))).toBe("device-failed");
    expect([...(await x.read())]).toEqual([1]);
  });

  test.each([
    ["in one shader", 2],
    ["that the host drives", 100],
  ])("before a loop %s keeps that from running", async (_, length) => {
    const { during } = await faultyDevice();
    const ones = np.ones([length]).to("webgpu");
    const failed = during("submit", () => ones.add(1));
    expect(await codeOf(jit(doubleUp)(failed).read())).toBe("device-failed");
    expect((await jit(doubleUp)(ones).read())[0]).toBe(length === 2 ? 512 : 16);
  });

  test("in the middle of a loop ends it", async () => {
    const { device } = await faultyDevice();
    const ones = np.ones([100]).to("webgpu");
    const submit = device.queue.submit.bind(device.queue);
    let submits = 0;
    device.queue.submit = (commands) => submit(++submits > 2 ? [...commands, ...commands] : commands);
    expect(await codeOf(jit(doubleUp)(ones).read())).toBe("device-failed");
  });

  test("of the whole device ends a loop", async () => {
    const { device } = await faultyDevice();
    const reading = jit(doubleUp)(np.zeros([100]).to("webgpu")).read();
    setTimeout(() => device.destroy(), 100);
    expect(await codeOf(reading)).toBe("device-lost");
  });

  test.each(["allocation", "upload", "submit"])("of one %s rejects only that call of an artefact", async (fault) => {
    const { device, during } = await faultyDevice();
    const negate = (x) => x.neg();
    const model = await loadFiles(await compile(negate, [vector], { target: "webgpu" }), { device });
    await model.negate(Float32Array.of(7));
    const length = fault === "allocation" ? 1000 : 1;
    expect(await codeOf(during(fault, () => model.negate(new Float32Array(length))))).toBe("device-failed");
    expect((await model.negate(new Float32Array(length).fill(2))).data[0]).toBe(-2);
  });

  /** A prepared call of `f(state, x)`, and a function that runs it on an `x`. */
  async function carrying(f, device) {
    const artefact = await compile(f, [vector, 0], { target: "webgpu", carry: { output: "state" } });
    const call = (await loadFiles(artefact, { device }))[f.name].prepare({ n: 2 });
    const run = (x) => {
      call.inputs.x[0] = x;
      return call.run();
    };
    return { call, run };
  }

  test("leaves state as it was, and fails the runs that were queued behind it", async () => {
    const { device, during } = await faultyDevice();
    const add = (state, x) => checkNumerics(np.flip(state).add(x), "state");
    const { call, run } = await carrying(add, device);
    await run(1);
    const queued = [during("submit", () => run(10)), run(100)];
    expect(await Promise.all(queued.map(codeOf))).toEqual(["device-failed", "device-failed"]);
    expect(await Promise.all([run(Number.NaN), run(100)].map(codeOf))).toEqual(["check-failed", "check-failed"]);
    await run(2);
    await call.readState();
    expect([...call.inputs.state]).toEqual([3, 3]);
  });

  test("spoils state that is updated in place, until a reset", async () => {
    const { device, during } = await faultyDevice();
    const add = (state, x) => state.at(0).add(x);
    const { call, run } = await carrying(add, device);
    await run(1);
    for (const step of [() => during("submit", () => run(10)), () => run(100), call.readState])
      expect(await codeOf(step())).toBe("device-failed");
    call.reset();
    await run(2);
    await call.readState();
    expect([...call.inputs.state]).toEqual([2, 0]);
  });
});

test.skipIf(!hasGpu)(
  "calls that wait behind a loop share their buffers, and keep the arguments that they had",
  async () => {
    const { device } = await faultyDevice();
    const model = await loadFiles(await compile(doubleUp, [spec("float32", [2])], { target: "webgpu" }), { device });
    const create = device.createBuffer.bind(device);
    let buffers = 0;
    device.createBuffer = (descriptor) => ++buffers && create(descriptor);
    const x = new Float32Array(2);
    const calls = Array.from({ length: 20 }, (_, i) => model.doubleUp(x.fill(300 + i)));
    // The argument, the result, the progress of the loop, and one to read that back.
    expect(buffers).toBe(4);
    expect((await Promise.all(calls)).map(({ data }) => data[0])).toEqual(calls.map((_, i) => 2 * (300 + i)));
  },
);
