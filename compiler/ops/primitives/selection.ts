import { attribute } from "../../ir/attributes.ts";
import { type Dim, floorDivDims } from "../../ir/dim.ts";
import { fail } from "../../ir/location.ts";
import { formatType, sameType } from "../../ir/types.ts";
import { NO_TRANSFORMS, primitive } from "../primitive.ts";
import { shapeMismatch } from "../rules/operands.ts";
import { allocate } from "../rules/strided.ts";
import { checkIntegerRows, sortedOffsets } from "./sort.ts";

// The ops that wasm's passes substitute for a sort that is only partly read, and for indexing by a mask. Their kernels
// are in `kernels/routines/selection.ts`.

/**
 * For each row of keys, the positions of the `count` smallest, in stable sorted order. The second operand holds the
 * minimum of each whole `block` of keys, which lets the kernel skip most blocks.
 */
export const smallestPositions = primitive<{ count: Dim; block: number }>({
  name: "smallest_positions",
  lowered: true,
  handwritten: true,
  arity: 2,
  attributes: { count: attribute.dim, block: attribute.positive },
  infer: ([keys, minima], { count, block }, sizes) => {
    checkIntegerRows("smallest_positions", keys);
    const [rows, length] = keys.shape;
    const fits = sameType(minima, { dtype: keys.dtype, shape: [rows, floorDivDims(length, block)] });
    if (!fits || !sizes.atLeast(length, count)) {
      shapeMismatch("smallest_positions", `${count} keys or more, and a minimum for each block`, [
        keys.shape,
        minima.shape,
      ]);
    }
    return { dtype: "int32", shape: [rows, count] };
  },
  evaluate: ([keys], _, output) => {
    const offsets = sortedOffsets(keys, 1);
    const [, length] = keys.shape;
    const [, count] = output.shape;
    return allocate(output).map((_, i) => offsets[Math.floor(i / count) * length + (i % count)] % length);
  },
  ...NO_TRANSFORMS,
  lower: null,
});

/**
 * For each pair of a row and a rank, both in range, the position of the key that has this rank in the row's stable
 * order.
 */
export const rankPositions = primitive({
  name: "rank_positions",
  lowered: true,
  handwritten: true,
  arity: 3,
  attributes: {},
  infer: ([keys, rows, ranks]) => {
    checkIntegerRows("rank_positions", keys);
    if (rows.dtype === "int32" && sameType(rows, ranks)) return ranks;
    return fail(
      "dtype-mismatch",
      `rank_positions needs int32 rows and ranks alike, but got ${[rows, ranks].map(formatType)}.`,
    );
  },
  evaluate: ([keys, rows, ranks], _, output) => {
    const offsets = sortedOffsets(keys, 1);
    const [, length] = keys.shape;
    return allocate(output).map((_, i) => offsets[rows.data[i] * length + ranks.data[i]] % length);
  },
  ...NO_TRANSFORMS,
  lower: null,
});

/** The positions of the true elements of a vector, cut off at `size` or filled up to it with zeros. */
export const truePositions = primitive<{ size: Dim }>({
  name: "true_positions",
  lowered: true,
  handwritten: true,
  arity: 1,
  attributes: { size: attribute.dim },
  infer: ([mask], { size }) => {
    if (mask.dtype === "bool" && mask.shape.length === 1) return { dtype: "int32", shape: [size] };
    return fail("dtype-mismatch", `true_positions needs a vector of bools, but got ${formatType(mask)}.`);
  },
  evaluate: ([{ data }], _, output) => {
    const positions = [...data.keys()].filter((i) => data[i]);
    return allocate(output).map((_, i) => positions[i] ?? 0);
  },
  ...NO_TRANSFORMS,
  lower: null,
});
