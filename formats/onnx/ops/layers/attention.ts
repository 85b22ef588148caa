import { addDims, type Dim, subDims } from "../../../../compiler/ir/dim.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, nn, np } from "../../../../library/namespaces.ts";
import { checkBroadcastable, iota, narrow, reshape } from "../../../../library/primitives/views.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { widened } from "../operands.ts";
import { afterPast, byHead, defaultScale, joinHeads, shareOf, splitHeads } from "./heads.ts";

/** For each query and key, whether the key is no later than the query, which comes after `past` keys. */
export const causalMask = (queries: Dim, keys: Dim, past: Dim): Tensor =>
  iota([1, keys], 1).lessEqual(iota([queries, 1], 0).add(past as number));

/** For each example and key, whether it is one of the first `lengths`. */
export const lengthMask = (lengths: Tensor, keys: Dim): Tensor =>
  iota([keys], 0).less(reshape(lengths.astype("int32"), [lengths.size, 1, 1, 1]));

/** `scores` under a mask of bools or of terms to add. Keys past the end of the mask are left out. */
function masked(scores: Tensor, mask: Tensor): Tensor {
  const missing = mask.ndim === 0 ? 0 : subDims(scores.shape[3], mask.shape[mask.ndim - 1]);
  const terms = mask.dtype === "bool" ? np.where(mask, 0, -Infinity) : mask;
  const widths = mask.shape.map((_, axis): [number, number, number] => [
    0,
    axis === mask.ndim - 1 ? (missing as number) : 0,
    0,
  ]);
  const whole = lax.pad(terms.astype(scores.dtype), -Infinity, widths);
  if (typeof missing === "number" && missing < 0) checkBroadcastable("Attention", "attn_mask", mask, scores.shape);
  return scores.add(checkBroadcastable("Attention", "attn_mask", whole, scores.shape));
}

// Exporters write the lowest float for a key that is left out. This is beyond the reach of a score, and near float16's.
const LEFT_OUT = -6e4;

/**
 * The cap comes after the mask, as in ONNX Runtime and ONNX's node tests. ONNX 1.22 puts it first, so that it cannot
 * bring back a key that is left out. Nor does it here.
 */
const capped = (scores: Tensor, cap: number): Tensor =>
  cap > 0 ? np.where(scores.less(LEFT_OUT), scores, scores.div(cap).tanh().mul(cap)) : scores;

const attention: OnnxOp = ([query, key, value, mask, pastKey, pastValue, lengths], node) => {
  if (Boolean(pastKey) !== Boolean(pastValue)) node.refuse("It needs both of past_key and past_value, or neither.");
  const split = (x: Tensor, heads: string): Tensor => (x.ndim === 4 ? x : splitHeads(x, node.int(heads), node));
  const q = split(query, "q_num_heads");
  const [k, v] = [afterPast(pastKey, split(key, "kv_num_heads")), afterPast(pastValue, split(value, "kv_num_heads"))];
  const [queries, keys] = [q.shape[2], k.shape[2]];

  const scale = node.has("scale") ? node.float("scale") : defaultScale(q.shape[3], node);
  const products = byHead(widened(q), np.swapaxes(widened(k), 2, 3), node).mul(scale);
  let sums = mask ? masked(products, mask) : products;
  if (node.int("is_causal", 0)) sums = np.where(causalMask(queries, keys, pastKey?.shape[2] ?? 0), sums, -Infinity);
  if (lengths) sums = np.where(lengthMask(lengths, keys), sums, -Infinity);
  const scores = capped(sums, node.float("softcap", 0));
  const weights = nn.softmax(scores.astype(node.dtype("softmax_precision", scores.dtype))).astype(scores.dtype);
  const y = byHead(weights, v.astype(weights.dtype), node).astype(query.dtype);

  const mode = node.int("qk_matmul_output_mode", 0);
  const stage = [products, sums, scores, weights][mode] ?? node.refuse(`The output mode ${mode} is not known.`);
  return [query.ndim === 4 ? y : joinHeads(y), k, v, node.wants(3) ? stage.astype(query.dtype) : undefined];
};

/** Turns pairs of the first `width` features of each head by the angles of `cos` and `sin`: `[batch, length, pairs]`. */
function rotated(x: Tensor, cos: Tensor, sin: Tensor, width: Dim, node: OnnxNode): Tensor {
  const [outer, pairs] = [x.shape.slice(0, 3), shareOf(width, 2, node)];
  if (cos.shape[2] !== pairs || sin.shape[2] !== pairs)
    node.refuse(`Its caches must have ${pairs} angles for each position.`);
  const axis = node.int("interleaved", 0) ? 4 : 3;
  const paired = reshape(narrow(x, 3, 0, width), axis === 4 ? [...outer, pairs, 2] : [...outer, 2, pairs]);
  const [a, b] = np.unstack(paired, { axis });
  const [c, s] = [cos, sin].map((cache) => np.expandDims(cache, 1));
  const turned = reshape(np.stack([c.mul(a).sub(s.mul(b)), s.mul(a).add(c.mul(b))], { axis }), [...outer, width]);
  const rest = subDims(x.shape[3], width);
  return rest === 0 ? turned : np.concatenate([turned, narrow(x, 3, width, rest)], { axis: 3 });
}

const rotaryEmbedding: OnnxOp = ([input, cosCache, sinCache, positions], node) => {
  const x = input.ndim === 4 ? input : splitHeads(input, node.int("num_heads"), node);
  const [cos, sin] = [cosCache, sinCache].map((cache) => (positions ? np.take(cache, positions, { axis: 0 }) : cache));
  const y = rotated(x, cos, sin, node.int("rotary_embedding_dim", 0) || x.shape[3], node);
  return input.ndim === 4 ? y : joinHeads(y);
};

/** ONNX Runtime's form, in which one position alone is that of the first token. */
const contribRotaryEmbedding: OnnxOp = ([input, given, cosCache, sinCache], node) => {
  if (node.int("is_packed_batching", 0)) node.refuse("Packed batches are not supported.");
  if (node.float("scale", 1) !== 1) node.refuse("A scale other than 1 is not supported.");
  requireRank("input", input, 3, 4);
  requireRank("cos_cache", cosCache, 2);
  const width = addDims(cosCache.shape[1], cosCache.shape[1]);
  const heads = (): number => node.int("num_heads", 0) || (shareOf(input.shape[2], width, node) as number);
  const x = input.ndim === 4 ? input : splitHeads(input, heads(), node);
  const positions = given.ndim < 2 ? iota([1, x.shape[2]], 1).add(reshape(given.astype("int32"), [])) : given;
  const [cos, sin] = [cosCache, sinCache].map((cache) => np.take(cache, positions, { axis: 0 }));
  const y = rotated(x, cos, sin, node.int("rotary_embedding_dim", 0) || x.shape[3], node);
  return input.ndim === 4 ? y : joinHeads(y);
};

export const ATTENTION: OnnxOps = {
  Attention: attention,
  RotaryEmbedding: rotaryEmbedding,
  "com.microsoft.RotaryEmbedding": contribRotaryEmbedding,
};
