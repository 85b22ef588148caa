import { type Dim, isDim, SymbolicDim } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { apply, currentTrace } from "../../library/core/dispatch.ts";
import { toTensor } from "../../library/core/operands.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import type { Element } from "./elements.ts";
import { knownElements, plainElements } from "./folding.ts";

// The values of the tensors that decide shapes. Eagerly every tensor is known. While tracing, so is a small one that
// comes from constants and sizes alone, by whatever ops.

const isKnown = (x: Element): boolean => typeof x === "number" || typeof x === "bigint" || x instanceof SymbolicDim;

const asDim = (x: Element): Dim => (typeof x === "bigint" ? (x > 0n ? 1 : -1) * Number.MAX_SAFE_INTEGER : (x as Dim));

/**
 * The elements of `tensor` in row-major order, if all are known. A bool is 0 or 1, a float may be a fraction, and an
 * int64 stops at the greatest safe integer.
 */
export function tryKnown(tensor: Tensor): Dim[] | undefined {
  const elements = knownElements(tensor);
  return elements?.every(isKnown) ? elements.map(asDim) : undefined;
}

/** The integer at `at` of `tensor`, if it is known, whether or not the others are. */
export function knownAt(tensor: Tensor, at: number): Dim | undefined {
  const element = knownElements(tensor)?.[at];
  return typeof element === "bigint" || isDim(element) ? asDim(element) : undefined;
}

/** The elements of `tensor`, as `tryKnown` gives them, for an op that cannot do without. `what` names it in errors. */
export function sizesOf(tensor: Tensor, what = "an operand that decides a shape"): Dim[] {
  try {
    // Under `grad` alone, a trace can still work out its integers.
    return tryKnown(tensor) ?? plainElements(tensor).map(asDim);
  } catch (error) {
    if (!(error instanceof TracefuseError) || error.code !== "traced-value") throw error;
    const advice =
      "Call the model outside jit, or fix what it comes from: an input as a concrete tensor (--const), or a size (--dim).";
    return fail("traced-value", `The value of ${what} must be known to compile it, but it depends on data. ${advice}`);
  }
}

/** `sizesOf`, for an op that cannot take a symbolic size either. */
export function numbersOf(tensor: Tensor, what = "an operand that decides a shape"): number[] {
  const sizes = sizesOf(tensor, what);
  const symbolic = sizes.find((size) => typeof size !== "number");
  if (symbolic === undefined) return sizes as number[];
  const advice = "Fix that size, with --dim or in the specs.";
  return fail("traced-value", `The value of ${what} must be a number, but it is the size ${symbolic}. ${advice}`);
}

/** Whether every value can be looked at, as it can outside any trace, and under `grad` alone. */
export const valuesAreVisible = (): boolean => currentTrace()?.evaluates ?? true;

/** The value of a scalar, if it can be had now. */
export const valueNow = (scalar: Tensor): Dim | undefined =>
  (valuesAreVisible() ? sizesOf(scalar) : tryKnown(scalar))?.[0];

function only<T>(values: readonly T[], what = "an operand that is a scalar"): T {
  return values.length === 1
    ? values[0]
    : fail("shape-mismatch", `It needs one value for ${what}, but has ${values.length}.`);
}

/** `sizesOf`, for a tensor of one element. */
export const loneSize = (tensor: Tensor, what?: string): Dim => only(sizesOf(tensor, what), what);

/** `numbersOf`, for a tensor of one element. */
export const loneNumber = (tensor: Tensor, what?: string): number => only(numbersOf(tensor, what), what);

/** A vector of `sizes`, or a scalar of one, whose elements stay known. */
export function sizeTensor(sizes: Dim | readonly Dim[], dtype: DType = "int32"): Tensor {
  if (!Array.isArray(sizes) || sizes.every((size) => typeof size === "number"))
    return toTensor("A shape", sizes as number[], dtype);
  const parts = sizes.map((size) => apply("reshape", [toTensor("A shape", size, dtype)], { shape: [1] }));
  return parts.length === 1 ? parts[0] : apply("concatenate", parts, { axis: 0 });
}
