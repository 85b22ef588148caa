import { addDims, type Dim, maxDim, minDim, mulDims, provablyAtMost, subDims } from "../../../compiler/ir/dim.ts";
import { isInteger } from "../../../compiler/ir/dtype.ts";
import { cast } from "../../core/operands.ts";
import type { Tensor } from "../../core/tensor.ts";
import { gather } from "../../indexing/gather.ts";
import { modulo } from "../../indexing/positions.ts";
import { boolToInt32, op } from "../../primitives/pointwise.ts";
import { reduceKeepdims } from "../../primitives/reduce.ts";
import { broadcast, iota, join, narrow, reshape, reverse } from "../../primitives/views.ts";
import { linspace } from "../creation/spacing.ts";
import { floorDivide } from "../elementwise/arithmetic.ts";
import { median } from "../reductions/quantiles.ts";

// The modes of `np.pad`. Each extends one non-empty axis by `widths`, which is `[before, after]`. Side 0 is the start
// and side 1 the end.

type Mirror = "reflect" | "symmetric";

/** Concatenates `x` with a border on each side that has a width. `border` computes each one. */
function withBorders(x: Tensor, axis: number, widths: Dim[], border: (side: number, width: Dim) => Tensor): Tensor {
  const [before, after] = widths.map((width, side) =>
    width === 0 ? [] : [broadcast(border(side, width), x.type.shape.with(axis, width))],
  );
  return join([...before, x, ...after], axis);
}

/** Returns the `count` entries nearest to a side, after skipping `skipped`. */
const nearSide = (x: Tensor, axis: number, side: number, count: Dim, skipped = 0): Tensor =>
  narrow(x, axis, side === 0 ? skipped : subDims(x.type.shape[axis], addDims(count, skipped)), count);

/** Returns the index of each entry of the padded axis, relative to the first entry of `x`. */
const positionsOf = (size: Dim, [before, after]: Dim[]): Tensor =>
  op("sub", iota([addDims(size, addDims(before, after))], 0), before);

/**
 * Maps padded `positions` to their `sources` in an axis that is mirrored at both ends. The pattern is periodic:
 * forwards, then backwards.
 */
function mirror(mode: Mirror, positions: Tensor, size: Dim) {
  const period = mode === "reflect" ? maxDim(mulDims(subDims(size, 1), 2), 1) : mulDims(size, 2);
  const phase = modulo(positions, period);
  const backwards = op("ge", phase, size);
  const sources = op("select", backwards, op("sub", mode === "reflect" ? period : subDims(period, 1), phase), phase);
  return { period, backwards, sources };
}

export function padByCopying(mode: Mirror | "edge" | "wrap", x: Tensor, axis: number, widths: Dim[]): Tensor {
  if (mode === "edge") return withBorders(x, axis, widths, (side) => nearSide(x, axis, side, 1));
  const size = x.type.shape[axis];
  const skipped = mode === "reflect" ? 1 : 0;
  // If one copy fills each border, use slices, whose gradient needs no scatter.
  if (widths.every((width) => provablyAtMost(addDims(width, skipped), size))) {
    return withBorders(x, axis, widths, (side, width) =>
      mode === "wrap" ? nearSide(x, axis, 1 - side, width) : reverse(nearSide(x, axis, side, width, skipped), [axis]),
    );
  }
  const positions = positionsOf(size, widths);
  const sources = mode === "wrap" ? modulo(positions, size) : mirror(mode, positions, size).sources;
  return gather("np.pad", x, [axis], [sources], axis);
}

/** Each mirroring maps a value `v` to `2 * edge - v`, so an entry is ± its source plus multiples of the two edges. */
export function padByOddReflection(mode: Mirror, given: Tensor, axis: number, widths: Dim[]): Tensor {
  const x = boolToInt32(given);
  const size = x.type.shape[axis];
  const positions = positionsOf(size, widths);
  const { period, backwards, sources } = mirror(mode, positions, size);
  const alongAxis = (line: Tensor): Tensor => reshape(line, [line.size, ...Array(x.ndim - axis - 1).fill(1)]);
  // For an axis of one entry the two edge terms cancel exactly, but might not in floats. So leave them out.
  const turns = op("mul", floorDivide(positions, period), minDim(subDims(size, 1), 1));
  const multiples = [op("neg", turns), op("add", turns, cast(backwards, "int32"))];
  const copies = gather("np.pad", x, [axis], [sources], axis);
  const total = multiples.reduce(
    (sum, multiple, side) => {
      const edge = op("select", alongAxis(op("eq", multiple, 0)), 0, nearSide(x, axis, side, 1));
      return op("add", sum, op("mul", edge, cast(alongAxis(op("mul", multiple, 2)), x.dtype)));
    },
    op("select", alongAxis(backwards), op("neg", copies), copies),
  );
  return cast(total, given.dtype);
}

export const padByRamp = (x: Tensor, axis: number, widths: Dim[], ends: Tensor): Tensor =>
  withBorders(x, axis, widths, (side, num) => {
    const edge = reshape(nearSide(x, axis, side, 1), x.type.shape.toSpliced(axis, 1));
    const ramp = linspace(ends.get(side), edge, { num, endpoint: false, dtype: x.dtype, axis });
    return side === 0 ? ramp : reverse(ramp, [axis]);
  });

type Statistic = "maximum" | "minimum" | "mean" | "median";

function statisticOf(mode: Statistic, x: Tensor, axis: number): Tensor {
  if (mode === "maximum" || mode === "minimum") return reduceKeepdims(mode === "maximum" ? "max" : "min", x, [axis]);
  const middle = mode === "mean" ? x.mean({ axis, keepdims: true }) : median(x, { axis, keepdims: true });
  return cast(isInteger(x.dtype) ? middle.round() : middle, x.dtype);
}

/** Pads with a statistic of the `lengths` entries nearest to each side, or of all entries. */
export function padByStatistic(mode: Statistic, x: Tensor, axis: number, widths: Dim[], lengths?: Dim[]): Tensor {
  if (!lengths) {
    const value = statisticOf(mode, x, axis);
    return withBorders(x, axis, widths, () => value);
  }
  return withBorders(x, axis, widths, (side) =>
    statisticOf(mode, nearSide(x, axis, side, minDim(lengths[side], x.type.shape[axis])), axis),
  );
}
