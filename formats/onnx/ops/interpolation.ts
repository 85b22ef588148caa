import type { Tensor } from "../../../library/core/tensor.ts";
import { np } from "../../../library/namespaces.ts";

// The weight of a pixel that lies `offset` from the place that is sampled.

export const linearWeight = (offset: Tensor): Tensor => np.maximum(np.subtract(1, offset.abs()), 0);

/** Keys' cubic, whose slope at a distance of 1 is `a`. */
export function cubicWeight(offset: Tensor, a: number): Tensor {
  const x = offset.abs();
  const near = x
    .mul(a + 2)
    .sub(a + 3)
    .mul(x.square())
    .add(1);
  const far = x.sub(5).mul(x).add(8).mul(x).sub(4).mul(a);
  return np.where(x.lessEqual(1), near, np.where(x.less(2), far, 0));
}
