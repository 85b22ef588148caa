// Greedy decoding on any engine, with the inputs and outputs that Optimum and onnxruntime-genai give a decoder.

import { mapValues } from "../../bench/workloads/arrays.js";
import { argmax, bool, int64 } from "./arrays.js";

const PAST = "past_key_values.";

export const isCache = (name) => name.startsWith(PAST);

/** The inputs that go with `tokens` when `past` tokens are in the cache. Only those among `names` are given. */
export function tokenInputs(names, tokens, past) {
  const all = {
    input_ids: int64(tokens),
    attention_mask: int64(Array(past + tokens.length).fill(1)),
    position_ids: int64(tokens.map((_, i) => past + i)),
    cache_position: int64(
      tokens.map((_, i) => past + i),
      [tokens.length],
    ),
    use_cache_branch: bool(past > 0),
  };
  return Object.fromEntries(Object.entries(all).filter(([name]) => names.includes(name)));
}

/** One sequence being decoded. The cache stays in the engine's own tensors, and is fed back unread. */
export class Generation {
  #engine;
  #session;
  #names;
  /** The engine's tensors for the next step, by input name. */
  #feeds;
  #length;

  /** `inputs` are the host arrays of the first step, and `past` is the length of the cache among them. */
  constructor(engine, session, inputs, past = 0) {
    this.#engine = engine;
    this.#session = session;
    this.#names = Object.keys(inputs);
    this.#feeds = mapValues(inputs, engine.tensor);
    this.#length = past;
  }

  /** Runs the decoder once, and returns the logits of the last position and the token that they choose. */
  async step() {
    const engine = this.#engine;
    const outputs = await this.#session.run(this.#feeds);
    const { shape, data } = engine.read(outputs.logits);
    const logits = data.slice(-shape.at(-1));
    const token = argmax(logits);

    const isFirst = this.#length === 0;
    this.#length += shape[1];
    const next = mapValues(tokenInputs(this.#names, [token], this.#length), engine.tensor);
    for (const [name, tensor] of Object.entries(outputs)) {
      const input = name.replace("present.", PAST);
      // A merged decoder computes the keys and values of the encoder's states only at the first step.
      if (isCache(input) && (isFirst || !name.includes(".encoder."))) next[input] = tensor;
      else engine.free(tensor);
    }
    for (const name of Object.keys(next)) engine.free(this.#feeds[name]);
    this.#feeds = { ...this.#feeds, ...next };
    return { logits, token };
  }

  /** What another `Generation` needs to go on from here. */
  save() {
    return { inputs: mapValues(this.#feeds, this.#engine.read), past: this.#length };
  }

  close() {
    for (const tensor of Object.values(this.#feeds)) this.#engine.free(tensor);
  }
}
