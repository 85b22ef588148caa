import { dependsOnData } from "../../../../compiler/ir/data-sizes.ts";
import { addDims, type Dim, distanceBetween, maxDim, minDim, mulDims, subDims } from "../../../../compiler/ir/dim.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { formatShape } from "../../../../compiler/ir/types.ts";
import { decide } from "../../../../compiler/tracing/guards.ts";
import { toTensor } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import { type Attention, attend } from "../../../../library/nn/attention-op.ts";
import { composite } from "../../../../library/primitives/composite.ts";
import { iota, mayEqual, mayMatch, narrow, padAxis, reshape } from "../../../../library/primitives/views.ts";
import { broadcastInto } from "../../../imported/broadcasting.ts";
import { checkedBetween, lookUp } from "../../../imported/indices.ts";
import { scalarSizeOf } from "../../../imported/known.ts";
import { requireInputs, requireRank } from "../../../imported/required-inputs.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { defaultScale, joinHeads, perExample, splitHeads } from "./heads.ts";
import { applyRotary, type RotarySettings } from "./rotary.ts";

// ONNX Runtime's attention for decoders. Each example fills its cache from the start, and `seqlens_k` says how far:
//
//   past       a b c     a . .         a b c . . .    a buffer of fixed size
//   new        x         x             x
//   seqlens_k  3         1             3
//   present    a b c x   a x 0 0       a b c x 0 0
//
// In the first call, the prompt, `total_sequence_length` is the number of new tokens, and those may end in padding.

/** The query, key and value by head. Without a key, the query holds the heads of all three, one after another. */
function headsOf([query, key, value]: readonly Tensor[], node: OnnxNode): Tensor[] {
  const heads = node.int("num_heads");
  const keyHeads = node.int("kv_num_heads");
  if (heads < 1 || keyHeads < 1 || heads % keyHeads !== 0) {
    node.refuse(`Its num_heads, ${heads}, must be a positive multiple of its kv_num_heads, ${keyHeads}.`);
  }
  if (Boolean(key) !== Boolean(value)) node.refuse("It needs both of key and value, or neither.");
  if (key) return [splitHeads(query, heads, node), splitHeads(key, keyHeads, node), splitHeads(value, keyHeads, node)];
  return np.split(splitHeads(query, heads + 2 * keyHeads, node), [heads, heads + keyHeads], { axis: 1 });
}

/** The RMS norm of each head of `x`, times `weight`. */
function normalizedHeads(x: Tensor, weight: Tensor, node: OnnxNode): Tensor {
  if (!mayMatch(weight.shape, x.shape.slice(3))) {
    fail(
      "shape-mismatch",
      `Its norm weights must have the shape [${x.shape[3]}], but one has ${formatShape(weight.shape)}.`,
    );
  }
  const meanSquare = x.square().mean({ axis: 3, keepdims: true });
  return x.mul(lax.rsqrt(meanSquare.add(node.float("qk_norm_epsilon", 1e-6)))).mul(weight);
}

/** The positions of the new tokens, `[batch, tokens]`. Of `given` ones, a prompt uses the first and counts on from it. */
function positionsOf(given: Tensor | undefined, start: Tensor, tokens: Dim, total: Dim): Tensor {
  const steps = iota([1, tokens], 1);
  if (!given) return reshape(start, [start.size, 1]).add(steps);
  const ids = requireRank("position_ids", given, 2).astype("int32");
  const isPrompt = toTensor("GroupQueryAttention", total, "int32").equal(tokens);
  return np.where(isPrompt, steps.add(ids.get(0, 0)), ids);
}

function rotationAt(positions: Tensor, cosCache: Tensor, sinCache: Tensor, node: OnnxNode): RotarySettings {
  return {
    cos: lookUp(node, requireRank("cos_cache", cosCache, 2), positions),
    sin: lookUp(node, requireRank("sin_cache", sinCache, 2), positions),
    width: mulDims(cosCache.shape[1], 2),
    interleaved: node.int("rotary_interleaved", 0) === 1,
  };
}

/** The length of the present cache. Where possible it is written as `past + tokens`, which `grow` needs to see. */
function cacheLength(tokens: Dim, past: Dim, total: Dim): Dim {
  const grown = addDims(past, tokens);
  return decide({ left: total, relation: "==", right: grown }, !dependsOnData(total)) ? grown : maxDim(total, past);
}

