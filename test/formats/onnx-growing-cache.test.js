import { readFileSync } from "node:fs";
import { compile, jit, np, spec } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { hasReference, referencePath } from "../../conformance/shared.js";
import { sharedWasmSession } from "../../runtime/jit/sessions.ts";
import { loadFiles } from "../support/artefacts.js";
import { blockOf, randomTree } from "../support/growth.js";
import { FLOAT16, graph, modelBytes, node, port } from "../support/onnx-graphs.js";
import { targets } from "../support/targets.js";
import { expectTensor, sample, tensorFrom } from "../support/tensors.js";

// Generation under `jit(model.call)`, against the same model run eagerly, which copies its cache.

const read = (name, file) => readFileSync(referencePath(`onnx-models/${name}/${file}`));
const int64 = (values) => np.array(values, { dtype: "int32" }).astype("int64");
const isPast = ({ name }) => name.startsWith("past_key_values");
const presentOf = (name) => name.replace("past_key_values", "present");
const { heap } = sharedWasmSession(1);

function expectClose(actual, expected) {
  for (const [name, wanted] of Object.entries(expected)) {
    expect(actual[name].shape, name).toEqual(wanted.shape);
    const values = wanted.data();
    const error = actual[name].data().reduce((most, x, i) => Math.max(most, Math.abs(x - values[i])), 0);
    expect(error, name).toBeLessThan(2e-3);
  }
}

/** `jit(model.call)`, and a list that gets an entry for each compilation. */
function counted(model) {
  const compilations = [];
  const dump = ({ pass }) => pass === "EliminateDeadCode" || compilations.push(pass);
  return {
    run: jit(model.call, { dump }),
    count: () => compilations.filter((pass) => pass === compilations[0]).length,
  };
}

/** The outputs that a decoder's first call is given as its past. */
const emptyCache = (model, batch) =>
  Object.fromEntries(
    model.inputs.filter(isPast).map(({ name, shape }) => [presentOf(name), np.zeros([batch, shape[1], 0, shape[3]])]),
  );

/** The inputs for `tokens`, of `[batch, n]`, after the outputs `before`. The last example has `padding` tokens fewer than the others. */
function feedsOf(model, before, tokens, padding = 0) {
  const pasts = model.inputs.filter(isPast).map(({ name }) => [name, before[presentOf(name)]]);
  const past = pasts[0][1].shape[2];
  const total = past + tokens[0].length;
  const lengths = tokens.map((_, i) => (i === tokens.length - 1 ? total - padding : total));
  const feeds = {
    ...Object.fromEntries(pasts),
    input_ids: int64(tokens),
    attention_mask: int64(lengths.map((length) => Array.from({ length: total }, (_, i) => Number(i < length)))),
    position_ids: int64(tokens.map((row) => row.map((_, i) => (past + i) % 32))),
  };
  return Object.fromEntries(model.inputs.map(({ name }) => [name, feeds[name]]));
}

