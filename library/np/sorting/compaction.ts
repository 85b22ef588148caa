import { type Dim, productOf } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import type { Shape } from "../../../compiler/ir/types.ts";
import { checkSize } from "../../core/arguments.ts";
import { sizesFromData } from "../../core/data-sizes.ts";
import { apply } from "../../core/dispatch.ts";
import { cast, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { cumulate } from "../../primitives/cumulative.ts";
import { runFused, sizeCarrier } from "../../primitives/fused.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { reduce } from "../../primitives/reduce.ts";
import { entriesAt } from "../../primitives/sort.ts";
import { iota, padAxis, reshape } from "../../primitives/views.ts";

// Helpers for results whose length depends on data. Unless the caller gives a `size`, the length is read at run time.

/** How to fix the length of a result that depends on the values. */
export interface SizeOptions {
  /** The length of the result, which is truncated or padded to it. It is required under `vmap` and on the GPU. */
  readonly size?: Dim | null;
  /** The value that pads the result up to `size`. */
  readonly fillValue?: TensorLike | null;
}

/** Turns the int32 scalar `length` into a size. `option` names the option that would fix it instead, for the error. */
export function knownLength(caller: string, length: Tensor, option: string): Dim {
  const problem = `The shape that ${caller} gives depends on values`;
  const advice = `Fix it with the option { ${option} }.`;
  if (length.device === "webgpu") fail("wrong-device", `${problem} that are on the GPU. ${advice}`);
  return sizesFromData([length], `the length of ${caller}`)[0];
}

/** Adds each of `terms` to its bin in a vector of `size` zeros. Terms whose bin is out of range are dropped. */
export const sumIntoBins = (terms: Tensor, bins: Tensor, size: Dim): Tensor =>
  apply("scatter", [filled([size], 0, terms.dtype), terms, bins], { axes: [0], combine: "add" });

/** Appends an entry of zeros unless `x` is known to have an entry, so that a gather always has something to read. */
export function padIfEmpty(x: Tensor): Tensor {
  const [length] = x.type.shape;
  return typeof length === "number" && length > 0 ? x : padAxis("np.pad", x, 0, 0, 1);
}

/**
 * For each element of a bool vector, returns the number of true elements up to and including it, minus 1. For a true
 * element, that is its index after compaction.
 */
export const compactedIndices = (mask: Tensor): Tensor => op("sub", cumulate("sum", cast(mask, "int32"), 0), 1);

/** Stream compaction: the true elements of a bool vector, moved to the front of a result of `size` slots. */
export class Compaction {
  readonly size: Dim;
  /** For each slot, the index of its element in the mask, or 0 if the slot is empty. */
  readonly positions: Tensor;
  readonly #count: Tensor;
  /** Whether every slot has an element. */
  readonly #isFull: boolean;

  constructor(caller: string, mask: Tensor, size: Dim | null | undefined) {
    [this.#count] = runFused("count", [mask], (bools) => [reduce("sum", cast(bools, "int32"), [0])]);
    this.size =
      size === undefined || size === null ? knownLength(caller, this.#count, "size") : checkSize(caller, "size", size);
    // The pass `FindCompaction` matches this exact sequence of ops.
    [this.positions] = runFused("compact", [mask, sizeCarrier(this.size)], (bools, { type }) => [
      sumIntoBins(iota(bools.type.shape, 0), op("select", bools, compactedIndices(bools), -1), type.shape[0]),
    ]);
    this.#isFull = size === undefined || size === null;
  }

  /** Unravels `positions` into one vector for each axis of `shape`, the shape of the mask before it was flattened. */
  coordinates(shape: Shape): Tensor[] {
    if (shape.includes(0)) return shape.map(() => filled([this.size], 0, "int32"));
    const span = (axis: number): Tensor => toTensor("np.nonzero", productOf(shape.slice(axis)), "int32");
    return shape.map((_, axis) => {
      const within = axis === 0 ? this.positions : op("rem", this.positions, span(axis));
      return axis === shape.length - 1 ? within : op("div", within, span(axis + 1));
    });
  }

  /** Replaces the entries of `x` in empty slots with `fill`. */
  fill(x: Tensor, fill: Tensor): Tensor {
    if (this.#isFull) return x;
    const taken = op("lt", iota([this.size], 0), this.#count);
    return op("select", reshape(taken, [this.size, ...x.shape.slice(1).map(() => 1)]), x, fill);
  }

  /**
   * Returns the entries of `x` where the mask is true. Empty slots get `fill`, or else the first entry taken, or else
   * 0.
   */
  take(x: Tensor, fill?: Tensor): Tensor {
    const taken = entriesAt(padIfEmpty(x), this.positions);
    if (this.#isFull) return taken;
    const first = (): Tensor => entriesAt(padIfEmpty(taken), toTensor("np.take", 0, "int32"));
    return this.fill(taken, fill ?? op("select", op("gt", this.#count, 0), first(), 0));
  }
}
