import { ACTIVATIONS } from "./activations.ts";
import { CIRCULAR } from "./circular.ts";
import { EXPONENTIAL } from "./exponential.ts";
import { GAMMA } from "./gamma.ts";
import { NORMAL } from "./normal.ts";
import { type Algebra, type Formula, FormulaTerm } from "./term.ts";

const ALL = { ...ACTIVATIONS, ...CIRCULAR, ...EXPONENTIAL, ...GAMMA, ...NORMAL };

export type FormulaName = keyof typeof ALL;

/** The elementwise composites, by name. The operands of one have one dtype and broadcast to its result. */
export const FORMULAS: ReadonlyMap<string, Formula> = new Map(Object.entries(ALL));

/** Expands the formula `name` into primitives of `algebra`. */
export function expandFormula<T>(algebra: Algebra<T>, name: string, operands: readonly T[]): T {
  const terms = operands.map((operand) => new FormulaTerm(algebra, operand));
  return (FORMULAS.get(name) as Formula).value(...terms).value as T;
}
