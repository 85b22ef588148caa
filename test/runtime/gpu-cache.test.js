import { checkNumerics, compile, jit, nn, np, spec } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import * as ort from "tracefuse/ort";
import { describe, expect, test } from "vitest";
import { hasReference } from "../../conformance/shared.js";
import { USAGE } from "../../runtime/gpu/device.ts";
import { loadFiles } from "../support/artefacts.js";
import { hasGpu } from "../support/gpu.js";
import { ONE_SUBMIT, watchGpu } from "../support/gpu-work.js";
import { randomTree } from "../support/growth.js";
import { openSession, referenceModel } from "../support/ort.js";
import { decode, emptyCache } from "../support/ort-decoder.js";
import { sample, tensorFrom } from "../support/tensors.js";

// A cache that grows in place on the GPU. The expected values come from the CPU.

const random = (shape, seed, dtype = "float32") => tensorFrom(sample(shape, seed)).mul(50).astype(dtype);
const entries = (count, seed) => random([2, count, 3], seed);
const join = (past, added) => np.concatenate([past, added], { axis: 1 });
const SPECS = [spec("float32", [2, "past", 3]), spec("float32", [2, "n", 3])];
const onGpu = (f, specs = SPECS, options = {}) => jit(f, { target: "webgpu", specs, ...options });
const expectSame = async (actual, expected) => expect(await actual.read()).toEqual(expected.data());

function expectClose(actual, expected) {
  expect(actual.length).toBe(expected.length);
  expect(actual.reduce((most, x, i) => Math.max(most, Math.abs(x - expected[i])), 0)).toBeLessThan(2e-3);
}

function attend(keys, x) {
  const all = join(keys, x);
  return { keys: all, y: nn.softmax(x.matmul(all.transpose(0, 2, 1))).matmul(all) };
}

describe.skipIf(!hasGpu)("a cache on the GPU under jit", () => {
  const append = onGpu(join);
  /** Five entries with room for more, and a plain copy of them. */
  function grown() {
    const parts = [entries(3, 1), entries(1, 2), entries(1, 3)];
    return [parts.reduce((past, added) => append(past, added)), np.concatenate(parts, { axis: 1 })];
  }

  test("takes one submit for a token, and nothing new", async () => {
    const step = onGpu(attend);
    const work = watchGpu(globalThis.testDevice);
    let keys = entries(8, 0);
    for (let token = 0; token < 9; token++) {
      work.take();
      const next = step(keys, entries(1, token));
      if (token > 2) expect(work.take()).toEqual(ONE_SUBMIT);
      await next.y.read();
      next.y.dispose();
      keys.dispose();
      keys = next.keys;
    }
  });

  test.each(["float32", "int64", "uint8"])("of %s never changes in a random tree of continuations", async (dtype) => {
    const step = onGpu(join, [spec(dtype, [2, "past", 3]), spec(dtype, [2, "n", 3])]);
    const checks = [];
    let seed = 0;
    randomTree({
      steps: 60,
      root: { actual: random([2, 0, 3], 0, dtype), expected: random([2, 0, 3], 0, dtype) },
      extend({ actual, expected }, pick) {
        const added = random([2, pick(3), 3], seed++, dtype);
        return { actual: step(actual, added), expected: join(expected, added) };
      },
      check: ({ actual, expected }) => checks.push(expectSame(actual, expected)),
      dispose: ({ actual }) => actual.dispose(),
      disturb() {},
    });
    await Promise.all(checks);
  });

  test("is an ordinary tensor to other functions, to itself, along another axis, and when donated", async () => {
    const [cache, plain] = grown();
    await expectSame(cache.neg(), plain.neg());
    await expectSame(append(cache, cache), join(plain, plain));
    const stack = (a, b) => np.concatenate([a, b], { axis: 2 });
    const wide = [spec("float32", [2, 5, "a"]), spec("float32", [2, 5, "b"])];
    await expectSame(onGpu(stack, wide)(cache, plain), stack(plain, plain));
    const full = append(cache, entries(3, 4));
    await expectSame(jit((x) => x.neg(), { donateArgnums: [0] })(full), join(plain, entries(3, 4)).neg());
    await expectSame(cache, plain);
  });

  test("outlives an append that fails", async () => {
    const [cache, plain] = grown();
    const checked = onGpu((past, added) => join(past, checkNumerics(added, "added")));
    await expect(checked(cache, entries(1, 0).mul(Number.NaN)).read()).rejects.toMatchObject({ code: "check-failed" });
    await expectSame(cache, plain);
    await expectSame(checked(cache, entries(1, 5)), join(plain, entries(1, 5)));
  });

  test("that is passed through keeps its buffer", async () => {
    const step = onGpu((past, x) => [past, x.neg()]);
    const [first] = step(entries(4, 1), entries(1, 2));
    const [second] = step(first, entries(1, 2));
    expect(second.source.lease.buffer).toBe(first.source.lease.buffer);
    first.dispose();
    step(entries(4, 3), entries(4, 4));
    await expectSame(second, entries(4, 1));
  });
});

