import { type Dim, namedDim } from "../../compiler/ir/dim.ts";
import type { Shape, TensorType } from "../../compiler/ir/types.ts";

// A size that comes from data, like that of `x.get(mask)`, is new at nearly every call. To avoid compiling each time,
// eager kernels take their long sizes as named sizes. The choice depends only on the shapes, so a result never depends
// on earlier calls.

// Kernels unroll and tile by the sizes up to this one.
const MAX_FIXED_SIZE = 64;

/** Gives a name to the first long size of each shape. Equal sizes get the same name. */
export class LongSizeNames {
  readonly #names = new Map<Dim, Dim>();

  constructor(types: readonly TensorType[]) {
    for (const { shape } of types) {
      const long = shape.find((size) => (size as number) > MAX_FIXED_SIZE);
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
