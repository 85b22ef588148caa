import type { Tensor } from "../core/tensor.ts";
import { where } from "../np/elementwise/choice.ts";
import { filled, op, toFloat } from "../primitives/pointwise.ts";
import { Leaves } from "./leaves.ts";
import { checkScalar, difference, type Scalar } from "./scalars.ts";
import { type GradientTransformation, squaredSize, stateless } from "./transformation.ts";

/** The Euclidean norm of all the elements of a tree together. */
export function globalNorm(updates: unknown): Tensor {
  const squares = new Leaves("optim.globalNorm", updates).tensors.map((x) =>
    squaredSize(toFloat("optim.globalNorm", x)).sum(),
  );
  return op("sqrt", squares.length > 0 ? squares.reduce((sum, term) => sum.add(term)) : filled([], 0, "float32"));
}

/** Moves each element into `[-maxDelta, maxDelta]`. */
export function clip(maxDelta: Scalar): GradientTransformation {
  checkScalar("optim.clip", "maxDelta", maxDelta);
  return stateless("optim.clip", ({ tensors }) => tensors.map((x) => x.clip(difference(0, maxDelta), maxDelta)));
}

/** Scales all updates by one factor, where that is needed to keep their `globalNorm` within `maxNorm`. */
export function clipByGlobalNorm(maxNorm: Scalar): GradientTransformation {
  checkScalar("optim.clipByGlobalNorm", "maxNorm", maxNorm);
  return stateless("optim.clipByGlobalNorm", ({ tensors }) => {
    if (tensors.length === 0) return tensors;
    const norm = globalNorm(tensors);
    const within = norm.less(maxNorm);
    return tensors.map((x) => where(within, x, x.div(norm).mul(maxNorm)));
  });
}
