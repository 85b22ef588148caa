import { type Dim, subDims } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { toIndex } from "../../library/core/operands.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { debug, np } from "../../library/namespaces.ts";
import { tryKnown } from "./known.ts";
import type { NodeLabel } from "./nodes.ts";

// The library clamps or drops an index that is out of range. In an imported model it is an error.

/** Fails the call, naming `node`, unless all of `condition` is true. */
export function assertAt({ name, op }: NodeLabel, condition: Tensor, reason: string): void {
  debug.assert(condition, `In the node "${name}" (${op}): ${reason}`);
}

/**
 * `indices` as int32. Each must be from `first` to `last`, which is checked now if they are known, and otherwise at each
 * call. `what` names one of them in errors.
 */
export function checkedBetween(node: NodeLabel, what: string, indices: Tensor, first: Dim, last: Dim): Tensor {
  const known = tryKnown(indices);
  const positions = toIndex(node.op, indices);
  const range = `is out of range: it must be from ${first} to ${last}.`;
  if (typeof first === "number" && typeof last === "number" && known?.every((index) => typeof index === "number")) {
    const stray = known.find((index) => index < first || index > last);
    if (stray !== undefined) fail("invalid-index", `The ${what} ${stray} ${range}`);
  } else {
    assertAt(node, np.logicalAnd(positions.greaterEqual(first), positions.lessEqual(last)), `One ${what} ${range}`);
  }
  return positions;
}

/** `indices` into an axis of `size`, none of which may be negative. */
export const checkedIndices = (node: NodeLabel, indices: Tensor, size: Dim): Tensor =>
  checkedBetween(node, "index", indices, 0, subDims(size, 1));

/** The entries of `table` at checked `indices` along `axis`. */
export const lookUp = (node: NodeLabel, table: Tensor, indices: Tensor, axis = 0): Tensor =>
  np.take(table, checkedIndices(node, indices, table.shape[axis]), { axis, mode: "clip" });
