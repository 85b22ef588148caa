import { jit, lax, np, random, type Tensor } from "tracefuse";
import { CONTEXT, decode, emptyCache, type Weights } from "./model.ts";

/** Continues `prompt` to the length of the context. The whole loop is one compiled call. */
export const sample = jit((weights: Weights, prompt: Tensor, key: Tensor, temperature: number): Tensor => {
  const start = { cache: emptyCache(), token: prompt.get(0) };
  const step = ({ cache, token }: typeof start, position: Tensor): [typeof start, Tensor] => {
    const [logits, next] = decode(weights, cache, token, position);
    const drawn = random.categorical(random.foldIn(key, position), logits.div(temperature));
    const following = position.add(1);
    return [{ cache: next, token: np.where(following.less(prompt.size), prompt.get(following), drawn) }, token];
  };
  return lax.scan(step, start, np.arange(CONTEXT))[1];
});
