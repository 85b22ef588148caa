import { type Dim, productOf } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import type { Shape } from "../../../compiler/ir/types.ts";
import { checkSize } from "../../core/arguments.ts";
import { sizesFromData } from "../../core/data-sizes.ts";
import { apply } from "../../core/dispatch.ts";
import { cast, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { cumulate } from "../../primitives/cumulative.ts";
import { fused, sizeCarrier } from "../../primitives/fused.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { reduce } from "../../primitives/reduce.ts";
import { entriesAt } from "../../primitives/sort.ts";
import { iota, padAxis, reshape } from "../../primitives/views.ts";

// Results whose length depends on data. It is read off the data, when the program runs, unless the caller gives it.

/** How to fix the length of a result that depends on the values. */
export interface SizeOptions {
  /** The length of the result, which is cut or filled up to it. It is needed under `vmap`, and on the GPU. */
  readonly size?: Dim | null;
  /** What fills the result up to `size`. */
  readonly fillValue?: TensorLike | null;
}

/** The value of the int32 scalar `length`, which decides a shape. `option` is how a caller can give it instead. */
export function knownLength(caller: string, length: Tensor, option: string): Dim {
  const problem = `The shape that ${caller} gives depends on values`;
  const advice = `Fix it with the option { ${option} }.`;
  if (length.device === "webgpu") fail("wrong-device", `${problem} that are on the GPU. ${advice}`);
  return sizesFromData([length], `the length of ${caller}`)[0];
}

/** A vector of `size` sums of the vector `terms`, each of which goes to its bin. Those outside are dropped. */
export const binned = (terms: Tensor, bins: Tensor, size: Dim): Tensor =>
  apply("scatter", [filled([size], 0, terms.dtype), terms, bins], { axes: [0], combine: "add" });

/** `x` with an entry of zeros after the others, unless it is sure to have one to read. */
export function neverEmpty(x: Tensor): Tensor {
  const [length] = x.type.shape;
  return typeof length === "number" && length > 0 ? x : padAxis("np.pad", x, 0, 0, 1);
}

/** For each element of a bool vector, the place of the latest true one among the true ones. */
export const placesOf = (mask: Tensor): Tensor => op("sub", cumulate("sum", cast(mask, "int32"), 0), 1);

/** The true elements of a bool vector, moved to the front of `size` places. */
export class Compaction {
  readonly size: Dim;
  /** For each place, the position of its element, or 0 if it has none. */
  readonly positions: Tensor;
  readonly #count: Tensor;
  /** Whether every place has an element. */
  readonly #isFull: boolean;

  constructor(caller: string, mask: Tensor, size: Dim | null | undefined) {
    [this.#count] = fused("count", [mask], (bools) => [reduce("sum", cast(bools, "int32"), [0])]);
    this.size =
      size === undefined || size === null ? knownLength(caller, this.#count, "size") : checkSize(caller, "size", size);
    // The pass `FindCompaction` knows this form.
    [this.positions] = fused("compact", [mask, sizeCarrier(this.size)], (bools, { type }) => [
      binned(iota(bools.type.shape, 0), op("select", bools, placesOf(bools), -1), type.shape[0]),
    ]);
    this.#isFull = size === undefined || size === null;
  }

  /** `positions` as one vector for each axis of `shape`, which the mask was flattened from. */
  coordinates(shape: Shape): Tensor[] {
    if (shape.includes(0)) return shape.map(() => filled([this.size], 0, "int32"));
    const span = (axis: number): Tensor => toTensor("np.nonzero", productOf(shape.slice(axis)), "int32");
    return shape.map((_, axis) => {
      const within = axis === 0 ? this.positions : op("rem", this.positions, span(axis));
      return axis === shape.length - 1 ? within : op("div", within, span(axis + 1));
    });
  }

  /** `x`, which has an entry for each place, with `fill` in those that have no element. */
  fill(x: Tensor, fill: Tensor): Tensor {
    if (this.#isFull) return x;
    const taken = op("lt", iota([this.size], 0), this.#count);
    return op("select", reshape(taken, [this.size, ...x.shape.slice(1).map(() => 1)]), x, fill);
  }

  /** The entries of `x` where the mask holds. After them comes `fill`, or else the first of them, or else 0. */
  take(x: Tensor, fill?: Tensor): Tensor {
    const taken = entriesAt(neverEmpty(x), this.positions);
    if (this.#isFull) return taken;
    const first = (): Tensor => entriesAt(neverEmpty(taken), toTensor("np.take", 0, "int32"));
    return this.fill(taken, fill ?? op("select", op("gt", this.#count, 0), first(), 0));
  }
}
