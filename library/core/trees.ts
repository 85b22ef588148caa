import { fail } from "../../compiler/ir/location.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { describe, isPlainObject } from "./arguments.ts";

export { unflatten } from "../../runtime/structure.ts";

const MAX_DEPTH = 200;

export function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) fail("limit-exceeded", `A tree may nest ${MAX_DEPTH} deep. Does this one contain itself?`);
}

/**
 * Appends the leaves of `tree` to `leaves`, and gives its structure. Leaves are taken in the order of sorted keys, so
 * that two objects match by name; the structure keeps the order in which the keys were written.
 */
export function flatten(tree: unknown, leaves: unknown[], isLeaf?: (node: unknown) => boolean, depth = 0): Structure {
  checkDepth(depth);
  if (isLeaf?.(tree)) return leaves.push(tree) - 1;
  if (tree === null || tree === undefined) return null;
  if (Array.isArray(tree)) return Array.from(tree, (child) => flatten(child, leaves, isLeaf, depth + 1));
  if (!isPlainObject(tree)) return leaves.push(tree) - 1;
  const keys = Object.keys(tree);
  const children = new Map(keys.toSorted().map((key) => [key, flatten(tree[key], leaves, isLeaf, depth + 1)]));
  return Object.fromEntries(keys.map((key) => [key, children.get(key) as Structure]));
}

/** What stands in `tree` at each leaf of `structure`. Throws where the two nest differently; `name` says what `tree` is. */
export function leavesLike(structure: Structure, tree: unknown, name: string, leaves: unknown[] = []): unknown[] {
  const reject = (wanted: string, got = describe(tree)): never =>
    fail("tree-mismatch", `${name} should be ${wanted}, but is ${got}.`);
  if (typeof structure === "number") {
    leaves[structure] = tree;
  } else if (structure === null) {
    if (tree !== null && tree !== undefined) reject("null");
  } else if (Array.isArray(structure)) {
    if (!Array.isArray(tree) || tree.length !== structure.length) return reject(`an array of ${structure.length}`);
    for (const [i, child] of structure.entries()) leavesLike(child, tree[i], `${name}[${i}]`, leaves);
  } else {
    const listing = (object: object): string => `an object with the keys {${Object.keys(object).sort().join(", ")}}`;
    if (!isPlainObject(tree)) return reject(listing(structure));
    if (listing(tree) !== listing(structure)) reject(listing(structure), listing(tree));
    for (const [key, child] of Object.entries(structure)) leavesLike(child, tree[key], `${name}.${key}`, leaves);
  }
  return leaves;
}
