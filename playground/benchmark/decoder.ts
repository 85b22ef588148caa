import { jit, lax, nn, np, type Tensor } from "../../library/index.ts";
import { type Runner, randomSource, type Setting, type Workload } from "./workload.ts";

// A decoder with random float32 weights: RMS norms, a cache of keys and values, a gated feed-forward and a tied embedding.

const SIZES = {
  full: { layers: 6, heads: 8, headSize: 64, hidden: 1536, vocabulary: 8192, prompt: 128, capacity: 256 },
  small: { layers: 1, heads: 2, headSize: 8, hidden: 32, vocabulary: 64, prompt: 4, capacity: 8 },
};

type Sizes = typeof SIZES.full;
type Layer = Record<"query" | "key" | "value" | "out" | "gate" | "up" | "down", Tensor>;
type Weights = { embedding: Tensor; positions: Tensor; layers: Layer[] };
/** The keys and the values of each layer, each `[capacity, heads, headSize]`. */
type Cache = Tensor[][];

const rmsNorm = (x: Tensor): Tensor => x.div(x.square().mean({ axis: -1, keepdims: true }).add(1e-5).sqrt());

/** The logits that follow `ids`, which stand at the positions from `start` on, and the cache with their entries. */
function decode(weights: Weights, cache: Cache, ids: Tensor, start: Tensor): [Tensor, Cache] {
  const [count] = ids.shape;
  const [capacity, heads, headSize] = cache[0][0].shape;
  const positions = np.arange(count).add(start);
  const mask = np.arange(capacity).lessEqual(positions.reshape([count, 1]));
  let x = np.take(weights.embedding, ids, { axis: 0 }).add(np.take(weights.positions, positions, { axis: 0 }));
  const updated = weights.layers.map((layer, i) => {
    const input = rmsNorm(x);
    const project = (matrix: Tensor): Tensor => input.matmul(matrix).reshape([count, heads, headSize]);
    const keys = lax.dynamicUpdateSlice(cache[i][0], project(layer.key), [start, 0, 0]);
    const values = lax.dynamicUpdateSlice(cache[i][1], project(layer.value), [start, 0, 0]);
    const attended = nn.dotProductAttention(project(layer.query), keys, values, { mask });
    x = x.add(attended.reshape(x.shape).matmul(layer.out));
    const normed = rmsNorm(x);
    x = x.add(nn.silu(normed.matmul(layer.gate)).mul(normed.matmul(layer.up)).matmul(layer.down));
    return [keys, values];
  });
  return [weights.embedding.matmul(rmsNorm(np.take(x, count - 1, { axis: 0 }))), updated];
}

/** A decoder that has read a prompt. Each run reads that prompt again, or the token after it. */
function startDecoder(sizes: Sizes, pass: "prompt" | "token", setting: Setting): Runner {
  const { heads, headSize, hidden, vocabulary, prompt, capacity } = sizes;
  const width = heads * headSize;
  const random = randomSource(setting);
  const matrix = (rows: number, columns: number): Tensor => random([rows, columns], rows ** -0.5);
  const layers = Array.from({ length: sizes.layers }, () => ({
    query: matrix(width, width),
    key: matrix(width, width),
    value: matrix(width, width),
    out: matrix(width, width),
    gate: matrix(width, hidden),
    up: matrix(width, hidden),
    down: matrix(hidden, width),
  }));
  const weights = { embedding: random([vocabulary, width]), positions: random([capacity, width]), layers };
  let cache = layers.map(() => [0, 1].map(() => random([capacity, heads, headSize], 0)));

  const compiled = jit(decode, { ...setting, donateArgnums: 1 });
  function feed(start: number, count: number): Tensor {
    const ids = Int32Array.from({ length: count }, (_, i) => (37 * (start + i)) % vocabulary);
    const [logits, updated] = compiled(weights, cache, np.array(ids), np.array(start, { dtype: "int32" }));
    cache = updated;
    return logits;
  }
  if (pass === "token") feed(0, prompt).dispose();
  return {
    run: () => (pass === "token" ? feed(prompt, 1) : feed(0, prompt)),
    dispose() {
      const matrices = layers.flatMap((layer) => Object.values(layer));
      for (const tensor of [weights.embedding, weights.positions, ...matrices, ...cache.flat()]) tensor.dispose();
    },
  };
}

export function decoderWorkloads(small: boolean): Workload[] {
  const sizes = small ? SIZES.small : SIZES.full;
  return (["prompt", "token"] as const).map((pass) => ({
    name: `decoder, ${pass}`,
    sizes: `depth ${sizes.layers}, width ${sizes.heads * sizes.headSize}, ${pass === "token" ? "after " : ""}${sizes.prompt} tokens`,
    work: { amount: pass === "token" ? 1 : sizes.prompt, unit: "tokens" },
    readsEachResult: true,
    start: (setting) => startDecoder(sizes, pass, setting),
  }));
}
