import { isPlainObject } from "../../library/core/arguments.ts";
import { refuse } from "../report.ts";

/** A named size, as the shape of a fixed parameter shows it. */
export interface ShownSize {
  readonly symbol: string;
  readonly size: number;
  readonly by: string;
}

/** Stands among the arguments of a function for one that `--weights` or `--const` has fixed. */
export class Constant {
  readonly value: unknown;
  readonly sizes: readonly ShownSize[];

  constructor(value: unknown, sizes: readonly ShownSize[]) {
    this.value = value;
    this.sizes = sizes;
  }
}

const isNode = (tree: unknown): tree is Record<string, unknown> => Array.isArray(tree) || isPlainObject(tree);

export const constantsIn = (tree: unknown): Constant[] =>
  tree instanceof Constant ? [tree] : isNode(tree) ? Object.values(tree).flatMap(constantsIn) : [];

/** Whether nothing of `tree` is left to the caller. */
export function isFixed(tree: unknown): boolean {
  if (!isNode(tree)) return tree instanceof Constant;
  const isSettled = (child: unknown): boolean =>
    isFixed(child) || child === null || ["undefined", "string", "boolean"].includes(typeof child);
  return Object.values(tree).some(isFixed) && Object.values(tree).every(isSettled);
}

/** `tree` as the caller gives it, with `change` applied to its leaves. An array keeps `null` where an item is fixed. */
export function withoutConstants(tree: unknown, change: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(tree)) return tree.map((item) => (isFixed(item) ? null : withoutConstants(item, change)));
  if (!isNode(tree)) return change(tree);
  const open = Object.entries(tree).filter(([, child]) => !isFixed(child));
  return Object.fromEntries(open.map(([key, child]) => [key, withoutConstants(child, change)]));
}

/** The inverse of `withoutConstants`: `given`, with the values of the constants of `tree` put back. */
export function withConstants(tree: unknown, given: unknown): unknown {
  if (tree instanceof Constant) return tree.value;
  if (!isNode(tree)) return given ?? tree;
  const fill = (child: unknown, key: string | number): unknown =>
    withConstants(child, isNode(given) && Object.hasOwn(given, key) ? given[key] : undefined);
  if (Array.isArray(tree)) return tree.map(fill);
  return Object.fromEntries(Object.entries(tree).map(([key, child]) => [key, fill(child, key)]));
}

/** The sizes of `--dim`, and those that `constants` settle. */
export function settledSizes(constants: readonly Constant[], dims: ReadonlyMap<string, number>): Map<string, number> {
  const known = new Map([...dims].map(([symbol, size]) => [symbol, { size, by: "--dim" }]));
  for (const { symbol, size, by } of constants.flatMap(({ sizes }) => sizes)) {
    const first = known.get(symbol) ?? { size, by };
    if (first.size !== size) {
      refuse("shape-mismatch", `${by} has ${symbol} = ${size}, but ${first.by} has ${symbol} = ${first.size}.`);
    }
    known.set(symbol, first);
  }
  return new Map([...known].map(([symbol, { size }]) => [symbol, size]));
}
