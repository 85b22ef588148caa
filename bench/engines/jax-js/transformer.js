// An operation consumes its operands, so a value that is used again takes `.ref`.

import { nn, numpy as np, tree, valueAndGrad } from "@jax-js/jax";
import { layersOf, mapValues } from "../../workloads/arrays.js";
import { dense } from "./models.js";

/** On [batch, heads, tokens, depth]. `nn.dotProductAttention` needs iterator helpers that Node 20 lacks. */
function attention(q, k, v, mask) {
  const scale = 1 / Math.sqrt(q.shape[3]);
  const scores = np.matmul(q, k.transpose([0, 1, 3, 2])).mul(scale);
  return np.matmul(nn.softmax(np.where(mask, scores, -1e30)), v);
}

/** From embedded tokens of [batch, tokens, width] to a row of logits for each. `attend(q, k, v, layer)` mixes them. */
function logitsOf(params, embedded, attend, { width, heads, epsilon }) {
  const norm = (x, scale, bias) => nn.standardize(x, -1, { epsilon }).mul(scale).add(bias);
  const byHead = [...embedded.shape.slice(0, 2), heads, width / heads];
  let x = embedded.reshape([-1, width]);
  for (const [index, layer] of layersOf(params).entries()) {
    const normed = norm(x.ref, layer.attentionScale, layer.attentionBias);
    const project = (input, w) => np.matmul(input, w).reshape(byHead).transpose([0, 2, 1, 3]);
    const mixed = attend(
      project(normed.ref, layer.wq),
      project(normed.ref, layer.wk),
      project(normed, layer.wv),
      index,
    );
    x = x.add(np.matmul(mixed.transpose([0, 2, 1, 3]).reshape([-1, width]), layer.wo));
    const hidden = nn.relu(dense(norm(x.ref, layer.mlpScale, layer.mlpBias), layer.w1, layer.b1));
    x = x.add(dense(hidden, layer.w2, layer.b2));
  }
  return np.matmul(norm(x, params.finalScale, params.finalBias), params.unembedding);
}

/** Returns the loss and the next parameters. */
export function sgdStep(params, batch, data) {
  const { vocabulary, context, width, learningRate } = data;
  const causal = () => np.arange(context).lessEqual(np.arange(context).reshape([context, 1]));
  const attend = (q, k, v) => attention(q, k, v, causal());
  function crossEntropy(params, { tokens, targets }) {
    const count = tokens.size;
    const rows = np.matmul(nn.oneHot(tokens.reshape([count]), vocabulary), params.embedding);
    const logits = logitsOf(params, rows.reshape([-1, context, width]).add(params.positions), attend, data);
    const wanted = nn.oneHot(targets.reshape([count]), vocabulary);
    return nn.logSoftmax(logits).mul(wanted).sum().div(-count);
  }
  const [loss, gradients] = valueAndGrad(crossEntropy)(tree.ref(params), batch);
  return [loss, mapValues(params, (param, name) => param.sub(gradients[name].mul(learningRate)))];
}

/** The keys and values of each layer. A cache that grew would compile again for each length. */
export const emptyCache = ({ layers, context, width, heads }) =>
  Array.from({ length: layers }, () => [0, 1].map(() => np.zeros([1, heads, context, width / heads])));

/** Returns the token after `token`, and the cache with `position` filled in. Both have the shape [1]. */
export function nextToken(params, cache, token, position, data) {
  const slots = () => np.arange(data.context);
  const updated = [];
  function attend(q, k, v, layer) {
    const write = (row, i) => np.where(slots().equal(position.ref).reshape([-1, 1]), row, cache[layer][i]);
    updated[layer] = [k, v].map(write);
    return attention(q, ...tree.ref(updated[layer]), slots().lessEqual(position.ref));
  }
  const embedded = np.take(params.embedding, token, 0).add(np.take(params.positions, position.ref, 0));
  const logits = logitsOf(params, embedded.reshape([1, 1, data.width]), attend, data);
  position.dispose();
  return [np.argmax(logits, -1), updated];
}
