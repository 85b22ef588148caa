import { type Condition, negate } from "../../compiler/ir/conditions.ts";
import { dependsOnData, isDataCondition } from "../../compiler/ir/data-sizes.ts";
import { type Dim, isDim, SymbolicDim, subDims } from "../../compiler/ir/dim.ts";
import { type DType, isInteger } from "../../compiler/ir/dtype.ts";
import { LIMITS } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { range } from "../../compiler/ir/types.ts";
import { decide } from "../../compiler/tracing/guards.ts";
import { unlessTraced } from "../../library/core/arguments.ts";
import { sizesFromData, valuesAreVisible } from "../../library/core/data-sizes.ts";
import { apply, currentTrace } from "../../library/core/dispatch.ts";
import { toIndex, toTensor } from "../../library/core/operands.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { op } from "../../library/primitives/pointwise.ts";
import { flattened } from "../../library/primitives/views.ts";
import type { Element } from "./elements.ts";
import { knownElements, noteElements, plainElements } from "./folding.ts";

// The values of the tensors that decide shapes. Eagerly every tensor is known. While tracing, so is a small one that
// comes from constants and sizes alone, by whatever ops. Any other that holds sizes is bound when the program runs.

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

/** `tryKnown`, for an op that cannot compile without. `what` names the tensor in errors. */
function requireKnown(tensor: Tensor, what: string): Dim[] {
  const advice =
    "Call the model outside jit, or fix what it comes from: an input as a concrete tensor (--const), or a size (--dim).";
  const reason = `The value of ${what} must be known to compile it, but it depends on data. ${advice}`;
  // Under `grad` alone, a trace can still work out its integers.
  return unlessTraced(reason, () => tryKnown(tensor) ?? plainElements(tensor).map(asDim));
}

/** Whether the elements of `tensor` are integers that only the running program will know, and few enough to be sizes. */
export const needsBinding = (tensor: Tensor): boolean =>
  !valuesAreVisible() &&
  tensor.traced &&
  isInteger(tensor.dtype) &&
  typeof tensor.size === "number" &&
  tensor.size <= 2 * LIMITS.rank &&
  !tryKnown(tensor);

/** The elements of `tensor`, of which `bind` makes sizes of those that are not known. It gets them as int32 scalars. */
function withUnknown(tensor: Tensor, what: string, bind: (scalars: Tensor[]) => Dim[]): Dim[] {
  if (!needsBinding(tensor)) return requireKnown(tensor, what);
  const known = range(0, tensor.size).map((at) => knownAt(tensor, at));
  const flat = flattened(toIndex(what, tensor));
  const bound = bind(known.flatMap((size, at) => (size === undefined ? flat.get(at) : [])));
  return known.map((size) => size ?? (bound.shift() as Dim));
}

/**
 * The elements of `tensor`, as `tryKnown` gives them. An integer that depends on data becomes a size that the program
 * binds, and fails the call if it is negative. `what` names the tensor in errors.
 */
export function sizesOf(tensor: Tensor, what = "an operand that decides a shape"): Dim[] {
  const binds = needsBinding(tensor);
  const sizes = withUnknown(tensor, what, (scalars) => sizesFromData(scalars, what));
  // Whatever else reads the tensor gets the same sizes, so its shapes are seen to agree.
  if (binds && sizes.every((size) => typeof size !== "number" || Math.abs(size) < Number.MAX_SAFE_INTEGER)) {
    noteElements(tensor, sizes);
  }
  return sizes;
}

/** `sizesOf`, where an element may be negative. One that depends on data is the difference of two sizes. */
export const signedSizesOf = (tensor: Tensor, what = "an operand that decides a shape"): Dim[] =>
  withUnknown(tensor, what, (scalars) => {
    const parts = scalars.flatMap((x) => [op("max", x, 0), op("neg", op("min", op("max", x, -LIMITS.count), 0))]);
    const sizes = sizesFromData(parts, what);
    return scalars.map((_, i) => subDims(sizes[2 * i], sizes[2 * i + 1]));
  });

/** The elements of `tensor`, for an op that can take neither data nor a symbolic size. */
export function numbersOf(tensor: Tensor, what = "an operand that decides a shape"): number[] {
  const sizes = requireKnown(tensor, what);
  const symbolic = sizes.find((size) => typeof size !== "number");
  if (symbolic === undefined) return sizes as number[];
  const advice = dependsOnData(symbolic)
    ? "That depends on data. Call the model outside jit."
    : "Fix that size, with --dim or in the specs.";
  return fail("traced-value", `The value of ${what} must be a number, but it is the size ${symbolic}. ${advice}`);
}

/**
 * `decide`, for an op that has no one form for both answers. A data size has no variants, so there the call fails unless
 * the answer is the `usual` one.
 */
export function settle(condition: Condition, usual: boolean): boolean {
  const holds = decide(condition, usual);
  if (isDataCondition(condition)) currentTrace()?.require(holds ? condition : negate(condition));
  return holds;
}

export { valuesAreVisible };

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
