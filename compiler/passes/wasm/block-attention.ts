import { addDims, type Dim, estimateDim, floorDivDims, maxDim, mulDims } from "../../ir/dim.ts";
import { type Graph, type Operation, typesOf, type Value } from "../../ir/graph.ts";
import { type Shape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { primitiveOf } from "../../ops/index.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { buildRegion } from "../../ops/regions.ts";
import { rebuild, withoutDeadCode } from "../../ops/walk.ts";
import { type Attention, findAttention, isReduction } from "./find-attention.ts";

// Up to this many scores, they and their softmax stay near enough in the cache, and whole kernels suit threads better.
const MOST_AT_ONCE = 2 ** 19;
// A block has as many heads as give this many scores, which with their softmax fit an L2 cache.
const BLOCK_SCORES = 2 ** 16;
// Keys and values are packed again for each block of queries, which is a small part of the work from this many on.
const BLOCK_QUERIES = 256;
// How far back from the loop a view or a mask is followed.
const MOST_SUNK = 8;

const VIEWS = ["reshape", "transpose", "broadcast", "slice", "iota"];

/** Cuts `size` into the fewest blocks of at most `most`, all of one length. The last may overlap the one before it. */
function evenBlocks(size: Dim, most: Dim): { count: Dim; length: Dim } {
  const cover = (part: Dim): Dim => floorDivDims(addDims(size, addDims(part, -1)), part);
  const count = maxDim(cover(most), 1);
  return { count, length: cover(count) };
}

/** Scores of a symbolic size are blocked if both sides can grow. The blocks are then sized at each call. */
function isWorthBlocking({ scores, mixing, heads, queries, keys }: Attention): boolean {
  // A constant factor is packed once, which a block of it would not be.
  if ([scores, mixing].some(({ inputs }) => literalOf(inputs[1]))) return false;
  if (typeof queries !== "number" && typeof keys !== "number") return true;
  const [headCount, queryCount, keyCount] = [heads, queries, keys].map((size) => (typeof size === "number" ? size : 1));
  const isSeveral = heads !== 1 || estimateDim(queries) > BLOCK_QUERIES;
  return isSeveral && keyCount > 1 && headCount * queryCount * keyCount > MOST_AT_ONCE;
}

/** What `value` is worked out from inside the loop. Outside it a view would be copied, and a causal mask stored whole. */
function sourcesOf(value: Value, depth = MOST_SUNK): Value[] {
  const { producer } = value;
  if (literalOf(value)?.data.length === 1) return [];
  const isView = producer && VIEWS.includes(producer.kind);
  if (producer?.results.length !== 1 || depth === 0 || !(isView || primitiveOf(producer.kind).elementwise))
    return [value];
  const sources = producer.inputs.flatMap((input) => sourcesOf(input, depth - 1));
  const isSmaller = ({ type }: Value): boolean => estimateDim(sizeOf(type)) < estimateDim(sizeOf(value.type));
  return isView || sources.every(isSmaller) ? sources : [value];
}

/** One block of the result. `outside` gives a value from before the loop, and `corner` is the first head and query. */
function attendToBlock(
  b: Emitter,
  { scores, between, mixing, heads, queries, keys }: Attention,
  outside: (value: Value) => Value,
  corner: readonly Value[],
  block: Shape,
): Value {
  const zero = b.scalar(0, "int32");
  const rowsOf = (x: Value, width: Dim): Value =>
    b.op("dynamic_slice", [b.reshape(x, [heads, queries, width]), ...corner, zero], { shape: [...block, width] });
  const product = ({ inputs: [, right] }: Operation, left: Value): Value => {
    const matrix = right.type.shape.slice(-2);
    const all = b.reshape(outside(right), [heads, ...matrix]);
    return b.op("matmul", [
      left,
      b.op("dynamic_slice", [all, corner[0], zero, zero], { shape: [block[0], ...matrix] }),
    ]);
  };
  const inside = new Map<Value, Value>();
  const step = (op: Operation): Value => {
    const [first] = op.inputs;
    if (op === scores) return product(op, rowsOf(outside(first), first.type.shape.at(-1) as Dim));
    const { type } = op.results[0];
    const width = sizeOf(type) === mulDims(heads, queries) ? 1 : keys;
    const operandOf = (x: Value): Value =>
      sizeOf(x.type) === 1 ? b.reshape(outside(x), []) : rowsOf(b.broadcast(outside(x), type.shape), width);
    const operands = op.inputs.map((input) => inside.get(input) ?? operandOf(input));
    if (op.kind === "reshape" || op.kind === "broadcast") return b.broadcast(operands[0], [...block, width]);
    if (!isReduction(op)) return b.op(op.kind, operands, op.attributes);
    return b.reshape(b.op(op.kind, operands, { ...op.attributes, axes: [2] }), [...block, 1]);
  };
  for (const op of [scores, ...between]) {
    b.origin = { location: op.location, scope: op.scope };
    inside.set(op.results[0], step(op));
  }
  b.origin = { location: mixing.location, scope: mixing.scope };
  return product(mixing, inside.get(mixing.inputs[0]) as Value);
}

function attendInBlocks(outer: Emitter, attention: Attention, copyOf: (value: Value) => Value): Value {
  const { scores, between, mixing, heads, queries, keys } = attention;
  const byQuery = evenBlocks(queries, BLOCK_QUERIES);
  // Two divisions, since the product of the lengths may not fit the 32 bits that a kernel has for sizes.
  const fitting = floorDivDims(floorDivDims(BLOCK_SCORES, maxDim(queries, 1)), maxDim(keys, 1));
  const byHead = evenBlocks(heads, maxDim(fitting, 1));
  const operations = [scores, ...between, mixing];
  const made = new Set(operations.flatMap(({ results }) => results));
  const operands = operations.flatMap(({ inputs }) => inputs).filter((input) => !made.has(input));
  const sources = [...new Set(operands.flatMap((operand) => sourcesOf(operand)))];
  const { dtype, shape } = mixing.results[0].type;
  const state = [
    outer.scalar(0, "int32"),
    outer.op("empty", [], { dtype, shape: [heads, queries, shape.at(-1) as Dim] }),
  ];

  const body = buildRegion(
    outer.header("attention"),
    [typesOf(sources), typesOf(state)],
    (b, given, [trip, result]) => {
      b.origin = outer.origin;
      const outside = (value: Value): Value =>
        given[sources.indexOf(value)] ??
        b.repeat(value.producer as Operation, (value.producer as Operation).inputs.map(outside))[0];

      const corner = [
        b.mul(b.div(trip, b.size(byQuery.count)), b.size(byHead.length)),
        b.mul(b.op("rem", [trip, b.size(byQuery.count)]), b.size(byQuery.length)),
      ];
      const block = attendToBlock(b, attention, outside, corner, [byHead.length, byQuery.length]);
      const filled = b.op("dynamic_update_slice", [result, block, ...corner, b.scalar(0, "int32")]);
      return [b.add(trip, 1), filled];
    },
  );
  const loop = { constants: sources.length, trips: mulDims(byHead.count, byQuery.count) };
  return outer.reshape(outer.emit("repeat", [...sources.map(copyOf), ...state], loop, [body])[1], shape);
}

export const hasLargeAttention = (graph: Graph): boolean =>
  findAttention(graph).some(isWorthBlocking) || graph.operations.some(({ regions }) => regions.some(hasLargeAttention));

/** For a CPU, takes attention a few heads or queries at a time, so that its scores are never stored whole. */
export function blockAttention(graph: Graph): Graph {
  if (!hasLargeAttention(graph)) return graph;
  const found = findAttention(graph).filter(isWorthBlocking);
  // Where the result of one is the scores of the next, that product can be in only one loop.
  const blocked = found.filter(({ scores }) => !found.some(({ mixing }) => mixing === scores));
  const copies = new Map<Value, Value>();
  const rewritten = rebuild(graph, (b, op, inputs) => {
    for (const [i, input] of op.inputs.entries()) copies.set(input, inputs[i]);
    const attention = blocked.find(({ mixing }) => mixing === op);
    if (attention) return [attendInBlocks(b, attention, (value) => copies.get(value) as Value)];
    return b.repeat(op, inputs, blockAttention);
  });
  return withoutDeadCode(rewritten);
}
