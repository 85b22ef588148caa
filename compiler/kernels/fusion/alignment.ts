import { type Dim, exactQuotient, mulDims } from "../../ir/dim.ts";
import { nestedIndices } from "../../loops/expr.ts";
import {
  addIndex,
  atomIndex,
  type Index,
  newVariable,
  scaleIndex,
  scaleOf,
  subIndex,
  unflatten,
  type Variable,
} from "../../loops/index-math.ts";

// Index arithmetic with which fusion lines up the loops of a consumer with those of its producer.

/**
 * If `flat` visits each element of an array of `size` exactly once, returns its loop variables from the largest stride
 * to the smallest. For `i + 4*j`, with `i < 4`, `j < 3` and a size of 12, that is `[j, i]`.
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

/** Returns the value that each of `variables` must have for their row-major position to equal `flat`. */
export function solveFor(variables: readonly Variable[], flat: Index): [Variable, Index][] {
  const extents = variables.map(({ extent }) => extent);
  return unflatten(flat, extents).map((position, i) => [variables[i], position]);
}

/**
 * Finds a loop variable that one of `indices` divides by a factor of its extent, and returns two variables to replace
 * it. Splitting `i < 12` into `4*a + b` turns `i / 4` into `a`, so the division disappears.
 */
export function findLoopSplit(indices: readonly Index[]): { variable: Variable; parts: Variable[] } | undefined {
  if (!indices.some(({ terms }) => terms.some(({ atom }) => atom.kind === "quotient"))) return undefined;
  for (const { atom } of indices.flatMap(nestedIndices).flatMap(({ terms }) => terms)) {
    if (atom.kind !== "quotient" || atom.divisor === 1) continue;
    const variable = atom.numerator.terms[0]?.atom;
    if (variable?.kind !== "variable" || atom.numerator.key !== atomIndex(variable).key) continue;
    const whole = exactQuotient(variable.extent, atom.divisor);
    if (whole !== undefined && whole !== 1) return { variable, parts: [newVariable(whole), newVariable(atom.divisor)] };
  }
  return undefined;
}

/** Returns `index` with `value` in place of `variable`. `index` must be linear in its variables. */
export const replaceVariable = (index: Index, variable: Variable, value: Index): Index =>
  addIndex(index, scaleIndex(subIndex(value, atomIndex(variable)), scaleOf(index, variable)));
