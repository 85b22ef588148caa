import { lax, nn, np, valueAndGrad } from "../../../dist/library/index.js";
import { layersOf, mapValues } from "../../workloads/arrays.js";

/** From embedded tokens of [batch, tokens, width] to logits. `attend(q, k, v, layer)` mixes the positions. */
function logitsOf(params, embedded, attend, { width, heads, epsilon }) {
  const norm = (x, scale, bias) => nn.layerNorm(x, { scale, bias, epsilon });
  const byHead = [...embedded.shape.slice(0, 2), heads, width / heads];
  let x = embedded;
  for (const [index, layer] of layersOf(params).entries()) {
    const normed = norm(x, layer.attentionScale, layer.attentionBias);
    const [q, k, v] = [layer.wq, layer.wk, layer.wv].map((w) => normed.matmul(w).reshape(byHead));
    x = x.add(attend(q, k, v, index).reshape(x.shape).matmul(layer.wo));
    const hidden = nn.relu(norm(x, layer.mlpScale, layer.mlpBias).matmul(layer.w1).add(layer.b1));
    x = x.add(hidden.matmul(layer.w2).add(layer.b2));
  }
  return norm(x, params.finalScale, params.finalBias).matmul(params.unembedding);
}

/** Returns the loss and the next parameters. */
export function sgdStep(params, { tokens, targets }, data) {
  const attend = (q, k, v) => nn.dotProductAttention(q, k, v, { isCausal: true });
  function crossEntropy(params) {
    const logits = logitsOf(params, params.embedding.get(tokens).add(params.positions), attend, data);
    return nn.logSoftmax(logits).mul(nn.oneHot(targets, data.vocabulary)).sum().div(-tokens.size);
  }
  const [loss, gradients] = valueAndGrad(crossEntropy)(params);
  return [loss, mapValues(params, (param, name) => param.sub(gradients[name].mul(data.learningRate)))];
}

/** The keys and values of each layer. */
export const emptyCache = ({ layers, context, width, heads }) =>
  Array.from({ length: layers }, () => [0, 1].map(() => np.zeros([1, context, heads, width / heads])));

/** Returns the token after `token`, and the cache with `position` filled in. */
export function nextToken(params, cache, token, position, data) {
  const mask = np.arange(data.context).lessEqual(position);
  const updated = [];
  function attend(q, k, v, layer) {
    updated[layer] = [k, v].map((row, i) => lax.dynamicUpdateSlice(cache[layer][i], row, [0, position, 0, 0]));
    return nn.dotProductAttention(q, ...updated[layer], { mask });
  }
  const embedded = params.embedding.get(token).add(params.positions.get(position)).reshape([1, 1, data.width]);
  return [np.argmax(logitsOf(params, embedded, attend, data)), updated];
}

export function tokenRun({ first }, params, data) {
  function step([token, cache], position) {
    const state = nextToken(params, cache, token, position, data);
    return [state, state[0]];
  }
  const [, tokens] = lax.scan(step, [first, emptyCache(data)], np.arange(data.context));
  return tokens.astype("float32");
}
