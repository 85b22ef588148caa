import { isPlainObject } from "../../library/core/arguments.ts";
import { refuse } from "../report.ts";

/** The value of a named size, and the parameter (`by`) whose shape determined it. */
export interface SizeBinding {
  readonly symbol: string;
  readonly size: number;
  readonly by: string;
}

/** A node in a tree of arguments whose value `--weights` or `--const` has fixed. It is not an input of the graph. */
export class Constant {
  readonly value: unknown;
  readonly sizes: readonly SizeBinding[];

  constructor(value: unknown, sizes: readonly SizeBinding[]) {
    this.value = value;
    this.sizes = sizes;
  }
}

const isNode = (tree: unknown): tree is Record<string, unknown> => Array.isArray(tree) || isPlainObject(tree);

export function constantsIn(tree: unknown): Constant[] {
  if (tree instanceof Constant) return [tree];
  return isNode(tree) ? Object.values(tree).flatMap(constantsIn) : [];
}

/** Whether all the inputs in `tree` are fixed, so that the caller passes nothing for it. */
export function isFixed(tree: unknown): boolean {
  if (!isNode(tree)) return tree instanceof Constant;
  const needsNoInput = (child: unknown): boolean =>
    isFixed(child) || child === null || ["undefined", "string", "boolean"].includes(typeof child);
  return Object.values(tree).some(isFixed) && Object.values(tree).every(needsNoInput);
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

/** Merges the sizes of `--dim` with those that the shapes of `constants` determine. Throws if they conflict. */
export function resolveSizes(constants: readonly Constant[], dims: ReadonlyMap<string, number>): Map<string, number> {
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
