import { type Dim, estimateDim, mulDims, productOf } from "../ir/dim.ts";
import { LIMITS } from "../ir/limits.ts";
import { atomIndex, flatten, type Index, scaleOf, type Variable } from "./index-math.ts";

/**
 * A loop as it is emitted. A merged loop stands for several counters: `variable` then runs over the product of their
 * extents, and the others stay at 0.
 */
export interface Loop {
  readonly variable: Variable;
  readonly extent: Dim;
}

export const asLoop = (variable: Variable): Loop => ({ variable, extent: variable.extent });

/**
 * Returns loops for `variables`, outermost first. Two neighbours are merged if all `indices` are contiguous across
 * them, as `64*i + j` is when `j` runs to 64.
 */
export function mergeLoops(variables: readonly Variable[], indices: readonly Index[]): Loop[] {
  const loops: Loop[] = [];
  for (const variable of variables.toReversed()) {
    const [inner] = loops;
    const isContiguous = (index: Index): boolean =>
      scaleOf(index, variable) === mulDims(scaleOf(index, inner.variable), inner.extent);
    // The extent of a merged loop must fit in int32. A symbolic one does if the loop advances an index, since buffers
    // are bounded.
    const fits = (): boolean => {
      const extent = mulDims(inner.extent, variable.extent);
      return typeof extent === "number"
        ? extent <= LIMITS.count
        : indices.some((index) => scaleOf(index, variable) !== 0);
    };
    if (inner && indices.every(isContiguous) && fits()) {
      loops[0] = { ...inner, extent: mulDims(inner.extent, variable.extent) };
    } else {
      loops.unshift(asLoop(variable));
    }
  }
  return loops;
}

/**
 * Sorts `variables` by their stride in `index`, largest first. Those that do not appear in it come before all others.
 */
export const byStride = (variables: readonly Variable[], index: Index | undefined): Variable[] => {
  const distance = (variable: Variable): number =>
    (index && Math.abs(estimateDim(scaleOf(index, variable)))) || 2 ** 40;
  return variables.toSorted((a, b) => distance(b) - distance(a));
};

/** How many times the body of `loops` runs. */
export const tripCount = (loops: readonly Loop[]): Dim => productOf(loops.map(({ extent }) => extent));

/** The number of the current iteration of the nest `loops`, counting from 0. */
export const tripIndex = (loops: readonly Loop[]): Index =>
  flatten(
    loops.map(({ variable }) => atomIndex(variable)),
    loops.map(({ extent }) => extent),
  );

export const extentOf = (variables: readonly Variable[]): Dim => productOf(variables.map(({ extent }) => extent));