test.skipIf(!hasGpu)("a token of an artefact with grow is one submit, read-back included", async () => {
  const model = await loadFiles(
    await compile(attend, SPECS, { target: "webgpu", carry: { keys: "keys" }, grow: "past" }),
  );
  const token = model.attend.prepare({ capacity: 64, n: 1 });
  const work = watchGpu(globalThis.testDevice);
  for (let i = 0; i < 40; i++) {
    work.take();
    await token.run();
    if (i > 2) expect(work.take()).toEqual(ONE_SUBMIT);
  }
});

describe.skipIf(!hasGpu || !hasReference("onnx-models"))("a decoder's cache on the GPU", () => {
  /** `session`, whose runs take their mask from a buffer of the caller's. */
  const withMaskOnGpu = (session) => ({
    inputNames: session.inputNames,
    inputMetadata: session.inputMetadata,
    run(feeds) {
      const { data, dims } = feeds.attention_mask;
      const buffer = globalThis.testDevice.createBuffer({ size: 1024, usage: USAGE.storage });
      globalThis.testDevice.queue.writeBuffer(buffer, 0, data.buffer);
      return session.run({ ...feeds, attention_mask: ort.Tensor.fromGpuBuffer(buffer, { dataType: "int64", dims }) });
    },
  });

  function openOnGpu(name, { outputNames }) {
    const caches = outputNames.filter((output) => output.startsWith("present"));
    return openSession(referenceModel(name), {
      executionProviders: [{ name: "webgpu", device: globalThis.testDevice }],
      preferredOutputLocation: Object.fromEntries(caches.map((output) => [output, "gpu-buffer"])),
    });
  }

  test.each(["llama-gqa", "llama-f32"])(
    "grows in place through tracefuse/ort, and can be fed twice: %s",
    async (name) => {
      const cpu = await openSession(referenceModel(name));
      const gpu = await openOnGpu(name, cpu);
      const work = watchGpu(globalThis.testDevice);
      async function extend(node, tokens, session = gpu) {
        const actual = await decode(ort, session, node.actual, [tokens]);
        const expected = await decode(ort, cpu, node.expected, [tokens]);
        expectClose(actual.logits.data, expected.logits.data);
        return { actual, expected };
      }
      const nodes = [
        await extend({ actual: emptyCache(ort, gpu), expected: emptyCache(ort, cpu) }, [1, 2, 3, 4, 5, 6, 7, 8]),
      ];
      for (let token = 0; token < 6; token++) {
        work.take();
        nodes.push(await extend(nodes.at(-1), [token]));
        if (token > 2) expect(work.take()).toEqual(ONE_SUBMIT);
      }
      nodes.push(await extend(await extend(nodes[2], [9]), [10]));
      nodes.push(await extend(nodes.at(-1), [12], withMaskOnGpu(gpu)));

      const key = "present.0.key";
      const { gpuBuffer, dims } = nodes[3].actual[key];
      const foreign = { ...nodes[3].actual, [key]: ort.Tensor.fromGpuBuffer(gpuBuffer, { dims }) };
      nodes.push(await extend({ ...nodes[3], actual: foreign }, [11]));
      for (const { actual, expected } of nodes) expectClose(await actual[key].getData(), expected[key].data);
    },
  );

  test.each(["cpu", "webgpu"])("keeps the padding of every step under jit, with the mask on %s", async (device) => {
    const model = loadOnnx(referenceModel("llama-gqa"));
    const int64 = (rows) => np.array(rows, { dtype: "int32" }).astype("int64");
    const pasts = model.inputs.filter(({ name }) => name.startsWith("past"));
    function generate(call, maskDevice) {
      const steps = [];
      for (const [i, padding] of [0, 0, 0, 2, 2, 0].entries()) {
        const past = i === 0 ? 0 : 3 + i;
        const row = i === 0 ? [5, 17, 3, 42] : [i];
        const mask = Array.from({ length: past + row.length }, (_, j) => Number(j < past + row.length - padding));
        const feeds = {
          input_ids: int64([row, row]),
          position_ids: int64([row, row].map(() => row.map((_, j) => past + j))),
          attention_mask: int64([mask.map(() => 1), mask]).to(maskDevice),
        };
        for (const { name, shape } of pasts) {
          feeds[name] =
            steps.at(-1)?.[name.replace("past_key_values", "present")] ?? np.zeros([2, shape[1], 0, shape[3]]);
        }
        steps.push(call(feeds));
      }
      return steps;
    }
    const actual = generate(jit(model.call, { target: "webgpu" }), device);
    for (const [i, outputs] of generate(model.call, "cpu").entries()) {
      for (const [name, wanted] of Object.entries(outputs)) expectClose(await actual[i][name].read(), wanted.data());
    }
  });
});
