import { addDims, type Dim, subDims } from "../../../../compiler/ir/dim.ts";
import { DTYPES, workingDType } from "../../../../compiler/ir/dtype.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, nn, np } from "../../../../library/namespaces.ts";
import { checkBroadcastable, iota, narrow, reshape } from "../../../../library/primitives/views.ts";
import { broadcastInto } from "../../../imported/broadcasting.ts";
import { checkedBetween, lookUp } from "../../../imported/indices.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { afterPast, byHead, defaultScale, joinHeads, shareOf, softmaxOrZeros, splitHeads } from "./heads.ts";

/** For each example and key, whether it is one of the first `lengths`. */
export const lengthMask = (lengths: Tensor, keys: Dim): Tensor =>
  iota([keys], 0).less(reshape(lengths.astype("int32"), [lengths.size, 1, 1, 1]));

/** `scores` under a mask of bools or of terms to add. Keys past the end of the mask are left out. */
function masked(scores: Tensor, mask: Tensor): Tensor {
  const missing = mask.ndim === 0 ? 0 : subDims(scores.shape[3], mask.shape[mask.ndim - 1]);
  if (typeof missing === "number" && missing < 0) checkBroadcastable("Attention", "attn_mask", mask, scores.shape);
  const widths = mask.shape.map((_, axis) => [0, axis === mask.ndim - 1 ? missing : 0, 0]);
  const padded = (x: Tensor, fill: number | boolean): Tensor =>
    checkBroadcastable("Attention", "attn_mask", broadcastInto(lax.pad(x, fill, widths), scores.shape), scores.shape);
  if (mask.dtype === "bool") return np.where(padded(mask, false), scores, -Infinity);
  return scores.add(padded(mask.astype(scores.dtype), -Infinity));
}

/** How many keys on one side of its own position a query may see, if that is limited. */
function windowSize(node: OnnxNode, side: "left" | "right"): number | undefined {
  const size = node.int(`${side}_window_size`, -1);
  if (size < -1) node.refuse(`Its ${side}_window_size must be -1 or more, but is ${size}.`);
  return size === -1 || size > DTYPES.int32.highest ? undefined : size;
}

/** The masks of `is_causal` and of the sliding window. The first query is at the position `offset` among the keys. */
function positionMasks(node: OnnxNode, queries: Dim, keys: Dim, offset: Tensor | Dim): Tensor[] {
  const left = windowSize(node, "left");
  const right = node.int("is_causal", 0) ? 0 : windowSize(node, "right");
  const key = iota([1, keys], 1);
  const query = iota([queries, 1], 0).add(offset);
  return [
    ...(left === undefined ? [] : [key.greaterEqual(query.sub(left))]),
    ...(right === undefined ? [] : [key.sub(right).lessEqual(query)]),
  ];
}

const attention: OnnxOp = ([query, key, value, mask, pastKey, pastValue, givenLengths], node) => {
  if (Boolean(pastKey) !== Boolean(pastValue)) node.refuse("It needs both of past_key and past_value, or neither.");
  const split = (x: Tensor, heads: string): Tensor => (x.ndim === 4 ? x : splitHeads(x, node.int(heads), node));
  const q = split(query, "q_num_heads");
  const k = afterPast(pastKey, split(key, "kv_num_heads"));
  const v = afterPast(pastValue, split(value, "kv_num_heads"));
  const queries = q.shape[2];
  const keys = k.shape[2];

  const scale = node.has("scale") ? node.float("scale") : defaultScale(q.shape[3], node);
  const products = byHead(q, np.swapaxes(k, 2, 3), node).mul(scale);
  const cap = node.float("softcap", 0);
  const capped = cap > 0 ? products.div(cap).tanh().mul(cap) : products;

  // The queries follow the past keys. In a cache that is padded, they are the last of the keys that count.
  const lengths = givenLengths && checkedBetween(node, "nonpad_kv_seqlen", givenLengths, 0, keys);
  const offset = pastKey?.shape[2] ?? (lengths ? reshape(lengths, [lengths.size, 1, 1, 1]).sub(queries) : 0);
  const masks = [...positionMasks(node, queries, keys, offset), ...(lengths ? [lengthMask(lengths, keys)] : [])];
  const scores = masks.reduce(
    (kept, visible) => np.where(visible, kept, -Infinity),
    mask ? masked(capped, mask) : capped,
  );

  const logits = scores.astype(workingDType(node.dtype("softmax_precision", scores.dtype)));
  const mayHideAllKeys = mask || lengths || windowSize(node, "left") !== undefined;
  const weights = (mayHideAllKeys ? softmaxOrZeros(logits) : nn.softmax(logits)).astype(scores.dtype);
  const y = byHead(weights, v.astype(weights.dtype), node);

  const mode = node.int("qk_matmul_output_mode", 0);
  const stage = [products, capped, scores, weights][mode] ?? node.refuse(`The output mode ${mode} is not known.`);
  return [query.ndim === 4 ? y : joinHeads(y), k, v, stage];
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
  const [cos, sin] = [cosCache, sinCache].map((cache) => (positions ? lookUp(node, cache, positions) : cache));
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
  const [cos, sin] = [cosCache, sinCache].map((cache) => lookUp(node, cache, positions));
  const y = rotated(x, cos, sin, node.int("rotary_embedding_dim", 0) || x.shape[3], node);
  return input.ndim === 4 ? y : joinHeads(y);
};

export const ATTENTION: OnnxOps = {
  Attention: {
    opsets: [23, 29],
    attributes: [
      "is_causal",
      "kv_num_heads",
      "q_num_heads",
      "qk_matmul_output_mode",
      "scale",
      "softcap",
      "softmax_precision",
      "left_window_size",
      "right_window_size",
    ],
    requiredInputs: [0, 1, 2],
    dtypesFrom: [0, 0, 2, 0],
    run: attention,
  },
  RotaryEmbedding: {
    opsets: [23, 29],
    attributes: ["interleaved", "num_heads", "rotary_embedding_dim"],
    requiredInputs: [0, 1, 2],
    run: rotaryEmbedding,
  },
  "com.microsoft.RotaryEmbedding": {
    opsets: [1, 1],
    attributes: ["interleaved", "num_heads", "rotary_embedding_dim", "is_packed_batching", "scale"],
    requiredInputs: [0, 1, 2, 3],
    run: contribRotaryEmbedding,
  },
};
