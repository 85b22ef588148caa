import type { Attributes } from "../../../ir/attributes.ts";
import { type Dim, exactQuotient } from "../../../ir/dim.ts";

// What the op `attention` means. For the query i and the key j of one head:
//
//   score   = query[i] · key[j] * scale / divisor
//   score   = softcap * tanh(score / softcap)
//   score   = score + bias, for each bias in turn
//   visible = mask and i < query_lengths and j < key_lengths and -window_left <= j - (i + offset) <= window_right
//   result  = softmax over j of (visible ? score : fill), times the values
//
// An operand or a setting that is absent is left out of these formulas. The result of a query past `query_lengths` is
// zeros.

/** The operands that may follow the query, the key and the value. */
export const OPTIONAL_OPERANDS = [
  "scale",
  "divisor",
  "bias",
  "mask",
  "fill",
  "offset",
  "query_lengths",
  "key_lengths",
] as const;

export type OptionalOperand = (typeof OPTIONAL_OPERANDS)[number];

export interface AttentionSettings {
  readonly softcap?: number;
  /** How many keys before its own position a query sees. */
  readonly window_left?: number;
  /** How many keys after its own position a query sees. A causal mask is 0. */
  readonly window_right?: number;
  /**
   * The weights of a row whose scores are all -Infinity, which are NaN by default. `"nan_to_zero"` also zeroes a row
   * that is NaN for any other reason, as PyTorch's exports do. `"hidden_to_zero"` zeroes the weight of each hidden key,
   * as the option `where` of `nn.softmax` does.
   */
  readonly masked_row?: "zeros" | "nan_to_zero" | "hidden_to_zero";
  /** Divides the exponentials by their sum. The default multiplies by the reciprocal, which rounds differently. */
  readonly divides?: boolean;
  /** Makes the result the masked scores, or their softmax: `[batch, heads, queries, keys]`. */
  readonly stop_at?: "scores" | "weights";
}

export interface AttentionAttributes extends AttentionSettings {
  /** The name of each operand after the third. Only `bias` may come more than once. */
  readonly operands: readonly OptionalOperand[];
}

/** One use of the op, with its operands by name. `T` is a value, a tensor, a type or plain data. */
export interface Attention<T> {
  /** `[batch, heads, queries, depth]`. */
  readonly query: T;
  /** `[batch, keyHeads, keys, depth]`. Neighbouring heads of the query share one of these. */
  readonly key: T;
  /** `[batch, keyHeads, keys, width]`. */
  readonly value: T;
  // These broadcast to the scores, `[batch, heads, queries, keys]`.
  readonly scale?: T;
  readonly divisor?: T;
  readonly biases?: readonly T[];
  readonly mask?: T;
  /**
   * The score of a hidden key, -Infinity by default. With a finite one, a query that sees no key gets the mean of the
   * values.
   */
  readonly fill?: T;
  // These are int32, and broadcast to `[batch, heads, 1, 1]`.
  /** The position of the first query among the keys. */
  readonly offset?: T;
  readonly query_lengths?: T;
  readonly key_lengths?: T;
  readonly settings: AttentionSettings;
}

export function attentionOf<T>(inputs: readonly T[], attributes: Attributes | AttentionAttributes): Attention<T> {
  const { operands, ...settings } = attributes as AttentionAttributes;
  const [query, key, value, ...rest] = inputs;
  const named = operands.flatMap((name, i) => (name === "bias" ? [] : [[name, rest[i]]]));
  const biases = rest.filter((_, i) => operands[i] === "bias");
  return { query, key, value, biases, settings, ...Object.fromEntries(named) };
}

/** Undoes `attentionOf`. */
export function operandsOf<T>(attention: Attention<T>): [inputs: T[], attributes: Attributes] {
  const inputs = [attention.query, attention.key, attention.value];
  const operands: OptionalOperand[] = [];
  for (const name of OPTIONAL_OPERANDS) {
    for (const operand of name === "bias" ? (attention.biases ?? []) : [attention[name]]) {
      if (operand === undefined) continue;
      inputs.push(operand);
      operands.push(name);
    }
  }
  const settings = Object.entries(attention.settings).filter(([, setting]) => setting !== undefined);
  return [inputs, { operands, ...Object.fromEntries(settings) }];
}

/** How many heads of the query share each head of the keys, if that is a whole number. */
export const groupSize = (heads: Dim, keyHeads: Dim): Dim | undefined =>
  heads === keyHeads ? 1 : keyHeads === 0 ? undefined : exactQuotient(heads, keyHeads);
