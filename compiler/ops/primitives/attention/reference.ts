import type { TensorData, TypedArray } from "../../../../runtime/arrays.ts";
import type { StaticType } from "../../primitive.ts";
import { allocate, dot, stridesOf } from "../../rules/strided.ts";
import type { Attention } from "./form.ts";

/** A batch entry, a head and a query. */
type QueryPosition = readonly [entry: number, head: number, query: number];

/** Reads the element of `x` that broadcasts to each key of `row`. */
function alongRow(x: TensorData | undefined, row: QueryPosition, otherwise: number): (key: number) => number {
  if (!x) return () => otherwise;
  const shape = [1, 1, 1, 1, ...x.shape].slice(-4);
  const strides = stridesOf(shape).map((stride, axis) => (shape[axis] === 1 ? 0 : stride));
  const start = dot(row, strides);
  return (key) => x.data[start + key * strides[3]] as number;
}

/** Where the keys or values that serve `row` begin in `x`. */
function startOfHead(x: TensorData, heads: number, [entry, head]: QueryPosition): number {
  const [, keyHeads, keys, width] = x.shape;
  return (entry * keyHeads + Math.floor((head * keyHeads) / heads)) * keys * width;
}

/**
 * The reference rounds after each step, because in float32 a large bias absorbs a score, and a large product overflows.
 */
const roundingOf = ({ dtype }: TensorData): ((x: number) => number) => (dtype === "float32" ? Math.fround : Number);

const isCounted = ({ query_lengths }: Attention<TensorData>, row: QueryPosition): boolean =>
  row[2] < alongRow(query_lengths, row, Infinity)(0);

/** Returns a test for whether the query of `row` can attend to a key. */
function visibilityOf(attention: Attention<TensorData>, row: QueryPosition): (key: number) => boolean {
  const { window_left = Infinity, window_right = Infinity } = attention.settings;
  const mask = alongRow(attention.mask, row, 1);
  const position = row[2] + alongRow(attention.offset, row, 0)(0);
  const length = isCounted(attention, row) ? alongRow(attention.key_lengths, row, Infinity)(0) : 0;
  return (j) => mask(j) !== 0 && j < length && j >= position - window_left && j <= position + window_right;
}

function scoresOf(attention: Attention<TensorData>, row: QueryPosition): number[] {
  const { query, key, biases = [], settings } = attention;
  const { softcap } = settings;
  const [, heads, queries, depth] = query.shape;
  const round = roundingOf(query);
  const queryStart = ((row[0] * heads + row[1]) * queries + row[2]) * depth;
  const keyStart = startOfHead(key, heads, row);
  const scale = alongRow(attention.scale, row, 1);
  const divisor = alongRow(attention.divisor, row, 1);
  const terms = biases.map((bias) => alongRow(bias, row, 0));
  const fill = alongRow(attention.fill, row, -Infinity);
  const isVisible = visibilityOf(attention, row);

  return Array.from({ length: key.shape[2] }, (_, j) => {
    if (!isVisible(j)) return fill(j);
    let score = 0;
    for (let d = 0; d < depth; d++) {
      score += (query.data[queryStart + d] as number) * (key.data[keyStart + j * depth + d] as number);
    }
    score = round(round(round(score) * scale(j)) / divisor(j));
    if (softcap !== undefined) score = round(round(softcap) * round(Math.tanh(round(score / round(softcap)))));
    return terms.reduce((sum, term) => round(sum + term(j)), score);
  });
}

function weightsOf(scores: number[], { query, settings }: Attention<TensorData>): number[] {
  const { masked_row, divides } = settings;
  const round = roundingOf(query);
  const peak = scores.reduce((most, score) => Math.max(most, score), -Infinity);
  const powers = scores.map((score) => round(Math.exp(round(score - peak))));
  const total = round(powers.reduce((sum, power) => sum + power, 0));
  const isZero = masked_row === "zeros" ? peak === -Infinity : masked_row === "nan_to_zero" && Number.isNaN(total);
  return powers.map((power) => (isZero ? 0 : round(divides ? power / total : power * round(1 / total))));
}

function resultOf(attention: Attention<TensorData>, row: QueryPosition): number[] {
  const { query, value, settings } = attention;
  const scores = scoresOf(attention, row);
  if (settings.stop_at === "scores") return scores;
  const keeps = settings.masked_row === "hidden_to_zero" ? visibilityOf(attention, row) : () => true;
  const weights = weightsOf(scores, attention).map((weight, j) => (keeps(j) ? weight : 0));
  if (settings.stop_at === "weights") return weights;
  const width = value.shape[3];
  const start = startOfHead(value, query.shape[1], row);
  if (!isCounted(attention, row)) return Array(width).fill(0);
  return Array.from({ length: width }, (_, d) =>
    weights.reduce((sum, weight, j) => sum + weight * (value.data[start + j * width + d] as number), 0),
  );
}

/** Attention by its definition, one query at a time. */
export function evaluateAttention(attention: Attention<TensorData>, output: StaticType): TypedArray {
  const [batch, heads, queries, width] = output.shape;
  const result = allocate(output) as Float64Array;
  for (let i = 0; i < batch * heads * queries; i++) {
    const row: QueryPosition = [Math.floor(i / (heads * queries)), Math.floor(i / queries) % heads, i % queries];
    result.set(resultOf(attention, row), i * width);
  }
  return result;
}
