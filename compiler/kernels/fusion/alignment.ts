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

/** What each of `variables` must be for them to spell the row-major position `flat`. */
export function solve(variables: readonly Variable[], flat: Index): [Variable, Index][] {
  const extents = variables.map(({ extent }) => extent);
  return unflatten(flat, extents).map((position, i) => [variables[i], position]);
}

/** A counter that one of `indices` divides evenly, and two counters that can run in its place. */
export function divisionIn(indices: readonly Index[]): { variable: Variable; parts: Variable[] } | undefined {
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

/** `index`, a plain sum of counters, with `value` in place of `variable`. */
export const replaceVariable = (index: Index, variable: Variable, value: Index): Index =>
  addIndex(index, scaleIndex(subIndex(value, atomIndex(variable)), scaleOf(index, variable)));
