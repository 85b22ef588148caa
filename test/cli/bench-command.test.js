import { lax, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { benchmark } from "../../cli/bench/measure.ts";
import { boundOf } from "../../cli/bench/roofline.ts";
import { programOf } from "../../compiler/pipeline.ts";
import { stageText } from "../../compiler/stages.ts";
import { callCli, useFolders } from "../support/cli.js";
import { defaultDevice, hasGpu } from "../support/gpu.js";

const f32 = (...shape) => spec("float32", shape);
const folderWith = useFolders();

function model(x, w) {
  const looped = lax.foriLoop(0, 3, (_, state) => state.matmul(w), x);
  return looped.exp();
}

const graph = trace(model, [f32(8, 16), f32(16, 16)]);

function expectProfile({ kernels, memory }, target) {
  const [product, exp] = ["matmul", "exp"].map((op) => kernels.find(({ ops }) => ops.includes(op)));
  expect(product).toMatchObject({ calls: 3, flops: 3 * 2 * 8 * 16 * 16, writes: ["f32[8, 16]"] });
  expect(product.milliseconds).toBeGreaterThan(0);
  expect(exp).toMatchObject({ calls: 1, flops: 8 * 16, lines: [expect.stringMatching(/bench-command.*:\d+$/)] });
  expect(stageText(graph, "kernels", { target })).toContain(`kernel ${product.kernel}: matmul at ${product.lines[0]}`);
  const shares = kernels.map(({ share }) => share);
  expect(shares).toEqual(shares.toSorted((a, b) => b - a));
  expect(shares.reduce((a, b) => a + b)).toBeCloseTo(1);
  expect(memory).toMatchObject({ inputs: 4 * (8 * 16 + 16 * 16), outputs: 4 * 8 * 16, weights: 0 });
  expect(memory.peak).toBeGreaterThanOrEqual(memory.inputs + 2 * memory.outputs);
}

test("a profile counts the calls and the work of each kernel, in loops too", async () => {
  expectProfile(await benchmark(graph, { profile: true, duration: 0 }), "wasm");
});

test("a kernel's bound is that of its arithmetic or of its bytes, whichever takes longer", () => {
  // Weights of 1 MB in all are read at 100 bytes a millisecond, and anything smaller at 1,000.
  const ceilings = {
    tileRate: (arithmetic) => ({ float32: 2000, int8: 8000 })[arithmetic],
    bandwidth: (bytes) => (bytes === 1e6 ? 100 : 1000),
  };
  const boundFor = (f, ...specs) => {
    const program = programOf(trace(f, specs), { target: "wasm" });
    return boundOf(program.kernels.at(-1), program, ceilings, 1e6);
  };
  const square = f32(64, 64);
  expect(boundFor((a, b) => a.matmul(b), square, square)).toEqual({ by: "tile", milliseconds: (2 * 64 ** 3) / 2000 });
  const bytes = spec("int8", [128, 128]);
  expect(boundFor((a, b) => a.astype("int32").matmul(b.astype("int32")), bytes, bytes)).toEqual({
    by: "tile",
    milliseconds: (2 * 128 ** 3) / 8000,
  });
  const weights = np.arange(64 * 64, { dtype: "float32" }).reshape([64, 64]);
  expect(boundFor((row) => row.matmul(weights), f32(1, 64))).toEqual({
    by: "memory",
    milliseconds: (4 * 64 * 64) / 100 + (2 * 4 * 64) / 1000,
  });
});

test("an ordinary build has no clock", () => {
  expect(stageText(graph, "wat", {}).match(/\(import /g)).toHaveLength(1);
});

describe.runIf(hasGpu)("on WebGPU", () => {
  test("kernels are timed by the adapter's timestamps", async () => {
    expectProfile(await benchmark(graph, { target: "webgpu", profile: true, duration: 0 }), "webgpu");
  });

  test("a device without timestamps is waited for after each kernel", async () => {
    const device = await defaultDevice();
    const result = await benchmark(graph, { target: "webgpu", profile: true, duration: 0, device });
    expect(result.clock).toBe("round-trips");
    expectProfile(result, "webgpu");
    device.destroy();
  });
});

describe("the command", () => {
  const scale = (x, factor) => x.mul(factor).sum();
  const folder = () => folderWith({ "m.ir": String(trace(scale, [f32("n", 4), 2])) });

  test("prints the median, the peak memory and a row for each kernel", async () => {
    const { status, stdout } = await callCli(folder(), "bench m.ir --dim n=250 --profile");
    expect(status).toBe(0);
    expect(stdout).toMatch(/^scale on wasm: median [\d.]+ [µm]s/);
    expect(stdout).toMatch(/peak memory .*inputs 4\.0 KB/);
    expect(stdout).toMatch(
      / 0 +[\d.]+ [µm]s +100\.0% +[\d.]+ +1 +\d+% +(tile|memory) {2}.*mul.* at .*\n.*f32\[250, 4\]/,
    );
  });

  test.each([
    ["bench m.ir", "needs --dim n=SIZE"],
    ["bench m.ir --dim n=2 --input y=1", 'has no input "y"'],
    ["bench m.ir --dim n=2 --target interpreter --profile", "no kernels"],
  ])("refuses %s", async (line, message) => {
    const { status, stderr } = await callCli(folder(), line);
    expect(stderr).toContain(message);
    expect(status).toBe(2);
  });
});
