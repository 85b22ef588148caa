import { floorDivDims, mulDims, productOf, provablyAtMost } from "../../ir/dim.ts";
import type { Value } from "../../ir/graph.ts";
import { sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { fitsLocals } from "../../ops/lowering.ts";
import { CUMULATIVE_REDUCERS, type CumulativeKind, IDENTITIES } from "../../ops/rules/reducers.ts";
import type { Pattern } from "../pattern.ts";

// The totals of blocks are scanned first, in the same way, and then each block is scanned by itself. So a long row gives a
// GPU many threads, and no float sum takes more than a block of terms in a row. Below, the axis is the middle one of three.

// The lengths of blocks at each level. What is left after the last, 1 entry in 524,288, is one run.
const BLOCKS = [32, 128, 128];

/** The reduction that gives the last prefix. */
const totalOf = (kind: CumulativeKind): string => kind.replace("cum", "reduce_");

/** Each prefix as a reduction of its own, which a loop can keep in locals. */
function byMasking(b: Emitter, kind: CumulativeKind, x: Value): Value {
  const [rows, length, columns] = x.type.shape;
  const pairs = [length, length, 1];
  const counts = b.op("le", [b.iota(pairs, 1), b.iota(pairs, 0)]);
  const identity = b.scalar(IDENTITIES[totalOf(kind)](x.type.dtype), x.type.dtype);
  const terms = b.select(counts, b.reshape(x, [rows, 1, length, columns]), identity);
  return b.op(totalOf(kind), [terms], { axes: [2] });
}

function byBlocks(b: Emitter, kind: CumulativeKind, x: Value, [block, ...coarser]: readonly number[]): Value {
  const { dtype, shape } = x.type;
  const [rows, length, columns] = shape;
  const combine = CUMULATIVE_REDUCERS[kind];
  const identity = b.scalar(IDENTITIES[totalOf(kind)](dtype), dtype);
  if (block === undefined || provablyAtMost(length, 2 * block)) {
    return b.op("block_prefixes", [x, b.broadcast(identity, [rows, 1, columns])], { combine, block: length });
  }
  const whole = floorDivDims(length, block);
  const blocks = b.reshape(b.narrow(x, 1, 0, mulDims(whole, block)), [rows, whole, block, columns]);
  const totals = byBlocks(b, kind, b.op(totalOf(kind), [blocks], { axes: [2] }), coarser);
  const offsets = b.op("pad", [totals, identity], { low: [0, 1, 0], high: [0, 0, 0], interior: [0, 0, 0] });
  return b.op("block_prefixes", [x, offsets], { combine, block });
}

/** A cumulative op becomes reductions of blocks, and a run along each block. */
export const lowerCumulative: Pattern = {
  name: "LowerCumulative",
  kinds: Object.keys(CUMULATIVE_REDUCERS),
  rewrite(b, { kind, inputs: [x], attributes }) {
    const { shape } = x.type;
    const axis = attributes.axis as number;
    if (shape[axis] === 1 || sizeOf(x.type) === 0) return [x];
    const lines = b.reshape(x, [productOf(shape.slice(0, axis)), shape[axis], productOf(shape.slice(axis + 1))]);
    const own = kind as CumulativeKind;
    return [b.reshape(fitsLocals(shape) ? byMasking(b, own, lines) : byBlocks(b, own, lines, BLOCKS), shape)];
  },
};
