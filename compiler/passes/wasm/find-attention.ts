import { type Dim, productOf } from "../../ir/dim.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { addTo } from "../../ir/maps.ts";
import { sameShape, sizeOf } from "../../ir/types.ts";
import { primitiveOf } from "../../ops/index.ts";

/** Two products, and between them ops that take each row of the first by itself, with an `exp` among them. */
export interface Attention {
  readonly scores: Operation;
  /** In program order. Nothing but these and `mixing` reads their results, or the scores. */
  readonly between: readonly Operation[];
  readonly mixing: Operation;
  /** The scores are `[heads, queries, keys]`, once their batch axes are joined. */
  readonly heads: Dim;
  readonly queries: Dim;
  readonly keys: Dim;
}

export const isReduction = ({ traits }: Operation): boolean => traits.reducer !== undefined;

/** Whether `op` keeps the rows of `scores` apart and in order. `inside` holds the values that are made from them. */
function isRowwise(op: Operation, scores: Value, inside: ReadonlySet<Value>): boolean {
  const keys = scores.type.shape.at(-1);
  const rows = productOf(scores.type.shape.slice(0, -1));
  const isWide = ({ type }: Value): boolean => sizeOf(type) === sizeOf(scores.type) && type.shape.at(-1) === keys;
  const [result] = op.results;
  if (op.results.length !== 1 || !(isWide(result) || sizeOf(result.type) === rows)) return false;
  if (op.kind === "reshape") return true;
  if (isReduction(op)) {
    return isWide(op.inputs[0]) && sameShape(op.attributes.axes as number[], [op.inputs[0].type.shape.length - 1]);
  }
  const { shape } = result.type;
  const linesUp = ({ type }: Value): boolean =>
    sizeOf(type) === sizeOf(result.type) || sameShape(type.shape, shape.with(-1, 1));
  const isMap = op.kind === "broadcast" || primitiveOf(op.kind).elementwise;
  return Boolean(isMap) && op.inputs.filter((input) => inside.has(input)).every(linesUp);
}

// Far more than any scale, mask and softmax take. It keeps a long chain from being followed once for each product.
const MOST_BETWEEN = 128;

/** `readers` has the places of the ops that read each value. One past the last stands for the caller. */
function attentionFrom(graph: Graph, start: number, readers: ReadonlyMap<Value, number[]>): Attention | undefined {
  const scores = graph.operations[start];
  const [first] = scores.results;
  const inside = new Set([first]);
  const between: Operation[] = [];
  const unread = new Set(readers.get(first));
  while (unread.size > 0 && unread.size + between.length <= MOST_BETWEEN) {
    const next = Math.min(...unread);
    unread.delete(next);
    const op = graph.operations[next];
    if (!op) return undefined;
    if (op.kind === "matmul") {
      const { shape } = first.type;
      const [weights, values] = op.inputs;
      const fits =
        sizeOf(weights.type) === sizeOf(first.type) && sameShape(weights.type.shape.slice(-2), shape.slice(-2));
      if (unread.size > 0 || inside.has(values) || !fits || !between.some(({ kind }) => kind === "exp"))
        return undefined;
      const [queries, keys] = shape.slice(-2);
      return { scores, between, mixing: op, heads: productOf(shape.slice(0, -2)), queries, keys };
    }
    if (!isRowwise(op, first, inside)) return undefined;
    between.push(op);
    inside.add(op.results[0]);
    for (const reader of readers.get(op.results[0]) ?? []) unread.add(reader);
  }
  return undefined;
}

/** Every attention among the ops of `graph` itself, however its scale, mask and softmax are spelled. */
export function findAttention(graph: Graph): Attention[] {
  const { operations, results } = graph;
  if (!operations.some(({ kind }) => kind === "exp")) return [];
  const readers = new Map<Value, number[]>();
  for (const [i, { inputs }] of operations.entries()) for (const input of inputs) addTo(readers, input, i);
  for (const result of results) addTo(readers, result, operations.length);
  return operations.flatMap(({ kind }, i) => (kind === "matmul" && attentionFrom(graph, i, readers)) || []);
}
