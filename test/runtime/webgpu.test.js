import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { checkNumerics, compile, grad, initWebGpu, jit, lax, nn, np, spec, trace, tree, valueAndGrad } from "tracefuse";
import { writeNpy } from "tracefuse/io";
import { describe, expect, onTestFinished, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { BASELINE_GPU } from "../../compiler/target.ts";
import { loadFiles } from "../support/artefacts.js";
import { inChromium } from "../support/browser.js";
import { expectFailure } from "../support/errors.js";
import { temporaryFolder } from "../support/folders.js";
import { chromiumPath, defaultDevice, hasGpu } from "../support/gpu.js";
import { CLOSE, expectTensor, sample, tensorFrom, valuesOf } from "../support/tensors.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
const f32 = (...shape) => spec("float32", shape);
const onGpu = (data, options) => np.array(data, options).to("webgpu");
const random = (shape, seed) => tensorFrom(sample(shape, seed));
const wgslOf = (f, ...args) => stageText(trace(f, args), "wgsl", { device: { ...BASELINE_GPU, workgroupSize: 256 } });

/** Switches to a real device of its own for one test, and counts the calls that are made on it. */
async function watchedDevice() {
  const device = await defaultDevice();
  const counts = {};
  const count = (object, method, watchResult = () => {}) => {
    const original = object[method].bind(object);
    counts[method] ??= 0;
    object[method] = (...args) => {
      counts[method]++;
      const result = original(...args);
      watchResult(result, ...args);
      return result;
    };
  };
  const readBack = [];
  Object.defineProperty(device, "queue", { value: device.queue });
  count(device.queue, "submit");
  count(device, "createBindGroup");
  count(device, "createComputePipeline");
  count(device, "createBuffer");
  count(device, "createCommandEncoder", (encoder) => {
    count(encoder, "beginComputePass", (pass) => count(pass, "dispatchWorkgroups"));
    count(encoder, "copyBufferToBuffer", (...args) => readBack.push(args.at(-1)));
  });
  await initWebGpu(device);
  onTestFinished(() => initWebGpu(globalThis.testDevice));
  const during = async (action) => {
    const before = { ...counts };
    await action();
    return Object.fromEntries(Object.entries(counts).map(([name, value]) => [name, value - (before[name] ?? 0)]));
  };
  return { device, during, readBack };
}

describe("WGSL", () => {
  test("heads each kernel with its ops, and works on vec4", () => {
    const code = wgslOf((x, y) => x.add(y).exp(), f32("n"), f32("n"));
    expect(code).toMatch(/^\/\/ Kernel 0: add, exp at webgpu\.test\.js:\d+$/m);
    expect(code).toContain("array<vec4<f32>>");
  });

  test.each([
    ["splits a thin, deep product", "split 16 ways", (a, b) => a.matmul(b), f32(8, 8192), f32(8192, 8)],
    ["takes large tiles for a large one", "128 × 128 tiles", (a, b) => a.matmul(b), f32(2048, 2048), f32(2048, 2048)],
    [
      "gives a matrix times a vector a team for a few rows",
      "matrix-vector product",
      (a, b) => a.matmul(b),
      f32(512, 4096),
      f32(4096),
    ],
  ])("%s", (_, schedule, f, ...args) => {
    expect(wgslOf(f, ...args)).toContain(schedule);
  });
});

describe.skipIf(!hasGpu)("tensors on the GPU", () => {
  test.each(["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "float32"])(
    "of %s go there and back",
    async (dtype) => {
      const x = np.array([-3, 0, 1, 100, 7]).astype("int32").astype(dtype);
      const back = await x.to("webgpu").toCpu();
      expect([back.device, back.dtype, back.data()]).toEqual(["cpu", dtype, x.data()]);
    },
  );

  test("draw eager ops, gradients and jit after them", async () => {
    const x = onGpu([[1, -2]]);
    const w = np.array([[3], [1]]);
    const results = [
      nn.relu(x.matmul(w).add(1)),
      jit((y) => y.matmul(w))(x),
      jit((v) => x.matmul(v))(w),
      grad((y) => y.square().sum())(x),
    ];
    expect(results.map((result) => result.device)).toEqual(new Array(4).fill("webgpu"));
    expect(await Promise.all(results.map(valuesOf))).toEqual([[2], [1], [1], [2, -4]]);
  });

  test("say how to read them", () => {
    const x = onGpu([1]);
    expect(String(x)).toBe('Tensor(shape=[1], dtype=float32, device="webgpu")');
    for (const read of [
      () => x.data(),
      () => x.item(),
      () => x.toArray(),
      () => x.to("cpu"),
      () => jit((y) => y, { target: "wasm" })(x),
    ]) {
      expectFailure(read, "wrong-device", /toCpu\(\).*webgpu\.test\.js/s);
    }
  });

  test("cannot be used once donated or disposed, though a read that has begun ends well", async () => {
    const x = onGpu([1, 2]);
    const y = onGpu([5]);
    const reading = x.read();
    const sum = jit(({ a }, b) => a.add(b), { donateArgnums: 0 })({ a: x }, y);
    expectFailure(() => x.add(1), "disposed-tensor", "donated");
    y.dispose();
    await expect(y.read()).rejects.toMatchObject({ code: "disposed-tensor" });
    onGpu([9, 9]);
    expect([[...(await reading)], await valuesOf(sum)]).toEqual([
      [1, 2],
      [6, 7],
    ]);
  });

  test.each([3, 100_000])(
    "report a failed check of %i values when they, or what follows from them, are read",
    async (length) => {
      const checked = jit((x) => checkNumerics(x, "Checking b").add(1));
      const bad = checked(np.zeros([length]).at(-1).set(Number.NaN).to("webgpu"));
      const good = checked(np.zeros([length]).to("webgpu"));
      await expect(bad.read()).rejects.toThrow(/^Checking b : Tensor had NaN values\n.*webgpu\.test\.js/);
      await expect(bad.mul(2).read()).rejects.toMatchObject({ code: "check-failed" });
      expect((await good.read()).at(-1)).toBe(1);
      await expect(checkNumerics(np.full([length], -Infinity).to("webgpu"), "eager").read()).rejects.toThrow(
        "had Inf values",
      );
    },
  );
});

describe.skipIf(!hasGpu)("under the default limits", () => {
  test("32 inputs concatenate, and 12 add up in one expression", async () => {
    const parts = Array.from({ length: 32 }, (_, i) => onGpu([i, -i]));
    await expectTensor(jit((xs) => np.concatenate(xs))(parts), { data: parts.flatMap((_, i) => [i, -i]) });
    await expectTensor(jit((xs) => xs.reduce((a, b) => a.add(b)))(parts.slice(0, 12)), { data: [66, -66] });
    await expectTensor(
      jit((xs) => xs.map((x, i) => x.add(xs[0]).mul(i)).reduce((a, b) => a.add(b.square())))(parts.slice(0, 12)),
      { data: [39974, 39974] },
    );
  });

  test("20,000,000 zeros plus 1 are ones to the end, in more than 65,535 workgroups", async () => {
    expect(wgslOf((x) => x.add(1), f32(2e7))).toContain("group >= 78125i");
    const x = onGpu(new Float32Array(2e7));
    const y = x.add(1);
    const data = await y.read();
    for (const tensor of [x, y]) tensor.dispose();
    expect([data.length, data.findIndex((value) => value !== 1)]).toEqual([2e7, -1]);
  });

  test("the traps of WGSL's own functions are avoided", async () => {
    await expectTensor(np.isnan(onGpu([1, Number.NaN, Infinity])), { data: [0, 1, 0] });
    await expectTensor(onGpu([1000, -1000]).tanh(), { data: [1, -1] });
    await expectTensor(nn.gelu(onGpu([-14])), { data: [0] });
    await expectTensor(onGpu([-3]).pow(onGpu([3])), { data: [-27] });
    await expectTensor(onGpu([], { shape: [0, 3] }).add(1), { data: [], shape: [0, 3] });
    await expectTensor(onGpu([], { shape: [0, 3] }).sum(0), { data: [0, 0, 0] });
  });

  test("a tensor that is too large gets a coded error, and the next call works", async () => {
    const column = np.ones([6000, 1]).to("webgpu");
    expectFailure(() => column.add(column.T), "device-limit", "144000000 bytes");
    await expectTensor(column.sum(), { data: [6000] });
  });

  test("many updates of one place all count, and of many that set it the last wins", async () => {
    const positions = np.arange(5000).astype("int32");
    const places = np.remainder(positions, 3).to("webgpu");
    await expectTensor(np.zeros([3]).at(places).add(1), { data: [1667, 1667, 1666] });
    await expectTensor(np.zeros([3], { dtype: "int32" }).at(places).set(positions), { data: [4998, 4999, 4997] });
  });

  const NHWC = { dimensionNumbers: ["NHWC", "HWIO", "NHWC"] };
  test.each([
    ["64 × 64 tiles", (a, b) => a.matmul(b), [700, 17], [17, 770]],
    ["128 × 128 tiles", (a, b) => a.T.matmul(b.T), [9, 1450], [1430, 9]],
    ["split 5 ways", (a, b) => nn.relu(a.matmul(b).add(1)).mul(0.01), [2, 19, 2100], [2, 2100, 17]],
    [
      "rows of 9, a thread",
      (x, w) => lax.convGeneralDilated(x, w, [1, 1], "SAME", { ...NHWC, featureGroupCount: 8 }),
      [2, 9, 9, 8],
      [3, 3, 1, 8],
    ],
    ["rows of 20000", (x, scale) => nn.layerNorm(x, { scale }), [2, 20000], [20000]],
    ["rows of 2048", (x) => x.abs().max(0).add(x.mean(0)), [70001, 2]],
  ])("the schedule with %s agrees with wasm", async (schedule, f, ...shapes) => {
    const args = shapes.map((shape, i) => random(shape, i + 1));
    expect(wgslOf(f, ...args)).toContain(schedule);
    await expectTensor(jit(f, { target: "webgpu" })(...args), { data: jit(f)(...args).data() }, CLOSE);
  });
});

describe.skipIf(!hasGpu)("a warm call", () => {
  test.each([
    ["matmul, bias and GELU", (x, w, b) => nn.gelu(x.matmul(w).add(b)), [64, 96], [96, 48], [48]],
    ["softmax", (x) => nn.softmax(x), [16, 1024]],
  ])("of %s is one dispatch in one submit, and creates nothing", async (_, f, ...shapes) => {
    const { during } = await watchedDevice();
    const call = jit(f);
    const args = shapes.map((shape) => random(shape).to("webgpu"));
    call(...args).dispose();
    expect(await during(() => call(...args).dispose())).toMatchObject({
      dispatchWorkgroups: 1,
      submit: 1,
      createBindGroup: 0,
      createComputePipeline: 0,
      createBuffer: 0,
    });
  });

  test("of a training step reads back nothing but the loss", async () => {
    const { during, readBack } = await watchedDevice();
    const loss = ({ w1, w2 }, x, y) =>
      nn
        .logSoftmax(nn.relu(x.matmul(w1)).matmul(w2))
        .mul(y)
        .mean()
        .neg();
    const update = (parameters, x, y) => {
      const [value, gradient] = valueAndGrad(loss)(parameters, x, y);
      return [tree.map((p, g) => p.sub(g.mul(0.1)), parameters, gradient), value];
    };
    const x = random([16, 784], 3);
    const y = nn.oneHot(np.remainder(np.arange(16), 10), 10);
    const train = async (step, start) => {
      let parameters = start;
      const losses = [];
      for (let i = 0; i < 4; i++) {
        const [next, value] = step(parameters, x, y);
        parameters = next;
        losses.push((await value.read())[0]);
      }
      return losses;
    };
    const start = { w1: random([784, 32], 1).mul(0.05), w2: random([32, 10], 2) };
    const wanted = await train(jit(update), start);
    const counts = await during(async () => {
      const losses = await train(
        jit(update, { donateArgnums: 0 }),
        tree.map((p) => p.to("webgpu"), start),
      );
      expect(losses).toEqual(wanted.map((value) => expect.closeTo(value, 5)));
    });
    expect([readBack, counts.submit]).toEqual([[4, 4, 4, 4], 8]);
  });

  test.each(["donation", "dispose"])("10,000 times over makes no new buffer, with %s", async (way) => {
    const { during } = await watchedDevice();
    const step = jit((x, by) => x.add(by), { donateArgnums: way === "donation" ? 0 : [] });
    let state = onGpu([0, 1, 2]);
    const repeat = (times) => {
      for (let i = 0; i < times; i++) {
        const next = step(state, 1);
        if (way === "dispose") state.dispose();
        state = next;
      }
    };
    repeat(10);
    expect(await during(() => repeat(10_000))).toMatchObject({ createBuffer: 0, createBindGroup: 0, submit: 10_000 });
    await expectTensor(state, { data: [10_010, 10_011, 10_012] });
  });
});

describe.skipIf(!hasGpu)("a WebGPU artefact", () => {
  const table = np.array([1, 2, 300], { dtype: "int16" });
  const f = (x, scale) => ({ scaled: checkNumerics(x, "x").mul(table).mul(scale), positive: x.sum(1).greater(0) });

  test.each([false, true])("serves any size, and rejects bad input (inline: %s)", async (inline) => {
    const artefact = await compile(f, [f32("n", 3), 0], { target: "webgpu", inline });
    expect(Object.keys(artefact.files)).toEqual(inline ? ["f.js", "f.d.ts"] : ["f.js", "f.d.ts", "f.wgsl"]);
    const model = await loadFiles(artefact, { device: globalThis.testDevice });
    const [two, none] = await Promise.all([
      model.f(Float32Array.of(1, 1, 1, -1, 0, 0), 2),
      model.f(new Float32Array(0), 1),
    ]);
    expect(two.scaled).toEqual({ dtype: "float32", shape: [2, 3], data: Float32Array.of(2, 4, 600, -2, 0, 0) });
    expect([two.positive.data, none.scaled.shape]).toEqual([Uint8Array.of(1, 0), [0, 3]]);
    await expect(model.f(new Float32Array(4), 1)).rejects.toMatchObject({ code: "shape-mismatch" });
    await expect(model.f(Float32Array.of(0, Number.NaN, 0), 1)).rejects.toThrow("x : Tensor had NaN values");
  });

  test("has prepared calls, and is valid WGSL as a whole", async () => {
    const artefact = await compile(f, [f32("n", 3), 0], { target: "webgpu" });
    const { inputs, outputs, run } = (await loadFiles(artefact)).f.prepare({ n: 1 });
    inputs.x.set([1, 2, 3]);
    inputs.scale[0] = 0.5;
    await run();
    expect(outputs.scaled).toEqual(Float32Array.of(0.5, 2, 450));
    const info = await globalThis.testDevice
      .createShaderModule({ code: artefact.files["f.wgsl"] })
      .getCompilationInfo();
    expect(info.messages.map(({ message }) => message)).toEqual([]);
    await expect(loadFiles(artefact, { device: undefined })).rejects.toMatchObject({ code: "no-webgpu" });
    await expect(loadFiles(artefact, { wgsl: artefact.files["f.wgsl"].slice(0, 500) })).rejects.toThrow("cut off");
  });
});

describe("hosts", () => {
  const MODEL =
    'import { nn, type Tensor } from "tracefuse";\nexport const f = (x: Tensor<"float32", ["n"]>) => nn.relu(x);\n';
  const runOnGpu = (main, env) => {
    const cwd = temporaryFolder({ "model.ts": MODEL, "x.npy": writeNpy(np.array([-1, 2])) });
    const args = [main, "run", "model.ts", "--target", "webgpu", "--input", "x=x.npy", "--json"];
    return spawnSync(process.execPath, args, { cwd, encoding: "utf8", env: { ...process.env, ...env } });
  };

  test.skipIf(!hasGpu)("the command line runs a model on the GPU", () => {
    const { stdout, status } = runOnGpu(join(root, "dist/cli/main.js"));
    expect([JSON.parse(stdout), status]).toEqual([{ output: { dtype: "float32", shape: [2], data: [0, 2] } }, 0]);
  });

  test.skipIf(!hasGpu || process.platform !== "linux")("it says when there is no adapter", () => {
    const { stderr, status } = runOnGpu(join(root, "dist/cli/main.js"), { VK_ICD_FILENAMES: "none.json" });
    expect([stderr, status]).toEqual([expect.stringContaining("[no-webgpu]: WebGPU found no adapter"), 1]);
  });

  test("it says how to install Dawn", () => {
    const copy = temporaryFolder();
    for (const part of ["dist", "package.json"]) cpSync(join(root, part), join(copy, part), { recursive: true });
    mkdirSync(join(copy, "node_modules"));
    for (const name of ["fflate", "commander", "ts-morph"])
      symlinkSync(join(root, "node_modules", name), join(copy, "node_modules", name), "junction");
    const { stderr, status } = runOnGpu(join(copy, "dist/cli/main.js"));
    expect([stderr, status]).toEqual([expect.stringContaining("npm install webgpu"), 1]);
  });

  test.skipIf(!hasGpu)("a lost device gets a coded error, and a new one works", async () => {
    const { device } = await watchedDevice();
    const increment = jit((x) => x.add(1));
    const x = increment(onGpu([1]));
    device.destroy();
    await expect(x.read()).rejects.toMatchObject({ code: "device-lost" });
    await device.lost;
    expectFailure(() => increment(x), "device-lost");
    await initWebGpu(globalThis.testDevice);
    await expectTensor(increment(onGpu([1])), { data: [2] });
  });

  test.skipIf(!hasGpu || !chromiumPath)("the library runs in a page in Chromium", async () => {
    const folder = temporaryFolder();
    const entryPoints = [join(root, "dist/library/index.js")];
    buildSync({
      entryPoints,
      bundle: true,
      format: "esm",
      external: ["node:*"],
      outfile: join(folder, "tracefuse.js"),
      logLevel: "error",
    });
    const script = `import { grad, initWebGpu, jit, np } from "./tracefuse.js";
      await initWebGpu();
      const slope = jit(grad((x) => x.square().sum()));
      export default [[...slope(np.array([1, 2])).data()], [...await slope(np.array([3, 4]).to("webgpu")).read()]];`;
    expect(await inChromium(folder, script)).toEqual([
      [2, 4],
      [6, 8],
    ]);
  });
});
