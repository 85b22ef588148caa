import { addDims, type Dim, subDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { range } from "../../../compiler/ir/types.ts";
import { checkAxis } from "../../../library/core/arguments.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import type { Index } from "../../../library/indexing/parse.ts";
import { lax, np } from "../../../library/namespaces.ts";
import { checkedBetween } from "../../imported/indices.ts";
import { numbersOf, scalarNumberOf, scalarSizeOf, signedSizesOf, sizesOf, tryKnown } from "../../imported/known.ts";
import { splitInto } from "../../imported/rearranging.ts";
import type { TfOp, TfOps } from "./node.ts";

const stridedSlice: TfOp = ([x, begin, end, strides], node) => {
  const steps = numbersOf(strides);
  const has = (mask: string, i: number): boolean => ((node.int(`${mask}_mask`, 0) >> i) & 1) === 1;
  // A bound that a mask hides need not be known, and the entry that `x[:, i]` picks may be chosen at run time.
  const bound = (mask: string, bounds: Tensor, i: number): Dim | null =>
    has(mask, i) ? null : signedSizesOf(bounds.get(i))[0];
  /** The size of the axis that entry `i` of the index applies to. After an ellipsis, entries count from the last axis. */
  const sizeAt = (i: number): Dim => {
    const entries = range(0, steps.length).filter((k) => has("ellipsis", k) || !has("new_axis", k));
    const fromEnd = entries.some((k) => k < i && has("ellipsis", k));
    return x.shape.at(entries.indexOf(i) - (fromEnd ? entries.length : 0)) ?? 0;
  };
  const index = steps.map((step, i): Index => {
    if (has("ellipsis", i)) return "...";
    if (has("new_axis", i)) return null;
    if (!has("shrink_axis", i)) return { start: bound("begin", begin, i), stop: bound("end", end, i), step };
    if (has("begin", i)) return 0;
    const position = checkedBetween(node, "index", begin.get(i), subDims(0, sizeAt(i)), subDims(sizeAt(i), 1));
    return tryKnown(position)?.[0] ?? position;
  });
  return x.get(...index);
};

const slice: TfOp = ([x, begin, size], node) => {
  if (begin.size !== x.ndim || size.size !== x.ndim) {
    fail("shape-mismatch", `It has ${begin.size} starts and ${size.size} sizes for ${x.ndim} axes.`);
  }
  const starts = x.shape.map((_, axis) => begin.get(axis));
  const counts = sizesOf(size).map((count, axis) =>
    count === -1 ? subDims(x.shape[axis], scalarSizeOf(starts[axis])) : count,
  );
  const first = tryKnown(begin);
  if (!first) {
    const checked = starts.map((start, axis) =>
      checkedBetween(node, "start", start, 0, subDims(x.shape[axis], counts[axis])),
    );
    return lax.dynamicSlice(x, checked, counts);
  }
  const limits = first.map((start, axis) => addDims(start, counts[axis]));
  return lax.slice(x, first, limits);
};

const padding = (x: Tensor, widths: Tensor): Dim[][] => {
  const flat = sizesOf(widths);
  return x.shape.map((_, axis) => flat.slice(2 * axis, 2 * axis + 2));
};

const pad: TfOp = ([x, widths, fill]) => {
  const value = fill ?? np.zeros([], { dtype: x.dtype });
  const config = padding(x, widths).map((pair) => [...pair, 0]);
  return lax.pad(x, value, config);
};

export const SLICING: TfOps = {
  MirrorPad: ([x, widths], node) =>
    np.pad(x, padding(x, widths), { mode: node.string("mode") === "REFLECT" ? "reflect" : "symmetric" }),
  Pad: pad,
  PadV2: pad,
  Slice: slice,
  Split: ([axis, x], node) => np.split(x, node.int("num_split"), { axis: scalarNumberOf(axis, "the axis") }),
  SplitV: ([x, sizes, axis], node) =>
    splitInto(node.op, x, checkAxis(node.op, scalarNumberOf(axis, "the axis"), x.ndim), sizesOf(sizes)),
  StridedSlice: stridedSlice,
  Unpack: ([x], node) => {
    const axis = checkAxis(node.op, node.int("axis", 0), x.ndim);
    const rows = x.reshape(x.shape.with(axis, node.int("num")));
    return np.unstack(rows, { axis });
  },
};
