import type { Dim } from "../../compiler/ir/dim.ts";
import { workingDType } from "../../compiler/ir/dtype.ts";
import { type Attention, groupSize } from "../../compiler/ops/primitives/attention/form.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkChoice, checkFlag, checkOptions } from "../core/arguments.ts";
import { cast, promote, resultType, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { composite } from "../primitives/composite.ts";
import { op, toScalar } from "../primitives/pointwise.ts";
import { toWorkingDType } from "../primitives/reduce.ts";
import { checkBroadcastable, mayMatch, reshape, transpose } from "../primitives/views.ts";
import { checkMask, checkSequenceLengths, checkWindow } from "./attention-masks.ts";
import { attend } from "./attention-op.ts";
import { logsumexp } from "./logsumexp.ts";

export interface AttentionOptions {
  /** Added to the logits. It broadcasts to `[batch, heads, queries, keys]`. */
  readonly bias?: TensorLike;
  /** A bool tensor that says which keys each query may see. It broadcasts like `bias`. */
  readonly mask?: TensorLike;
  /** Multiplies the logits. The default is one over the square root of the head size. */
  readonly scale?: TensorLike;
  /** Lets query `i` see only the keys up to `i`. */
  readonly isCausal?: boolean;
  /** The number of valid queries in each batch entry. The others give zeros. */
  readonly querySeqLengths?: TensorLike;
  /** The number of valid keys in each batch entry. */
  readonly keyValueSeqLengths?: TensorLike;
  /** Lets query `i` see only the keys from `i - left` to `i + right`. One number stands for both. */
  readonly localWindowSize?: number | readonly [left: number, right: number];
  /** Only JAX's `"xla"` is supported. */
  readonly implementation?: "xla" | null;
}

// JAX's logit for a masked key. It is finite, so a query with no visible key gets the mean of the values instead of
// NaN.
const MASKED_LOGIT = -0.7 * 3.4028234663852886e38;

const OPTIONS = [
  "bias",
  "mask",
  "scale",
  "isCausal",
  "querySeqLengths",
  "keyValueSeqLengths",
  "localWindowSize",
  "implementation",
  "returnResidual",
] as const;

const withBatch = (x: Tensor): Tensor => (x.ndim === 4 ? x : reshape(x, [1, ...x.type.shape]));

function checkShapes(caller: string, tensors: readonly Tensor[]): void {
  const shapes = tensors.map((tensor) => tensor.type.shape);
  if (shapes.some((shape) => shape.length !== 3 && shape.length !== 4)) {
    shapeMismatch(caller, "tensors of [batch, length, heads, size] or [length, heads, size]", shapes);
  }
  const [q, k, v] = shapes.map((shape) => (shape.length === 4 ? shape : [1, ...shape]));
  if (!mayMatch(k, v)) shapeMismatch(caller, "keys and values of one shape", shapes.slice(1));
  if (!mayMatch([q[0], q[3]], [k[0], k[3]])) {
    shapeMismatch(caller, "queries and keys of one batch size and head size", shapes.slice(0, 2));
  }
  if (groupSize(q[2], k[2]) === undefined) {
    shapeMismatch(caller, "the query heads to be a multiple of the key heads", shapes.slice(0, 2));
  }
}

/**
 * Returns `softmax(scale * query · key + bias) · value` for each head. The query is `[batch, queries, heads, size]`,
 * and key and value are `[batch, keys, keyHeads, size]`; the batch axis may be left out. Neighbouring heads share a key
 * head. `returnResidual` also returns the `logsumexp` of each query's logits, `[batch, queries, heads]`, which has no
 * derivative.
 */
export function dotProductAttention(
  query: TensorLike,
  key: TensorLike,
  value: TensorLike,
  options?: AttentionOptions & { readonly returnResidual?: false },
): Tensor;
export function dotProductAttention(
  query: TensorLike,
  key: TensorLike,
  value: TensorLike,
  options: AttentionOptions & { readonly returnResidual: true },
): [Tensor, Tensor];
export function dotProductAttention(
  query: TensorLike,
  key: TensorLike,
  value: TensorLike,
  options?: AttentionOptions & { readonly returnResidual?: boolean },
): Tensor | [Tensor, Tensor];
export function dotProductAttention(
  query: TensorLike,
  key: TensorLike,
  value: TensorLike,
  options?: AttentionOptions & { readonly returnResidual?: boolean },
): Tensor | [Tensor, Tensor] {
  const caller = "nn.dotProductAttention";
  const given = checkOptions(caller, options, OPTIONS);
  const { bias, mask, scale, isCausal = false, implementation, returnResidual = false } = given;
  checkChoice(caller, "implementation", implementation ?? "xla", ["xla"]);
  checkFlag(caller, "returnResidual", returnResidual);
  checkFlag(caller, "isCausal", isCausal);
  const tensors = promote(caller, [query, key, value], "float");
  const { dtype, shape } = tensors[0].type;
  checkShapes(caller, tensors);
  const [queries, heads, size] = shape.slice(-3);
  const batch = shape.length === 4 ? shape[0] : 1;
  const logitShape = [batch, heads, queries, tensors[1].type.shape.at(-3) as Dim];

  // Compute the scores of 16-bit floats in float32, since the dot product of two moderate vectors overflows float16.
  const scoreType = workingDType(dtype);
  const extras: Tensor[] = [];
  if (bias !== undefined) {
    const biasType = resultType(caller, [bias], "float") === dtype ? dtype : scoreType;
    extras.push(checkBroadcastable(caller, "a bias", toTensor(caller, bias, biasType), logitShape));
  }
  if (mask !== undefined) extras.push(checkMask(caller, mask, logitShape));
  const [query_lengths, key_lengths] = (["querySeqLengths", "keyValueSeqLengths"] as const).map((option) => {
    const lengths = given[option];
    return lengths === undefined ? undefined : checkSequenceLengths(caller, option, lengths, batch);
  });
  const window = checkWindow(caller, given.localWindowSize, isCausal);
  const hides = mask !== undefined || query_lengths || key_lengths || window.window_right !== undefined;
  const scaleOrDefault =
    scale ?? (typeof size === "number" ? 1 / Math.sqrt(size) : op("rsqrt", toTensor(caller, size, scoreType)));
  const factor = toScalar(caller, "scale", scaleOrDefault, scoreType);

  const byHead = (x: Tensor): Tensor => transpose(withBatch(x), [0, 2, 1, 3]);
  const attentionOn = ([q, k, v, ...rest]: Tensor[]): Attention<Tensor> => ({
    query: byHead(toWorkingDType(q)),
    key: byHead(toWorkingDType(k)),
    value: byHead(toWorkingDType(v)),
    scale: factor,
    biases: bias === undefined ? [] : [cast(rest[0], scoreType)],
    mask: mask === undefined ? undefined : rest.at(-1),
    fill: hides ? toTensor(caller, MASKED_LOGIT, scoreType) : undefined,
    query_lengths,
    key_lengths,
    settings: window,
  });

  // The composite takes the operands as the user passed them, so that a registered gradient sees them in that form.
  const operands = [...tensors, ...extras];
  const described = { is_causal: isCausal, ...(given.localWindowSize !== undefined && window) };
  const result = composite("dot_product_attention", operands, described, (...inputs) =>
    reshape(byHead(cast(attend(attentionOn(inputs)), dtype)), shape),
  );
  if (!returnResidual) return result;
  const logits = attend({ ...attentionOn(operands), settings: { ...window, stop_at: "scores" } });
  const totals = logsumexp(op("stop_gradient", logits), -1);
  return [result, reshape(transpose(cast(totals, dtype), [0, 2, 1]), shape.slice(0, -1))];
}
