import type { Tensor } from "../core/tensor.ts";
import * as np from "../np/index.ts";

// Resampling filters. Each gives the weight of a pixel at the distance `offset` from the sample position.

const linearWeight = (offset: Tensor): Tensor => np.maximum(np.subtract(1, offset.abs()), 0);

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

const lanczosWeight = (offset: Tensor, radius: number): Tensor =>
  np.where(offset.abs().less(radius), np.sinc(offset).mul(np.sinc(offset.div(radius))), 0);

/** The radius and the weight function of each filter. Only the cubic one uses `slope`. */
export const FILTERS = {
  linear: { radius: 1, weight: linearWeight },
  cubic: { radius: 2, weight: cubicWeight },
  lanczos3: { radius: 3, weight: (offset) => lanczosWeight(offset, 3) },
  lanczos5: { radius: 5, weight: (offset) => lanczosWeight(offset, 5) },
} satisfies Record<string, { radius: number; weight: (offset: Tensor, slope: number) => Tensor }>;

export type Filter = keyof typeof FILTERS;
