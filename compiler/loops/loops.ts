import { type Dim, estimateDim, mulDims, productOf } from "../ir/dim.ts";
import { LIMITS } from "../ir/limits.ts";
import { atomIndex, flatten, type Index, scaleOf, type Variable } from "./index-math.ts";

/** A loop as it is emitted. It may stand for several counters: `variable` then runs on past its own extent, and the others stay at 0. */
export interface Loop {
  readonly variable: Variable;
  readonly extent: Dim;
}

export const asLoop = (variable: Variable): Loop => ({ variable, extent: variable.extent });

/** Loops for `variables`, in order, with neighbours made into one wherever all of `indices` step through them evenly. */
export function mergeLoops(variables: readonly Variable[], indices: readonly Index[]): Loop[] {
  const loops: Loop[] = [];
  for (const variable of variables.toReversed()) {
    const [next] = loops;
    const continues = (index: Index): boolean =>
      scaleOf(index, variable) === mulDims(scaleOf(index, next.variable), next.extent);
    // A merged loop must stay within int32. One that moves some index is bounded by what that points into.
    const fits = (): boolean => {
      const extent = mulDims(next.extent, variable.extent);
      return typeof extent === "number"
        ? extent <= LIMITS.count
        : indices.some((index) => scaleOf(index, variable) !== 0);
    };
    if (next && indices.every(continues) && fits())
      loops[0] = { ...next, extent: mulDims(next.extent, variable.extent) };
    else loops.unshift(asLoop(variable));
  }
  return loops;
}

/** `variables`, from the one that moves `index` most to the one that moves it least. */
export const byStride = (variables: readonly Variable[], index: Index | undefined): Variable[] => {
  const distance = (variable: Variable): number =>
    (index && Math.abs(estimateDim(scaleOf(index, variable)))) || 2 ** 40;
  return variables.toSorted((a, b) => distance(b) - distance(a));
};

/** How many times the body of `loops` runs. */
export const tripCount = (loops: readonly Loop[]): Dim => productOf(loops.map(({ extent }) => extent));

/** How many times the body of `loops` has run before. */
export const tripIndex = (loops: readonly Loop[]): Index =>
  flatten(
    loops.map(({ variable }) => atomIndex(variable)),
    loops.map(({ extent }) => extent),
  );

export const extentOf = (variables: readonly Variable[]): Dim => productOf(variables.map(({ extent }) => extent));
