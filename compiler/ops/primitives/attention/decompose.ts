import type { Attributes } from "../../../ir/attributes.ts";
import { type Dim, lowerBound, mulDims } from "../../../ir/dim.ts";
import { type Graph, typesOf, type Value } from "../../../ir/graph.ts";
import type { Emitter } from "../../emitter.ts";
import { buildRegion } from "../../regions.ts";
import { type Attention, type AttentionAttributes, type AttentionSettings, attentionOf, groupSize } from "./form.ts";

/**
 * `x` times `y`, head by head. The heads of `x` that share one of `y` are the rows of one matrix, so `y` is never
 * repeated.
 */
function groupedProduct(b: Emitter, x: Value, y: Value): Value {
  const [batch, heads, rows, depth] = x.type.shape;
  const [, keyHeads, , columns] = y.type.shape;
  const grouped = b.reshape(x, [batch, keyHeads, mulDims(groupSize(heads, keyHeads) as Dim, rows), depth]);
  return b.reshape(b.op("matmul", [grouped, y]), [batch, heads, rows, columns]);
}

/** Which queries lie within `query_lengths`. */
const countedQueries = (b: Emitter, { query, query_lengths }: Attention<Value>): Value | undefined =>
  query_lengths && b.op("lt", [b.iota([query.type.shape[2], 1], 0), query_lengths]);

/** Which keys each query sees, if any may be hidden. */
function visibleKeys(b: Emitter, attention: Attention<Value>): Value | undefined {
  const { query, key, mask, offset, key_lengths, settings } = attention;
  const { window_left, window_right } = settings;
  const plane = [query.type.shape[2], key.type.shape[2]];
  const keyPosition = b.iota(plane, 1);
  const queryPosition = offset ? b.add(b.iota(plane, 0), offset) : b.iota(plane, 0);
  const ahead = b.sub(keyPosition, queryPosition);
  const conditions = [mask, countedQueries(b, attention)];
  if (key_lengths) conditions.push(b.op("lt", [b.iota([plane[1]], 0), key_lengths]));
  if (window_left !== undefined) conditions.push(b.op("ge", [ahead, 0 - window_left]));
  if (window_right !== undefined) {
    conditions.push(b.op("le", window_right === 0 ? [keyPosition, queryPosition] : [ahead, window_right]));
  }
  return conditions.reduce((all, condition) => (all && condition ? b.op("and", [all, condition]) : (all ?? condition)));
}

function scoresOf(b: Emitter, attention: Attention<Value>, visible: Value | undefined): Value {
  const { query, key, scale, divisor, biases = [], fill, settings } = attention;
  let scores = groupedProduct(b, query, b.transpose(key, [0, 1, 3, 2]));
  if (scale) scores = b.mul(scores, scale);
  if (divisor) scores = b.div(scores, divisor);
  const { softcap } = settings;
  if (softcap !== undefined) scores = b.mul(b.op("tanh", [b.div(scores, softcap)]), softcap);
  for (const bias of biases) scores = b.add(scores, bias);
  return visible ? b.select(visible, scores, fill ?? -Infinity) : scores;
}

/** Emits the softmax as the composite `softmax`, so that it gets that composite's derivative rule. */
function weightsOf(outer: Emitter, scores: Value, { masked_row, divides }: AttentionSettings): Value {
  const { shape } = scores.type;
  const axes = [3];
  const body = buildRegion(outer.regionHeader("softmax"), [[scores.type]], (b, [x]) => {
    const mayBeEmpty = lowerBound(shape[3]) < 1;
    const peak = b.restoreAxes(
      b.op("reduce_max", [x], { axes, ...(mayBeEmpty && { allow_empty: true }) }),
      shape,
      axes,
    );
    const unlessMasked = (usual: Value, otherwise: number): Value =>
      masked_row === "zeros" ? b.select(b.eq(peak, -Infinity), otherwise, usual) : usual;
    const powers = b.op("exp", [b.sub(x, unlessMasked(peak, 0))]);
    const total = unlessMasked(b.restoreAxes(b.sum(powers, axes), shape, axes), 1);
    const weights = divides ? b.div(powers, total) : b.mul(powers, b.div(1, total));
    return [masked_row === "nan_to_zero" ? b.select(b.op("is_nan", [weights]), 0, weights) : weights];
  });
  return outer.emit("composite", [scores], { name: "softmax", axes }, [body])[0];
}

/** `attention` as a graph of two matmuls and a softmax, which materializes all the scores. */
export const decomposition = (
  outer: Emitter,
  inputs: readonly Value[],
  attributes: Attributes | AttentionAttributes,
): Graph =>
  buildRegion(outer.regionHeader("attention"), [typesOf(inputs)], (b, parameters) => {
    const attention = attentionOf(parameters, attributes);
    const { value, settings } = attention;
    const visible = visibleKeys(b, attention);
    const scores = scoresOf(b, attention, visible);
    if (settings.stop_at === "scores") return [scores];
    const softmax = weightsOf(b, scores, settings);
    const weights = visible && settings.masked_row === "hidden_to_zero" ? b.select(visible, softmax, 0) : softmax;
    if (settings.stop_at === "weights") return [weights];
    const result = groupedProduct(b, weights, value);
    const counted = countedQueries(b, attention);
    return [counted ? b.select(counted, result, 0) : result];
  });
