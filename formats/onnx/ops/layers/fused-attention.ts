import { type Dim, mulDims, subDims } from "../../../../compiler/ir/dim.ts";
import { formatShape, type Shape } from "../../../../compiler/ir/types.ts";
import { toTensor } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { attend } from "../../../../library/nn/attention-op.ts";
import { iota, mayEqual, narrow, reshape } from "../../../../library/primitives/views.ts";
import { broadcastInto } from "../../../imported/broadcasting.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import { addBias } from "../math/products.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { floatProduct } from "../quantized/integer-products.ts";
import { appendToPast, defaultScale, divideEvenly, joinHeads, perExample, splitHeads } from "./heads.ts";
import { applyRotary } from "./rotary.ts";

// The attention ops that ONNX Runtime's optimizers emit. Their masks add a large negative number to a key's score.

/** Which keys are attended to. `mask` is `[batch]` key counts, or 0 and 1 as `[batch, keys]` or `[batch, queries, keys]`. */
function keptKeys(mask: Tensor, scores: Shape, node: OnnxNode): Tensor {
  const [batch, , , keys] = scores;
  if (mask.ndim === 1 && mayEqual(mask.size, batch)) return iota([keys], 0).less(perExample(mask));
  if (mask.ndim === 2 || mask.ndim === 3) return np.expandDims(mask.greater(0), mask.ndim === 2 ? [1, 2] : 1);
  return node.refuse(`A mask of the shape ${formatShape(mask.shape)} is not supported.`);
}

function fusedAttention(
  [q, k, v]: readonly Tensor[],
  mask: Tensor | undefined,
  bias: Tensor | undefined,
  node: OnnxNode,
): Tensor {
  if (node.int("past_present_share_buffer", 0)) {
    node.refuse("The attribute past_present_share_buffer is not supported.");
  }
  const [, , queries, depth] = q.shape;
  const keys = k.shape[2];
  const scores = q.shape.with(3, keys);
  const penalty = node.float("mask_filter_value", -10000);
  const penalties = mask && np.where(keptKeys(mask, scores, node), 0, penalty);
  const isCausal = node.int("unidirectional", 0) !== 0;
  const mixed = attend({
    query: q,
    key: k,
    value: v,
    scale: toTensor("Attention", node.float("scale", 0) || defaultScale(depth, node), q.dtype),
    biases: [bias, penalties].flatMap((terms) => (terms ? broadcastInto(terms.astype(q.dtype), scores) : [])),
    // The queries line up with the last keys.
    offset: isCausal ? toTensor("Attention", subDims(keys, queries), "int32") : undefined,
    settings: {
      window_right: isCausal ? 0 : undefined,
      masked_row: bias || (mask && penalty === -Infinity) ? "zeros" : undefined,
    },
  });
  return joinHeads(mixed);
}

/** GPT-NeoX's rotary embedding, for tokens that start at the position `first`. The op has no input for the angles. */
function neoxRotated(x: Tensor, first: Dim, node: OnnxNode): Tensor {
  const width = node.int("rotary_embedding_dim", 0) || x.shape[3];
  if (typeof width !== "number") return node.refuse(`The size of a head, ${width}, must be fixed.`);
  const frequencies = np.array(Float32Array.from({ length: width / 2 }, (_, pair) => 10000 ** ((-2 * pair) / width)));
  const angles = iota([1, x.shape[2], 1], 1).add(first).astype(x.dtype).mul(frequencies);
  return applyRotary(x, { cos: np.cos(angles), sin: np.sin(angles), width, interleaved: false }, node);
}

/** Attention on queries, keys and values that are concatenated in `all`. `past` stacks the earlier keys and values. */
function selfAttention(all: Tensor, [mask, past, bias]: readonly Tensor[], node: OnnxNode) {
  requireRank("input", all, 3);
  const sizes = node.has("qkv_hidden_sizes")
    ? node.ints("qkv_hidden_sizes")
    : Array(3).fill(divideEvenly(all.shape[2], 3, node));
  const parts = np.split(all, [sizes[0], sizes[0] + sizes[1]], { axis: 2 });
  if (past) requireRank("past", past, 5);
  const [q, ...fresh] = parts.map((part, i) => {
    const x = splitHeads(part, node.int("num_heads"), node);
    return i < 2 && node.int("do_rotary", 0) ? neoxRotated(x, past?.shape[3] ?? 0, node) : x;
  });
  if (!past) return [fusedAttention([q, ...fresh], mask, bias, node), node.hasOutput(1) ? np.stack(fresh) : undefined];
  // A single concatenation onto the past lets the cache grow in place.
  const present = np.concatenate([past, np.stack(fresh)], { axis: 3 });
  return [fusedAttention([q, present.get(0), present.get(1)], mask, bias, node), present];
}

