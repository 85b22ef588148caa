import { lax, nn, np, random, type Tensor } from "tracefuse";

// A character-level transformer, in two forms that share their weights: over whole sequences, and a token at a time.

export const CONTEXT = 64;
const LAYERS = 2;
const WIDTH = 64;
const HEADS = 4;

type Layer = Record<"attend" | "mix" | "expand" | "contract", Tensor>;

export interface Weights {
  readonly tokens: Tensor;
  readonly positions: Tensor;
  readonly layers: readonly Layer[];
  readonly output: Tensor;
}

/** The keys and values of the tokens so far, for each layer: `[1, CONTEXT, HEADS, size]` each. */
export type Cache = readonly (readonly [keys: Tensor, values: Tensor])[];

export function initialWeights(key: Tensor, vocabulary: number): Weights {
  let drawn = 0;
  const matrix = (rows: number, columns: number, stddev = rows ** -0.5): Tensor =>
    nn.initializers.normal({ stddev })(random.foldIn(key, drawn++), [rows, columns]);
  return {
    tokens: matrix(vocabulary, WIDTH, 0.5),
    positions: matrix(CONTEXT, WIDTH, 0.1),
    layers: Array.from({ length: LAYERS }, () => ({
      attend: matrix(WIDTH, 3 * WIDTH),
      mix: matrix(WIDTH, WIDTH, 0.02),
      expand: matrix(WIDTH, 4 * WIDTH),
      contract: matrix(4 * WIDTH, WIDTH, 0.02),
    })),
    output: matrix(WIDTH, vocabulary, 0.02),
  };
}

type Attend = (layer: number, queries: Tensor, keys: Tensor, values: Tensor) => Tensor;

/** Maps embeddings of `[batch, length, WIDTH]` to the logits of each next token. */
function logitsOf({ layers, output }: Weights, embeddings: Tensor, attend: Attend): Tensor {
  const [batch, length] = embeddings.shape;
  let x = embeddings;
  for (const [i, layer] of layers.entries()) {
    const projected = nn.layerNorm(x).matmul(layer.attend).reshape([batch, length, 3, HEADS, -1]);
    const [queries, keys, values] = np.moveaxis(projected, 2, 0);
    x = x.add(attend(i, queries, keys, values).reshape(x.shape).matmul(layer.mix));
    x = x.add(nn.gelu(nn.layerNorm(x).matmul(layer.expand)).matmul(layer.contract));
  }
  return nn.layerNorm(x).matmul(output);
}

/** The logits after each of `tokens`, which are `[batch, length]`. */
export function predict(weights: Weights, tokens: Tensor): Tensor {
  const embeddings = weights.tokens.get(tokens).add(weights.positions.get({ stop: tokens.shape[1] }));
  return logitsOf(weights, embeddings, (_, queries, keys, values) =>
    nn.dotProductAttention(queries, keys, values, { isCausal: true }),
  );
}

export function emptyCache(): Cache {
  const empty = (): Tensor => np.zeros([1, CONTEXT, HEADS, WIDTH / HEADS]);
  return Array.from({ length: LAYERS }, () => [empty(), empty()]);
}

/** Decodes one more token at `position`. Returns its logits and the updated cache. */
export function decode(
  weights: Weights,
  cache: Cache,
  token: Tensor,
  position: Tensor,
): [logits: Tensor, cache: Cache] {
  const embedding = weights.tokens.get(token).add(weights.positions.get(position)).reshape([1, 1, WIDTH]);
  const mask = np.arange(CONTEXT).lessEqual(position);
  const next = [...cache];
  const logits = logitsOf(weights, embedding, (layer, queries, ...latest) => {
    const [keys, values] = cache[layer].map((old, i) => lax.dynamicUpdateSlice(old, latest[i], [0, position, 0, 0]));
    next[layer] = [keys, values];
    return nn.dotProductAttention(queries, keys, values, { mask });
  });
  return [logits.get(0, 0), next];
}