describe.skipIf(!hasReference("onnx-models"))("a decoder's cache under jit", () => {
  describe.each(["gpt2", "llama-gqa-rotary-packed", "llama-mha-8bit"])("%s", (name) => {
    const model = hasReference("onnx-models") && loadOnnx(read(name, "model.onnx"));
    const { run, count } = model && counted(model);

    test("generates the stored tokens in place, with two compilations", () => {
      const { prompt, tokens } = JSON.parse(read(name, "gen.json"));
      let outputs = run(feedsOf(model, emptyCache(model, 1), [prompt]));
      const blocks = new Set();
      for (const token of tokens) {
        expect(outputs.logits.get(0, -1).argmax().item()).toBe(token);
        outputs = run(feedsOf(model, outputs, [[token]]));
        blocks.add(blockOf(outputs["present.1.value"]));
      }
      expect(blocks.size).toBeLessThanOrEqual(3);
      expect(count()).toBe(2);
    });

    test("gives the eager results in a random tree of continuations, with and without padding", () => {
      const root = { actual: emptyCache(model, 2), expected: emptyCache(model, 2), length: 0 };
      const start = { ...root, actual: emptyCache(model, 2) };
      randomTree({
        steps: 25,
        root,
        extend(node, pick) {
          const { actual, expected, length } = node.length > 12 ? start : node;
          const row = Array.from({ length: 1 + pick(2) }, () => pick(100));
          const tokens = [row, row.map((token) => 99 - token)];
          const padding = length > 2 && pick(2) === 0 ? 1 + pick(2) : 0;
          return {
            actual: run(feedsOf(model, actual, tokens, padding)),
            expected: model.call(feedsOf(model, expected, tokens, padding)),
            length: length + row.length,
          };
        },
        check: ({ actual, expected }) => expectClose(actual, expected),
        dispose: ({ actual }) => Object.values(actual).map((tensor) => tensor.dispose()),
        disturb: () => heap.evictAll(),
      });
    });
  });

  test("a batch with padding grows in place too, and every earlier cache keeps its padding", () => {
    const model = loadOnnx(read("llama-gqa", "model.onnx"));
    const blocks = new Set();
    function generate(call, note) {
      const prompt = [5, 17, 3, 42, 9];
      const steps = [call(feedsOf(model, emptyCache(model, 2), [prompt, prompt], 3))];
      for (let token = 0; token < 10; token++) {
        const feeds = feedsOf(model, steps.at(-1), [[token], [token + 1]], 3);
        if (token === 6) {
          const attention_mask = np.zerosLike(feeds.attention_mask);
          expect(() => call({ ...feeds, attention_mask })).toThrow("seqlens_k");
        }
        steps.push(call(feeds));
        note?.(steps.at(-1)["present.0.key"]);
      }
      return steps;
    }
    const steps = generate(jit(model.call), (cache) => blocks.add(blockOf(cache)));
    const expected = generate(model.call);
    expect(blocks.size).toBeLessThanOrEqual(3);
    for (const i of [3, 1, 8, 7, 0, 10, 2, 9, 5, 4, 6]) expectClose(steps[i], expected[i]);
  });

  test("a merged decoder grows its own cache, and leaves the encoder's where it is", async () => {
    const model = loadOnnx(read("whisper-merged", "model.onnx"));
    const { run, count } = counted(model);
    const encoder_hidden_states = tensorFrom(sample([1, 24, 32], 1));
    const pasts = model.inputs.filter(isPast).map(({ name }) => name);
    function generate(call) {
      const feeds = {
        ...Object.fromEntries(pasts.map((name) => [name, np.zeros([1, 4, 0, 8])])),
        encoder_hidden_states,
      };
      return Array.from({ length: 8 }, (_, i) => {
        const outputs = call({ ...feeds, input_ids: int64([[i]]), use_cache_branch: np.array([i > 0]) });
        for (const name of pasts) if (i === 0 || name.includes("decoder")) feeds[name] = outputs[presentOf(name)];
        const own = feeds["past_key_values.0.decoder.key"].source.buffer?.block;
        return { logits: outputs.logits, own, cross: feeds["past_key_values.0.encoder.key"].source.block };
      });
    }
    const steps = generate(run);
    const expected = generate(model.call);
    const { logits } = expected.at(-1);
    await expectTensor(steps.at(-1).logits, { data: logits.data(), shape: logits.shape }, { rtol: 0, atol: 1e-4 });
    expect(new Set(steps.slice(1).map(({ own }) => own)).size).toBe(3);
    expect(steps[0].cross).toBeDefined();
    expect(steps.at(-1).cross).toBe(steps[0].cross);
    expect(count()).toBe(2);
  });
});

