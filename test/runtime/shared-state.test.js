import { checkNumerics, compile, lax, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { buildArtefact } from "../../compiler/artefact/index.ts";
import { evaluateArtefact, loadFiles } from "../support/artefacts.js";
import { hasGpu } from "../support/gpu.js";

const f32 = (...shape) => spec("float32", shape);
const failure = (code, text = "") => expect.objectContaining({ code, message: expect.stringContaining(text) });

// A prompt pass and a token pass, which append to one cache, and a function that only reads it.
function prompt(cache, length, ids) {
  const written = lax.dynamicUpdateSlice(cache, checkNumerics(ids, "ids"), [length]);
  return { cache: written, length: length.add(np.onesLike(ids).sum().astype("int32")) };
}
function token(cache, length, id) {
  const written = cache.at(length).set(id);
  return { cache: written, length: length.add(1), sum: written.sum() };
}
const largest = (cache) => cache.max();
const unrelated = (x) => x.neg();

function loadChat(target) {
  const state = [f32("capacity"), spec("int32", [])];
  const graphs = [
    trace(prompt, [...state, f32("n")]),
    trace(token, [...state, f32()]),
    trace(largest, [state[0]]),
    trace(unrelated, [f32(1)]),
  ];
  const functions = graphs.map((graph) => ({ graph }));
  return loadFiles({
    files: buildArtefact("chat", functions, { target, carry: { cache: "cache", length: "length" } }),
  });
}

async function feed(call, ...values) {
  (call.inputs.ids ?? call.inputs.id).set(values);
  await call.run();
}

async function cacheOf(call) {
  await call.readState?.();
  return [...call.inputs.cache.subarray(0, 6)];
}

describe.each(hasGpu ? ["wasm", "webgpu"] : ["wasm"])("on %s", (target) => {
  test("functions share state when asked, whichever is prepared first", async () => {
    const model = await loadChat(target);
    const reader = model.largest.prepare({ capacity: 6 });
    const { state } = reader;
    const next = model.token.prepare({ capacity: 6 }, { state });
    const apart = model.token.prepare({ capacity: 6 });
    const first = model.prompt.prepare({ capacity: 6, n: 2 }, { state });
    await feed(first, 1, 2);
    first.close();
    await feed(next, 10);
    await feed(apart, 7);
    await feed(model.prompt.prepare({ capacity: 6, n: 1 }, { state }), 300);
    await feed(next, 20);
    await reader.run();
    expect([next.outputs.sum[0], reader.outputs.output[0], apart.outputs.sum[0]]).toEqual([333, 300, 7]);
    expect(await cacheOf(reader)).toEqual([1, 2, 10, 300, 20, 0]);

    reader.reset();
    await feed(next, 5);
    expect(await cacheOf(next)).toEqual([5, 0, 0, 0, 0, 0]);
  });

  test("a failed check in one function leaves the shared state as it was", async () => {
    const model = await loadChat(target);
    const next = model.token.prepare({ capacity: 6 });
    const first = model.prompt.prepare({ capacity: 6, n: 2 }, { state: next.state });
    await feed(next, 1);
    const [failed, behind] = await Promise.allSettled([feed(first, 2, Number.NaN), feed(next, 3)]);
    expect(failed.reason.code).toBe("check-failed");
    // On a GPU the second run was queued before the first had failed.
    expect(behind.status).toBe(target === "webgpu" ? "rejected" : "fulfilled");
    await feed(next, 4);
    expect(await cacheOf(next)).toEqual(target === "webgpu" ? [1, 4, 0, 0, 0, 0] : [1, 3, 4, 0, 0, 0]);
  });

  test("state that does not fit is refused", async () => {
    const model = await loadChat(target);
    const other = await loadChat(target);
    const { state, close } = model.token.prepare({ capacity: 6 });
    const sizes = { capacity: 6 };
    expect(() => model.largest.prepare({ capacity: 7 }, { state })).toThrow(failure("shape-mismatch", "float32[6]"));
    expect(() => model.unrelated.prepare({}, { state })).toThrow(failure("invalid-argument", "{cache, length}"));
    expect(() => other.largest.prepare(sizes, { state })).toThrow(failure("invalid-argument", "of this model"));
    expect(() => model.largest.prepare(sizes, { share: state })).toThrow(failure("invalid-option", "share"));
    close();
    expect(() => model.largest.prepare(sizes, { state })).toThrow(failure("closed"));
  });

  test("a closed model and its prepared calls throw, and work in flight still ends", async () => {
    const model = await loadChat(target);
    const call = model.token.prepare({ capacity: 6 });
    const result = model.unrelated(Float32Array.of(2));
    model.close();
    model.close();
    expect([...(await result).data]).toEqual([-2]);
    for (const use of [call.run, call.reset, model.unrelated.prepare, () => model.unrelated(Float32Array.of(2))]) {
      await expect((async () => use())()).rejects.toEqual(failure("closed"));
    }
  });
});

test("a function named close keeps its name, and unload closes its model", async () => {
  const close = (x) => x.neg();
  const { files } = await compile(close, [f32(1)], { inline: true });
  const { loadSync, unload } = evaluateArtefact(files["close.js"]);
  const model = loadSync();
  expect([...model.close(Float32Array.of(1)).data]).toEqual([-1]);
  unload(model);
  expect(() => model.close(Float32Array.of(1))).toThrow(failure("closed"));
});

test("on wasm a closed call's memory is reused, and starts at zero", async () => {
  const model = await loadChat("wasm");
  const { inputs: kept, state } = model.token.prepare({ capacity: 100_000 });
  for (let i = 0; i < 100; i++) {
    const { inputs, close } = model.prompt.prepare({ capacity: 100_000, n: 100_000 }, { state });
    expect(inputs.ids.buffer === kept.cache.buffer && inputs.ids[9] === 0).toBe(true);
    inputs.ids.fill(1);
    close();
  }
});

test("on wasm state is shared with a call that is too large for its memory", async () => {
  const add = (cache, x) => ({ cache: cache.at(0).add(x.sum()) });
  const double = (cache) => ({ cache: cache.mul(2) });
  const functions = [trace(add, [f32(6), f32("n")]), trace(double, [f32(6)])].map((graph) => ({ graph }));
  const both = await loadFiles({ files: buildArtefact("both", functions, { carry: { cache: "cache" } }) });
  const small = both.double.prepare();
  const large = both.add.prepare({ n: 3e6 }, { state: small.state });
  expect(large.inputs.x.buffer === small.inputs.cache.buffer).toBe(false);
  large.inputs.x[7] = 3;
  for (const call of [large, small, large]) call.run();
  expect([small.inputs.cache[0], large.inputs.cache[0]]).toEqual([9, 9]);
});

test.skipIf(!hasGpu)("on a GPU a write to state takes effect if it is whole, and is refused if not", async () => {
  const model = await loadChat("webgpu");
  const next = model.token.prepare({ capacity: 5000 });
  const { cache } = next.inputs;
  await feed(next, 1);
  next.inputs.cache[4001] = 8;
  await expect(feed(next, 2)).rejects.toEqual(failure("invalid-argument", "readState()"));
  await feed(next, 2);
  expect(next.outputs.sum[0]).toBe(3);
  cache.fill(0);
  await feed(next, 4);
  expect(await cacheOf(next)).toEqual([0, 0, 4, 0, 0, 0]);
});
