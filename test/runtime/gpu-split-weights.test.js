import { initWebGpu, jit, np, spec, trace } from "tracefuse";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { compileForGpu } from "../../compiler/pipeline.ts";
import { BASELINE_GPU } from "../../compiler/target.ts";
import { currentGpu } from "../../library/webgpu.ts";
import { Gpu } from "../../runtime/gpu/device.ts";
import { JittedGpuFunction } from "../../runtime/jit/gpu-function.ts";
import { defaultDevice, hasGpu } from "../support/gpu.js";
import { expectTensor, sample, tensorFrom } from "../support/tensors.js";

// On a device that binds only 4 KiB, and so refuses any of these weights whole. Wasm gives the expected values.

const LIMIT = 4096;
const random = (shape, seed) => tensorFrom(sample(shape, seed));
const table = random([300, 32], 1);
const ids = np.array([0, 31, 32, 150, 299, -1], { dtype: "int32" });
const TOLERANCE = { rtol: 1e-4, atol: 1e-4 };

describe.skipIf(!hasGpu)("a weight that is larger than a binding", () => {
  beforeAll(async () => {
    const device = await defaultDevice();
    const limits = { maxStorageBufferBindingSize: LIMIT };
    for (const name in device.limits) limits[name] ??= device.limits[name];
    await initWebGpu(Object.defineProperty(device, "limits", { value: limits }));
  });
  afterAll(() => initWebGpu(globalThis.testDevice));

  const columns = random([32, 300], 2);
  const stack = random([6, 16, 16], 3);
  test.each([
    ["a product, by depth", (x) => x.matmul(table), random([2, 300], 4)],
    ["a product, by its transposed rows", (x) => x.matmul(table.transpose()), random([2, 32], 4)],
    ["a batch of products", (x) => x.matmul(columns), random([2, 1, 32], 4)],
    ["a product, on the left", (x) => table.matmul(x), random([32, 2], 4)],
    ["a stack of matrices", (x) => x.matmul(stack), random([6, 2, 16], 4)],
    ["a gather of rows", (i) => np.take(table, i, { axis: 0 }), ids],
    ["a gather of columns", (i) => np.take(columns, i, { axis: 1 }), ids],
  ])("is split for %s", async (_, f, x) => {
    const expected = f(x);
    await expectTensor(jit(f, { target: "webgpu" })(x), { shape: expected.shape, data: expected.data() }, TOLERANCE);
  });

  test.each(["int8", "int4", "float16"])("stays encoded as %s, and a tied embedding is held once", async (quantize) => {
    const tied = (i) => np.take(table, i, { axis: 0 }).matmul(table.transpose());
    const graph = trace(tied, [spec("int32", [3])]);
    const some = ids.get("2:5");
    const [parts, whole] = [LIMIT, 2 ** 27].map((bindingBytes) =>
      compileForGpu(graph, { quantize, device: { ...BASELINE_GPU, bindingBytes } }),
    );
    const bytesOf = ({ weights }) => weights.reduce((sum, { bytes }) => sum + bytes, 0);
    expect(parts.weights.length).toBeGreaterThan(whole.weights.length);
    expect(bytesOf(parts)).toBe(bytesOf(whole));

    const run = (code, gpu) => new JittedGpuFunction(code, () => gpu).call([some.source], new Map())[0].read();
    const actual = await run(parts, currentGpu());
    const expected = await run(whole, new Gpu(globalThis.testDevice));
    await expectTensor({ shape: [3, 300], read: () => actual }, { shape: [3, 300], data: expected }, TOLERANCE);
  });
});
