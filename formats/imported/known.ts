import { type Condition, negate } from "../../compiler/ir/conditions.ts";
import { dependsOnData, isDataCondition } from "../../compiler/ir/data-sizes.ts";
import { type Dim, isDim, SymbolicDim, subDims } from "../../compiler/ir/dim.ts";
import { type DType, isInteger } from "../../compiler/ir/dtype.ts";
import { LIMITS } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { range } from "../../compiler/ir/types.ts";
import { decide } from "../../compiler/tracing/guards.ts";
import { readConcrete } from "../../library/core/arguments.ts";
import { sizesFromData, valuesAreVisible } from "../../library/core/data-sizes.ts";
import { apply, currentTrace } from "../../library/core/dispatch.ts";
import { toIndex, toTensor } from "../../library/core/operands.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { op } from "../../library/primitives/pointwise.ts";
import { flattened } from "../../library/primitives/views.ts";
import { knownElements, plainElements, recordElements } from "./folding.ts";
import type { FoldedElement } from "./scalar-folding.ts";

// How an op reads the value of an operand that decides a shape, such as the second input of a Reshape.
//
//   tryKnown   numbers and symbolic sizes, or `undefined` if an element depends on data
//   sizesOf    the same, but an integer that depends on data becomes a data size, which the program binds at run time
//   numbersOf  plain numbers, or an error
//
// When a model runs eagerly, every tensor is known. While tracing, a small tensor is known if it is computed from
// constants and sizes alone (see `folding.ts`).

const isKnown = (x: FoldedElement): boolean =>
  typeof x === "number" || typeof x === "bigint" || x instanceof SymbolicDim;

function asDim(x: FoldedElement): Dim {
  if (typeof x !== "bigint") return x as Dim;
  return x > 0n ? Number.MAX_SAFE_INTEGER : -Number.MAX_SAFE_INTEGER;
}

/**
 * The elements of `tensor` in row-major order, if all are known. A bool is 0 or 1, a float may be fractional, and an
 * int64 is clamped to the safe integers.
 */
export function tryKnown(tensor: Tensor): Dim[] | undefined {
  const elements = knownElements(tensor);
  return elements?.every(isKnown) ? elements.map(asDim) : undefined;
}

/** Element `at` of `tensor`, if it is a known integer. The other elements need not be known. */
export function knownAt(tensor: Tensor, at: number): Dim | undefined {
  const element = knownElements(tensor)?.[at];
  return typeof element === "bigint" || isDim(element) ? asDim(element) : undefined;
}

/** Like `tryKnown`, but throws if an element depends on data. `what` names the tensor in the error. */
function requireKnown(tensor: Tensor, what: string): Dim[] {
  const advice =
    "Call the model outside jit, or fix what it comes from: an input as a concrete tensor (--const), or a size (--dim).";
  const reason = `The value of ${what} must be known to compile it, but it depends on data. ${advice}`;
  // Under `grad` without `jit`, the values of a traced tensor can still be read.
  return readConcrete(reason, () => tryKnown(tensor) ?? plainElements(tensor).map(asDim));
}

/** Whether `tensor` holds integers that are known only at run time, and few enough of them to be sizes. */
export const needsBinding = (tensor: Tensor): boolean =>
  !valuesAreVisible() &&
  tensor.traced &&
  isInteger(tensor.dtype) &&
  typeof tensor.size === "number" &&
  tensor.size <= 2 * LIMITS.rank &&
  !tryKnown(tensor);

/** The elements of `tensor`. Those that are not known go to `bind` as int32 scalars, and it returns a size for each. */
function bindUnknown(tensor: Tensor, what: string, bind: (scalars: Tensor[]) => Dim[]): Dim[] {
  if (!needsBinding(tensor)) return requireKnown(tensor, what);
  const known = range(0, tensor.size).map((at) => knownAt(tensor, at));
  const flat = flattened(toIndex(what, tensor));
  const bound = bind(known.flatMap((size, at) => (size === undefined ? flat.get(at) : [])));
  return known.map((size) => size ?? (bound.shift() as Dim));
}

/**
 * The elements of `tensor` as sizes. An integer that depends on data becomes a size that the program binds at run time,
 * and the call fails if it is negative. `what` names the tensor in errors.
 */
export function sizesOf(tensor: Tensor, what = "an operand that decides a shape"): Dim[] {
  const binds = needsBinding(tensor);
  const sizes = bindUnknown(tensor, what, (scalars) => sizesFromData(scalars, what));
  // Other ops that read this tensor get the same sizes, so type inference can prove that their shapes agree.
  if (binds && sizes.every((size) => typeof size !== "number" || Math.abs(size) < Number.MAX_SAFE_INTEGER)) {
    recordElements(tensor, sizes);
  }
  return sizes;
}

/** Like `sizesOf`, but allows negative elements. One that depends on data becomes the difference of two sizes. */
export const signedSizesOf = (tensor: Tensor, what = "an operand that decides a shape"): Dim[] =>
  bindUnknown(tensor, what, (scalars) => {
    const parts = scalars.flatMap((x) => [op("max", x, 0), op("neg", op("min", op("max", x, -LIMITS.count), 0))]);
    const sizes = sizesFromData(parts, what);
    return scalars.map((_, i) => subDims(sizes[2 * i], sizes[2 * i + 1]));
  });

/** The elements of `tensor` as plain numbers. Throws if one is symbolic or depends on data. */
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
 * Answers `condition` for this variant, for an op that must emit different code for each answer. A data size cannot have
 * variants, so a condition on one gets the `usual` answer, and the program checks it at run time.
 */
export function specializeOn(condition: Condition, usual: boolean): boolean {
  const holds = decide(condition, usual);
  if (isDataCondition(condition)) currentTrace()?.require(holds ? condition : negate(condition));
  return holds;
}

export { valuesAreVisible };

/** The value of a scalar, if it can be read or folded now. */
export const valueNow = (scalar: Tensor): Dim | undefined =>
  (valuesAreVisible() ? sizesOf(scalar) : tryKnown(scalar))?.[0];

function single<T>(values: readonly T[], what = "an operand that is a scalar"): T {
  return values.length === 1
    ? values[0]
    : fail("shape-mismatch", `It needs one value for ${what}, but has ${values.length}.`);
}

/** `sizesOf`, for a tensor of one element. */
export const scalarSizeOf = (tensor: Tensor, what?: string): Dim => single(sizesOf(tensor, what), what);

/** `numbersOf`, for a tensor of one element. */
export const scalarNumberOf = (tensor: Tensor, what?: string): number => single(numbersOf(tensor, what), what);

/** Makes a vector from a list of sizes, or a scalar from one size. Folding can read its elements back. */
export function sizeTensor(sizes: Dim | readonly Dim[], dtype: DType = "int32"): Tensor {
  if (!Array.isArray(sizes) || sizes.every((size) => typeof size === "number")) {
    return toTensor("A shape", sizes as number[], dtype);
  }
  const parts = sizes.map((size) => apply("reshape", [toTensor("A shape", size, dtype)], { shape: [1] }));
  return parts.length === 1 ? parts[0] : apply("concatenate", parts, { axis: 0 });
}
