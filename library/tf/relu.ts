import { NUMBERS } from "../../compiler/ops/rules/operands.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { relu } from "../nn/index.ts";
import { checkKind, op } from "../primitives/pointwise.ts";
import { mayMatch } from "../primitives/views.ts";
import { ofOneDType, reject, shapeText, withShape } from "./inputs.ts";

/** Returns `max(features, 0)`. Its derivative at 0 is 0. */
export const Relu = (features: TensorLike): Tensor =>
  relu(checkKind("tf.Relu", toTensor("tf.Relu", features), NUMBERS));

/** Returns `gradients` where `features` is positive, and 0 elsewhere: the gradient of `Relu`. */
export function ReluGrad(gradients: TensorLike, features: TensorLike): Tensor {
  const caller = "tf.ReluGrad";
  const [g, x] = ofOneDType(caller, [gradients, features]);
  if (!mayMatch(g.shape, x.shape)) {
    const shapes = `${shapeText(g.shape)} and ${shapeText(x.shape)}`;
    reject(caller, "shape-mismatch", `gradients and features must have the same size and shape, but got ${shapes}`);
  }
  return op("select", op("gt", checkKind(caller, x, NUMBERS), 0), withShape(g, x.type.shape), 0);
}
