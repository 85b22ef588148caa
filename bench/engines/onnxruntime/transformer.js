import { layersOf } from "../../workloads/arrays.js";

/** The keys and values of each layer in turn, as [heads, 0, depth]. Each token adds a position. */
export const emptyCache = ({ layers, width, heads }) =>
  Array.from({ length: 2 * layers }, () => ({ data: new Float32Array(0), shape: [heads, 0, width / heads] }));

/** Returns the token after `token`, then the longer cache. Tokens have the shape [1]. */
export function nextToken(op, params, cache, token, position, { width, heads, epsilon }) {
  const depth = width / heads;
  const norm = (x, scale, bias) => op("LayerNormalization", [x, scale, bias], { epsilon });
  const updated = [];
  let x = op("Add", [op("Gather", [params.embedding, token]), op("Gather", [params.positions, position])]);
  for (const [index, layer] of layersOf(params).entries()) {
    const normed = norm(x, layer.attentionScale, layer.attentionBias);
    const project = (w) => op("Reshape", [op("MatMul", [normed, w]), [heads, 1, depth]]);
    const [keys, values] = [layer.wk, layer.wv].map((w, i) =>
      op("Concat", [cache[2 * index + i], project(w)], { axis: 1 }),
    );
    updated.push(keys, values);
    const scaled = { transB: 1, alpha: 1 / Math.sqrt(depth) };
    const weights = op("Softmax", [op("com.microsoft.FusedMatMul", [project(layer.wq), keys], scaled)]);
    x = op("Gemm", [op("Reshape", [op("MatMul", [weights, values]), [1, width]]), layer.wo, x]);
    const hidden = op("Relu", [op("Gemm", [norm(x, layer.mlpScale, layer.mlpBias), layer.w1, layer.b1])]);
    x = op("Add", [x, op("Gemm", [hidden, layer.w2, layer.b2])]);
  }
  const logits = op("MatMul", [norm(x, params.finalScale, params.finalBias), params.unembedding]);
  return [op("ArgMax", [logits], { axis: 1, keepdims: 0 }), ...updated];
}
