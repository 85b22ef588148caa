import { type Dim, isDim } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { checkDim, checkInteger, checkOptions, describe, isPlainObject } from "../core/arguments.ts";
import { isTypedArray, readNested } from "../core/data.ts";
import { toIndex, toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import type { SliceBounds } from "./slices.ts";

/** A slice as an object, for bounds that are computed. Any part may be left out. */
export interface Slice {
  readonly start?: Dim | null;
  readonly stop?: Dim | null;
  readonly step?: number | null;
}

/**
 * An index for one axis: an integer, a slice (`"1:5:2"`, `":"` or `{ start, stop, step }`), integers in an array or
 * tensor, or a bool mask. `null` adds an axis, and `"..."` stands for all remaining axes.
 */
export type Index = TensorLike | string | Slice | null;

export type IndexEntry =
  | { readonly kind: "ellipsis" }
  | { readonly kind: "new" }
  | { readonly kind: "slice"; readonly bounds: SliceBounds }
  | { readonly kind: "integer"; readonly position: Dim }
  | { readonly kind: "array"; readonly positions: Tensor }
  | { readonly kind: "mask"; readonly mask: Tensor };

const FORMS = 'an integer, a slice such as "1:5:2" or { start, stop, step }, "...", null, integers or a bool mask';

function sliceEntry(caller: string, slice: Slice): IndexEntry {
  const [start, stop] = [slice.start, slice.stop].map((bound) =>
    bound === undefined || bound === null ? undefined : checkDim(caller, "slice bounds", bound),
  );
  const step = checkInteger(caller, "slice step", slice.step ?? 1);
  if (step === 0) fail("invalid-index", `The step of a slice in ${caller} cannot be zero.`);
  return { kind: "slice", bounds: { start, stop, step } };
}

function isMask(caller: string, index: unknown): boolean {
  if (index instanceof Tensor) return index.dtype === "bool";
  return typeof index === "boolean" || (Array.isArray(index) && readNested(caller, index).dtype === "bool");
}

export function parseIndex(caller: string, index: Index): IndexEntry {
  if (index === null) return { kind: "new" };
  if (isDim(index)) return { kind: "integer", position: index };
  if (isPlainObject(index))
    return sliceEntry(caller, checkOptions(`A slice in ${caller}`, index as Slice, ["start", "stop", "step"]));
  if (typeof index === "string") {
    if (index.trim() === "...") return { kind: "ellipsis" };
    const parts = index.split(":").map((part) => part.trim());
    if (parts.length >= 2 && parts.length <= 3 && parts.every((part) => /^([+-]?\d+)?$/.test(part))) {
      const [start, stop, step] = parts.map((part) => (part === "" ? null : Number(part) + 0));
      return sliceEntry(caller, { start, stop, step });
    }
  } else if (isMask(caller, index)) {
    return { kind: "mask", mask: toTensor(caller, index as TensorLike) };
  } else if (index instanceof Tensor || Array.isArray(index) || isTypedArray(index)) {
    return { kind: "array", positions: toIndex(caller, index as TensorLike) };
  }
  return fail("invalid-index", `An index of ${caller} must be ${FORMS}, but got ${describe(index)}.`);
}
