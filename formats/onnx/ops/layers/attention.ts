import { addDims, subDims } from "../../../../compiler/ir/dim.ts";
import { DTYPES, workingDType } from "../../../../compiler/ir/dtype.ts";
import type { Shape } from "../../../../compiler/ir/types.ts";
import { toTensor } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax } from "../../../../library/namespaces.ts";
import { type Attention, attend } from "../../../../library/nn/attention-op.ts";
import { checkBroadcastable, iota, reshape } from "../../../../library/primitives/views.ts";
import { broadcastInto } from "../../../imported/broadcasting.ts";
import { checkedBetween, lookUp } from "../../../imported/indices.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { appendToPast, defaultScale, divideEvenly, joinHeads, perExample, splitHeads } from "./heads.ts";
import { applyRotary, type RotarySettings } from "./rotary.ts";

/** Pads a boolean or additive mask so that it broadcasts to `scores`. Keys past the end of the mask are masked out. */
function paddedMask(mask: Tensor, scores: Shape): Tensor {
  const missing = mask.ndim === 0 ? 0 : subDims(scores[3], mask.shape[mask.ndim - 1]);
  if (typeof missing === "number" && missing < 0) checkBroadcastable("Attention", "attn_mask", mask, scores);
  const widths = mask.shape.map((_, axis) => [0, axis === mask.ndim - 1 ? missing : 0, 0]);
  const padded = lax.pad(mask, mask.dtype === "bool" ? false : -Infinity, widths);
  return checkBroadcastable("Attention", "attn_mask", broadcastInto(padded, scores), scores);
}

/** How many keys on one side of its own position a query may see, if that is limited. */
function windowSize(node: OnnxNode, side: "left" | "right"): number | undefined {
  const size = node.int(`${side}_window_size`, -1);
  if (size < -1) node.refuse(`Its ${side}_window_size must be -1 or more, but is ${size}.`);
  return size === -1 || size > DTYPES.int32.highest ? undefined : size;
}

const attention: OnnxOp = ([query, key, value, givenMask, pastKey, pastValue, givenLengths], node) => {
  if (Boolean(pastKey) !== Boolean(pastValue)) node.refuse("It needs both of past_key and past_value, or neither.");
  const split = (x: Tensor, heads: string): Tensor => (x.ndim === 4 ? x : splitHeads(x, node.int(heads), node));
  const q = split(query, "q_num_heads");
  const k = appendToPast(pastKey, split(key, "kv_num_heads"));
  const v = appendToPast(pastValue, split(value, "kv_num_heads"));
  const [batch, heads, queries] = q.shape;
  const keys = k.shape[2];
  const dtype = node.dtype("softmax_precision", q.dtype) === "float64" ? "float64" : workingDType(q.dtype);

  const scale = node.has("scale") ? node.float("scale") : defaultScale(q.shape[3], node);
  const products: Attention<Tensor> = {
    query: q.astype(dtype),
    key: k.astype(dtype),
    value: v.astype(dtype),
    scale: toTensor("Attention", scale, dtype),
    settings: {},
  };
  const softcap = node.float("softcap", 0);
  const capped = softcap > 0 ? { ...products, settings: { softcap } } : products;

  const mask =
    givenMask &&
    paddedMask(givenMask.dtype === "bool" ? givenMask : givenMask.astype(dtype), [batch, heads, queries, keys]);
  const lengths = givenLengths && perExample(checkedBetween(node, "nonpad_kv_seqlen", givenLengths, 0, keys));
  const window_left = windowSize(node, "left");
  const masked: Attention<Tensor> = {
    ...capped,
    ...(mask && (mask.dtype === "bool" ? { mask } : { biases: [mask] })),
    key_lengths: lengths,
    // The queries come after the past keys. In a padded cache, they line up with the last valid keys.
    offset: pastKey ? toTensor("Attention", pastKey.shape[2], "int32") : lengths?.sub(queries),
    settings: {
      ...capped.settings,
      window_left,
      window_right: node.int("is_causal", 0) ? 0 : windowSize(node, "right"),
      masked_row: mask || lengths || window_left !== undefined ? "zeros" : undefined,
    },
  };
  const y = attend(masked).astype(q.dtype);

  const mode = node.int("qk_matmul_output_mode", 0);
  const stage = [products, capped, masked, masked][mode] ?? node.refuse(`The output mode ${mode} is not known.`);
  const settings = { ...stage.settings, stop_at: mode === 3 ? "weights" : "scores" } as const;
  const scores = node.hasOutput(3) ? attend({ ...stage, settings }).astype(q.dtype) : undefined;
  return [query.ndim === 4 ? y : joinHeads(y), k, v, scores];
};

/** The rotation that the attributes of a RotaryEmbedding describe. */
const rotationOf = (x: Tensor, cos: Tensor, sin: Tensor, node: OnnxNode): RotarySettings => ({
  cos,
  sin,
  width: node.int("rotary_embedding_dim", 0) || x.shape[3],
  interleaved: node.int("interleaved", 0) !== 0,
});

const rotaryEmbedding: OnnxOp = ([input, cosCache, sinCache, positions], node) => {
  const x = input.ndim === 4 ? input : splitHeads(input, node.int("num_heads"), node);
  const [cos, sin] = [cosCache, sinCache].map((cache) => (positions ? lookUp(node, cache, positions) : cache));
  const y = applyRotary(x, rotationOf(x, cos, sin, node), node);
  return input.ndim === 4 ? y : joinHeads(y);
};

/** ONNX Runtime's RotaryEmbedding. If it is given a single position, that is the position of the first token. */
const contribRotaryEmbedding: OnnxOp = ([input, given, cosCache, sinCache], node) => {
  if (node.int("is_packed_batching", 0)) node.refuse("Packed batches are not supported.");
  if (node.float("scale", 1) !== 1) node.refuse("A scale other than 1 is not supported.");
  requireRank("input", input, 3, 4);
  requireRank("cos_cache", cosCache, 2);
  const width = addDims(cosCache.shape[1], cosCache.shape[1]);
  const heads = (): number => node.int("num_heads", 0) || (divideEvenly(input.shape[2], width, node) as number);
  const x = input.ndim === 4 ? input : splitHeads(input, heads(), node);
  const positions = given.ndim < 2 ? iota([1, x.shape[2]], 1).add(reshape(given.astype("int32"), [])) : given;
  const [cos, sin] = [cosCache, sinCache].map((cache) => lookUp(node, cache, positions));
  const y = applyRotary(x, rotationOf(x, cos, sin, node), node);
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
