import { type Dim, mulDims, productOf } from "../ir/dim.ts";
import { type Index, unflatten, type Variable } from "../loops/index-math.ts";

/**
 * If `flat` visits each position of an array of `size` exactly once as its counters run: those counters, from the one
 * that moves it most to the one that moves it least.
 */
export function denseOrder(flat: Index, size: Dim): Variable[] | undefined {
  if (flat.offset !== 0) return undefined;
  const order: Variable[] = [];
  let covered: Dim = 1;
  while (order.length < flat.terms.length) {
    const next = flat.terms.find(({ atom, scale }) => scale === covered && !order.includes(atom as Variable))?.atom;
    if (next?.kind !== "variable") return undefined;
    order.unshift(next);
    covered = mulDims(covered, next.extent);
  }
  return covered === size ? order : undefined;
}

export const extentOf = (variables: readonly Variable[]): Dim => productOf(variables.map(({ extent }) => extent));

/** What each of `variables` must be for them to spell the row-major position `flat`. */
export function solve(variables: readonly Variable[], flat: Index): [Variable, Index][] {
  const extents = variables.map(({ extent }) => extent);
  return unflatten(flat, extents).map((position, i) => [variables[i], position]);
}