/** A cache of `length` entries: for each example, `start` entries of `past`, then `fresh`, then zeros. */
function updatedCache(past: Tensor | undefined, fresh: Tensor, start: Tensor, length: Dim): Tensor {
  if (!past) return padAxis("GroupQueryAttention", fresh, 2, 0, subDims(length, fresh.shape[2]));
  if (past.ndim !== 4 || !mayMatch(past.shape.with(2, 0), fresh.shape.with(2, 0))) {
    const shapes = `${formatShape(past.shape)} and ${formatShape(fresh.shape)}`;
    fail("shape-mismatch", `Its past and new entries may differ only in length, but have the shapes ${shapes}.`);
  }
  // If the cache grows by just the new tokens, name the update as a composite so that it can be done in place.
  if (length !== addDims(past.shape[2], fresh.shape[2])) return rebuiltCache(past, fresh, start, length);
  return composite("update_cache", [past, fresh, start], {}, (...own) => rebuiltCache(own[0], own[1], own[2], length));
}

function rebuiltCache(past: Tensor, fresh: Tensor, start: Tensor, length: Dim): Tensor {
  const sinceStart = iota([1, 1, length, 1], 2).sub(start);
  const earlier = padAxis("GroupQueryAttention", past, 2, 0, subDims(length, past.shape[2]));
  const placed = np.takeAlongAxis(fresh, np.maximum(sinceStart, 0), { axis: 2, mode: "clip" });
  return np.where(sinceStart.less(0), earlier, np.where(sinceStart.less(fresh.shape[2]), placed, 0));
}

/** `local_window_size` counts the query's own position, and `window_left` does not. */
function windowOf(node: OnnxNode): { window_left?: number; window_right?: number } {
  const size = node.int("local_window_size", -1);
  const isCausal = node.int("causal", 1) !== 0;
  if (size === -1) return isCausal ? { window_right: 0 } : {};
  if (size < 1) node.refuse(`Its local_window_size must be -1 or positive, but is ${size}.`);
  if (!isCausal) node.refuse("It has a local_window_size, and so must be causal.");
  return { window_left: Math.min(size - 1, 2 ** 31 - 1), window_right: 0 };
}

/**
 * `attention` with `exp(sink)` added to the denominator of each head's softmax. The sink is one more key, before the
 * others: it and its value are zeros, its bias is `sink`, and no window hides it.
 */
function withSink(attention: Attention<Tensor>, sink: Tensor): Attention<Tensor> {
  const { query, key, value, biases = [], offset, key_lengths } = attention;
  const { window_left, ...settings } = attention.settings;
  const shifted = (x: Tensor, axis: number): Tensor => padAxis("GroupQueryAttention", x, axis, 1, 0);
  const keyPosition = iota([addDims(key.shape[2], 1)], 0).sub(1);
  const queryPosition = iota([query.shape[2], 1], 0).add(offset ?? 0);
  const isSink = keyPosition.less(0);
  return {
    ...attention,
    key: shifted(key, 2),
    value: shifted(value, 2),
    biases: [...biases.map((bias) => shifted(bias, 3)), np.where(isSink, reshape(sink, [sink.size, 1, 1]), 0)],
    mask:
      window_left === undefined
        ? undefined
        : np.logicalOr(isSink, queryPosition.sub(keyPosition).lessEqual(window_left)),
    offset: offset?.add(1),
    key_lengths: key_lengths?.add(1),
    settings,
  };
}

function refuseOtherForms(laterInputs: readonly Tensor[], node: OnnxNode): void {
  const [keyScale, valueScale] = laterInputs;
  const isQuantized = ["k_quant_type", "v_quant_type"].some((name) => node.string(name, "NONE") !== "NONE");
  if (isQuantized || keyScale || valueScale) node.refuse("A quantized cache is not supported.");
  if (node.int("sliding_window_cache", 0)) node.refuse("The attribute sliding_window_cache is not supported.");
  if (node.hasOutput(3)) node.refuse("The output output_qk is not supported.");
}

