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

/** How many parts, or the positions to cut at. A tensor's values must be known while tracing. */
export type Sections = number | readonly Dim[] | Tensor | Int32Array;

function equalParts(caller: string, a: Tensor, axis: number, sections: number): Tensor[] {
  const { shape } = a.type;
  const count = floorDivDims(shape[axis], sections);
  if (!mayEqual(mulDims(count, sections), shape[axis])) {
    fail("shape-mismatch", `${caller} cannot cut axis ${axis} of ${formatShape(shape)} into ${sections} equal parts.`);
  }
  // For a symbolic size, this makes it a condition that nothing is left over.
  const even = broadcast(a, shape.with(axis, mulDims(count, sections)));
  return range(0, sections).map((i) => narrow(even, axis, mulDims(count, i), count));
}

function nearlyEqualParts(_caller: string, a: Tensor, axis: number, sections: number): Tensor[] {
  const size = a.type.shape[axis];
  const least = floorDivDims(size, sections);
  const left = subDims(size, mulDims(least, sections));
  return range(0, sections).map((i) =>
    narrow(
      a,
      axis,
      addDims(mulDims(least, i), minDim(left, i)),
      floorDivDims(addDims(size, sections - 1 - i), sections),
    ),
  );
}

function cut(caller: string, x: TensorLike, where: Sections, asked: number, divide = equalParts): Tensor[] {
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

/** Cuts `x` into a number of equal parts, or at a list of positions. */
export const split = (x: TensorLike, indicesOrSections: Sections, options?: AxisOptions): Tensor[] =>
  cut("np.split", x, indicesOrSections, checkOptions("np.split", options, ["axis"]).axis ?? 0);

/** Like `split`, but where the parts cannot be equal the first ones are longer by one. */
export function arraySplit(x: TensorLike, indicesOrSections: Sections, options?: AxisOptions): Tensor[] {
  const { axis = 0 } = checkOptions("np.arraySplit", options, ["axis"]);
  return cut("np.arraySplit", x, indicesOrSections, axis, nearlyEqualParts);
}

/** `split` along axis 0. */
export const vsplit = (x: TensorLike, indicesOrSections: Sections): Tensor[] =>
  cut("np.vsplit", x, indicesOrSections, 0);

/** `split` along axis 1, or along the only axis of a vector. */
export function hsplit(x: TensorLike, indicesOrSections: Sections): Tensor[] {
  const a = toTensor("np.hsplit", x);
  return cut("np.hsplit", a, indicesOrSections, a.ndim === 1 ? 0 : 1);
}

/** `split` along axis 2. */
export const dsplit = (x: TensorLike, indicesOrSections: Sections): Tensor[] =>
  cut("np.dsplit", x, indicesOrSections, 2);
