import { Tensor } from "tracefuse/ort";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { hasGpu } from "../support/gpu.js";
import { FLOAT, FLOAT16, floats, graph, INT64, modelBytes, node, port } from "../support/onnx-graphs.js";
import { float32, int64, openSession, watchWasm } from "../support/ort.js";

const DOUBLE = 11;
const COPY_SRC = 4;
const COPY_DST = 8;
const STORAGE = 128;

/** present = past, followed by x * w. */
const appending = (elemType = FLOAT) =>
  modelBytes(
    graph(
      [port("past", ["n", 2], elemType), port("x", [1, 2])],
      [
        node("Mul", "x,w", "y"),
        node("Cast", "y", "new", { to: elemType }),
        node("Concat", "past,new", "present", { axis: 0 }),
      ],
      [port("present", ["m", 2], elemType), port("y", [1, 2])],
      [floats("w", [2], [2, 3])],
    ),
  );

const onGpu = (model, options) =>
  openSession(model, { executionProviders: [{ name: "webgpu", device: globalThis.testDevice }], ...options });
const x = float32([1, 1], [1, 2]);

describe.skipIf(!hasGpu)("the provider webgpu", () => {
  test("downloads the outputs", async () => {
    const session = await onGpu(appending());
    const { present } = await session.run({ past: float32([7, 8], [1, 2]), x });
    expect([present.location, present.dims, Array.from(present.data)]).toEqual(["cpu", [2, 2], [7, 8, 2, 3]]);
  });

  test("keeps an output on the GPU, where it can be fed back, and read after release", async () => {
    const session = await onGpu(appending(), { preferredOutputLocation: { present: "gpu-buffer" } });
    const first = await session.run({ past: float32([], [0, 2]), x });
    const second = await session.run({ past: first.present, x: float32([5, 5], [1, 2]) });
    expect([second.present.location, second.y.location]).toEqual(["gpu-buffer", "cpu"]);
    expect(() => second.present.data).toThrow(/not on CPU/);
    first.present.dispose();
    await session.release();
    expect(Array.from(await second.present.getData(true))).toEqual([2, 3, 10, 15]);
  });

  test("feeds float16 back, but shares no buffer of it", async () => {
    const session = await onGpu(appending(FLOAT16), { preferredOutputLocation: "gpu-buffer" });
    const first = await session.run({ past: new Tensor("float16", new Uint16Array(0), [0, 2]), x });
    const { present } = await session.run({ past: first.present, x });
    expect(() => present.gpuBuffer).toThrow(/float16/);
    expect(Array.from(new Uint16Array((await present.getData()).buffer))).toEqual([0x4000, 0x4200, 0x4000, 0x4200]);
  });

  test("reads and writes the caller's buffers", async () => {
    const device = globalThis.testDevice;
    const session = await onGpu(appending());
    const tensorOf = (dims) =>
      Tensor.fromGpuBuffer(device.createBuffer({ size: 16, usage: STORAGE | COPY_SRC | COPY_DST }), { dims });
    const past = tensorOf([1, 2]);
    const present = tensorOf([2, 2]);
    device.queue.writeBuffer(past.gpuBuffer, 0, Float32Array.of(7, 8));
    expect((await session.run({ past, x }, { present })).present).toBe(present);
    expect(Array.from((await session.run({ past: present, x })).present.data)).toEqual([7, 8, 2, 3, 2, 3]);
  });

  test("has sizes from data, and values that decide a shape", async () => {
    const nodes = [node("NonZero", "x", "found"), node("Unsqueeze", "found,axes", "y")];
    const main = graph([port("x", ["n"]), port("axes", [1], INT64)], nodes, [port("y", [null, null, null], INT64)]);
    const session = await onGpu(modelBytes(main), { preferredOutputLocation: "gpu-buffer" });
    const { y } = await session.run({ x: float32([0, 4, 0, 5]), axes: int64([2]) });
    expect([y.dims, Array.from(await y.getData())]).toEqual([
      [1, 2, 1],
      [1n, 3n],
    ]);
  });

  test("gives way to the next provider for a model that it cannot run", async () => {
    const wasm = watchWasm();
    const executionProviders = [{ name: "webgpu", device: globalThis.testDevice }, "wasm"];
    await openSession(appending(), { executionProviders });
    expect(wasm.variants()).toBe(0);
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    await openSession(appending(DOUBLE), { executionProviders });
    expect(warn).toHaveBeenCalledWith(expect.stringMatching(/runs on wasm.*float64/s));
    expect(wasm.variants()).toBe(1);
    await expect(onGpu(appending(DOUBLE))).rejects.toThrow(/float64/);
  });
});
