import type { Dim } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape, type Shape } from "../../compiler/ir/types.ts";
import { stridesOf } from "../../compiler/ops/rules/strided.ts";
import { valuesAreVisible } from "../core/data-sizes.ts";
import { currentTrace } from "../core/dispatch.ts";
import { dataOf, type Tensor, tensorOf } from "../core/tensor.ts";
import { Compaction } from "../np/sorting/compaction.ts";
import { broadcast, commonShape, flattened, mayMatch } from "../primitives/views.ts";
import { type Index, type IndexEntry, parseIndex } from "./parse.ts";
import { wrapPositions } from "./positions.ts";
import { type ResolvedSlice, resolveSlice, wrapPosition } from "./slices.ts";

/** What an index selects from one axis. Indices count from the front, and may be out of range. */
export type AxisPick = { readonly size: Dim; readonly added?: boolean } & (
  | ({ readonly kind: "slice" } & ResolvedSlice)
  | { readonly kind: "integer"; readonly position: Dim }
  | { readonly kind: "array"; readonly positions: Tensor }
);

/** A NumPy index, resolved against one shape. */
export interface Selection {
  /** One for each axis of the tensor, and one for each axis of size 1 that the index adds. */
  readonly picks: readonly AxisPick[];
  /** The shape that the integer arrays broadcast to. */
  readonly arrayShape: Shape;
  /** How many sliced axes come before `arrayShape` in the result. */
  readonly place: number;
}

const wholeAxis = (size: Dim): AxisPick => ({ kind: "slice", size, first: 0, count: size, stride: 1, reversed: false });

function axesTaken(entry: IndexEntry): number {
  if (entry.kind === "mask") return entry.mask.ndim;
  return entry.kind === "new" || entry.kind === "ellipsis" ? 0 : 1;
}

/** Like `maskPicks`, for a mask whose values are known only at run time. */
function tracedMaskPicks(caller: string, mask: Tensor, sizes: Shape): AxisPick[] {
  const shape = mask.ndim === 0 ? [1] : sizes;
  const found = new Compaction(caller, flattened(broadcast(mask, sizes)), undefined);
  return found
    .coordinates(shape)
    .map((positions, axis) => ({ kind: "array", size: shape[axis], added: mask.ndim === 0, positions }));
}

function trueOffsets(mask: Uint8Array): Int32Array {
  const offsets = new Int32Array(mask.length);
  let count = 0;
  // Every offset is stored and only a true one is counted, so there is no branch to mispredict.
  for (let i = 0; i < mask.length; i++) {
    offsets[count] = i;
    count += Number(mask[i] !== 0);
  }
  return offsets.slice(0, count);
}

/** Converts a mask to the indices of its true elements. A scalar mask selects from a new axis. */
function maskPicks(caller: string, mask: Tensor, sizes: Shape): AxisPick[] {
  if (!mayMatch(mask.type.shape, sizes)) {
    fail("shape-mismatch", `${caller} got a mask of ${formatShape(mask.shape)} for axes of ${formatShape(sizes)}.`);
  }
  for (const [axis, size] of sizes.entries())
    currentTrace()?.require({ left: mask.type.shape[axis], relation: "==", right: size });
  if (mask.traced && !valuesAreVisible()) return tracedMaskPicks(caller, mask, sizes);
  const offsets = trueOffsets(dataOf(mask).data as Uint8Array);
  const shape = mask.ndim === 0 ? [1] : mask.shape;
  return stridesOf(shape).map((stride, axis) => {
    const data = shape.length === 1 ? offsets : offsets.map((offset) => Math.floor(offset / stride) % shape[axis]);
    const positions = tensorOf({ dtype: "int32", shape: [data.length], data });
    return { kind: "array", size: shape[axis], added: mask.ndim === 0, positions };
  });
}

function picksOf(caller: string, entry: IndexEntry, sizes: Shape, wraps: boolean): AxisPick[] {
  const [size] = sizes;
  switch (entry.kind) {
    case "ellipsis":
      return sizes.map(wholeAxis);
    case "new":
      return [{ ...wholeAxis(1), added: true }];
    case "slice":
      return [{ kind: "slice", size, ...resolveSlice(entry.bounds, size) }];
    case "integer":
      return [{ kind: "integer", size, position: wraps ? wrapPosition(entry.position, size) : entry.position }];
    case "array":
      return [{ kind: "array", size, positions: wraps ? wrapPositions(entry.positions, size) : entry.positions }];
    case "mask":
      return maskPicks(caller, entry.mask, sizes);
  }
}

/** Resolves a NumPy index against `shape`. `wraps` says whether negative indices count from the end. */
export function resolveIndex(caller: string, shape: Shape, index: readonly Index[], wraps = true): Selection {
  const entries = index.map((item) => parseIndex(caller, item));
  const ellipses = entries.filter(({ kind }) => kind === "ellipsis").length;
  if (ellipses > 1) fail("invalid-index", `An index of ${caller} may hold only one "...".`);
  if (ellipses === 0) entries.push({ kind: "ellipsis" });
  const named = entries.reduce((count, entry) => count + axesTaken(entry), 0);
  if (named > shape.length) {
    fail("invalid-index", `${caller} got indices for ${named} axes, but the shape is ${formatShape(shape)}.`);
  }
  const remaining = [...shape];
  const picks = entries.flatMap((entry) => {
    const count = entry.kind === "ellipsis" ? shape.length - named : axesTaken(entry);
    return picksOf(caller, entry, remaining.splice(0, count), wraps);
  });
  const shapes = picks.flatMap((pick) => (pick.kind === "array" ? [pick.positions.type.shape] : []));

  // NumPy's rule for advanced indexing: the arrays' axes stay in place if all arrays and integers are adjacent, and
  // otherwise come first.
  const isAdvanced = entries.map(({ kind }) => kind === "integer" || kind === "array" || kind === "mask");
  const together = isAdvanced.slice(isAdvanced.indexOf(true), isAdvanced.lastIndexOf(true)).every(Boolean);
  return {
    picks,
    arrayShape: shapes.length === 0 ? [] : commonShape(`The index of ${caller}`, shapes),
    place: together && shapes.length > 0 ? picks.findIndex(({ kind }) => kind !== "slice") : 0,
  };
}
