import { type Dim, maxDim, subDims } from "../../../compiler/ir/dim.ts";
import type { OpKind } from "../../../compiler/ir/kinds.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkCount, checkOptions, checkPositives, type NoOptions } from "../../core/arguments.ts";
import { apply } from "../../core/dispatch.ts";
import { cast, promote } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { scan } from "../../lax/control/loops.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { toWorkingDType } from "../../primitives/reduce.ts";
import { checkedBroadcast, commonShape, iota, narrow, padAxis } from "../../primitives/views.ts";
import { convolve } from "./convolution.ts";

// A polynomial is a vector of coefficients, from the highest power down.

export interface PolyvalOptions {
  /** Up to this many coefficients are unrolled, and more become a loop. The default is 16. */
  readonly unroll?: number;
}

export interface PolyderOptions {
  /** The order of the derivative or integral. The default is 1. */
  readonly m?: number;
}

export interface PolyintOptions extends PolyderOptions {
  /** The constant of each integration, or one for all. The default is 0. */
  readonly k?: TensorLike | null;
}

function lengthsOf(caller: string, polynomials: readonly Tensor[]): Dim[] {
  const shapes = polynomials.map(({ type }) => type.shape);
  if (shapes.some((shape) => shape.length !== 1)) shapeMismatch(caller, "coefficients in a vector", shapes);
  return shapes.flat();
}

/** Returns `[length, length - 1, …, 1]`. */
const countdown = (length: Dim, { dtype }: Tensor): Tensor => cast(op("sub", length, iota([length], 0)), dtype);

/** Evaluates the polynomial `p` at each element of `x`, by Horner's rule. Further axes of `p` broadcast with `x`. */
export function polyval(p: TensorLike, x: TensorLike, options?: PolyvalOptions): Tensor {
  const caller = "np.polyval";
  const { unroll = 16 } = checkOptions(caller, options, ["unroll"]);
  checkPositives(caller, "unroll", [unroll]);
  const given = promote(caller, [p, x]);
  const [coefficients, points] = given.map(toWorkingDType);
  if (coefficients.ndim === 0) fail("shape-mismatch", `${caller} needs a list of coefficients, but got a scalar.`);
  const [count, ...rest] = coefficients.type.shape;
  const step = (sum: Tensor, coefficient: Tensor): Tensor => sum.mul(points).add(coefficient);
  const zero = filled(commonShape(caller, [rest, points.type.shape]), 0, points.dtype);
  const value =
    typeof count === "number" && count <= unroll
      ? [...coefficients].reduce(step, zero)
      : scan((sum: Tensor, coefficient: Tensor) => [step(sum, coefficient), null], zero, coefficients)[0];
  return cast(value, given[0].dtype);
}

function termwise(caller: string, kind: OpKind, operands: readonly TensorLike[]): Tensor {
  const polynomials = promote(caller, operands);
  const lengths = lengthsOf(caller, polynomials);
  const longest = lengths.reduce(maxDim);
  const lengthened = polynomials.map((p, i) => padAxis(caller, p, 0, subDims(longest, lengths[i]), 0));
  return op(kind, ...lengthened);
}

/** Returns the sum of two polynomials. */
export const polyadd = (a1: TensorLike, a2: TensorLike): Tensor => termwise("np.polyadd", "add", [a1, a2]);

/** Returns the difference of two polynomials. */
export const polysub = (a1: TensorLike, a2: TensorLike): Tensor => termwise("np.polysub", "sub", [a1, a2]);

/** Returns the product of two polynomials. */
export function polymul(a1: TensorLike, a2: TensorLike, options?: NoOptions): Tensor {
  const caller = "np.polymul";
  checkOptions(caller, options, []);
  const factors = promote(caller, [a1, a2], "float");
  const [a, b] = lengthsOf(caller, factors).map((length, i) =>
    length === 0 ? filled([1], 0, factors[i].dtype) : factors[i],
  );
  return convolve(a, b);
}

/** Returns the derivative of a polynomial. */
export function polyder(p: TensorLike, options?: PolyderOptions): Tensor {
  const caller = "np.polyder";
  const { m = 1 } = checkOptions(caller, options, ["m"]);
  let [result] = promote(caller, [p], "float");
  let [length] = lengthsOf(caller, [result]);
  for (let left = checkCount(caller, "m", m); left > 0 && length !== 0; left--) {
    length = maxDim(subDims(length, 1), 0);
    result = op("mul", narrow(result, 0, 0, length), countdown(length, result));
  }
  return result;
}

/** Returns the antiderivative of a polynomial. */
export function polyint(p: TensorLike, options?: PolyintOptions): Tensor {
  const caller = "np.polyint";
  const { m = 1, k } = checkOptions(caller, options, ["m", "k"]);
  const order = checkCount(caller, "m", m);
  const [coefficients, given] = promote(caller, [p, k ?? 0], "float");
  lengthsOf(caller, [coefficients]);
  const constants = checkedBroadcast(caller, "the constants k", given, [order]);
  let result = coefficients;
  for (let i = 0; i < order; i++) {
    const raised = op("div", result, countdown(result.type.shape[0], result));
    result = apply("concatenate", [raised, narrow(constants, 0, i, 1)], { axis: 0 });
  }
  return result;
}
