import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { formula } from "../../primitives/formula.ts";
import { op, toFloat } from "../../primitives/pointwise.ts";

/** The inverse sine, from -π/2 to π/2. */
export const arcsin = (x: TensorLike): Tensor => formula("np.arcsin", "arcsin", x);

/** The inverse cosine, from 0 to π. */
export const arccos = (x: TensorLike): Tensor => formula("np.arccos", "arccos", x);

/** The inverse tangent, from -π/2 to π/2. */
export const arctan = (x: TensorLike): Tensor => formula("np.arctan", "arctan", x);

/** The angle of the point `(x, y)`, from -π to π. */
export const arctan2 = (y: TensorLike, x: TensorLike): Tensor => formula("np.arctan2", "arctan2", y, x);

/** `sqrt(x² + y²)`, without overflow or underflow. */
export const hypot = (x: TensorLike, y: TensorLike): Tensor => formula("np.hypot", "hypot", x, y);

/** `sin(πx) / (πx)`, and 1 at 0. */
export const sinc = (x: TensorLike): Tensor => formula("np.sinc", "sinc", x);

/** The hyperbolic sine. */
export const sinh = (x: TensorLike): Tensor => formula("np.sinh", "sinh", x);

/** The hyperbolic cosine. */
export const cosh = (x: TensorLike): Tensor => formula("np.cosh", "cosh", x);

/** The inverse hyperbolic sine. */
export const arcsinh = (x: TensorLike): Tensor => formula("np.arcsinh", "arcsinh", x);

/** The inverse hyperbolic cosine, for `x` from 1 on. */
export const arccosh = (x: TensorLike): Tensor => formula("np.arccosh", "arccosh", x);

/** The inverse hyperbolic tangent, for `x` from -1 to 1. */
export const arctanh = (x: TensorLike): Tensor => formula("np.arctanh", "arctanh", x);

/** Degrees as radians. */
export const deg2rad = (x: TensorLike): Tensor => op("mul", toFloat("np.deg2rad", x), Math.PI / 180);

/** The same as `deg2rad`. */
export const radians = (x: TensorLike): Tensor => op("mul", toFloat("np.radians", x), Math.PI / 180);

/** Radians as degrees. */
export const rad2deg = (x: TensorLike): Tensor => op("mul", toFloat("np.rad2deg", x), 180 / Math.PI);

/** The same as `rad2deg`. */
export const degrees = (x: TensorLike): Tensor => op("mul", toFloat("np.degrees", x), 180 / Math.PI);

/** The same as `arcsin`. */
export const asin = (x: TensorLike): Tensor => formula("np.asin", "arcsin", x);

/** The same as `arccos`. */
export const acos = (x: TensorLike): Tensor => formula("np.acos", "arccos", x);

/** The same as `arctan`. */
export const atan = (x: TensorLike): Tensor => formula("np.atan", "arctan", x);

/** The same as `arctan2`. */
export const atan2 = (y: TensorLike, x: TensorLike): Tensor => formula("np.atan2", "arctan2", y, x);

/** The same as `arcsinh`. */
export const asinh = (x: TensorLike): Tensor => formula("np.asinh", "arcsinh", x);

/** The same as `arccosh`. */
export const acosh = (x: TensorLike): Tensor => formula("np.acosh", "arccosh", x);

/** The same as `arctanh`. */
export const atanh = (x: TensorLike): Tensor => formula("np.atanh", "arctanh", x);
