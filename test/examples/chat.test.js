import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { np } from "tracefuse";
import { writeSafetensors } from "tracefuse/io";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { loadModel } from "../../examples/chat/artefact.ts";
import { conversation, perplexity } from "../../examples/chat/generate.ts";
import { useFolders } from "../support/cli.js";

const WIDTH = 64;
const HEAD = 16;
const ALPHABET = [..."abcdefghijklmnopqrstuvwxyz"];
const END = ALPHABET.length;
const config = {
  model_type: "llama",
  hidden_size: WIDTH,
  num_hidden_layers: 2,
  num_attention_heads: 4,
  num_key_value_heads: 2,
  rms_norm_eps: 1e-5,
  rope_theta: 100,
  eos_token_id: END,
};

let drawn = 0;
const uniform = () => Math.sin(++drawn * drawn);

/** Random rows that int4 holds exactly, since each block spans 16 levels. So both artefacts must agree with one reference. */
const matrix = (rows, columns) =>
  Array.from({ length: rows }, () =>
    Array.from({ length: columns }, (_, i) => ([-8, 7][i % 32] ?? Math.round(7 * uniform())) / 32),
  );
const gains = () => Array.from({ length: WIDTH }, () => 1 + Math.round(8 * uniform()) / 16);
// Likewise for int8, in which the largest of a row is 127 steps.
const embedding = () => Array.from({ length: WIDTH }, (_, i) => (i === 5 ? 127 : Math.round(127 * uniform())) / 512);

const weights = {
  embed_tokens: Array.from({ length: END + 1 }, embedding),
  layers: Array.from({ length: config.num_hidden_layers }, () => ({
    input_layernorm: gains(),
    "self_attn.q_proj": matrix(WIDTH, WIDTH),
    "self_attn.k_proj": matrix(2 * HEAD, WIDTH),
    "self_attn.v_proj": matrix(2 * HEAD, WIDTH),
    "self_attn.o_proj": matrix(WIDTH, WIDTH),
    post_attention_layernorm: gains(),
    "mlp.gate_proj": matrix(96, WIDTH),
    "mlp.up_proj": matrix(96, WIDTH),
    "mlp.down_proj": matrix(WIDTH, 96),
  })),
  norm: gains(),
};

const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const times = (rows, x) => rows.map((row) => dot(row, x));
const plus = (a, b) => a.map((value, i) => value + b[i]);
const normed = (x, gain) => x.map((value, i) => (value * gain[i]) / Math.sqrt(dot(x, x) / WIDTH + config.rms_norm_eps));
const headOf = (x, head) => x.slice(head * HEAD, (head + 1) * HEAD);

function softmax(scores) {
  const total = scores.reduce((sum, score) => sum + Math.exp(score), 0);
  return scores.map((score) => Math.exp(score) / total);
}

function rotated(x, position) {
  return x.map((value, i) => {
    const angle = position / config.rope_theta ** ((2 * (i % (HEAD / 2))) / HEAD);
    const partner = i % HEAD < HEAD / 2 ? -x[i + HEAD / 2] : x[i - HEAD / 2];
    return value * Math.cos(angle) + partner * Math.sin(angle);
  });
}

function attend(query, keys, values) {
  return [0, 1, 2, 3].flatMap((head) => {
    const shares = softmax(keys.map((key) => dot(headOf(query, head), headOf(key, head >> 1)) / Math.sqrt(HEAD)));
    const seen = values.map((value, j) => headOf(value, head >> 1).map((entry) => entry * shares[j]));
    return seen.reduce(plus);
  });
}

/** The logits after `ids`, in plain JavaScript and without a cache. */
function referenceLogits(ids) {
  let xs = ids.map((id) => weights.embed_tokens[id]);
  for (const layer of weights.layers) {
    const project = (name) => xs.map((x) => times(layer[`self_attn.${name}_proj`], normed(x, layer.input_layernorm)));
    const queries = project("q").map(rotated);
    const keys = project("k").map(rotated);
    const values = project("v");
    xs = xs.map((x, t) => {
      const attended = attend(queries[t], keys.slice(0, t + 1), values.slice(0, t + 1));
      const mixed = plus(x, times(layer["self_attn.o_proj"], attended));
      const input = normed(mixed, layer.post_attention_layernorm);
      const up = times(layer["mlp.up_proj"], input);
      const hidden = times(layer["mlp.gate_proj"], input).map((gate, i) => (gate / (1 + Math.exp(-gate))) * up[i]);
      return plus(mixed, times(layer["mlp.down_proj"], hidden));
    });
  }
  return times(weights.embed_tokens, normed(xs.at(-1), weights.norm));
}

