import { addDims, type Dim, estimateDim, floorDivDims, maxDim, minDim, mulDims, subDims } from "../../ir/dim.ts";
import { type Graph, type Operation, typesOf, type Value } from "../../ir/graph.ts";
import { hasOperation } from "../../ir/operations.ts";
import { type Shape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { attentionOf, groupSize, operandsOf } from "../../ops/primitives/attention/form.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { buildRegion } from "../../ops/regions.ts";
import { rebuild, withoutDeadCode } from "../../ops/walk.ts";
import { constantBehind } from "../simplify/fold-constants.ts";

/** When attention is taken in blocks, and how large those are. */
export interface Blocking {
  /** Up to this many scores are taken whole. */
  readonly mostAtOnce: number;
  /** A block has as many heads as give this many scores. */
  readonly blockScores: number;
  /** The most rows of scores that a block has for one head of keys. */
  readonly blockRows: number;
  /** Whether attention is blocked when both of its lengths are symbolic. The blocks are then sized at each call. */
  readonly symbolic: boolean;
  /** Which attentions need no blocks, as they never store their scores. */
  readonly exempt?: (op: Operation) => boolean;
}

/**
 * Up to 2¹⁹ scores stay near enough in the cache, and whole kernels suit threads better. A block of 2¹⁶ fits an L2 cache with
 * its softmax. Keys and values are packed again for each block, which is a small part of the work from 256 rows on.
 */
export const FOR_CACHE: Blocking = { mostAtOnce: 2 ** 19, blockScores: 2 ** 16, blockRows: 256, symbolic: true };

/** Only memory calls for blocks here, and each costs dispatches. 2²⁴ scores are half of the largest buffer that every GPU binds. */
export const FOR_GRID: Blocking = { mostAtOnce: 2 ** 24, blockScores: 2 ** 24, blockRows: 1024, symbolic: false };

// How far back from the loop a view or a mask is followed.
const MOST_SUNK = 12;

/** The scores of an attention as `[keyHeads, group, queries, keys]`, where `keyHeads` counts those of the whole batch. */
function extentsOf([query, key]: readonly Value[]): { keyHeads: Dim; group: Dim; queries: Dim; keys: Dim } {
  const [batch, heads, queries] = query.type.shape;
  const [, keyHeads, keys] = key.type.shape;
  return { keyHeads: mulDims(batch, keyHeads), group: groupSize(heads, keyHeads) as Dim, queries, keys };
}

function isWorthBlocking(op: Operation, blocking: Blocking): boolean {
  const { kind, inputs, attributes } = op;
  if (kind !== "attention" || attributes.stop_at || blocking.exempt?.(op)) return false;
  const { keyHeads, group, queries, keys } = extentsOf(inputs);
  if (typeof queries !== "number" && typeof keys !== "number") return blocking.symbolic;
  const least = (size: Dim): number => (typeof size === "number" ? size : 1);
  const scores = least(keyHeads) * least(group) * least(queries) * least(keys);
  // A constant factor is packed once, which a block of it would not be.
  const isPacked = constantBehind(inputs[1]) || constantBehind(inputs[2]);
  const isSeveral = keyHeads !== 1 || estimateDim(mulDims(group, queries)) > blocking.blockRows;
  return isSeveral && least(keys) > 1 && scores > (isPacked ? FOR_GRID : blocking).mostAtOnce;
}

/** Cuts `size` into the fewest blocks of at most `most`, all of one length. The last may overlap the one before it. */
function evenBlocks(size: Dim, most: Dim): { count: Dim; length: Dim } {
  const cover = (part: Dim): Dim => floorDivDims(addDims(size, addDims(part, -1)), part);
  const count = maxDim(cover(maxDim(most, 1)), 1);
  return { count, length: cover(count) };
}

/** What `value` is worked out from inside the loop. Outside it a view would be copied, and a causal mask stored whole. */
function sourcesOf(value: Value, depth = MOST_SUNK): Value[] {
  const { producer } = value;
  if (literalOf(value)?.data.length === 1) return [];
  const isView = producer?.traits.layout || producer?.kind === "iota";
  if (producer?.results.length !== 1 || depth === 0 || !(isView || producer.traits.elementwise)) return [value];
  const sources = producer.inputs.flatMap((input) => sourcesOf(input, depth - 1));
  const isSmaller = ({ type }: Value): boolean => estimateDim(sizeOf(type)) < estimateDim(sizeOf(value.type));
  return isView || sources.every(isSmaller) ? sources : [value];
}

/** A run of key heads, with all the heads of their groups, and a run of queries. */
interface Block {
  readonly firstHead: Value;
  readonly firstQuery: Value;
  readonly keyHeads: Dim;
  readonly queries: Dim;
}

/** One block of the result: a smaller attention, whose batch entries are the key heads of the block. */
function attendToBlock(b: Emitter, inputs: readonly Value[], { attributes }: Operation, block: Block): Value {
  const all = extentsOf(inputs);
  const zero = b.scalar(0, "int32");
  const cut = (x: Value, shape: Shape, firstRow: Value, rows: Dim): Value =>
    b.op("dynamic_slice", [b.reshape(x, [all.keyHeads, ...shape]), block.firstHead, zero, firstRow, zero], {
      shape: [block.keyHeads, shape[0], rows, shape[2]],
    });
  const parts = inputs.map((x, i) => {
    const [rows, columns] = [1, 1, ...x.type.shape].slice(-2);
    if (i === 1 || i === 2) return cut(x, [1, rows, columns], zero, rows);
    if (i > 2 && sizeOf(x.type) === 1) return x;
    const byHead = b.broadcast(x, [...inputs[0].type.shape.slice(0, 2), rows, columns]);
    const shape = [all.group, rows, columns];
    return rows === 1 ? cut(byHead, shape, zero, 1) : cut(byHead, shape, block.firstQuery, block.queries);
  });
  const part = attentionOf(parts, attributes);
  const hasWindow = part.settings.window_left !== undefined || part.settings.window_right !== undefined;
  const offset = hasWindow ? b.total([part.offset, block.firstQuery]) : undefined;
  const query_lengths = part.query_lengths && b.sub(part.query_lengths, block.firstQuery);
  return b.op("attention", ...operandsOf({ ...part, offset, query_lengths }));
}

function attendInBlocks(outer: Emitter, op: Operation, inputs: readonly Value[], blocking: Blocking): Value {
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

  const body = buildRegion(
    outer.header("attention"),
    [typesOf(sources), typesOf(state)],
    (b, given, [trip, result]) => {
      b.origin = outer.origin;
      const outside = (value: Value): Value =>
        given[sources.indexOf(value)] ??
        b.repeat(value.producer as Operation, (value.producer as Operation).inputs.map(outside))[0];
      const zero = b.scalar(0, "int32");
      const firstHead = b.mul(b.div(trip, b.size(byQuery.count)), b.size(byHead.length));
      const evenStart = b.mul(b.op("rem", [trip, b.size(byQuery.count)]), b.size(byQuery.length));
      // A slice moves back by itself where it would pass the end. The positions of its queries must move with it.
      const firstQuery =
        byQuery.count === 1 ? zero : b.op("min", [evenStart, b.size(subDims(queries, byQuery.length))]);
      const block = { firstHead, firstQuery, keyHeads: byHead.length, queries: byQuery.length };
      const part = attendToBlock(b, inputs.map(outside), op, block);
      return [b.add(trip, 1), b.op("dynamic_update_slice", [result, part, firstHead, zero, firstQuery, zero])];
    },
  );
  const loop = { constants: sources.length, trips: mulDims(byHead.count, byQuery.count) };
  return outer.reshape(outer.emit("repeat", [...sources, ...state], loop, [body])[1], shape);
}

/** Makes each large attention a loop of smaller ones, over a few heads or queries at a time, so that its scores are never whole. */
export function blockAttention(graph: Graph, blocking: Blocking): Graph {
  if (!hasOperation(graph, (op) => isWorthBlocking(op, blocking))) return graph;
  const blocked = rebuild(graph, (b, op, inputs) =>
    isWorthBlocking(op, blocking)
      ? [attendInBlocks(b, op, inputs, blocking)]
      : b.repeat(op, inputs, (region) => blockAttention(region, blocking)),
  );
  return withoutDeadCode(blocked);
}
