import { productOf } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { checkFlag, checkOptions } from "../../core/arguments.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { castForStore, filled } from "../../primitives/pointwise.ts";
import { alongAxis, checkBroadcastable, moveAxis, reshape } from "../../primitives/views.ts";
import { Compaction, compactedIndices, type SizeOptions, sumIntoBins } from "./compaction.ts";
import { runsOf } from "./runs.ts";

export interface UniqueOptions extends SizeOptions {
  /** Also returns the index at which each value first occurs. */
  readonly returnIndex?: boolean;
  /** Also returns, for each element, the index of its value in the result. */
  readonly returnInverse?: boolean;
  /** Also returns how often each value occurs. */
  readonly returnCounts?: boolean;
  /** The axis whose entries are compared whole. By default the tensor is flattened. */
  readonly axis?: number | null;
  /** Whether all NaNs are one value, which is the default. */
  readonly equalNan?: boolean;
  /** Has no effect: the result is always sorted. */
  readonly sorted?: boolean;
}

const EXTRAS = ["returnIndex", "returnInverse", "returnCounts"] as const;
type Extra = (typeof EXTRAS)[number];

/** Returns the distinct values, and after them each of `extras`. */
function distinct(caller: string, x: TensorLike, options: UniqueOptions, extras: readonly Extra[]): Tensor[] {
  const { axis = null, equalNan = true, size, fillValue = null } = options;
  const given = toTensor(caller, x);
  const [a, along] = alongAxis(caller, given, axis);
  const entries = moveAxis(a, along, 0);
  const [length, ...rest] = entries.type.shape;
  const { order, sorted, starts } = runsOf(reshape(entries, [length, productOf(rest)]), equalNan);
  const runs = new Compaction(caller, starts, size);
  if (length === 0 && runs.size !== 0 && fillValue === null) {
    fail("invalid-option", `${caller} has no value to fill its size with, as the tensor is empty. Give a fillValue.`);
  }
  const fill =
    fillValue === null
      ? undefined
      : checkBroadcastable(caller, "a fillValue", castForStore(caller, fillValue, a.dtype), rest);
  const values = moveAxis(runs.take(reshape(sorted, entries.type.shape), fill), 0, along);
  const makers = {
    returnIndex: () => runs.take(order),
    returnInverse: () =>
      reshape(sumIntoBins(compactedIndices(starts), order, length), axis === null ? given.type.shape : [length]),
    returnCounts: () => sumIntoBins(filled([length], 1, "int32"), compactedIndices(starts), runs.size),
  };
  return [values, ...extras.map((extra) => makers[extra]())];
}

/**
 * Returns the sorted, distinct values, or an array of them and the other results that the options ask for. Under `vmap`
 * and on the GPU it needs `size`, and pads with the smallest value.
 */
export function unique(x: TensorLike, options?: UniqueOptions & { readonly [Name in Extra]?: false }): Tensor;
export function unique(
  x: TensorLike,
  options: UniqueOptions & { [Name in Extra]: Record<Name, true> }[Extra],
): Tensor[];
export function unique(x: TensorLike, options?: UniqueOptions): Tensor | Tensor[];
export function unique(x: TensorLike, options?: UniqueOptions): Tensor | Tensor[] {
  const caller = "np.unique";
  const checked = checkOptions(caller, options, [...EXTRAS, "axis", "equalNan", "size", "fillValue", "sorted"]);
  for (const name of ["equalNan", "sorted"] as const) checkFlag(caller, name, checked[name] ?? true);
  const extras = EXTRAS.filter((name) => checkFlag(caller, name, checked[name] ?? false));
  const results = distinct(caller, x, checked, extras);
  return extras.length > 0 ? results : results[0];
}

const arrayApiUnique = (
  caller: string,
  x: TensorLike,
  options: SizeOptions | undefined,
  ...extras: Extra[]
): Tensor[] =>
  distinct(caller, x, { ...checkOptions(caller, options, ["size", "fillValue"]), equalNan: false }, extras);

/** Returns the sorted, distinct values. Each NaN counts as distinct. */
export const uniqueValues = (x: TensorLike, options?: SizeOptions): Tensor =>
  arrayApiUnique("np.uniqueValues", x, options)[0];

/** Returns `uniqueValues`, and how often each occurs. */
export const uniqueCounts = (x: TensorLike, options?: SizeOptions): Tensor[] =>
  arrayApiUnique("np.uniqueCounts", x, options, "returnCounts");

/** Returns `uniqueValues`, and for each element the index of its value. */
export const uniqueInverse = (x: TensorLike, options?: SizeOptions): Tensor[] =>
  arrayApiUnique("np.uniqueInverse", x, options, "returnInverse");

/**
 * Returns `uniqueValues`, the index at which each first occurs, for each element the index of its value, and how often
 * each occurs.
 */
export const uniqueAll = (x: TensorLike, options?: SizeOptions): Tensor[] =>
  arrayApiUnique("np.uniqueAll", x, options, ...EXTRAS);
