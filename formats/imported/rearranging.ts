import { addDims, type Dim, subDims } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { np } from "../../library/namespaces.ts";
import { broadcast, iota, mayEqual, narrow } from "../../library/primitives/views.ts";
import { checkedBetween } from "./indices.ts";
import type { NodeLabel } from "./nodes.ts";

/** Cuts an axis into parts of `sizes`, of which one may be -1 for what is left. */
export function splitInto(caller: string, x: Tensor, axis: number, sizes: readonly Dim[]): Tensor[] {
  const rest = sizes.filter((size) => size !== -1).reduce(subDims, x.shape[axis]);
  if (!sizes.includes(-1) && !mayEqual(rest, 0)) {
    fail("shape-mismatch", `${caller} cannot cut an axis of size ${x.shape[axis]} into parts of ${sizes.join(", ")}.`);
  }
  const counts = sizes.map((size) => (size === -1 ? rest : size));
  // For a symbolic size, this makes it a condition that nothing is left over.
  const whole = broadcast(x, x.type.shape.with(axis, counts.reduce(addDims, 0)));
  return counts.map((count, i) => narrow(whole, axis, counts.slice(0, i).reduce(addDims, 0), count));
}

/** Reverses the first `lengths[i]` steps of row `i`. `axes` are those of the rows and of the steps. */
export function reversePrefixes(node: NodeLabel, input: Tensor, lengths: Tensor, axes: readonly number[]): Tensor {
  const x = np.moveaxis(input, axes, [0, 1]);
  const [rows, steps] = [0, 1].map((axis) => iota(x.shape.slice(0, 2), axis));
  const ends = checkedBetween(node, "length", lengths, 0, x.shape[1]).get(":", null);
  return np.moveaxis(x.get(rows, np.where(steps.less(ends), ends.sub(1).sub(steps), steps)), [0, 1], axes);
}
