import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { formula } from "../../primitives/formula.ts";
import { op, toFloat } from "../../primitives/pointwise.ts";

/** Returns the inverse sine, from -π/2 to π/2. */
export const arcsin = (x: TensorLike): Tensor => formula("np.arcsin", "arcsin", x);

/** Returns the inverse cosine, from 0 to π. */
export const arccos = (x: TensorLike): Tensor => formula("np.arccos", "arccos", x);

/** Returns the inverse tangent, from -π/2 to π/2. */
export const arctan = (x: TensorLike): Tensor => formula("np.arctan", "arctan", x);

/** Returns the angle of the point `(x, y)`, from -π to π. */
export const arctan2 = (y: TensorLike, x: TensorLike): Tensor => formula("np.arctan2", "arctan2", y, x);

/** Returns `sqrt(x² + y²)`, without overflow or underflow. */
export const hypot = (x: TensorLike, y: TensorLike): Tensor => formula("np.hypot", "hypot", x, y);

/** Returns `sin(πx) / (πx)`, and 1 at 0. */
export const sinc = (x: TensorLike): Tensor => formula("np.sinc", "sinc", x);

/** Returns the hyperbolic sine. */
export const sinh = (x: TensorLike): Tensor => formula("np.sinh", "sinh", x);

/** Returns the hyperbolic cosine. */
export const cosh = (x: TensorLike): Tensor => formula("np.cosh", "cosh", x);

/** Returns the inverse hyperbolic sine. */
export const arcsinh = (x: TensorLike): Tensor => formula("np.arcsinh", "arcsinh", x);

/** Returns the inverse hyperbolic cosine, for `x` from 1 on. */
export const arccosh = (x: TensorLike): Tensor => formula("np.arccosh", "arccosh", x);

/** Returns the inverse hyperbolic tangent, for `x` from -1 to 1. */
export const arctanh = (x: TensorLike): Tensor => formula("np.arctanh", "arctanh", x);

/** Converts degrees to radians. */
export const deg2rad = (x: TensorLike): Tensor => op("mul", toFloat("np.deg2rad", x), Math.PI / 180);

/** An alias of `deg2rad`. */
export const radians = (x: TensorLike): Tensor => op("mul", toFloat("np.radians", x), Math.PI / 180);

/** Converts radians to degrees. */
export const rad2deg = (x: TensorLike): Tensor => op("mul", toFloat("np.rad2deg", x), 180 / Math.PI);

/** An alias of `rad2deg`. */
export const degrees = (x: TensorLike): Tensor => op("mul", toFloat("np.degrees", x), 180 / Math.PI);

/** An alias of `arcsin`. */
export const asin = (x: TensorLike): Tensor => formula("np.asin", "arcsin", x);

/** An alias of `arccos`. */
export const acos = (x: TensorLike): Tensor => formula("np.acos", "arccos", x);

/** An alias of `arctan`. */
export const atan = (x: TensorLike): Tensor => formula("np.atan", "arctan", x);

/** An alias of `arctan2`. */
export const atan2 = (y: TensorLike, x: TensorLike): Tensor => formula("np.atan2", "arctan2", y, x);

/** An alias of `arcsinh`. */
export const asinh = (x: TensorLike): Tensor => formula("np.asinh", "arcsinh", x);

/** An alias of `arccosh`. */
export const acosh = (x: TensorLike): Tensor => formula("np.acosh", "arccosh", x);

/** An alias of `arctanh`. */
export const atanh = (x: TensorLike): Tensor => formula("np.atanh", "arctanh", x);
