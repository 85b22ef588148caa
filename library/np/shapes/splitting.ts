import { addDims, type Dim, floorDivDims, minDim, mulDims, subDims } from "../../../compiler/ir/dim.ts";
import { checkLimit, LIMITS } from "../../../compiler/ir/limits.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatShape, range } from "../../../compiler/ir/types.ts";
import { checkAxis, checkDim, checkOptions, checkPositives } from "../../core/arguments.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { resolveSlice } from "../../indexing/slices.ts";
import { broadcast, mayEqual, narrow } from "../../primitives/views.ts";
import type { AxisOptions } from "./joining.ts";
import { knownIntegers } from "./known-integers.ts";

/** The number of parts, or the indices to split at. A tensor's values must be known while tracing. */
export type Sections = number | readonly Dim[] | Tensor | Int32Array;

function equalParts(caller: string, a: Tensor, axis: number, sections: number): Tensor[] {
  const { shape } = a.type;
  const count = floorDivDims(shape[axis], sections);
  if (!mayEqual(mulDims(count, sections), shape[axis])) {
    fail("shape-mismatch", `${caller} cannot cut axis ${axis} of ${formatShape(shape)} into ${sections} equal parts.`);
  }
  // For a symbolic size, this broadcast adds the condition that it divides evenly.
  const even = broadcast(a, shape.with(axis, mulDims(count, sections)));
  return range(0, sections).map((i) => narrow(even, axis, mulDims(count, i), count));
}

function nearlyEqualParts(_caller: string, a: Tensor, axis: number, sections: number): Tensor[] {
  const size = a.type.shape[axis];
  const shortest = floorDivDims(size, sections);
  const remainder = subDims(size, mulDims(shortest, sections));
  return range(0, sections).map((i) => {
    const first = addDims(mulDims(shortest, i), minDim(remainder, i));
    const count = floorDivDims(addDims(size, sections - 1 - i), sections);
    return narrow(a, axis, first, count);
  });
}

function splitAlong(caller: string, x: TensorLike, where: Sections, asked: number, divide = equalParts): Tensor[] {
  const a = toTensor(caller, x);
  const axis = checkAxis(caller, asked, a.ndim);
  const given = knownIntegers(caller, "positions", where);
  if (!Array.isArray(given)) {
    const [sections] = checkPositives(caller, "number of sections", [given]);
    checkLimit(sections, LIMITS.treeNodes, () => `${caller} would give ${sections} tensors`);
    return divide(caller, a, axis, sections);
  }
  const cuts = given.map((position) => checkDim(caller, "positions", position));
  return range(0, cuts.length + 1).map((i) => {
    const { first, count } = resolveSlice({ start: cuts[i - 1], stop: cuts[i], step: 1 }, a.type.shape[axis]);
    return narrow(a, axis, first, count);
  });
}

/** Splits `x` into a number of equal parts, or at a list of indices. */
export const split = (x: TensorLike, indicesOrSections: Sections, options?: AxisOptions): Tensor[] =>
  splitAlong("np.split", x, indicesOrSections, checkOptions("np.split", options, ["axis"]).axis ?? 0);

/** Like `split`, but if the parts cannot be equal, the first ones are longer by one. */
export function arraySplit(x: TensorLike, indicesOrSections: Sections, options?: AxisOptions): Tensor[] {
  const { axis = 0 } = checkOptions("np.arraySplit", options, ["axis"]);
  return splitAlong("np.arraySplit", x, indicesOrSections, axis, nearlyEqualParts);
}

/** Splits `x` along axis 0, as `split` does. */
export const vsplit = (x: TensorLike, indicesOrSections: Sections): Tensor[] =>
  splitAlong("np.vsplit", x, indicesOrSections, 0);

/** Splits `x` along axis 1, or along the only axis of a vector, as `split` does. */
export function hsplit(x: TensorLike, indicesOrSections: Sections): Tensor[] {
  const a = toTensor("np.hsplit", x);
  return splitAlong("np.hsplit", a, indicesOrSections, a.ndim === 1 ? 0 : 1);
}

/** Splits `x` along axis 2, as `split` does. */
export const dsplit = (x: TensorLike, indicesOrSections: Sections): Tensor[] =>
  splitAlong("np.dsplit", x, indicesOrSections, 2);
