import {
  checkGrads,
  checkNumerics,
  compile,
  customJvp,
  debug,
  jit,
  lax,
  np,
  optim,
  parseIR,
  random,
  spec,
  trace,
  tree,
  vmap,
} from "tracefuse";
import { readNpy, readSafetensors, writeNpy, writeSafetensors } from "tracefuse/io";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { openValue } from "../../cli/arrays/open.ts";
import { formatJson } from "../../cli/display/results.ts";
import { convertInput } from "../../cli/inputs/convert.ts";
import { apply } from "../../library/core/dispatch.ts";
import { loadFiles } from "../support/artefacts.js";
import { expectFailure } from "../support/errors.js";
import { hasGpu } from "../support/gpu.js";
import { targets } from "../support/targets.js";

const HUGE = 2n ** 60n + 1n;
const wrap = (value) => BigInt.asIntN(64, value);
const int64 = (values, shape) => np.array(BigInt64Array.from(values), { shape });
const scattered = (length) =>
  Array.from({ length }, (_, i) => wrap(BigInt(i + 1) * 0x9e3779b97f4a7c15n) >> BigInt((i % 3) * 16));
const read = async (x) => [...(await x.read())];
const least = (a, b) => (a - b < 0n ? a : b);
const most = (a, b) => a + b - least(a, b);

/** Three elements of each dtype, and how they print. */
const SAMPLES = {
  int64: [BigInt64Array.of(HUGE, -2n, 3n), "[1152921504606846977, -2, 3]"],
  float16: [Float32Array.of(0.5, -2, 2048), "[0.5, -2, 2048]"],
  bfloat16: [Float32Array.of(0.5, -2, 256), "[0.5, -2, 256]"],
  float64: [Float64Array.of(0.1, -2, 1e300), "[0.1, -2, 1e+300]"],
  complex64: [Float32Array.of(1, 2, -3, 4, 5, -6), "[1+2j, -3+4j, 5-6j]"],
};
const sampleOf = (dtype) => np.array(SAMPLES[dtype][0], { dtype });
const twice = (dtype) => [...SAMPLES[dtype][0]].map((value) => value + value);
const dtypesOn = (target) => Object.keys(SAMPLES).filter((dtype) => target !== "webgpu" || dtype !== "float64");

