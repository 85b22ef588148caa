import { type Dim, estimateDim, mulDims, productOf } from "./dim.ts";
import { DTYPES, type DType } from "./dtype.ts";
import { checkLimit, LIMITS } from "./limits.ts";

export type Shape = readonly Dim[];

export interface TensorType {
  readonly dtype: DType;
  readonly shape: Shape;
}

export const formatShape = (shape: Shape): string => `[${shape.join(", ")}]`;
export const formatType = (type: TensorType): string => DTYPES[type.dtype].short + formatShape(type.shape);
export const formatTypes = (types: readonly TensorType[]): string => types.map(formatType).join(", ");

export const sizeOf = (type: TensorType): Dim => productOf(type.shape);

/** The number of elements of a value, with an estimate for each named size. */
export const estimateSize = ({ type }: { readonly type: TensorType }): number => estimateDim(sizeOf(type));

export const isStatic = (shape: Shape): shape is readonly number[] => shape.every((dim) => typeof dim === "number");

/** Whether two lists of sizes or axes are the same, entry for entry. */
export const sameShape = (a: Shape, b: Shape): boolean =>
  a === b || (a.length === b.length && a.every((dim, i) => dim === b[i]));
export const sameType = (a: TensorType, b: TensorType): boolean =>
  a === b || (a.dtype === b.dtype && sameShape(a.shape, b.shape));

/** The whole numbers from `start` up to, but not including, `stop`. */
export function range(start: number, stop: number): number[] {
  const length = Math.max(stop - start, 0);
  checkLimit(length, LIMITS.arrayEntries, () => `This takes a JavaScript array of ${length} entries`);
  const numbers = new Array<number>(length);
  for (let i = 0; i < length; i++) numbers[i] = start + i;
  return numbers;
}

type AxisRange = readonly [start: number, stop: number];

/**
 * Splits a reshape into the smallest independent groups of axes. From `[2, 3, 4]` to `[6, 2, 2]`, the axes `[0, 2)`
 * become `[0, 1)`, and `[2, 3)` become `[1, 3)`.
 */
export function reshapeGroups(from: Shape, to: Shape): { from: AxisRange; to: AxisRange }[] {
  const prefixProducts = (shape: Shape): Dim[] => {
    const products: Dim[] = [1];
    for (const size of shape) products.push(mulDims(products[products.length - 1], size));
    return products;
  };
  const targets = prefixProducts(to);
  const cuts = prefixProducts(from).flatMap((product, axis) => {
    const match = targets.indexOf(product);
    return axis > 0 && axis < from.length && match >= 0 ? [[axis, match]] : [];
  });
  const ends = [[0, 0], ...cuts, [from.length, to.length]];
  return ends.slice(1).map(([a, b], i) => ({ from: [ends[i][0], a], to: [ends[i][1], b] }));
}

export const axesOf = (shape: Shape): number[] => range(0, shape.length);
export const pick = <T>(items: readonly T[], axes: readonly number[]): T[] => axes.map((axis) => items[axis]);
export const omit = <T>(items: readonly T[], axes: readonly number[]): T[] => items.filter((_, i) => !axes.includes(i));
export const invertPermutation = (order: readonly number[]): number[] => order.map((_, axis) => order.indexOf(axis));

/** The inverse of `pick` and `omit`: puts `picked` at `axes`, and `rest` in the other places. */
export function interleave<T>(axes: readonly number[], picked: readonly T[], rest: readonly T[]): T[] {
  let next = 0;
  return range(0, picked.length + rest.length).map((i) => (axes.includes(i) ? picked[axes.indexOf(i)] : rest[next++]));
}

export const isComplexType = (type: TensorType): boolean => type.dtype === "complex64";

/**
 * Undoes the lowering of a complex operand, for display. `pairs` lists the positions of the operands that were lowered
 * from complex64 to float32 with a last axis of 2, and `x` is the operand at `position`.
 */
export const restoreComplexType = <T extends TensorType>(x: T, position: number, pairs: readonly number[] = []): T =>
  pairs.includes(position) && x.dtype === "float32" && x.shape.at(-1) === 2
    ? { ...x, dtype: "complex64", shape: x.shape.slice(0, -1) }
    : x;
