import { checkLimit, LIMITS } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { describe, describeKeys, isPlainObject } from "./arguments.ts";

export { unflatten } from "../../runtime/structure.ts";

/** Throws if a tree has an array or object at `depth`, or has shown as many as `nodes`, and that is too much. */
export function checkTree(depth: number, nodes: number): void {
  if (depth > LIMITS.nesting)
    fail("limit-exceeded", `A tree may nest ${LIMITS.nesting} deep. Does this one contain itself?`);
  if (nodes <= LIMITS.treeNodes) return;
  const advice = "A JavaScript array is a tree of numbers: pass data as a tensor or a typed array.";
  checkLimit(nodes, LIMITS.treeNodes, () => `A tree has ${nodes} nodes or more`, advice);
}

/**
 * Appends the leaves of `tree` to `leaves`, and gives its structure. Leaves are taken in the order of sorted keys, so
 * that two objects match by name; the structure keeps the order in which the keys were written.
 */
export function flatten(tree: unknown, leaves: unknown[], isLeaf?: (node: unknown) => boolean): Structure {
  let nodes = 0;
  const visit = (node: unknown, depth: number): Structure => {
    checkTree(depth, nodes);
    if (isLeaf?.(node)) return leaves.push(node) - 1;
    if (node === null || node === undefined) return null;
    if (Array.isArray(node)) {
      nodes += node.length;
      return Array.from(node, (child) => visit(child, depth + 1));
    }
    if (!isPlainObject(node)) return leaves.push(node) - 1;
    const keys = Object.keys(node);
    nodes += keys.length;
    const children = new Map(keys.toSorted().map((key) => [key, visit(node[key], depth + 1)]));
    return Object.fromEntries(keys.map((key) => [key, children.get(key) as Structure]));
  };
  return visit(tree, 0);
}

/** `unflatten`, except that where `tree` has `undefined` so does the result: default parameters depend on it. */
export function refill(tree: unknown, structure: Structure, leaves: readonly unknown[]): unknown {
  if (structure === null) return tree;
  if (typeof structure === "number") return leaves[structure];
  const node = tree as Record<string, unknown>;
  if (Array.isArray(structure)) return structure.map((child, i) => refill(node[i], child, leaves));
  return Object.fromEntries(Object.entries(structure).map(([key, child]) => [key, refill(node[key], child, leaves)]));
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
    if (!isPlainObject(tree)) return reject(describeKeys(structure));
    if (describeKeys(tree) !== describeKeys(structure)) reject(describeKeys(structure), describeKeys(tree));
    for (const [key, child] of Object.entries(structure)) leavesLike(child, tree[key], `${name}.${key}`, leaves);
  }
  return leaves;
}
