import { axesOf } from "../../compiler/ir/types.ts";
import { cast, promote, resultType } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import { scalingFor } from "../linalg/algorithms/scaling.ts";
import { where } from "../np/elementwise/choice.ts";
import { filled, op, toFloat } from "../primitives/pointwise.ts";
import { extremeOrIdentity, toWorkingDType } from "../primitives/reduce.ts";
import { FlatTree } from "./leaves.ts";
import { checkScalar, difference, type Scalar } from "./scalars.ts";
import { type GradientTransformation, stateless } from "./transformation.ts";

/** Returns the Euclidean norm of all the elements of a tree together. */
export function globalNorm(updates: unknown): Tensor {
  const caller = "optim.globalNorm";
  const given = new FlatTree(caller, updates).tensors.map((x) =>
    toFloat(caller, x.dtype === "complex64" ? x.abs() : x),
  );
  if (given.length === 0) return filled([], 0, "float32");
  const leaves = promote(caller, given.map(toWorkingDType));
  // Scale before squaring: exploding gradients are the ones that need clipping, and their squares can overflow float32.
  const peaks = leaves.map((x) => extremeOrIdentity("max", op("stop_gradient", x).abs(), axesOf(x.shape)));
  const unit = scalingFor(peaks.reduce((a, b) => op("max", a, b)));
  const scale = unit.reciprocal();
  const squares = leaves.map((x) => x.mul(scale).square().sum()).reduce((a, b) => a.add(b));
  return cast(squares.sqrt().mul(unit), resultType(caller, given));
}

/** Clips each element of the updates to `[-maxDelta, maxDelta]`. */
export function clip(maxDelta: Scalar): GradientTransformation {
  checkScalar("optim.clip", "maxDelta", maxDelta);
  return stateless("optim.clip", ({ tensors }) => tensors.map((x) => x.clip(difference(0, maxDelta), maxDelta)));
}

/** Scales all updates by one factor, if needed, so that their `globalNorm` is at most `maxNorm`. */
export function clipByGlobalNorm(maxNorm: Scalar): GradientTransformation {
  checkScalar("optim.clipByGlobalNorm", "maxNorm", maxNorm);
  return stateless("optim.clipByGlobalNorm", ({ tensors }) => {
    if (tensors.length === 0) return tensors;
    const norm = globalNorm(tensors);
    const within = norm.less(maxNorm);
    return tensors.map((x) => where(within, x, x.div(norm).mul(maxNorm)));
  });
}
