import { productOf } from "../../ir/dim.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import type { ByKind, OpKind } from "../../ir/kinds.ts";
import { hasOperation, useCounts } from "../../ir/operations.ts";
import { type Shape, sameShape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { type Attention, type AttentionSettings, operandsOf } from "../../ops/primitives/attention/form.ts";
import { splatValueOf } from "../../ops/primitives/constants.ts";
import { rebuild, withoutDeadCode } from "../../ops/walk.ts";
import { withoutRepeatedHeads } from "./repeated-heads.ts";

// FindAttention: raises attention that a model spells out to the `attention` op, if the op computes it in the same
// steps.
//
//   %s = matmul %q, %k                    %t = transpose %k
//   %d = div %s, %eight             ->    %y = attention %q, %t, %v, %eight, %bias {operands = ["divisor", "bias"]}
//   %a = add %d, %bias
//   %w = (the ops of a softmax of %a)
//   %y = matmul %w, %v
//
// Matching runs backwards, from the second matmul through the softmax to the first.

/** An elementwise op between the first product and the softmax. `scoresOperand` says which of its operands holds the scores. */
interface ScoreStep {
  readonly op: Operation;
  readonly scoresOperand: number;
}

interface Scores {
  readonly product: Operation;
  readonly softcap?: number;
  /** In program order: at most one `mul` or `div`, and then any number of `add` and `select`. */
  readonly steps: readonly ScoreStep[];
}

interface AttentionMatch extends Scores {
  readonly divides: boolean;
  readonly masked_row?: AttentionSettings["masked_row"];
}

// More than any scale and masks take. Either operand of an `add` may hold the scores, so the search must be bounded.
const MAX_SCORE_STEPS = 6;

const SCORE_OPERANDS: ByKind<readonly number[]> = { mul: [0, 1], div: [0], add: [0, 1], select: [1, 2] };

const beforeReshapes = (x: Value): Value => (x.producer?.kind === "reshape" ? beforeReshapes(x.producer.inputs[0]) : x);

/** Returns the operands of the producer of `x` if that is of `kind`, and otherwise none. It looks through reshapes. */
function operandsIf(kind: OpKind, x: Value | undefined): readonly Value[] {
  const producer = x && beforeReshapes(x).producer;
  return producer?.kind === kind ? producer.inputs : [];
}

const isSame = (x: Value | undefined, y: Value | undefined): boolean =>
  x !== undefined && y !== undefined && beforeReshapes(x) === beforeReshapes(y);

/** `x` without its broadcast, if it has one element for each row of `matrix`. */
function columnFor(matrix: Value, x: Value): Value | undefined {
  const column = x.producer?.kind === "broadcast" ? x.producer.inputs[0] : x;
  return sameShape(column.type.shape, [...matrix.type.shape.slice(0, -1), 1]) ? column : undefined;
}

/** Whether `column` is the reduction `kind` of each row of `matrix`. */
function reducesRows(kind: OpKind, column: Value | undefined, matrix: Value): boolean {
  const [reduced] = operandsIf(kind, column);
  if (!column || !isSame(reduced, matrix)) return false;
  const { shape } = reduced.type;
  const axes = beforeReshapes(column).producer?.attributes.axes as number[];
  return sameShape(axes, [shape.length - 1]) && shape.at(-1) === matrix.type.shape.at(-1);
}

/** If `weights` is a softmax along its last axis, returns the logits. `divides` tells `e / sum` from `e * (1 / sum)`. */
function matchSoftmax(weights: Value): { logits: Value; divides: boolean } | undefined {
  const quotient = operandsIf("div", weights);
  const divides = quotient.length > 0;
  const [powers, factor] = divides ? quotient : operandsIf("mul", weights);
  if (!powers) return undefined;
  const column = columnFor(powers, factor);
  const [one, total] = divides ? [undefined, column] : operandsIf("div", column);
  if ((one && splatValueOf(one) !== 1) || !reducesRows("reduce_sum", total, powers)) return undefined;
  const [logits, maximum] = operandsIf("sub", operandsIf("exp", powers)[0]);
  if (!logits || !reducesRows("reduce_max", columnFor(logits, maximum), logits)) return undefined;
  const keys = weights.type.shape.at(-1);
  return [powers, logits].every(({ type }) => type.shape.at(-1) === keys) ? { logits, divides } : undefined;
}

/** The `x` and the `cap` of `tanh(x / cap) * cap`. */
function matchSoftcap(capped: Value): { x: Value; cap: number } | undefined {
  const factors = operandsIf("mul", capped);
  for (const [i, factor] of factors.entries()) {
    const cap = splatValueOf(factors[1 - i]) ?? 0;
    const [argument] = operandsIf("tanh", factor);
    const [dividend, divisor] = operandsIf("div", argument);
    const [scaled, reciprocal] = operandsIf("mul", argument);
    if (!(cap > 0)) continue;
    if (dividend && splatValueOf(divisor) === cap) return { x: dividend, cap };
    // A division by a power of two has become a product by now.
    if (scaled && Number.isInteger(Math.log2(cap)) && splatValueOf(reciprocal) === 1 / cap) return { x: scaled, cap };
  }
  return undefined;
}

const asMatrices = (shape: Shape): Shape => [productOf(shape.slice(0, -2)), ...shape.slice(-2)];

/** Follows the logits `x` back to a product whose matrices have the shape of those of `weights`. */
function matchScores(x: Value, weights: Value, budget = MAX_SCORE_STEPS): Scores | undefined {
  const op = beforeReshapes(x).producer;
  if (!op || budget < 0 || sizeOf(x.type) !== sizeOf(weights.type)) return undefined;
  if (op.kind === "matmul") {
    const fits = sameShape(asMatrices(op.results[0].type.shape), asMatrices(weights.type.shape));
    return fits ? { product: op, steps: [] } : undefined;
  }
  const capped = matchSoftcap(x);
  if (capped) {
    const before = matchScores(capped.x, weights, budget - 1);
    const isPlain = before && before.softcap === undefined && before.steps.every(({ op }) => isScaling(op));
    return isPlain ? { ...before, softcap: capped.cap } : undefined;
  }
  for (const scoresOperand of SCORE_OPERANDS[op.kind] ?? []) {
    const before = matchScores(op.inputs[scoresOperand], weights, budget - 1);
    if (!before || (isScaling(op) && (before.steps.length > 0 || before.softcap !== undefined))) continue;
    return { ...before, steps: [...before.steps, { op, scoresOperand }] };
  }
  return undefined;
}

const isScaling = ({ kind }: Operation): boolean => kind === "mul" || kind === "div";

/**
 * Whether the values derived from `product` are read by nothing but `outputProduct`. A backward pass, for example,
 * reads the weights too.
 */
function hasNoOtherReaders(
  graph: Graph,
  { product, steps }: Scores,
  outputProduct: Operation,
  uses: Map<Value, number>,
): boolean {
  const { operations } = graph;
  const unread = new Map([[product.results[0], uses.get(product.results[0]) ?? 0]]);
  for (const op of operations.slice(operations.indexOf(product) + 1, operations.indexOf(outputProduct))) {
    const read = op.inputs.filter((input) => unread.has(input));
    for (const input of read) unread.set(input, (unread.get(input) as number) - 1);
    if (read.length > 0) for (const result of op.results) unread.set(result, uses.get(result) ?? 0);
    if (read.length > 0 && op.results.length === 0) return false;
  }
  const [weights, values] = outputProduct.inputs;
  const others = [values, ...steps.flatMap(({ op, scoresOperand }) => op.inputs.toSpliced(scoresOperand, 1))];
  const isDone = ([value, count]: [Value, number]): boolean => count === (value === weights ? 1 : 0);
  return [...unread].every(isDone) && !others.some((other) => unread.has(other));
}

/**
 * `select` replaces some weights by zeros, as models do for a fully masked row. Returns the setting of the op that does
 * the same, if there is one.
 */
function matchZeroing(select: Operation, scoresOperand: number, { steps }: Scores): AttentionMatch["masked_row"] {
  const [condition] = select.inputs;
  const { shape } = select.results[0].type;
  if (scoresOperand === 2 && isSame(operandsIf("is_nan", condition)[0], select.inputs[2])) {
    return sameShape(condition.type.shape, shape) ? "nan_to_zero" : undefined;
  }
  const masks = steps.filter(({ op }) => op.kind === "select");
  const isSameMask = (mask: ScoreStep): boolean =>
    mask.scoresOperand === scoresOperand &&
    mask.op.inputs[0] === condition &&
    sameShape(mask.op.results[0].type.shape, shape);
  return masks.length === 1 && isSameMask(masks[0]) ? "hidden_to_zero" : undefined;
}

/** Matches an attention that ends in the matmul `outputProduct`. */
function matchAttention(outputProduct: Operation): AttentionMatch | undefined {
  const [weights] = outputProduct.inputs;
  if (weights.type.dtype !== "float32" && weights.type.dtype !== "float64") return undefined;
  const matchFrom = (x: Value): AttentionMatch | undefined => {
    const softmax = x.type.shape.at(-1) === weights.type.shape.at(-1) ? matchSoftmax(x) : undefined;
    const scores = softmax && matchScores(softmax.logits, weights);
    return scores && { ...scores, divides: softmax.divides };
  };
  const select = beforeReshapes(weights).producer;
  if (select?.kind !== "select") return matchFrom(weights);
  const scoresOperand = [1, 2].find((i) => Object.is(splatValueOf(select.inputs[3 - i]), 0));
  const match = scoresOperand && matchFrom(select.inputs[scoresOperand]);
  const masked_row = match && matchZeroing(select, scoresOperand, match);
  return masked_row ? { ...match, masked_row } : undefined;
}

/** `shape` with two batch axes. */
const withFourAxes = (shape: Shape): Shape => [productOf(shape.slice(0, -3)), shape.at(-3) ?? 1, ...shape.slice(-2)];

function emitAttention(
  b: Emitter,
  match: AttentionMatch,
  outputProduct: Operation,
  copyOf: (value: Value) => Value,
): Value {
  const { product, steps, softcap, divides, masked_row } = match;
  const shape = withFourAxes(product.results[0].type.shape);
  const matrices = (x: Value): Value => b.reshape(copyOf(x), [...shape.slice(0, 2), ...x.type.shape.slice(-2)]);
  let attention: Attention<Value> = {
    query: matrices(product.inputs[0]),
    key: b.transpose(matrices(product.inputs[1]), [0, 1, 3, 2]),
    value: matrices(outputProduct.inputs[1]),
    settings: { softcap, divides: divides || undefined, masked_row },
  };
  for (const { op, scoresOperand } of steps) {
    const own = op.results[0].type.shape;
    const [first, second] = op.inputs.toSpliced(scoresOperand, 1).map((x) => {
      if (sizeOf(x.type) === 1) return b.reshape(copyOf(x), []);
      const linesUp = own.length <= 4 && sameShape(withFourAxes(own), shape);
      return linesUp ? copyOf(x) : b.reshape(b.broadcast(copyOf(x), own), shape);
    });
    const { biases = [], mask, fill } = attention;
    if (op.kind === "select") {
      const visible = scoresOperand === 1 ? first : b.op("not", [first]);
      attention =
        mask && fill
          ? { ...attention, mask: b.op("and", [mask, visible]), fill: b.select(visible, fill, second) }
          : { ...attention, mask: visible, fill: second };
    } else if (op.kind === "add") {
      // A bias that follows a mask is added to the scores of hidden keys too.
      attention = { ...attention, biases: [...biases, first], fill: fill && b.add(fill, first) };
    } else {
      attention = { ...attention, [op.kind === "mul" ? "scale" : "divisor"]: first };
    }
  }
  return b.reshape(
    b.op("attention", ...operandsOf(withoutRepeatedHeads(b, attention))),
    outputProduct.results[0].type.shape,
  );
}

const hasSpelledOutAttention = (graph: Graph): boolean =>
  hasOperation(graph, (op) => op.kind === "matmul" && matchAttention(op) !== undefined);

/** Replaces each spelled-out attention that the op can express. Any other stays as it is. */
export function findAttention(graph: Graph): Graph {
  if (!hasSpelledOutAttention(graph)) return graph;
  const uses = useCounts(graph);
  const found = new Map<Operation, AttentionMatch>();
  for (const op of graph.operations) {
    const match = op.kind === "matmul" && matchAttention(op);
    // Where the result of one is the scores of the next, that product can be part of only one.
    if (match && !found.has(match.product) && hasNoOtherReaders(graph, match, op, uses)) found.set(op, match);
  }
  if (found.size === 0 && graph.operations.every(({ regions }) => regions.length === 0)) return graph;
  const copies = new Map<Value, Value>();
  const raised = rebuild(graph, (b, op, inputs) => {
    for (const [i, input] of op.inputs.entries()) copies.set(input, inputs[i]);
    const match = found.get(op);
    if (match) return [emitAttention(b, match, op, (value) => copies.get(value) as Value)];
    return b.clone(op, inputs, findAttention);
  });
  return withoutDeadCode(raised);
}
