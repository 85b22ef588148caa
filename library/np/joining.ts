import { type Dim, floorDivDims, mulDims } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape, omit, range, sizeOf } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/checks.ts";
import { checkAxis, checkDim, checkDType, checkList, checkOptions, checkPositives } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { promote, toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { broadcast, mayEqual, mayMatch, narrow, reshape } from "../core/views.ts";
import { resolveSlice } from "../indexing/slices.ts";

export interface AxisOptions {
  /** The default is 0. */
  readonly axis?: number;
}

export interface StackOptions extends AxisOptions {
  /** The default is the dtype that the parts promote to. */
  readonly dtype?: DType;
}

export interface ConcatenateOptions extends Pick<StackOptions, "dtype"> {
  /** The default is 0; `null` flattens the parts first. */
  readonly axis?: number | null;
}

function partsOf(caller: string, arrays: unknown, dtype: DType | undefined): Tensor[] {
  const parts = (arrays instanceof Tensor ? [...arrays] : checkList(caller, "tensors", arrays)) as TensorLike[];
  if (parts.length === 0) fail("invalid-argument", `${caller} needs at least one tensor.`);
  if (dtype === undefined) return promote(caller, parts);
  return parts.map((part) => toTensor(caller, part, checkDType(caller, dtype)));
}

const join = (parts: Tensor[], axis: number): Tensor =>
  parts.length === 1 ? parts[0] : apply("concatenate", parts, { axis });

/** Joins tensors end to end along an axis that they have. */
export function concatenate(arrays: readonly TensorLike[] | Tensor, options?: ConcatenateOptions): Tensor {
  const caller = "np.concatenate";
  const { axis = 0, dtype } = checkOptions(caller, options, ["axis", "dtype"]);
  const parts = partsOf(caller, arrays, dtype).map((part) =>
    axis === null ? reshape(part, [sizeOf(part.type)]) : part,
  );
  const { shape } = parts[0].type;
  if (shape.length === 0) fail("shape-mismatch", `${caller} cannot join scalars. Use np.stack.`);
  const along = checkAxis(caller, axis ?? 0, shape.length);
  const odd = parts.find(
    (part) => part.ndim !== shape.length || !mayMatch(omit(part.shape, [along]), omit(shape, [along])),
  );
  if (odd) shapeMismatch(caller, `shapes that differ only along axis ${along}`, [shape, odd.shape]);
  return join(parts, along);
}

/** Joins tensors of one shape along a new axis. */
export function stack(arrays: readonly TensorLike[] | Tensor, options?: StackOptions): Tensor {
  const { axis = 0, dtype } = checkOptions("np.stack", options, ["axis", "dtype"]);
  const parts = partsOf("np.stack", arrays, dtype);
  const { shape } = parts[0].type;
  const odd = parts.find((part) => !mayMatch(part.shape, shape));
  if (odd) shapeMismatch("np.stack", "tensors of one shape", [shape, odd.shape]);
  const along = checkAxis("np.stack", axis, shape.length + 1);
  const layers = parts.map((part) => reshape(part, part.type.shape.toSpliced(along, 0, 1)));
  return join(layers, along);
}

/** Cuts `x` into a number of equal parts, or at a list of positions. */
export function split(x: TensorLike, indicesOrSections: number | readonly Dim[], options?: AxisOptions): Tensor[] {
  const a = toTensor("np.split", x);
  const { shape } = a.type;
  const axis = checkAxis("np.split", checkOptions("np.split", options, ["axis"]).axis ?? 0, a.ndim);
  if (Array.isArray(indicesOrSections)) {
    const cuts = indicesOrSections.map((cut) => checkDim("np.split", "positions", cut));
    return range(0, cuts.length + 1).map((i) => {
      const { first, count } = resolveSlice({ start: cuts[i - 1], stop: cuts[i], step: 1 }, shape[axis]);
      return narrow(a, axis, first, count);
    });
  }
  const [sections] = checkPositives("np.split", "number of sections", [indicesOrSections]);
  const count = floorDivDims(shape[axis], sections);
  if (!mayEqual(mulDims(count, sections), shape[axis])) {
    fail("shape-mismatch", `np.split cannot cut axis ${axis} of ${formatShape(shape)} into ${sections} equal parts.`);
  }
  // For a symbolic size, this makes it a condition that nothing is left over.
  const even = broadcast(a, shape.with(axis, mulDims(count, sections)));
  return range(0, sections).map((i) => narrow(even, axis, mulDims(count, i), count));
}

/** The entries of `x` along an axis: the inverse of `stack`. */
export function unstack(x: TensorLike, options?: AxisOptions): Tensor[] {
  const a = toTensor("np.unstack", x);
  const { shape } = a.type;
  const axis = checkAxis("np.unstack", checkOptions("np.unstack", options, ["axis"]).axis ?? 0, a.ndim);
  const count = shape[axis];
  if (typeof count !== "number") {
    fail("traced-value", `np.unstack must know how many entries there are, but the size ${count} is symbolic.`);
  }
  return range(0, count).map((i) => reshape(narrow(a, axis, i, 1), omit(shape, [axis])));
}