describe.each(targets)("on %s", (target) => {
  const run = (f, ...args) => jit(f, { target })(...args);

  test("int64 arithmetic is that of bigint", async () => {
    const xs = scattered(60);
    const ys = scattered(61).slice(1);
    const f = (x, y) => [
      x.add(y),
      x.sub(y),
      x.mul(y),
      np.abs(x),
      x.neg(),
      np.minimum(x, y),
      np.bitwiseXor(x, y),
      x.lessEqual(y),
    ];
    const wanted = (x, y) => [wrap(x + y), wrap(x - y), wrap(x * y), most(x, -x), -x, least(x, y), x ^ y, +(x <= y)];
    for (const [i, result] of run(f, int64(xs), int64(ys)).entries()) {
      expect(await read(result)).toEqual(xs.map((x, at) => wanted(x, ys[at])[i]));
    }
  });

  test.each([5, 700, 70_000])("%d int64 values reduce exactly", async (length) => {
    const xs = scattered(length);
    const results = run((x) => [x.sum(), x.max(), x.min(), x.argmax(), x.matmul(x)], int64(xs));
    const sumOf = (values) => wrap(values.reduce((sum, x) => sum + x));
    expect((await Promise.all(results.map(read))).flat()).toEqual([
      sumOf(xs),
      xs.reduce(most),
      xs.reduce(least),
      xs.indexOf(xs.reduce(most)),
      sumOf(xs.map((x) => x * x)),
    ]);
  });

  test.each([
    ["set", (_, b) => b],
    ["add", (a, b) => wrap(a + b)],
    ["mul", (a, b) => wrap(a * b)],
    ["min", least],
    ["max", most],
  ])("colliding int64 updates %s", async (name, combine) => {
    const updates = scattered(300).map((x, i) => (i % 5 < 2 ? BigInt.asUintN(32, x) : x) | 1n);
    const places = updates.map((_, i) => (i % 7 ? BigInt(i % 5) : 2n ** 32n));
    const start = [2n ** 31n, -5n, HUGE, -HUGE, 1n, 9n];
    const wanted = start.map((value, at) => updates.filter((_, i) => places[i] === BigInt(at)).reduce(combine, value));
    expect(await read(run((x, i, u) => x.at(i)[name](u), int64(start), int64(places), int64(updates)))).toEqual(wanted);
  });

  test("a uniform int64 operand of a loop or a branch keeps every bit", async () => {
    const f = (x) => {
      const step = np.full([2], HUGE);
      const looped = lax.foriLoop(0, 2, (_, total) => total.add(step), x);
      return [looped, lax.cond(x.sum().equal(1), np.add, np.subtract, step, x)];
    };
    const [looped, branched] = run(f, int64([0n, 1n]));
    expect(await read(looped)).toEqual([2n * HUGE, 2n * HUGE + 1n]);
    expect(await read(branched)).toEqual([HUGE, HUGE + 1n]);
  });

  test.each([undefined, 60_000])("an int64 state runs through a long loop, with the timeout %s", async (timeout) => {
    let wanted = HUGE;
    for (let i = 0n; i < 50_000n; i++) wanted = wrap(wanted * 6364136223846793005n + i);
    const f = (x) => lax.foriLoop(0, 50_000, (i, state) => state.mul(6364136223846793005n).add(i), x);
    expect(await read(jit(f, { target, timeout })(np.array(HUGE)))).toEqual([wanted]);
  });

  describe.each(dtypesOn(target))("%s", (dtype) => {
    test("goes through loops, branches, vmap and int64 indices", async () => {
      const double = (x) =>
        lax.cond(
          x.equal(-2),
          () => x.mul(2),
          () => lax.foriLoop(0, 1, (_, v) => v.add(x), x),
        );
      const f = (x, i) => lax.scan((last, row) => [row, last], x.get(2), vmap(double)(x).get(i))[1].get("1:");
      const result = run(f, sampleOf(dtype), int64([0n, -2n, HUGE, 0n]));
      expect([result.dtype, await read(result)]).toEqual([dtype, twice(dtype)]);
    });

    test("is printed, and shown by an assertion", async () => {
      const log = vi.spyOn(console, "log").mockImplementation(() => {});
      onTestFinished(() => log.mockRestore());
      const f = (x) => {
        debug.print("x", x);
        debug.print("n", np.array(7, { dtype: "int8" }));
        apply("assert", [x.equal(3).all(), x, x], { message: "saw {0} and {1}" });
        return x;
      };
      const text = SAMPLES[dtype][1];
      await expect(async () => run(f, sampleOf(dtype)).read()).rejects.toThrow(`saw ${text} and ${text}`);
      expect(log.mock.calls).toEqual([[`x: ${text}`], ["n: 7"]]);
    });

    test.skipIf(dtype === "int64")("has its NaNs found", async () => {
      const spoil = (x) => x.mul(0).div(x.sub(x));
      const failure = (f, debug) => expect(async () => jit(f, { target, debug })(sampleOf(dtype)).read()).rejects;
      const withNaN = (x) => x.add(np.array([0, NaN, 0]).astype(dtype));
      await failure((x) => checkNumerics(withNaN(x), "here")).toThrow("here : Tensor had NaN values");
      await failure(withNaN, { checkOutputNumerics: true }).toThrow("Tensor had NaN values");
      if (target !== "webgpu") await failure(spoil, { findNaN: true }).toThrow("made a NaN");
    });

    test.skipIf(target === "interpreter")("survives IR text, and an artefact with state and weights", async () => {
      const weights = np.tile(sampleOf(dtype), [400]);
      const f = (x, i) => x.add(weights.get(i)).add(sampleOf(dtype).get(0).mul(0));
      const traced = trace(f, [spec(dtype, ["n"]), spec("int64", ["n"])]);
      const graph = parseIR(String(traced), { weights: traced.weights });
      expect(String(graph)).toBe(String(traced));
      const artefact = await compile(graph, { target });
      const data = SAMPLES[dtype][0];
      const places = BigInt64Array.of(3n, 1n, 1199n);
      expect(artefact.files["f.d.ts"]).toContain(data.constructor.name);
      const model = await loadFiles(artefact);
      expect(await model.f(data, places)).toEqual({ dtype, shape: [3], data: data.constructor.from(twice(dtype)) });
      const prepared = model.f.prepare({ n: 3 });
      prepared.inputs.x.set(data);
      prepared.inputs.i.set(places);
      await prepared.run();
      expect([...prepared.outputs.output]).toEqual(twice(dtype));
    });
  });
});