/** How many keys each example has, new ones included. Only in a prompt may that be fewer than the new `tokens`. */
function keyCounts(lastKeys: Tensor, tokens: Dim, past: Dim, total: Dim, node: OnnxNode): Tensor {
  const followsPrompt = minDim(distanceBetween(total, tokens), 1);
  const lowest = mulDims(followsPrompt, subDims(tokens, 1));
  const highest = subDims(minDim(total, addDims(past, tokens)), 1);
  return perExample(checkedBetween(node, "seqlens_k", lastKeys, lowest, highest)).add(1);
}

const groupQueryAttention: OnnxOp = (inputs, node) => {
  const [pastKey, pastValue, lastKeys, totalLength, cosCache, sinCache, positionIds, bias, headSink] = inputs.slice(3);
  refuseOtherForms(inputs.slice(12), node);
  if (Boolean(pastKey) !== Boolean(pastValue)) node.refuse("It needs both of past_key and past_value, or neither.");
  let [query, key, value] = headsOf(inputs, node);
  const [batch, heads, tokens, depth] = query.shape;
  if (!mayEqual(key.shape[2], tokens)) node.refuse("It needs as many new keys as queries.");
  if (!mayEqual(lastKeys.size, batch)) {
    fail("shape-mismatch", `Its seqlens_k must have an entry for each of ${batch} examples, but has ${lastKeys.size}.`);
  }
  const past = pastKey ? requireRank("past_key", pastKey, 4).shape[2] : 0;
  const total = scalarSizeOf(totalLength, "total_sequence_length");
  const counts = keyCounts(lastKeys, tokens, past, total, node);
  const start = np.maximum(counts.sub(tokens), 0);

  const [queryNorm, keyNorm] = inputs.slice(14);
  if (Boolean(queryNorm) !== Boolean(keyNorm)) {
    node.refuse("It needs both of q_norm_weight and k_norm_weight, or neither.");
  }
  if (queryNorm) {
    query = normalizedHeads(query, queryNorm, node);
    key = normalizedHeads(key, keyNorm, node);
  }
  if (node.int("do_rotary", 0) === 1) {
    requireInputs(inputs, [7, 8]);
    const rotation = rotationAt(positionsOf(positionIds, start, tokens, total), cosCache, sinCache, node);
    query = applyRotary(query, rotation, node);
    key = applyRotary(key, rotation, node);
  }
  const length = cacheLength(tokens, past, total);
  key = updatedCache(pastKey, key, start, length);
  value = updatedCache(pastValue, value, start, length);

  // No example has keys past `total`, so the rest of a larger buffer is not read.
  const used = (x: Tensor, axis: number): Tensor => narrow(x, axis, 0, total);
  const softcap = node.float("softcap", 0);
  const window = windowOf(node);
  const attention: Attention<Tensor> = {
    query,
    key: used(key, 2),
    value: used(value, 2),
    scale: toTensor("GroupQueryAttention", node.float("scale", 0) || defaultScale(depth, node), query.dtype),
    biases: bias ? [broadcastInto(used(requireRank("attention_bias", bias, 4), 3), [batch, heads, tokens, total])] : [],
    offset: start,
    key_lengths: counts,
    settings: {
      ...window,
      softcap: softcap > 0 ? softcap : undefined,
      // The window of a padding token may hold nothing but padding.
      masked_row: bias || window.window_left !== undefined ? "zeros" : undefined,
    },
  };
  const sink = headSink ?? (node.int("smooth_softmax", 0) === 1 ? np.zeros([1], { dtype: query.dtype }) : undefined);
  return [joinHeads(attend(sink ? withSink(attention, sink) : attention)), key, value];
};

export const GROUP_QUERY_ATTENTION: OnnxOps = {
  "com.microsoft.GroupQueryAttention": {
    opsets: [1, 1],
    attributes: [
      "causal",
      "do_rotary",
      "k_quant_type",
      "kv_num_heads",
      "local_window_size",
      "num_heads",
      "qk_norm_epsilon",
      "rotary_interleaved",
      "scale",
      "sliding_window_cache",
      "smooth_softmax",
      "softcap",
      "v_quant_type",
    ],
    // These apply only to inputs and outputs that are not supported.
    ignoredAttributes: ["kv_cache_bit_width", "qk_output"],
    requiredInputs: [0, 5, 6],
    shapeInputs: [6],
    run: groupQueryAttention,
  },
};
