import { checkChoice, checkFlag, checkOptions } from "../../core/arguments.ts";
import { promote, toIndex, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { op, toScalar } from "../../primitives/pointwise.ts";
import { entriesAt, equals, orderBy, sortedBy } from "../../primitives/sort.ts";
import { flattened, reshape } from "../../primitives/views.ts";
import { concatenate } from "../shapes/joining.ts";
import { ranksIn } from "./bisection.ts";
import { Compaction, padIfEmpty, type SizeOptions } from "./compaction.ts";
import { runsOf } from "./runs.ts";

/** Returns whether each of `queries` is in the vector `members`. NaN never is. */
function isMember(queries: Tensor, members: Tensor): Tensor {
  const sorted = sortedBy(0, members);
  const ranks = ranksIn(sorted, queries, "left");
  return op(
    "and",
    op("lt", ranks, members.type.shape[0]),
    equals(entriesAt(padIfEmpty(sorted), ranks), queries, false),
  );
}

const METHODS = ["auto", "compare_all", "binary_search", "sort"] as const;

export interface IsinOptions {
  /** Has no effect. */
  readonly assumeUnique?: boolean;
  readonly invert?: boolean;
  /** Has no effect: every method sorts and uses binary search. */
  readonly method?: (typeof METHODS)[number];
}

/** Returns whether each element of `x` is one of `testElements`. */
export function isin(x: TensorLike, testElements: TensorLike, options?: IsinOptions): Tensor {
  const caller = "np.isin";
  const {
    assumeUnique = false,
    invert = false,
    method = "auto",
  } = checkOptions(caller, options, ["assumeUnique", "invert", "method"]);
  checkFlag(caller, "assumeUnique", assumeUnique);
  checkChoice(caller, "method", method, METHODS);
  const [queries, members] = promote(caller, [x, testElements]);
  const found = isMember(queries, flattened(members));
  return checkFlag(caller, "invert", invert) ? op("not", found) : found;
}

export interface SetOptions extends SizeOptions {
  /** A promise that neither tensor holds a value twice. */
  readonly assumeUnique?: boolean;
}

export interface IntersectOptions extends SetOptions {
  /** Also returns the index at which each value first occurs in each tensor. */
  readonly returnIndices?: boolean;
}

const SIZING = ["size", "fillValue"] as const;

function readSets(
  caller: string,
  x: TensorLike,
  y: TensorLike,
  { assumeUnique = false, fillValue = null }: SetOptions,
) {
  checkFlag(caller, "assumeUnique", assumeUnique);
  const [a, b] = promote(caller, [x, y]).map(flattened);
  return { a, b, fill: fillValue === null ? undefined : toScalar(caller, "fillValue", fillValue, a.dtype) };
}

function runsIn(vector: Tensor): ReturnType<typeof runsOf> {
  const runs = runsOf(reshape(vector, [...vector.type.shape, 1]), true);
  return { ...runs, sorted: flattened(runs.sorted) };
}

/** Returns the sorted, distinct values that are in either tensor. Under `vmap` and on the GPU it needs `size`. */
export function union1d(x: TensorLike, y: TensorLike, options?: SizeOptions): Tensor {
  const caller = "np.union1d";
  const checked = checkOptions(caller, options, SIZING);
  const { a, b, fill } = readSets(caller, x, y, checked);
  const { sorted, starts } = runsIn(concatenate([a, b]));
  return new Compaction(caller, starts, checked.size).take(sorted, fill);
}

/** Returns the sorted, distinct values that are in both tensors. Under `vmap` and on the GPU it needs `size`. */
export function intersect1d(
  x: TensorLike,
  y: TensorLike,
  options?: IntersectOptions & { readonly returnIndices?: false },
): Tensor;
export function intersect1d(
  x: TensorLike,
  y: TensorLike,
  options: IntersectOptions & { readonly returnIndices: true },
): Tensor[];
export function intersect1d(x: TensorLike, y: TensorLike, options?: IntersectOptions): Tensor | Tensor[];
export function intersect1d(x: TensorLike, y: TensorLike, options?: IntersectOptions): Tensor | Tensor[] {
  const caller = "np.intersect1d";
  const checked = checkOptions(caller, options, [...SIZING, "assumeUnique", "returnIndices"]);
  const { a, b, fill } = readSets(caller, x, y, checked);
  const { order, sorted, starts } = runsIn(a);
  const common = new Compaction(caller, op("and", starts, isMember(sorted, b)), checked.size);
  const values = common.take(sorted, fill);
  if (!checkFlag(caller, "returnIndices", checked.returnIndices ?? false)) return values;
  const otherOrder = orderBy(0, [b]);
  const inOther = entriesAt(padIfEmpty(otherOrder), ranksIn(entriesAt(b, otherOrder), common.take(sorted), "left"));
  // Padding slots get an index that is out of range.
  const [past, otherPast] = [a, b].map(({ type }) => toIndex(caller, type.shape[0]));
  return [values, common.take(order, past), common.fill(inOther, otherPast)];
}

/**
 * Returns the distinct values of `x` that are not in `y`: sorted, or with `assumeUnique` in their original order. Under
 * `vmap` and on the GPU it needs `size`.
 */
export function setdiff1d(x: TensorLike, y: TensorLike, options?: SetOptions): Tensor {
  const caller = "np.setdiff1d";
  const checked = checkOptions(caller, options, [...SIZING, "assumeUnique"]);
  const { a, b, fill } = readSets(caller, x, y, checked);
  const runs = checked.assumeUnique ? undefined : runsIn(a);
  const values = runs?.sorted ?? a;
  const absent = op("not", isMember(values, b));
  return new Compaction(caller, runs ? op("and", runs.starts, absent) : absent, checked.size).take(
    values,
    fill ?? toTensor(caller, 0, a.dtype),
  );
}

/**
 * Returns the sorted, distinct values that are in exactly one of the tensors. Under `vmap` and on the GPU it needs
 * `size`.
 */
export function setxor1d(x: TensorLike, y: TensorLike, options?: SetOptions): Tensor {
  const caller = "np.setxor1d";
  const checked = checkOptions(caller, options, [...SIZING, "assumeUnique"]);
  const { a, b, fill } = readSets(caller, x, y, checked);
  const { sorted, starts } = runsIn(concatenate([a, b]));
  const inBoth = op("and", isMember(sorted, a), isMember(sorted, b));
  return new Compaction(caller, op("and", starts, op("not", inBoth)), checked.size).take(sorted, fill);
}