describe("WebGPU", () => {
  test("refuses float64 when it compiles, and names the op and the line", async () => {
    const compiled = (f, dtype) => compile(f, [spec(dtype, [3])], { target: "webgpu" });
    await expect(compiled((x) => x.exp(), "float64")).rejects.toMatchObject({
      code: "unsupported-dtype",
      message: expect.stringMatching(/no float64, but exp takes one.*wide-dtypes\.test\.js/s),
    });
    await expect(compiled((x) => x.mul(0.5), "int64")).rejects.toThrow("makes one of an int64");
    await expect(compiled((x) => x, "float64")).rejects.toThrow("the argument x");
    expectFailure(() => sampleOf("float64").to("webgpu"), "unsupported-dtype", "no float64");
  });

  test.skipIf(!hasGpu).each(dtypesOn("webgpu"))("uploads, computes in and downloads %s", async (dtype) => {
    const x = sampleOf(dtype).to("webgpu");
    const sum = await jit((a, b) => a.add(b), { donateArgnums: [0] })(x, x).toCpu();
    expect([sum.dtype, sum.shape, [...sum.data()]]).toEqual([dtype, [3], twice(dtype)]);
  });
});

test.each(Object.keys(SAMPLES))("%s is written to files and read back", (dtype) => {
  const x = sampleOf(dtype);
  const like = { x, step: HUGE };
  const restored = readSafetensors(writeSafetensors(like), { like });
  expect(restored.step).toBe(HUGE);
  for (const y of [readNpy(writeNpy(x)), restored.x])
    expect([y.dtype, y.shape, y.data()]).toEqual([dtype, [3], SAMPLES[dtype][0]]);
});

test("in JSON, an int64 is a string only where a number would be rounded", () => {
  const json = formatJson([{ name: "y", dtype: "int64", shape: [3], data: SAMPLES.int64[0] }]);
  expect(JSON.parse(json).y.data).toEqual([String(HUGE), -2, 3]);
});

test("an int64 on the command line keeps every digit, or is refused", async () => {
  const [fitting, tooLarge] = await Promise.all([HUGE, 2n ** 63n].map((value) => openValue(String(value))));
  expect([...convertInput("i", fitting.read(fitting.lone), "int64")]).toEqual([HUGE]);
  expectFailure(() => convertInput("i", tooLarge.read(tooLarge.lone), "int64"), "number-out-of-range");
});

test("an int64 seed fills both words of a key", () => {
  expect(random.key(HUGE).toArray()).toEqual([2 ** 28, 1]);
  expect(random.key(-2n).toArray()).toEqual([2 ** 32 - 1, 2 ** 32 - 2]);
});

describe.each(["float16", "bfloat16", "float64", "complex64"])("in %s", (dtype) => {
  const x =
    dtype === "complex64" ? np.array(Float32Array.of(0.6, 0.8, -1, 0), { dtype }) : np.array([1, -1], { dtype });

  test("the first step of Adam has the size of the learning rate, and keeps the dtype", () => {
    const moments = dtype.endsWith("16") ? "float32" : dtype;
    const optimizer = optim.chain(
      optim.clipByGlobalNorm(1),
      optim.adam(() => np.array(0.25), { eps: 0 }),
    );
    const [updates, state] = optimizer.update(x, optimizer.init(x));
    expect([updates, ...tree.leaves(state).filter((leaf) => leaf.ndim > 0)].map((leaf) => leaf.dtype)).toEqual([
      dtype,
      moments,
      moments,
    ]);
    for (const [i, value] of updates.data().entries())
      expect(value).toBeCloseTo(-0.25 * x.data()[i], dtype === "float64" ? 14 : 2);
  });

  test("checkGrads passes a right derivative, and fails a wrong one", () => {
    checkGrads((v) => v.exp().mul(v), [x]);
    const slope = dtype === "float64" ? 2.0002 : 3;
    const wrong = customJvp(
      (v) => v.mul(2),
      ([v], [t]) => [v.mul(2), t.mul(slope)],
    );
    expectFailure(() => checkGrads(wrong, [x]), "wrong-derivative");
  });
});

test("a complex number is rounded part by part, and floor refuses it", () => {
  const z = lax.complex([1.5, 0.26], [-2.5, 1.74]);
  expect([...np.round(z).data()]).toEqual([2, -2, 0, 2]);
  expect([...np.rint(z).data()]).toEqual([2, -2, 0, 2]);
  expect([...np.round(z, { decimals: 1 }).data()]).toEqual([1.5, -2.5, 0.3, 1.7].map(Math.fround));
  expectFailure(() => np.floor(z), "dtype-mismatch");
});

test("cumulativeSum widens narrow integers, as sum does", () => {
  expect(np.cumulativeSum(Uint8Array.of(200, 200)).data()).toEqual(Uint32Array.of(200, 400));
});
