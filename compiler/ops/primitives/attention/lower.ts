import { type Dim, subDims } from "../../../ir/dim.ts";
import { range, type TensorType } from "../../../ir/types.ts";
import type { ExprBuilder } from "../../../loops/builder.ts";
import type { Expr } from "../../../loops/expr.ts";
import { addIndex, type Index, scaleIndex, ZERO } from "../../../loops/index-math.ts";
import type { AttentionFormulas, AttentionIntermediates, AttentionLowering, LoopPoint } from "../../lowering.ts";
import type { LowerInput } from "../../primitive.ts";
import { type Attention, type AttentionAttributes, type AttentionSettings, attentionOf, groupSize } from "./form.ts";

/** Whether one kernel can run this attention. Any other must be decomposed. */
export function fitsOneKernel([query, , value]: readonly TensorType[], { stop_at }: AttentionSettings): boolean {
  const isFixed = (size: Dim): boolean => typeof size === "number" && size > 0;
  return query.dtype === "float32" && !stop_at && isFixed(query.shape[3]) && isFixed(value.shape[3]);
}

/** The optional operands, each as its element for one query and one key. */
type OptionalElements = Omit<Attention<Expr>, "query" | "key" | "value">;

/** Whether the query at `row` sees the key at `column`, if any key may be hidden. */
function visibility(k: ExprBuilder, elements: OptionalElements, row: Expr, column: Expr): Expr | undefined {
  const { mask, offset, query_lengths, key_lengths, settings } = elements;
  const { window_left, window_right } = settings;
  const position = offset ? k.add(row, offset) : row;
  const ahead = k.sub(column, position);
  const conditions = mask ? [mask] : [];
  if (query_lengths) conditions.push(k.compare("lt", row, query_lengths));
  if (key_lengths) conditions.push(k.compare("lt", column, key_lengths));
  if (window_left !== undefined) conditions.push(k.compare("ge", ahead, 0 - window_left));
  if (window_right === 0) conditions.push(k.compare("le", column, position));
  else if (window_right !== undefined) conditions.push(k.compare("le", ahead, window_right));
  return conditions.length > 0 ? conditions.reduce((all, condition) => k.and(all, condition)) : undefined;
}

function scoreOf(k: ExprBuilder, elements: OptionalElements, product: Expr, visible: Expr | undefined): Expr {
  const { scale, divisor, biases = [], fill, settings } = elements;
  const { softcap } = settings;
  let score = product;
  if (scale) score = k.mul(score, scale);
  if (divisor) score = k.div(score, divisor);
  if (softcap !== undefined) score = k.mul(k.call("tanh", k.div(score, softcap)), softcap);
  for (const bias of biases) score = k.add(score, bias);
  return visible ? k.select(visible, score, fill ?? -Infinity) : score;
}

function weightOf(k: ExprBuilder, settings: AttentionSettings, unknowns: AttentionIntermediates, visible?: Expr): Expr {
  const { power, total } = unknowns;
  const weight = settings.divides ? k.div(power, total) : k.mul(power, k.div(1, total));
  switch (settings.masked_row) {
    case "zeros":
      return k.select(k.compare("ne", total, 0), weight, 0);
    case "nan_to_zero":
      return k.select(k.compare("gt", total, 0), weight, 0);
    case "hidden_to_zero":
      return visible ? k.select(visible, weight, 0) : weight;
    default:
      return weight;
  }
}

export function lowerToKernel({ inputs, attributes }: LowerInput<AttentionAttributes>): AttentionLowering {
  const [batch, heads, queries, depth] = inputs[0].shape;
  const [, keyHeads, keys, width] = inputs[2].shape;
  const group = groupSize(heads, keyHeads) as Dim;
  const repeats = range(3, inputs.length);

  const at = (
    k: ExprBuilder,
    { index, inner, read }: LoopPoint,
    unknowns: AttentionIntermediates,
  ): AttentionFormulas => {
    const [entry, keyHead, member, query, column] = index;
    const [key, term] = inner;
    const head = addIndex(scaleIndex(keyHead, group), member);
    const broadcast = (operand: number): Expr => {
      const { shape } = inputs[operand];
      const position: Index[] = [entry, head, query, key].slice(4 - shape.length);
      const source = position.map((at, axis) => (shape[axis] === 1 ? ZERO : at));
      return read(operand, source);
    };
    const factors = [
      read(0, [entry, head, query, term]),
      read(1, [entry, keyHead, key, term]),
      read(2, [entry, keyHead, key, column]),
    ];
    const elements = attentionOf([...factors, ...attributes.operands.map((_, i) => broadcast(3 + i))], attributes);
    const { biases = [], offset, query_lengths, settings } = elements;
    const row = k.index(query);
    const visible = visibility(k, elements, row, k.index(key));
    const hasWindow = settings.window_left !== undefined || settings.window_right !== undefined;
    // Under `hidden_to_zero`, a row of -Infinity is NaN only at its visible keys, so none of those may be left out.
    const maySkip = (visible || biases.length > 0) && settings.masked_row !== "hidden_to_zero";
    return {
      query: elements.query,
      key: elements.key,
      value: elements.value,
      score: scoreOf(k, elements, unknowns.product, visible),
      weight: weightOf(k, settings, unknowns, visible),
      diagonal: maySkip ? k.add(row, offset ?? k.size(hasWindow ? 0 : subDims(keys, queries))) : undefined,
      result: query_lengths ? k.select(k.compare("lt", row, query_lengths), unknowns.sum, 0) : unknowns.sum,
    };
  };
  return { kind: "attention", shape: [batch, keyHeads, group, queries, width], over: [keys, depth], repeats, at };
}
