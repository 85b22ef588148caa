import { addDims, type Dim, estimateDim, floorDivDims, mulDims, subDims } from "../../ir/dim.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { addTo } from "../../ir/maps.ts";
import { hasOperation, useCounts } from "../../ir/operations.ts";
import { axesOf, type Shape, sameShape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { MAX_LOCAL_ELEMENTS } from "../../ops/lowering.ts";
import { permuted } from "../../ops/primitives/sort.ts";
import { rebuild, withoutDeadCode } from "../../ops/walk.ts";
import { asRows, fromRows, integerKeys, isLongSort } from "./radix-sort.ts";

// SelectInsteadOfSorting: a sort of which only a few entries are read becomes a selection, which takes linear time.
//
//   slice(sort(keys, x)), at either end     ->  gather(x, smallest_positions(keys))     as in topK
//   gather(sort(keys, x), ranks)            ->  gather(x, rank_positions(keys, ranks))  as in median

// A selection takes about a quarter of the time of a sort. So a sort may have this many readers, and each may gather a quarter of it.
const SELECTIONS_PER_SORT = 4;

const BLOCK_LENGTHS = [32, 16, 8, 4];

/** A result of a sort, perhaps reversed along its axis. */
interface Sorted {
  readonly sort: Operation;
  readonly axis: number;
  /** The operand that it is a permutation of. */
  readonly source: Value;
  readonly reversed: boolean;
}

function asSorted(value: Value): Sorted | undefined {
  const op = value.producer;
  if (op?.kind === "sort") {
    const axis = op.attributes.axis as number;
    const source = op.inputs[op.results.indexOf(value)];
    return { sort: op, axis, source, reversed: false };
  }
  if (op?.kind !== "reverse" || op.inputs[0].producer?.kind !== "sort") return undefined;
  const sorted = asSorted(op.inputs[0]);
  return sorted && sameShape(op.attributes.axes as number[], [sorted.axis]) ? { ...sorted, reversed: true } : undefined;
}

/** Whether `op` reads few enough elements of its first operand, which is sorted along `axis`. */
function isSelection({ kind, inputs: [x], attributes, results }: Operation, axis: number): boolean {
  if (kind !== "gather" && kind !== "slice") return false;
  const { shape } = x.type;
  const read = results[0].type;
  if (sizeOf(read) === 0 || sizeOf(x.type) === 0) return false;
  if (kind === "gather") {
    const isFew = SELECTIONS_PER_SORT * estimateDim(sizeOf(read)) <= estimateDim(sizeOf(x.type));
    return isFew && isLongSort(x.type, axis) && sameShape(attributes.axes as number[], axesOf(shape));
  }
  const start = (attributes.start as Shape)[axis];
  const count = read.shape[axis];
  const isRun =
    (attributes.step as number[]).every((step) => step === 1) && sameShape(read.shape, shape.with(axis, count));
  const length = shape[axis];
  if (!isRun || (start !== 0 && addDims(start, count) !== length)) return false;
  if (typeof count !== "number" || typeof length !== "number") return isLongSort(x.type, axis);
  // A short sort is quick, since it works in vectors, or in the locals of a loop.
  return isLongSort(x.type, axis) ? 2 * count <= length : length > MAX_LOCAL_ELEMENTS && 8 * count <= length;
}

/** Returns the ops that become selections. A sort is replaced only if all of its readers can be. */
function selectionsIn(graph: Graph): Set<Operation> {
  const uses = useCounts(graph);
  const bySort = new Map<Operation, Operation[]>();
  for (const op of graph.operations) {
    const [x] = op.inputs;
    const sorted = x && asSorted(x);
    if (sorted && isSelection(op, sorted.axis) && (!sorted.reversed || uses.get(x) === 1))
      addTo(bySort, sorted.sort, op);
  }
  return new Set(
    [...bySort].flatMap(([sort, readers]) => {
      const allUses = sort.results.reduce((total, result) => total + (uses.get(result) ?? 0), 0);
      return allUses === readers.length && allUses <= SELECTIONS_PER_SORT ? readers : [];
    }),
  );
}

/** Returns how many keys share one minimum. With twice as many minima as requested keys, few candidates are left to sort. */
function blockLengthFor(length: Dim, count: Dim): number {
  if (typeof length !== "number" || typeof count !== "number") return BLOCK_LENGTHS[0];
  return BLOCK_LENGTHS.find((block) => length >= 2 * count * block) ?? BLOCK_LENGTHS[0];
}

function smallestPositions(b: Emitter, keys: Value, count: Dim): Value {
  const [rows, length] = keys.type.shape;
  const block = blockLengthFor(length, count);
  const blocks = floorDivDims(length, block);
  const whole = b.reshape(b.narrow(keys, 1, 0, mulDims(blocks, block)), [rows, blocks, block]);
  return b.op("smallest_positions", [keys, b.op("reduce_min", [whole], { axes: [2] })], { count, block });
}

/** The first or the last `count` entries of `sorted`. */
function selectEnd(b: Emitter, { sort, axis, source, reversed }: Sorted, count: Dim, isFirst: boolean): Value {
  const reversedIf = (condition: boolean, x: Value): Value => (condition ? b.op("reverse", [x], { axes: [axis] }) : x);
  // The largest keys are the smallest of the complemented keys. Reversing them first keeps ties in their stable order.
  const fromEnd = isFirst === reversed;
  const keys = integerKeys(b, reversedIf(fromEnd, sort.inputs[0]));
  const positions = smallestPositions(b, asRows(b, fromEnd ? b.op("not", [keys]) : keys, axis), count);
  return reversedIf(!isFirst, permuted(b, reversedIf(fromEnd, source), fromRows(b, positions, source, axis), axis));
}

/** The elements of `sorted` at `positions`, which has a tensor for each axis. */
function selectRanks(b: Emitter, { sort, axis, source, reversed }: Sorted, positions: readonly Value[]): Value {
  const { shape } = source.type;
  const last = (along: number): Value => b.size(subDims(shape[along], 1));
  const clamped = positions.map((position, i) => b.op("max", [b.op("min", [position, last(i)]), 0]));
  let rows = b.zeros(positions[0].type);
  for (const [i, position] of clamped.entries()) if (i !== axis) rows = b.add(b.mul(rows, b.size(shape[i])), position);
  const ranks = reversed ? b.sub(last(axis), clamped[axis]) : clamped[axis];
  const found = b.op("rank_positions", [asRows(b, integerKeys(b, sort.inputs[0]), axis), rows, ranks]);
  return b.op("gather", [source, ...positions.with(axis, found)], { axes: axesOf(shape) });
}

export function selectInsteadOfSorting(graph: Graph): Graph {
  if (!hasOperation(graph, ({ kind }) => kind === "sort")) return graph;
  const selections = selectionsIn(graph);
  const rewritten = rebuild(graph, (b, op, inputs) => {
    if (!selections.has(op)) return b.clone(op, inputs, selectInsteadOfSorting);
    const sorted = asSorted(inputs[0]) as Sorted;
    if (op.kind === "gather") return [selectRanks(b, sorted, inputs.slice(1))];
    const count = op.results[0].type.shape[sorted.axis];
    return [selectEnd(b, sorted, count, (op.attributes.start as Shape)[sorted.axis] === 0)];
  });
  return withoutDeadCode(rewritten);
}
