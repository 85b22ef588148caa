import { addDims, type Dim, estimateDim, floorDivDims, maxDim, minDim, mulDims, subDims } from "../../ir/dim.ts";
import { type Graph, type Operation, typesOf, type Value } from "../../ir/graph.ts";
import { hasOperation } from "../../ir/operations.ts";
import { type Shape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { attentionOf, groupSize, operandsOf } from "../../ops/primitives/attention/form.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { rebuild, withoutDeadCode } from "../../ops/walk.ts";
import { newRegion } from "../helpers.ts";
import { constantBehind } from "../simplify/fold-constants.ts";

// BlockAttention: makes a large attention a loop of small ones, so that its whole matrix of scores is never stored.
//
//   %y = attention %q, %k, %v     ->     repeat, for each block of heads and queries:
//                                          %y[block] = attention %q[block], %k[its heads], %v[its heads]
//
// Each row of scores stays whole, so the results are the same. An attention that runs as one kernel needs no blocks.

/** When an attention is split into blocks, and how large those are. */
export interface BlockSizes {
  /** An attention of up to this many scores is not split. */
  readonly mostAtOnce: number;
  /** A block has as many heads as give this many scores. */
  readonly blockScores: number;
  /** The most rows of scores that a block has for one head of keys. */
  readonly blockRows: number;
  /** Whether attention is blocked when both of its lengths are symbolic. The blocks are then sized at each call. */
  readonly symbolic: boolean;
  /** Picks the attentions that need no blocks, because they never store their scores. */
  readonly exempt?: (op: Operation) => boolean;
}

/**
 * For a CPU. Up to 2¹⁹ scores mostly stay in the cache, and large kernels suit threads better. A block of 2¹⁶ scores
 * fits an L2 cache together with its softmax. Keys and values are packed again for each block, which is a small part of
 * the work if the block has 256 rows.
 */
export const FOR_CACHE: BlockSizes = { mostAtOnce: 2 ** 19, blockScores: 2 ** 16, blockRows: 256, symbolic: true };

/**
 * For a GPU, where blocks only save memory and each costs launches. 2²⁴ scores fill half of the largest buffer that
 * every GPU can bind.
 */
export const FOR_GRID: BlockSizes = { mostAtOnce: 2 ** 24, blockScores: 2 ** 24, blockRows: 1024, symbolic: false };

// The longest chain of views and mask ops that is moved into the loop.
const MAX_SINK_DEPTH = 12;

/** Returns the shape of the scores as `[keyHeads, group, queries, keys]`, where `keyHeads` counts those of the whole batch. */
function extentsOf([query, key]: readonly Value[]): { keyHeads: Dim; group: Dim; queries: Dim; keys: Dim } {
  const [batch, heads, queries] = query.type.shape;
  const [, keyHeads, keys] = key.type.shape;
  return { keyHeads: mulDims(batch, keyHeads), group: groupSize(heads, keyHeads) as Dim, queries, keys };
}

function isWorthBlocking(op: Operation, blocking: BlockSizes): boolean {
  const { kind, inputs, attributes } = op;
  if (kind !== "attention" || attributes.stop_at || blocking.exempt?.(op)) return false;
  const { keyHeads, group, queries, keys } = extentsOf(inputs);
  if (typeof queries !== "number" && typeof keys !== "number") return blocking.symbolic;
  const least = (size: Dim): number => (typeof size === "number" ? size : 1);
  const scores = least(keyHeads) * least(group) * least(queries) * least(keys);
  // A constant factor is packed once, which a block of it would not be.
  const hasConstantFactor = constantBehind(inputs[1]) || constantBehind(inputs[2]);
  const hasSeveralBlocks = keyHeads !== 1 || estimateDim(mulDims(group, queries)) > blocking.blockRows;
  return hasSeveralBlocks && least(keys) > 1 && scores > (hasConstantFactor ? FOR_GRID : blocking).mostAtOnce;
}

/** Cuts `size` into the fewest blocks of at most `most`, all of one length. The last may overlap the one before it. */
function evenBlocks(size: Dim, most: Dim): { count: Dim; length: Dim } {
  const cover = (part: Dim): Dim => floorDivDims(addDims(size, addDims(part, -1)), part);
  const count = maxDim(cover(maxDim(most, 1)), 1);
  return { count, length: cover(count) };
}

/**
 * Returns the values from which the loop recomputes `value`. If it were passed in, a view would be copied, and a causal
 * mask would be stored whole.
 */
function sourcesOf(value: Value, depth = MAX_SINK_DEPTH): Value[] {
  const { producer } = value;
  if (literalOf(value)?.data.length === 1) return [];
  const isView = producer?.traits.layout || producer?.kind === "iota";
  if (producer?.results.length !== 1 || depth === 0 || !(isView || producer.traits.elementwise)) return [value];
  const sources = producer.inputs.flatMap((input) => sourcesOf(input, depth - 1));
  const isSmaller = ({ type }: Value): boolean => estimateDim(sizeOf(type)) < estimateDim(sizeOf(value.type));
  return isView || sources.every(isSmaller) ? sources : [value];
}

/** A run of key heads, with all the heads of their groups, and a run of queries. */
interface AttentionBlock {
  readonly firstHead: Value;
  readonly firstQuery: Value;
  readonly keyHeads: Dim;
  readonly queries: Dim;
}

/** Emits one block of the result: a smaller attention, whose batch axis runs over the key heads of the block. */
function attendToBlock(b: Emitter, inputs: readonly Value[], { attributes }: Operation, block: AttentionBlock): Value {
  const all = extentsOf(inputs);
  const zero = b.scalar(0, "int32");
  const cut = (x: Value, shape: Shape, firstRow: Value, rows: Dim): Value =>
    b.op("dynamic_slice", [b.reshape(x, [all.keyHeads, ...shape]), block.firstHead, zero, firstRow, zero], {
      shape: [block.keyHeads, shape[0], rows, shape[2]],
    });
  const parts = inputs.map((x, i) => {
    const [rows, columns] = [1, 1, ...x.type.shape].slice(-2);
    const isKeyOrValue = i === 1 || i === 2;
    if (isKeyOrValue) return cut(x, [1, rows, columns], zero, rows);
    if (i > 2 && sizeOf(x.type) === 1) return x;
    const byHead = b.broadcast(x, [...inputs[0].type.shape.slice(0, 2), rows, columns]);
    const shape = [all.group, rows, columns];
    return rows === 1 ? cut(byHead, shape, zero, 1) : cut(byHead, shape, block.firstQuery, block.queries);
  });
  const part = attentionOf(parts, attributes);
  const hasWindow = part.settings.window_left !== undefined || part.settings.window_right !== undefined;
  const offset = hasWindow ? b.sumTangents([part.offset, block.firstQuery]) : undefined;
  const query_lengths = part.query_lengths && b.sub(part.query_lengths, block.firstQuery);
  return b.op("attention", ...operandsOf({ ...part, offset, query_lengths }));
}

function attendInBlocks(outer: Emitter, op: Operation, inputs: readonly Value[], blocking: BlockSizes): Value {
  const { keyHeads, group, queries, keys } = extentsOf(inputs);
  // One division after another, since the product of the lengths may not fit the 32 bits that a kernel has for sizes.
  const share = (total: Dim, ...sizes: Dim[]): Dim =>
    sizes.reduce((left, size) => floorDivDims(left, maxDim(size, 1)), total);
  const mostQueries = share(blocking.blockRows, group);
  const byQuery = evenBlocks(queries, mostQueries);
  const byHead = evenBlocks(keyHeads, share(blocking.blockScores, group, minDim(queries, mostQueries), keys));
  const sources = [...new Set(inputs.flatMap((input) => sourcesOf(input)))];
  const { dtype, shape } = op.results[0].type;
  const state = [
    outer.scalar(0, "int32"),
    outer.op("empty", [], { dtype, shape: [keyHeads, group, ...shape.slice(2)] }),
  ];

  const body = newRegion(outer, "attention", [typesOf(sources), typesOf(state)], (b, given, [trip, result]) => {
    const recompute = (value: Value): Value =>
      given[sources.indexOf(value)] ??
      b.clone(value.producer as Operation, (value.producer as Operation).inputs.map(recompute))[0];
    const zero = b.scalar(0, "int32");
    const firstHead = b.mul(b.div(trip, b.size(byQuery.count)), b.size(byHead.length));
    const evenStart = b.mul(b.op("rem", [trip, b.size(byQuery.count)]), b.size(byQuery.length));
    // `dynamic_slice` clamps its start. Clamp the first query likewise, since the masks use it too.
    const firstQuery = byQuery.count === 1 ? zero : b.op("min", [evenStart, b.size(subDims(queries, byQuery.length))]);
    const block = { firstHead, firstQuery, keyHeads: byHead.length, queries: byQuery.length };
    const part = attendToBlock(b, inputs.map(recompute), op, block);
    return [b.add(trip, 1), b.op("dynamic_update_slice", [result, part, firstHead, zero, firstQuery, zero])];
  });
  const loop = { constants: sources.length, trips: mulDims(byHead.count, byQuery.count) };
  return outer.reshape(outer.emit("repeat", [...sources, ...state], loop, [body])[1], shape);
}

export function blockAttention(graph: Graph, blocking: BlockSizes): Graph {
  if (!hasOperation(graph, (op) => isWorthBlocking(op, blocking))) return graph;
  const blocked = rebuild(graph, (b, op, inputs) =>
    isWorthBlocking(op, blocking)
      ? [attendInBlocks(b, op, inputs, blocking)]
      : b.clone(op, inputs, (region) => blockAttention(region, blocking)),
  );
  return withoutDeadCode(blocked);
}
