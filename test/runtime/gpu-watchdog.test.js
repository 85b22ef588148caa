import { initWebGpu, jit, lax, np, spec, trace } from "tracefuse";
import { describe, expect, onTestFinished, test } from "vitest";
import { compileForGpu } from "../../compiler/pipeline.ts";
import { Gpu } from "../../runtime/gpu/device.ts";
import { SUBMIT_WORK } from "../../runtime/gpu/manifest.ts";
import { GpuSession } from "../../runtime/gpu/session.ts";
import { defaultDevice, hasGpu } from "../support/gpu.js";
import { valuesOf } from "../support/tensors.js";

/** Switches to a device of its own for one test, and counts its submits. */
async function countingDevice() {
  const device = await defaultDevice();
  Object.defineProperty(device, "queue", { value: device.queue });
  const submit = device.queue.submit.bind(device.queue);
  const counts = { submits: 0 };
  device.queue.submit = (commands) => ++counts.submits && submit(commands);
  await initWebGpu(device);
  onTestFinished(() => initWebGpu(globalThis.testDevice));
  return { device, counts };
}

test("a large product states its work, and only a large one can be divided", () => {
  const dispatchOf = (size) => {
    const square = spec("float32", [size, size]);
    const graph = trace((a, b) => a.matmul(b), [square, square]);
    return compileForGpu(graph, { deterministic: true }).functions[0].dispatches[0];
  };
  expect(dispatchOf(4096).divisible).toBe(true);
  expect(dispatchOf(4096).work / (2 * 4096 ** 3)).toBeCloseTo(1, 1);
  expect(dispatchOf(512).divisible).toBeUndefined();
});

describe.skipIf(!hasGpu)("no submit is long enough for a watchdog", () => {
  // No software driver could do that much work, so the dispatches only claim it.
  test.each([
    ["dispatches that are too much together take a submit each", 0.6, 2],
    ["a dispatch that is too much runs in parts, each workgroup once", 2.5, 6],
  ])("%s", async (_, share, leastSubmits) => {
    const { device, counts } = await countingDevice();
    const addAt = (x, places) => x.at(places).add(1);
    const graph = trace(addAt, [spec("int32", ["n"]), spec("int32", ["n"])]);
    const code = compileForGpu(graph, { deterministic: true });
    const [fn] = code.functions;
    const dispatches = fn.dispatches.map((step) => ({ ...step, work: share * SUBMIT_WORK }));
    const program = new GpuSession(new Gpu(device)).load({ ...code, functions: [{ ...fn, dispatches }] });
    const x = Int32Array.from({ length: 1500 }, (_, i) => i);
    for (let call = 0; call < 2; call++) {
      counts.submits = 0;
      const [result] = await program.callAndRead(0, [x, x], new Map([["n", x.length]]));
      expect(result).toEqual(x.map((value) => value + 1));
      expect(counts.submits).toBeGreaterThanOrEqual(leastSubmits);
    }
  });

  const step = (x) => x.mul(3).add(1);
  test.each([
    ["a short counted loop is one submit", (x) => lax.foriLoop(0, 1000, (_, y) => step(y), x), false],
    ["a long counted loop runs in slices", (x) => lax.foriLoop(0, 100_000, (_, y) => step(y), x), true],
    [
      "so does a long while loop",
      (x) =>
        lax.whileLoop(
          (y) => y.less(100_000),
          (y) => y.add(1),
          x,
        ),
      true,
    ],
  ])("%s", async (_, f, isSliced) => {
    const { counts } = await countingDevice();
    const x = np.array(1, { dtype: "int32" });
    expect(await valuesOf(jit(f, { target: "webgpu" })(x))).toEqual(await valuesOf(jit(f)(x)));
    // One more reads the result.
    if (isSliced) expect(counts.submits).toBeGreaterThan(4);
    else expect(counts.submits).toBe(2);
  });
});

test.skipIf(!hasGpu)("after a reset, initWebGpu starts a new device at once, and weights return to it", async () => {
  const { device } = await countingDevice();
  const weights = np.arange(300).astype("float32");
  const weigh = jit((x) => x.mul(weights).sum(), { target: "webgpu" });
  const pending = weigh(np.ones([300]));
  device.destroy();
  await expect(pending.read()).rejects.toMatchObject({ code: "device-lost" });
  expect(await initWebGpu()).not.toBe(device);
  expect(await valuesOf(weigh(np.ones([300])))).toEqual([(299 * 300) / 2]);
});
