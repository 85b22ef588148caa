import { compile, initWebGpu, jit, lax, nn, np, spec, special } from "tracefuse";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ACCURACY } from "../support/accuracy.js";
import { loadFiles } from "../support/artefacts.js";
import { defaultDevice, hasGpu, testAdapter } from "../support/gpu.js";
import { makeHarsh } from "../support/harsh-driver.js";
import { expectTensor, sample, tensorFrom, valuesOf } from "../support/tensors.js";

// What WGSL leaves to the driver must not show in results.

const floats = (shape, seed = 1) => tensorFrom(sample(shape, seed));
const range = (length, f) => Array.from({ length }, (_, i) => f(i));
const onGpu = async (f, ...args) => valuesOf(jit((...inputs) => f(...inputs), { target: "webgpu" })(...args));
const interpreted = (f, ...args) => valuesOf(jit((...inputs) => f(...inputs), { target: "interpreter" })(...args));
const expectSame = async (f, ...args) => expect(await onGpu(f, ...args)).toEqual(await interpreted(f, ...args));

async function expectClose(f, ...args) {
  const result = jit((...inputs) => f(...inputs), { target: "webgpu" })(...args);
  await expectTensor(result, { data: await interpreted(f, ...args), shape: result.shape }, { rtol: 1e-4, atol: 1e-4 });
}

/** Switches to `device` for one test. */
async function use(device) {
  await initWebGpu(device);
  onTestFinished(() => initWebGpu(globalThis.testDevice));
  return device;
}

/** Records the code of each shader that `device` compiles. */
function shadersOf(device) {
  const shaders = [];
  const create = device.createShaderModule.bind(device);
  device.createShaderModule = (descriptor) => shaders.push(descriptor.code) && create(descriptor);
  return shaders;
}

const plainDevice = async () => (await testAdapter()).requestDevice();

describe.skipIf(!hasGpu)("on a driver that traps, and whose division is off", () => {
  beforeAll(async () => initWebGpu(makeHarsh(await plainDevice())));
  afterAll(() => initWebGpu(globalThis.testDevice));

  test.each([
    ["a division", (x) => x.div(x.add(1)), ["select(a / b, rounded,", "select(a / b, a / b,"]],
    ["a read out of bounds", (x) => np.pad(x, [[3, 70]]), [/arrayLength\(&\w+\) - 1u/g, "0xffffffffu"]],
  ])("%s goes wrong without its safeguard", async (_, f, [safeguard, replacement]) => {
    const device = makeHarsh(await plainDevice());
    const create = device.createShaderModule;
    device.createShaderModule = ({ code }) => create({ code: code.replace(safeguard, replacement) });
    const harsh = await initWebGpu();
    await initWebGpu(device);
    onTestFinished(() => initWebGpu(harsh));
    const x = floats([9]);
    expect(await onGpu((y) => f(y).add(1e-9), x)).not.toEqual(await interpreted((y) => f(y).add(1e-9), x));
  });

  test("quotients and square roots are correctly rounded", async () => {
    const wide = (seed) =>
      floats([20_000], seed).mul(
        floats([20_000], seed + 1)
          .mul(15)
          .exp(),
      );
    await expectSame(np.divide, wide(1), wide(3));
    await expectSame(np.sqrt, wide(5).abs());
    const edges = [1, 2 - 2 ** -23, 1 + 2 ** -23, 1.5, 2, 4 - 2 ** -22, 3];
    await expectSame(np.divide, np.array(edges).reshape(-1, 1), np.array(edges));
    await expectSame(np.divide, np.array([3e38, 3e38, 0, 2e-38]), np.array([2e38, 1, -5, 1.5e-38]));
    await expectSame(np.sqrt, np.array([...edges, 0, 3.4e38, 1.2e-38]));
  });

  test("whole quotients and roots stay whole", async () => {
    const whole = np.array(range(200, (i) => i + 1));
    const products = whole.reshape(-1, 1).mul(whole);
    const expected = range(200 * 200, (i) => Math.floor(i / 200) + 1);
    expect([...(await onGpu((a, b) => a.div(b).floor(), products, whole))]).toEqual(expected);
    expect([...(await onGpu(np.floorDivide, products, whole))]).toEqual(expected);
    await expectSame(np.fmod, products.add(3), whole);
    await expectSame((x) => x.square().sqrt().floor(), whole);
  });

  test("quantisation rounds ties as the interpreter does", async () => {
    const scales = floats([60]).abs().add(0.01);
    const ties = np.array(range(255, (i) => i - 127.5)).reshape(-1, 1);
    await expectSame((x, scale) => np.round(x.div(scale)).astype("int8"), ties.mul(scales), scales);
  });

  test("whole powers are exact", async () => {
    const pairs = range(60 * 24, (i) => [(i % 60) - 20, Math.floor(i / 60)]).filter(
      ([x, y]) => x !== 0 && Math.abs(x ** y) <= 2 ** 24,
    );
    const powers = await onGpu(np.power, np.array(pairs.map(([x]) => x)), np.array(pairs.map(([, y]) => y)));
    expect([...powers]).toEqual(pairs.map(([x, y]) => Number(BigInt(x) ** BigInt(y))));
  });

  test("the error of a sum is kept", () =>
    expectSame((x, y) => y.sub(x.add(y).sub(x)), floats([64]).mul(1e6), floats([64], 2)));

  const checked = ACCURACY.filter(({ primitive }) => primitive || process.env.TRACEFUSE_GPU === "required");
  test.each(checked.filter(({ reference }) => reference.length === 1))("$name is within $ulps ulp", async (row) => {
    const inputs = [1e-3, 1, 9, 80, 1e4].flatMap((scale, i) => [
      ...floats([400], i + 1)
        .mul(scale)
        .data(),
    ]);
    const [namespace, member] = row.name.split(".");
    const results = await onGpu({ lax, nn, np, special }[namespace][member], np.array(inputs));
    const errors = inputs.map((x, i) => {
      const exact = row.reference(x);
      // What is not a normal float follows the device.
      if (!(Math.abs(exact) > 1e-30 && Math.abs(exact) < 1e38)) return 0;
      const size = Math.max(Math.abs(exact), row.floor?.(x) ?? 0);
      return Math.abs(results[i] - exact) / 2 ** (Math.floor(Math.log2(size)) - 23);
    });
    expect(Math.max(...errors)).toBeLessThanOrEqual(row.ulps);
  });

  test.each([
    ["padding", (x) => np.pad(x, [[3, 70]]), [[9]]],
    ["a reversed vector", (x) => np.flip(x).add(1), [[9]]],
    ["a concatenation", (x, y) => np.concatenate([x, y]).mul(2), [[3], [90]]],
    ["a softmax", (x) => nn.softmax(x), [[3, 70]]],
    [
      "a product",
      (a, b) => a.matmul(b),
      [
        [13, 19],
        [19, 43],
      ],
    ],
    [
      "a convolution",
      (x, w) => lax.conv(x, w, [1, 1], "SAME"),
      [
        [1, 3, 5, 7],
        [9, 3, 3, 3],
      ],
    ],
  ])("%s stays in bounds", (_, f, shapes) => expectClose(f, ...shapes.map((shape, i) => floats(shape, i + 1))));
});