function referenceAnswer(prompt, limit) {
  const ids = [...prompt];
  while (ids.length < prompt.length + limit) {
    const logits = referenceLogits(ids);
    const id = logits.indexOf(Math.max(...logits));
    if (id === END) break;
    ids.push(id);
  }
  return ids.slice(prompt.length);
}

const stored = (values) => ({ weight: np.array(values).astype("bfloat16") });
const storedLayer = (layer) =>
  Object.fromEntries(Object.entries(layer).map(([name, values]) => [name, stored(values)]));
const files = {
  "config.json": JSON.stringify(config),
  "model.safetensors": writeSafetensors({
    model: {
      embed_tokens: stored(weights.embed_tokens),
      layers: weights.layers.map(storedLayer),
      norm: stored(weights.norm),
    },
  }),
  "tokenizer_config.json": "{}",
  "tokenizer.json": JSON.stringify({
    added_tokens: [],
    normalizer: null,
    pre_tokenizer: null,
    post_processor: null,
    decoder: { type: "Fuse" },
    model: {
      type: "BPE",
      vocab: Object.fromEntries([...ALPHABET, "?"].map((letter, id) => [letter, id])),
      merges: [],
      unk_token: "?",
    },
  }),
};
const newFolder = useFolders();

test.each([undefined, "int4"])(
  "the artefact agrees with a plain Llama over two turns, with quantize %s",
  async (quantize) => {
    // Vitest cannot import from the folders of `newFolder`, which have a # in their names.
    const out = mkdtempSync(join(tmpdir(), "tracefuse-chat-"));
    onTestFinished(() => rmSync(out, { recursive: true }));
    const model = await loadModel(newFolder(files), join(out, "llama"), quantize);
    const ids = [3, 14, 15, 9, 2, 6, 5];
    const likelihoods = ids.slice(1).map((id, i) => softmax(referenceLogits(ids.slice(0, i + 1)))[id]);
    const expected = likelihoods.reduce((product, p) => product * p) ** (-1 / likelihoods.length);
    expect(perplexity(model, ids) / expected).toBeCloseTo(1, 4);

    const answer = conversation(model, END, 32);
    const first = [...answer(ids, 6)];
    expect(first).toEqual(referenceAnswer(ids, 6));
    expect([...answer([8, 1], 6)]).toEqual(referenceAnswer([...ids, ...first, 8, 1], 6));
    expect(() => [...answer(Array(32).fill(0), 1)]).toThrow(expect.objectContaining({ code: "limit-exceeded" }));
    model.close();
  },
);

test("a model of another kind is refused, and leaves no artefact", async () => {
  const folder = newFolder({ ...files, "config.json": JSON.stringify({ ...config, rope_scaling: { factor: 8 } }) });
  await expect(loadModel(folder, join(folder, "out"))).rejects.toThrow("rope_scaling");
  expect(existsSync(join(folder, "out"))).toBe(false);
});

const requested = [];
let cutsWeightsShort = true;
const hub = createServer((request, response) => {
  const name = request.url.split("/").at(-1);
  requested.push(name);
  if (name !== "model.safetensors" || !cutsWeightsShort) return response.end(files[name]);
  response.writeHead(200, { "content-length": files[name].length });
  response.write(files[name].subarray(0, 100), () => response.destroy());
});
beforeAll(() => new Promise((resolve) => hub.listen(0, "127.0.0.1", resolve)));
afterAll(() => hub.close());

test("the command survives a broken download, and then answers from its cache", async () => {
  const cache = newFolder({});
  const main = fileURLToPath(new URL("../../dist/examples/chat/main.js", import.meta.url));
  const env = { ...process.env, XDG_CACHE_HOME: cache, HF_ENDPOINT: `http://127.0.0.1:${hub.address().port}` };
  const run = (args, input = "") =>
    new Promise((resolve) => {
      const done = (error, stdout, stderr) => resolve({ failed: Boolean(error), stdout, stderr });
      execFile(process.execPath, [main, ...args], { env }, done).stdin.end(input);
    });

  expect(await run(["hello"])).toMatchObject({ failed: true, stderr: expect.stringContaining("Could not download") });
  expect(readdirSync(cache, { recursive: true }).filter((path) => path.includes("safetensors"))).toEqual([]);

  cutsWeightsShort = false;
  requested.length = 0;
  const first = await run(["hello"]);
  expect(first).toMatchObject({ failed: false, stdout: expect.stringMatching(/^[a-z]+\n$/) });
  const second = await run([], "hello\n");
  expect(second).toMatchObject({
    failed: false,
    stdout: first.stdout,
    stderr: expect.not.stringContaining("compiling"),
  });
  expect(requested).toEqual(["model.safetensors"]);
}, 120_000);
