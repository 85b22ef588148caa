import { addDims, type Dim, floorDivDims, mulDims, productOf, provablyAtMost } from "../../ir/dim.ts";
import { isFloat } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import type { OpKind } from "../../ir/kinds.ts";
import { sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { fitsLocals } from "../../ops/lowering.ts";
import { CUMULATIVE_REDUCERS, type CumulativeKind, identityOf } from "../../ops/rules/reducers.ts";
import type { TargetInfo } from "../../target.ts";
import type { Pattern } from "../pattern.ts";

// LowerCumulative: `cumsum` and the other cumulative ops become a blocked scan.
//
//   x        1 2 3 |  4  5  6 |  7  8
//   offsets  0     |  6       | 21        the totals of the blocks, scanned in the same way
//   result   1 3 6 | 10 15 21 | 28 36     `block_prefixes` runs along each block, from its offset
//
// This gives a GPU many threads for a long row, and no float sum adds more than a block of terms in sequence. In this
// file `x` has the shape `[rows, length, columns]`, and is scanned along its middle axis.

// The block length at each level. What remains after the last level, 1 entry in 524,288, is scanned in one run.
const BLOCK_LENGTHS = [32, 128, 128];

/** The reduction that gives the last prefix. */
const totalOf = (kind: CumulativeKind): OpKind => kind.replace("cum", "reduce_") as OpKind;

const identityFor = (b: Emitter, kind: CumulativeKind, { type: { dtype } }: Value): Value =>
  b.scalar(identityOf(CUMULATIVE_REDUCERS[kind], dtype), dtype);

/** Whether `x` is scanned as one run, and not in blocks of `block`. */
const isOneRun = (x: Value, block?: number): boolean =>
  block === undefined || provablyAtMost(x.type.shape[1], 2 * block);

/** The whole blocks of `x`, as `[rows, blocks, block, columns]`. */
function wholeBlocks(b: Emitter, x: Value, block: number): Value {
  const [rows, length, columns] = x.type.shape;
  const count = floorDivDims(length, block);
  return b.reshape(b.narrow(x, 1, 0, mulDims(count, block)), [rows, count, block, columns]);
}

/** The prefixes within each block of `block` entries. Without a `block`, those of the whole axis. */
function withinBlocks(b: Emitter, kind: CumulativeKind, x: Value, block?: number, wide = false): Value {
  const { shape } = x.type;
  const count = block === undefined ? 1 : addDims(floorDivDims(shape[1], block), 1);
  const offsets = b.broadcast(identityFor(b, kind, x), shape.with(1, count));
  const attributes = { combine: CUMULATIVE_REDUCERS[kind], block: block ?? shape[1] };
  return b.op("block_prefixes", [x, offsets], wide ? { ...attributes, wide } : attributes);
}

const prepend = (b: Emitter, first: Value, x: Value): Value =>
  b.op("pad", [x, first], { low: [0, 1, 0], high: [0, 0, 0], interior: [0, 0, 0] });

/** Each entry of `x`, `times` times over, up to `length` entries in all. */
function repeated(b: Emitter, x: Value, times: number, length: Dim): Value {
  const [rows, count, columns] = x.type.shape;
  const copies = b.broadcast(b.reshape(x, [rows, count, 1, columns]), [rows, count, times, columns]);
  return b.narrow(b.reshape(copies, [rows, mulDims(count, times), columns]), 1, 0, length);
}

/** Each prefix as a reduction of its own, which a loop can keep in locals. */
function byMasking(b: Emitter, kind: CumulativeKind, x: Value): Value {
  const [rows, length, columns] = x.type.shape;
  const pairs = [length, length, 1];
  const counts = b.op("le", [b.iota(pairs, 1), b.iota(pairs, 0)]);
  const identity = identityFor(b, kind, x);
  const terms = b.select(counts, b.reshape(x, [rows, 1, length, columns]), identity);
  return b.op(totalOf(kind), [terms], { axes: [2] });
}

/** For an op that never rounds, so that the totals of the blocks may be taken in any order. */
function byBlocks(b: Emitter, kind: CumulativeKind, x: Value, [block, ...coarser]: readonly number[]): Value {
  if (isOneRun(x, block)) return withinBlocks(b, kind, x);
  const identity = identityFor(b, kind, x);
  const totals = byBlocks(b, kind, b.op(totalOf(kind), [wholeBlocks(b, x, block)], { axes: [2] }), coarser);
  return b.op("block_prefixes", [x, prepend(b, identity, totals)], { combine: CUMULATIVE_REDUCERS[kind], block });
}

/**
 * For sums and products of floats, which round. Each entry is its prefix within its block, plus the offset of each
 * level in turn, finest first. An offset has exactly the bits that the entry before its block had at that level. So a
 * sum of positive terms never decreases from one block to the next, and adding a zero never changes it.
 */
function byLevels(b: Emitter, kind: CumulativeKind, x: Value): Value {
  if (isOneRun(x, BLOCK_LENGTHS[0])) return withinBlocks(b, kind, x);
  const identity = identityFor(b, kind, x);
  let prefixes = withinBlocks(b, kind, x, BLOCK_LENGTHS[0]);
  let result = prefixes;
  let span = 1;
  for (const [level, block] of BLOCK_LENGTHS.entries()) {
    const blocks = wholeBlocks(b, prefixes, block);
    const totals = b.reshape(b.narrow(blocks, 2, block - 1, 1), blocks.type.shape.toSpliced(2, 1));
    const coarser = BLOCK_LENGTHS[level + 1];
    const isLast = isOneRun(totals, coarser);
    prefixes = withinBlocks(b, kind, totals, isLast ? undefined : coarser);
    let offsets = prepend(b, identity, prefixes);
    if (!isLast) {
      // What lies before a coarser block comes in at the next level.
      const place = b.op("rem", [b.iota([offsets.type.shape[1], 1], 0), coarser]);
      offsets = b.select(b.eq(place, 0), identity, offsets);
    }
    span *= block;
    result = b.op(CUMULATIVE_REDUCERS[kind], [repeated(b, offsets, span, x.type.shape[1]), result]);
    if (isLast) break;
  }
  return result;
}

function prefixesOf(b: Emitter, kind: CumulativeKind, x: Value, { execution }: TargetInfo): Value {
  if (fitsLocals(x.type.shape)) return byMasking(b, kind, x);
  const [, length, columns] = x.type.shape;
  const rounds = isFloat(x.type.dtype) && (kind === "cumsum" || kind === "cumprod");
  if (execution === "loops") {
    // A CPU is fastest with one pass along each row, and a float64 total is more accurate than blocks are.
    if (columns === 1) return withinBlocks(b, kind, x, undefined, rounds);
    // A symbolic length would take every level of blocks, from which integers gain nothing.
    if (typeof length !== "number" && !isFloat(x.type.dtype)) return withinBlocks(b, kind, x);
  }
  return rounds ? byLevels(b, kind, x) : byBlocks(b, kind, x, BLOCK_LENGTHS);
}

export const lowerCumulative = (target: TargetInfo): Pattern => ({
  name: "LowerCumulative",
  kinds: Object.keys(CUMULATIVE_REDUCERS) as CumulativeKind[],
  rewrite(b, { kind, inputs: [x], attributes }) {
    const { shape } = x.type;
    const axis = attributes.axis as number;
    if (shape[axis] === 1 || sizeOf(x.type) === 0) return [x];
    const lines = b.reshape(x, [productOf(shape.slice(0, axis)), shape[axis], productOf(shape.slice(axis + 1))]);
    return [b.reshape(prefixesOf(b, kind as CumulativeKind, lines, target), shape)];
  },
});
