import tf from "@tensorflow/tfjs-core";
import { dense, layerNorm } from "./models.js";

/**
 * Returns the token after `token`, and the cache with one more position. For each layer the cache holds keys and values
 * of [heads, position, depth]; it starts as `[]`.
 */
export function nextToken(params, layers, cache, token, position, data) {
  const { width, heads } = data;
  const depth = width / heads;
  const norm = (x, scale, bias) => layerNorm({ x }, { scale, bias }, data);
  const row = (table, index) => tf.slice(table, [index, 0], [1, width]);
  const updated = [];
  let x = tf.add(row(params.embedding, token), row(params.positions, position));
  for (const [index, layer] of layers.entries()) {
    const normed = norm(x, layer.attentionScale, layer.attentionBias);
    const [q, ...fresh] = [layer.wq, layer.wk, layer.wv].map((w) => tf.reshape(dense(normed, w), [heads, 1, depth]));
    updated[index] = cache[index]?.map((past, i) => tf.concat([past, fresh[i]], 1)) ?? fresh;
    const [keys, values] = updated[index];
    const weights = tf.softmax(tf.mul(tf.matMul(q, keys, false, true), 1 / Math.sqrt(depth)));
    x = tf.add(x, dense(tf.reshape(tf.matMul(weights, values), [1, width]), layer.wo));
    const hidden = dense(norm(x, layer.mlpScale, layer.mlpBias), layer.w1, layer.b1, "relu");
    x = tf.add(x, dense(hidden, layer.w2, layer.b2));
  }
  return [tf.argMax(dense(norm(x, params.finalScale, params.finalBias), params.unembedding), -1), updated];
}
