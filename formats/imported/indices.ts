import { type Dim, subDims } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { toIndex } from "../../library/core/operands.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { debug, np } from "../../library/namespaces.ts";
import { tryKnown } from "./known.ts";
import type { NodeLabel } from "./nodes.ts";

// The library clamps or drops an index that is out of range. In an imported model it is an error.

/** Emits a check that every element of `condition` is true. Its message names `node`. */
export function assertAt({ name, op }: NodeLabel, condition: Tensor, reason: string): void {
  debug.assert(condition, `In the node "${name}" (${op}): ${reason}`);
}

/**
 * Converts `indices` to int32 and checks that each is from `first` to `last`, inclusive. Known indices are checked now,
 * and others at run time. `what` is the word for one index in the error.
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

/** Checks `indices` into an axis of `size`. A negative index is an error. */
export const checkedIndices = (node: NodeLabel, indices: Tensor, size: Dim): Tensor =>
  checkedBetween(node, "index", indices, 0, subDims(size, 1));

/** `np.take`, where an index out of range is an error. */
export const lookUp = (node: NodeLabel, table: Tensor, indices: Tensor, axis = 0): Tensor =>
  np.take(table, checkedIndices(node, indices, table.shape[axis]), { axis, mode: "clip" });
