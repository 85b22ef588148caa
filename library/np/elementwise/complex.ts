import { checkFlag, checkOptions } from "../../core/arguments.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { fromParts, partsOf } from "../../primitives/complex-arithmetic.ts";
import { filled, op, toFloat } from "../../primitives/pointwise.ts";
import { arctan2 } from "./angles.ts";

/** Returns the real parts. A real tensor is returned unchanged. */
export function real(val: TensorLike): Tensor {
  const z = toTensor("np.real", val);
  return z.dtype === "complex64" ? op("real", z) : z;
}

/** Returns the imaginary parts, which are zeros for a real tensor. */
export function imag(val: TensorLike): Tensor {
  const z = toTensor("np.imag", val);
  return z.dtype === "complex64" ? op("imag", z) : filled(z.type.shape, 0, z.dtype);
}

/** Returns the complex conjugate. */
export function conj(x: TensorLike): Tensor {
  const z = toTensor("np.conj", x);
  if (z.dtype !== "complex64") return z;
  const [re, im] = partsOf(z);
  return fromParts([re, im.neg()]);
}

/** An alias of `conj`. */
export const conjugate = (x: TensorLike): Tensor => conj(x);

export interface AngleOptions {
  /** Returns degrees instead of radians. */
  readonly deg?: boolean;
}

/** Returns the angle from the positive real axis, between -π and π. */
export function angle(z: TensorLike, options?: AngleOptions): Tensor {
  const { deg = false } = checkOptions("np.angle", options, ["deg"]);
  const x = toFloat("np.angle", z);
  const radians = arctan2(imag(x), real(x));
  return checkFlag("np.angle", "deg", deg) ? radians.mul(180 / Math.PI) : radians;
}