/** The `count` operands in `packed`, `[batch, length, heads, count, size]`, each as `[batch, length, heads * size]`. */
function unpacked(packed: Tensor, count: number, node: OnnxNode): Tensor[] {
  const [batch, length, heads, parts, size] = packed.shape;
  if (packed.ndim !== 5 || heads !== node.int("num_heads") || parts !== count) {
    const wanted = `[batch, length, ${node.int("num_heads")}, ${count}, size]`;
    node.refuse(`It has no value, so it needs a packed operand of ${wanted}, but has ${formatShape(packed.shape)}.`);
  }
  return np.unstack(packed, { axis: 3 }).map((x) => reshape(x, [batch, length, mulDims(heads, size)]));
}

/** Unpacks the query, key and value. The first input may hold all three, or the second the key and the value. */
function separateOperands([query, key, value]: readonly Tensor[], node: OnnxNode): Tensor[] {
  if (value) return key ? [query, key, value] : node.refuse("It has a value, but no key.");
  return key ? [query, ...unpacked(key, 2, node)] : unpacked(query, 3, node);
}

const multiHeadAttention: OnnxOp = (inputs, node) => {
  const [bias, mask, scoreBias, pastKey, pastValue, ...rest] = inputs.slice(3);
  if (rest.some(Boolean) || node.hasOutput(3)) node.refuse("A shared cache and the output qk are not supported.");
  if (node.int("do_rotary", 0)) node.refuse("The attribute do_rotary is not supported.");
  const [query, key, value] = separateOperands(inputs, node);
  for (const [name, x] of Object.entries({ query, key, value })) requireRank(name, x, 3, 4);
  if (bias) requireRank("bias", bias, 1);
  const starts = [0, query.shape[2], 2 * query.shape[2]];
  const [q, k, v] = [query, key, value].map((x, i) => {
    if (x.ndim === 4) return x;
    const ownBias = bias && narrow(bias, 0, starts[i], x.shape[2]);
    return splitHeads(addBias(x, ownBias), node.int("num_heads"), node);
  });
  const present = [appendToPast(pastKey, k), appendToPast(pastValue, v)];
  if (node.int("unidirectional", 0) && !mayEqual(q.shape[2], k.shape[2])) {
    node.refuse("It is unidirectional, and so needs as many new keys as queries.");
  }
  return [fusedAttention([q, ...present], mask, scoreBias, node), ...present];
};

/** The attributes that all three ops have. */
const ATTRIBUTES = [
  "do_rotary",
  "mask_filter_value",
  "num_heads",
  "past_present_share_buffer",
  "scale",
  "unidirectional",
];

export const FUSED_ATTENTION: OnnxOps = {
  "com.microsoft.Attention": {
    opsets: [1, 1],
    attributes: [...ATTRIBUTES, "qkv_hidden_sizes", "rotary_embedding_dim"],
    requiredInputs: [0, 1],
    run: ([x, w, bias, ...rest], node) => selfAttention(addBias(x.matmul(w), bias), rest, node),
  },
  "com.microsoft.MultiHeadAttention": {
    opsets: [1, 1],
    attributes: ATTRIBUTES,
    run: multiHeadAttention,
  },
  "com.microsoft.QAttention": {
    opsets: [1, 1],
    attributes: [...ATTRIBUTES, "qkv_hidden_sizes"],
    requiredInputs: [0, 1, 2, 3, 4],
    run([x, w, bias, xScale, wScale, mask, xZero, wZero, past], node) {
      const all = floatProduct({ values: x, scale: xScale, zero: xZero }, { values: w, scale: wScale, zero: wZero });
      return selfAttention(all.add(bias), [mask, past], node);
    },
  },
};
