import { nn, np, spec, type Tensor } from "tracefuse";

// A Llama, with the names that Hugging Face's `config.json` and `model.safetensors` use.

export interface Config {
  readonly hidden_size: number;
  readonly num_hidden_layers: number;
  readonly num_attention_heads: number;
  readonly num_key_value_heads: number;
  readonly rms_norm_eps: number;
  readonly rope_theta: number;
}

/** The keys and values of the tokens so far, for each layer: `[past, key heads, head size]` each. */
type Cache = readonly { readonly keys: Tensor; readonly values: Tensor }[];

/** Rotary position embedding: rotates each pair `(x[i], x[i + half])` of a head by `angles[i]`. */
function rotate(x: Tensor, angles: Tensor): Tensor {
  const [first, second] = np.split(x, 2, { axis: -1 });
  const cos = np.cos(angles);
  const sin = np.sin(angles);
  return np.concatenate([first.mul(cos).sub(second.mul(sin)), second.mul(cos).add(first.mul(sin))], { axis: -1 });
}

/** Returns the function `forward`, and the arguments to compile it for. */
export function llama(config: Config, weights: Readonly<Record<string, Tensor>>) {
  const { num_attention_heads: heads, num_key_value_heads: keyHeads } = config;
  const headSize = config.hidden_size / heads;
  const frequencies = Float32Array.from({ length: headSize / 2 }, (_, i) => config.rope_theta ** ((-2 * i) / headSize));
  const outputLayer = "lm_head.weight" in weights ? "lm_head" : "model.embed_tokens";

  function weight(name: string): Tensor {
    const found = weights[`${name}.weight`];
    if (!found) throw new Error(`The weights have no ${name}.weight.`);
    return found.astype("float32");
  }

  const linear = (name: string, x: Tensor): Tensor => x.matmul(weight(name).T);

  function rmsNorm(name: string, x: Tensor): Tensor {
    const meanSquare = x.square().mean({ axis: -1, keepdims: true });
    return x.div(np.sqrt(meanSquare.add(config.rms_norm_eps))).mul(weight(name));
  }

  function feedForward(name: string, x: Tensor): Tensor {
    const gate = nn.silu(linear(`${name}.gate_proj`, x));
    return linear(`${name}.down_proj`, gate.mul(linear(`${name}.up_proj`, x)));
  }

  /** Processes `ids` after the tokens in `cache`. Returns the logits of the next token, and the longer cache. */
  function forward(cache: Cache, ids: Tensor): { logits: Tensor; cache: Cache } {
    const [n] = ids.shape;
    const [past] = cache[0].keys.shape;
    const positions = np.arange(n).add(past).reshape([n, 1]);
    const angles = positions
      .astype("float32")
      .mul(np.array(frequencies))
      .reshape([n, 1, headSize / 2]);

    let x = np.take(weight("model.embed_tokens"), ids, { axis: 0 });
    const grown = cache.map((old, i) => {
      const layer = `model.layers.${i}`;
      const normed = rmsNorm(`${layer}.input_layernorm`, x);
      const project = (name: string, count: number): Tensor =>
        linear(`${layer}.self_attn.${name}`, normed).reshape([n, count, headSize]);
      // The artefact appends in place, so these concatenations copy only the new entries.
      const keys = np.concatenate([old.keys, rotate(project("k_proj", keyHeads), angles)]);
      const values = np.concatenate([old.values, project("v_proj", keyHeads)]);
      const mask = np.arange(keys.shape[0]).lessEqual(positions);
      const attended = nn.dotProductAttention(rotate(project("q_proj", heads), angles), keys, values, { mask });
      x = x.add(linear(`${layer}.self_attn.o_proj`, attended.reshape(x.shape)));
      x = x.add(feedForward(`${layer}.mlp`, rmsNorm(`${layer}.post_attention_layernorm`, x)));
      return { keys, values };
    });
    return { logits: linear(outputLayer, rmsNorm("model.norm", x.get(-1))), cache: grown };
  }

  const entries = spec("float32", ["past", keyHeads, headSize]);
  const cache = Array.from({ length: config.num_hidden_layers }, () => ({ keys: entries, values: entries }));
  return { forward, args: [cache, spec("int32", ["n"])] };
}