describe.skipIf(!hasGpu)("an integer scatter", () => {
  const places = np.array(
    range(300, (i) => (i * i) % 7),
    { dtype: "int32" },
  );
  const scatter = async (combine, dtype) => {
    const shaders = shadersOf(await use(await defaultDevice()));
    const values = (length, seed) => floats([length], seed).mul(100).astype("int32").astype(dtype);
    await expectSame((x, y) => x.at(places)[combine](y), values(7, 1), values(300, 2));
    return shaders.join();
  };

  test.each([
    ["add", "int32", "atomicAdd"],
    ["min", "int32", "atomicMin"],
    ["max", "uint32", "atomicMax"],
    ["max", "int8", "atomicMax"],
    ["add", "int8", "atomicCompareExchangeWeak"],
    ["mul", "int32", "atomicCompareExchangeWeak"],
  ])("that does %s on %s uses %s", async (combine, dtype, atomic) =>
    expect(await scatter(combine, dtype)).toContain(atomic),
  );
});

describe.skipIf(!hasGpu)("a device in compatibility mode", () => {
  const normalize = (x) => nn.softmax(x.matmul(x.T).reshape(1, -1));
  const x = floats([40, 9]);
  const compatible = async () => (await testAdapter({ featureLevel: "compatibility" })).requestDevice();

  test("runs a function that was compiled for a larger device before", async () => {
    const jitted = jit(normalize, { target: "webgpu" });
    const data = await valuesOf(jitted(x));
    await use(await compatible());
    await expectTensor(jitted(x), { data, shape: [1, 1600] }, { rtol: 1e-5, atol: 0 });
  });

  test("runs an artefact", async () => {
    const artefact = await compile(normalize, [spec("float32", [40, 9])], { target: "webgpu" });
    const model = await loadFiles(artefact, { device: await compatible() });
    const { data } = await model.normalize(x.data());
    await expectTensor(
      np.array(data),
      { data: await interpreted(normalize, x), shape: [1600] },
      { rtol: 1e-5, atol: 0 },
    );
  });
});
