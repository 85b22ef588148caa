import { fail } from "../compiler/ir/location.ts";
import type { Structure } from "../runtime/manifest.ts";
import { checkFunction, checkList, checkOptions, describe } from "./core/arguments.ts";
import { Tensor, type TensorLike } from "./core/tensor.ts";
import { registerClass } from "./core/tree-classes.ts";
import * as trees from "./core/trees.ts";

/** How a tree nests, without its leaves. */
export type TreeStructure = Structure;

interface TreeOptions {
  /** Nodes for which this returns true are treated as leaves. */
  readonly isLeaf?: (node: unknown) => boolean;
}

/** `TensorLike` is recursive, so a type that walks a tree must stop there. */
export type IsTensorLike<T> = unknown extends T ? false : [TensorLike] extends [T] ? true : false;

/** Whether `T` looks like an instance of a class. Types cannot tell its meta fields from its leaves. */
export type HasMethods<T> = T extends readonly unknown[]
  ? false
  : [Extract<T[keyof T], Method>] extends [never]
    ? false
    : [T[keyof T]] extends [Method]
      ? false
      : true;

type Method = (...args: never[]) => unknown;

/** The type of the leaves of `T`. */
type Leaf<T> = IsTensorLike<T> extends true ? NonNullable<T> : LeafOfNode<T>;

type LeafOfNode<T> = T extends Tensor | ArrayBufferView
  ? T
  : T extends readonly (infer Item)[]
    ? Leaf<Item>
    : T extends object
      ? HasMethods<T> extends true
        ? Tensor
        : Leaf<T[keyof T]>
      : NonNullable<T>;

/** `T` with each leaf replaced by an `R`. */
export type Mapped<T, R> = IsTensorLike<T> extends true ? R : MappedNode<T, R>;

type MappedNode<T, R> = T extends null | undefined
  ? T
  : T extends Tensor | ArrayBufferView
    ? R
    : T extends readonly (infer Item)[]
      ? Item[] extends T
        ? Mapped<Item, R>[]
        : MappedFields<T, R>
      : T extends object
        ? [HasMethods<T>, R] extends [true, Tensor]
          ? T
          : MappedFields<T, R>
        : R;

// TypeScript expands a mapped array type eagerly, so this is used only for objects and tuples: an array's items may be
// recursive.
type MappedFields<T, R> = { -readonly [Key in keyof T]: Mapped<T[Key], R> };

/**
 * Returns the leaves of `tree` and its structure. The fields of an object are visited in the order of their sorted
 * keys.
 */
export function flatten<T>(tree: T, options?: TreeOptions): [leaves: Leaf<T>[], structure: TreeStructure] {
  const { isLeaf } = checkOptions("tree.flatten", options, ["isLeaf"]);
  if (isLeaf !== undefined) checkFunction("The option isLeaf of tree.flatten", isLeaf);
  const found: Leaf<T>[] = [];
  return [found, trees.flatten(tree, found, isLeaf)];
}

/** Returns the number of leaves in `structure`. Throws if it did not come from `flatten`. */
function countLeaves(structure: unknown): number {
  const positions: unknown[] = [];
  trees.flatten(structure, positions, (node) => node === undefined);
  const found = new Set(positions);
  if (positions.every((_, i) => found.has(i))) return positions.length;
  return fail(
    "invalid-argument",
    `tree.unflatten needs a structure from tree.flatten, but got ${describe(structure)}.`,
  );
}

/** Builds a tree from a structure and leaves. It is the inverse of `flatten`. */
export function unflatten<T = unknown>(structure: TreeStructure, leaves: readonly unknown[]): T {
  const count = countLeaves(structure);
  if (leaves?.length !== count)
    fail("tree-mismatch", `tree.unflatten needs ${count} leaves, but got ${leaves?.length}.`);
  return trees.unflatten(structure, leaves) as T;
}

/** Returns the leaves of `tree`, in the order of `flatten`. */
export const leaves = <T>(tree: T, options?: TreeOptions): Leaf<T>[] => flatten(tree, options)[0];

/** Returns the structure of `tree`: how it nests, without its leaves. */
export const structure = (tree: unknown, options?: TreeOptions): TreeStructure => flatten(tree, options)[1];

/** Applies `f` to each leaf of `tree`, and the matching leaves of `others`. Returns a tree of the results. */
export function map<T, R>(f: (leaf: Leaf<T>, ...others: Leaf<T>[]) => R, tree: T, ...others: unknown[]): Mapped<T, R> {
  checkFunction("tree.map", f);
  const [own, nesting] = flatten(tree);
  const columns = others.map((other, i) => trees.leavesLike(nesting, other, `Tree ${i + 2} of tree.map`) as Leaf<T>[]);
  const results = own.map((leaf, i) => f(leaf, ...columns.map((column) => column[i])));
  return trees.unflatten(nesting, results) as Mapped<T, R>;
}

/**
 * Registers a class, so that its instances and those of its subclasses are trees of their own fields, like plain
 * objects. Fields in `metaFields` are not part of the tree: they are passed on unchanged, and `jit` recompiles when one
 * changes.
 */
export function registerDataclass<Class extends abstract new (...args: never[]) => object>(
  type: Class,
  options?: { readonly metaFields?: readonly string[] },
): Class {
  const caller = "tree.registerDataclass";
  const { metaFields = [] } = checkOptions(caller, options, ["metaFields"]);
  const prototype = typeof type === "function" ? type.prototype : undefined;
  if (!prototype || [Object, Array, Tensor].some((builtIn) => builtIn.prototype === prototype)) {
    fail("invalid-argument", `${caller} needs a class of your own, but got ${describe(type)}.`);
  }
  const names = checkList(caller, "metaFields", metaFields);
  const stray = names.findIndex((name) => typeof name !== "string");
  if (stray >= 0)
    fail("invalid-option", `The metaFields of ${caller} must be names, but one is ${describe(names[stray])}.`);
  registerClass(prototype, names as string[]);
  return type;
}
