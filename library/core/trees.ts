import { checkLimit, LIMITS } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { describe, describeKeys, isPlainObject } from "./arguments.ts";
import {
  childrenOf,
  classNameOf,
  type Fields,
  type InstanceInfo,
  joinInstance,
  splitInstance,
} from "./tree-classes.ts";

// Trees are JAX's pytrees: nested arrays, plain objects and registered classes, with anything else as a leaf. A
// `Structure` is the same nesting with each leaf replaced by its index: `{ w: x, b: [y] }` has the structure
// `{ w: 1, b: [0] }`.

/**
 * The key under which an instance's structure keeps its class. IR text and artefacts skip symbols, so they see a plain
 * object.
 */
const INSTANCE = Symbol("instance");

const instanceAt = (structure: object): InstanceInfo | undefined =>
  (structure as { [INSTANCE]?: InstanceInfo })[INSTANCE];

/** Builds the object or instance that `structure` describes from its `children`. */
function assemble(structure: object, children: [string, unknown][]): object {
  const instance = instanceAt(structure);
  const fields = Object.fromEntries(children);
  if (!instance) return fields;
  return joinInstance({ prototype: instance.prototype, meta: snapshot(instance.meta, 0) as Fields }, fields);
}

/** Builds a tree of `structure` from `leaves`. */
export function unflatten(structure: Structure, leaves: readonly unknown[]): unknown {
  if (typeof structure === "number") return leaves[structure];
  if (structure === null) return null;
  if (Array.isArray(structure)) return structure.map((child) => unflatten(child, leaves));
  return assemble(
    structure,
    Object.entries(structure).map(([key, child]) => [key, unflatten(child, leaves)]),
  );
}

/** Throws if the `depth` of a tree, or the number of `nodes` seen so far, is over its limit. */
export function checkTree(depth: number, nodes: number): void {
  if (depth > LIMITS.nesting)
    fail("limit-exceeded", `A tree may nest ${LIMITS.nesting} deep. Does this one contain itself?`);
  if (nodes <= LIMITS.treeNodes) return;
  const advice = "A JavaScript array is a tree of numbers: pass data as a tensor or a typed array.";
  checkLimit(nodes, LIMITS.treeNodes, () => `A tree has ${nodes} nodes or more`, advice);
}

/**
 * Appends the leaves of `tree` to `leaves`, and returns its structure. Leaves are taken in the order of sorted keys, so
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
    if (isPlainObject(node)) return visitFields(node, depth);
    const instance = splitInstance(node);
    if (!instance) return leaves.push(node) - 1;
    const { prototype, meta, children } = instance;
    return Object.assign(visitFields(children, depth), { [INSTANCE]: { prototype, meta: snapshot(meta, depth) } });
  };
  const visitFields = (node: Fields, depth: number): Record<string, Structure> => {
    const keys = Object.keys(node);
    nodes += keys.length;
    const children = new Map(keys.toSorted().map((key) => [key, visit(node[key], depth + 1)]));
    return Object.fromEntries(keys.map((key) => [key, children.get(key) as Structure]));
  };
  return visit(tree, 0);
}

/**
 * Copies the arrays and plain objects in `value`. `jit` caches a structure, and the user may later mutate the
 * instance's meta fields.
 */
function snapshot(value: unknown, depth: number): unknown {
  checkTree(depth, 0);
  if (Array.isArray(value)) return value.map((item) => snapshot(item, depth + 1));
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, snapshot(field, depth + 1)]));
}

/** Whether two meta fields are equal: arrays and plain objects by their contents, and the rest by identity. */
function sameMeta(a: unknown, b: unknown): boolean {
  const nests = (Array.isArray(a) && Array.isArray(b)) || (isPlainObject(a) && isPlainObject(b));
  if (!nests) return Object.is(a, b);
  return Object.keys({ ...a, ...b }).every((key) => sameMeta((a as Fields)[key], (b as Fields)[key]));
}

/** Throws if `tree` and `structure` both describe instances, but differ in their class or in a meta field. */
function checkSameClass(structure: object, tree: unknown, name: string): void {
  const expected = instanceAt(structure);
  const given = expected && splitInstance(tree);
  if (!given) return;
  if (given.prototype !== expected.prototype) {
    fail("tree-mismatch", `${name} should be a ${classNameOf(expected)}, but is a ${classNameOf(given)}.`);
  }
  for (const key of Object.keys({ ...expected.meta, ...given.meta })) {
    if (sameMeta(expected.meta[key], given.meta[key])) continue;
    fail(
      "tree-mismatch",
      `${name}.${key} is a meta field, so it must stay ${describe(expected.meta[key])}, but it differs: it is ${describe(given.meta[key])}.`,
    );
  }
}

/**
 * Like `unflatten`, but keeps `undefined` where `tree` has it, instead of `null`, so that default parameters still
 * apply.
 */
export function unflattenLike(tree: unknown, structure: Structure, leaves: readonly unknown[]): unknown {
  if (structure === null) return tree;
  if (typeof structure === "number") return leaves[structure];
  const node = tree as Record<string, unknown>;
  if (Array.isArray(structure)) return structure.map((child, i) => unflattenLike(node[i], child, leaves));
  const children = Object.entries(structure).map(([key, child]) => [key, unflattenLike(node[key], child, leaves)]);
  const instance = splitInstance(tree);
  return instance ? joinInstance(instance, Object.fromEntries(children)) : Object.fromEntries(children);
}

/**
 * Returns the subtree of `tree` at each leaf of `structure`. Throws if they nest differently. `name` names `tree` in
 * errors.
 */
export function leavesLike(structure: Structure, tree: unknown, name: string, leaves: unknown[] = []): unknown[] {
  const reject = (expected: string, got = describe(tree)): never =>
    fail("tree-mismatch", `${name} should be ${expected}, but is ${got}.`);
  if (typeof structure === "number") {
    leaves[structure] = tree;
  } else if (structure === null) {
    if (tree !== null && tree !== undefined) reject("null");
  } else if (Array.isArray(structure)) {
    if (!Array.isArray(tree) || tree.length !== structure.length) return reject(`an array of ${structure.length}`);
    for (const [i, child] of structure.entries()) leavesLike(child, tree[i], `${name}[${i}]`, leaves);
  } else {
    const fields = childrenOf(tree) ?? reject(describeKeys(structure));
    checkSameClass(structure, tree, name);
    if (describeKeys(fields) !== describeKeys(structure)) reject(describeKeys(structure), describeKeys(fields));
    for (const [key, child] of Object.entries(structure)) leavesLike(child, fields[key], `${name}.${key}`, leaves);
  }
  return leaves;
}