describe.skipIf(!hasReference("onnx-models"))("the cache of GroupQueryAttention under the option grow", () => {
  test.each(targets.filter((target) => target !== "interpreter"))(
    "serves a batch with padding on %s, and survives a failed run",
    async (target) => {
      const model = loadOnnx(read("llama-gqa", "model.onnx"));
      const specs = [Object.fromEntries(model.inputs.map(({ name, dtype, shape }) => [name, spec(dtype, shape)]))];
      const carry = { present: "feeds.past_key_values" };
      const grow = ["past_sequence_length", "total_sequence_length"];
      const call = (feeds) => model.call(feeds);
      const artefact = await loadFiles(await compile(call, specs, { target, carry, grow }));
      const prepare = (n, options) =>
        artefact.call.prepare({ capacity: 16, batch_size: 2, sequence_length: n, total_sequence_length: n }, options);
      const prompt = prepare(4);
      const step = prepare(1, { state: prompt.state });
      if (target === "wasm") expect(step.outputs["present.0.key"]).toBe(step.inputs["feeds.past_key_values.0.key"]);

      let expected = emptyCache(model, 2);
      for (const row of [[5, 17, 3, 42], [7], [8], [9]]) {
        const feeds = feedsOf(model, expected, [row, row.map((token) => 99 - token)], 2);
        const prepared = row.length > 1 ? prompt : step;
        if (row[0] === 8) {
          step.inputs["feeds.attention_mask"].fill(0n);
          await expect(async () => step.run()).rejects.toMatchObject({ code: "check-failed" });
        }
        for (const name of ["input_ids", "attention_mask", "position_ids"]) {
          prepared.inputs[`feeds.${name}`].set(feeds[name].data());
        }
        await prepared.run();
        expected = model.call(feeds);
        const { shape } = expected.logits;
        expectClose({ logits: { shape, data: () => prepared.outputs.logits } }, { logits: expected.logits });
      }
    },
  );
});

describe("other forms of a cache under jit", () => {
  /** Feeds each of `names` back for ten calls, and gives how many blocks each has lain in. */
  function blocksOfGeneration(bytes, first, names, freshAt) {
    const model = loadOnnx(bytes);
    const run = jit(model.call);
    const blocks = names.map(() => new Set());
    let actual = first;
    let expected = first;
    for (let step = 0; step < 10; step++) {
      const feeds = (outputs) => ({
        ...freshAt(step),
        ...Object.fromEntries(names.map((name) => [name, outputs[`next_${name}`]])),
      });
      actual = run(feeds(actual));
      expected = model.call(feeds(expected));
      expectClose(actual, expected);
      if (step > 0) for (const [i, name] of names.entries()) blocks[i].add(blockOf(actual[`next_${name}`]));
    }
    return blocks.map(({ size }) => size);
  }

  test("a float16 cache grows in place, and one that is passed through stays where it is", () => {
    const half = (shape, seed) => tensorFrom(sample(shape, seed)).astype("float16");
    const inputs = [
      port("past", [2, "past", 8], FLOAT16),
      port("cross", [2, "source", 8], FLOAT16),
      port("x", [2, 1, 8], FLOAT16),
    ];
    const nodes = [
      node("Mul", "x,x", "fresh"),
      node("Concat", "past,fresh", "next_past", { axis: 1 }),
      node("Identity", "cross", "next_cross"),
    ];
    const outputs = [port("next_past", [2, "total", 8], FLOAT16), port("next_cross", [2, "source", 8], FLOAT16)];
    const first = { next_past: half([2, 0, 8], 0), next_cross: half([2, 50, 8], 1) };
    const bytes = modelBytes(graph(inputs, nodes, outputs));
    expect(blocksOfGeneration(bytes, first, ["past", "cross"], (step) => ({ x: half([2, 1, 8], step) }))).toEqual([
      3, 1,
    ]);
  });

  test("the stacked cache of fused Attention grows in place", () => {
    const inputs = [port("x", [1, 1, 8]), port("w", [8, 24]), port("b", [24]), port("past", [2, 1, 2, "past", 4])];
    const nodes = [node("com.microsoft:Attention", "x,w,b,,past", "y,next_past", { num_heads: 2, unidirectional: 1 })];
    const bytes = modelBytes(graph(inputs, nodes, "y,next_past"), { domains: ["com.microsoft"] });
    const random = (shape, seed) => tensorFrom(sample(shape, seed));
    const freshAt = (step) => ({ x: random([1, 1, 8], step), w: random([8, 24], 20), b: random([24], 21) });
    expect(blocksOfGeneration(bytes, { next_past: np.zeros([2, 1, 2, 0, 4]) }, ["past"], freshAt)).toEqual([3]);
  });
});
