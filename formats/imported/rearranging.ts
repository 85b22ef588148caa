import { addDims, type Dim, lowerBound, subDims } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { axesOf, formatShape, omit } from "../../compiler/ir/types.ts";
import { typicalValue } from "../../compiler/tracing/guards.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { np } from "../../library/namespaces.ts";
import { broadcast, iota, mayEqual, narrow, reshape } from "../../library/primitives/views.ts";
import { checkedBetween } from "./indices.ts";
import { specializeOn } from "./known.ts";
import type { NodeLabel } from "./nodes.ts";

const isOne = (size: Dim): boolean =>
  lowerBound(size) <= 1 && specializeOn({ left: size, relation: "==", right: 1 }, typicalValue(size) === 1);

/** The axes whose size is 1 in this variant. */
export const unitAxes = ({ shape }: Tensor): number[] => axesOf(shape).filter((axis) => isOne(shape[axis]));

/** `x` without `axes`. A symbolic size among them must be 1 at each call. */
export function squeezed(x: Tensor, axes: readonly number[]): Tensor {
  const wide = axes.find((axis) => !mayEqual(x.shape[axis], 1));
  if (wide !== undefined) fail("shape-mismatch", `Axis ${wide} of ${formatShape(x.shape)} is not of size 1.`);
  const ones = x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  return reshape(broadcast(x, ones), omit(x.shape, axes));
}

/** Splits an axis into parts of `sizes`. One size may be -1, which means the rest. */
export function splitInto(caller: string, x: Tensor, axis: number, sizes: readonly Dim[]): Tensor[] {
  const rest = sizes.filter((size) => size !== -1).reduce(subDims, x.shape[axis]);
  if (!sizes.includes(-1) && !mayEqual(rest, 0)) {
    fail("shape-mismatch", `${caller} cannot cut an axis of size ${x.shape[axis]} into parts of ${sizes.join(", ")}.`);
  }
  const counts = sizes.map((size) => (size === -1 ? rest : size));
  // If the size is symbolic, this broadcast adds the condition that the parts add up to it.
  const whole = broadcast(x, x.type.shape.with(axis, counts.reduce(addDims, 0)));
  return counts.map((count, i) => narrow(whole, axis, counts.slice(0, i).reduce(addDims, 0), count));
}

/** Reverses the first `lengths[i]` steps of row `i`. `axes` holds the batch axis and the time axis. */
export function reversePrefixes(node: NodeLabel, input: Tensor, lengths: Tensor, axes: readonly number[]): Tensor {
  const x = np.moveaxis(input, axes, [0, 1]);
  const rows = iota(x.shape.slice(0, 2), 0);
  const steps = iota(x.shape.slice(0, 2), 1);
  const ends = checkedBetween(node, "length", lengths, 0, x.shape[1]).get(":", null);
  return np.moveaxis(x.get(rows, np.where(steps.less(ends), ends.sub(1).sub(steps), steps)), [0, 1], axes);
}
