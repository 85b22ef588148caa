import { type Dim, namedDim } from "../../compiler/ir/dim.ts";
import type { Shape, TensorType } from "../../compiler/ir/types.ts";

// A size that comes from data, as that of `x.get(mask)` does, is new at nearly every call. So eager kernels take their
// long sizes as names. Which sizes those are depends on the shapes alone, so a result never depends on earlier calls.

// Kernels unroll and tile by the sizes up to this one.
const LONGEST_FIXED = 64;

/** Names for the first long size in each of some shapes. Equal sizes get one name. */
export class NamedSizes {
  readonly #names = new Map<Dim, Dim>();

  constructor(types: readonly TensorType[]) {
    for (const { shape } of types) {
      const long = shape.find((size) => (size as number) > LONGEST_FIXED);
      if (long !== undefined && !this.#names.has(long)) this.#names.set(long, namedDim(`n${this.#names.size}`));
    }
  }

  inShape(shape: Shape): Shape {
    return shape.map((size) => this.#names.get(size) ?? size);
  }

  inType({ dtype, shape }: TensorType): TensorType {
    return { dtype, shape: this.inShape(shape) };
  }
}
