import { fail } from "../../compiler/ir/location.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { checkInteger, describe, describeKeys } from "../core/arguments.ts";
import { childrenOf } from "../core/tree-classes.ts";
import { flatten } from "../core/trees.ts";

/**
 * An axis, `null` for none, or a tree of them. The tree may be a prefix: an entry then applies to every leaf below it.
 */
export type Axes = number | null | readonly Axes[] | { readonly [key: string]: Axes };

/** Throws unless every leaf of the option `axes` is a whole number. */
export function checkAxesTree(option: string, axes: unknown): void {
  const leaves: unknown[] = [];
  flatten(axes, leaves);
  for (const axis of leaves) checkInteger("vmap", `option ${option}`, axis);
}

function describeNode(node: unknown): string {
  const children = childrenOf(node);
  if (children) return describeKeys(children);
  return typeof node === "number" ? "a leaf" : describe(node);
}

/**
 * Returns the entry of `axes` for each leaf of `structure`. In errors, `path` names `axes` and `what` names
 * `structure`.
 */
export function axisOfLeaves(
  axes: Axes,
  structure: Structure,
  path: string,
  what: string,
  found: (number | null)[] = [],
): (number | null)[] {
  const isEntry = axes === null || axes === undefined || typeof axes === "number";
  if (!isEntry && describeNode(axes) !== describeNode(structure)) {
    fail(
      "tree-mismatch",
      `${path} of vmap is ${describeNode(axes)}, but stands for ${describeNode(structure)} in ${what}. Nest them alike, or give one axis or null for all that is below.`,
    );
  }
  if (typeof structure === "number") found[structure] = (axes ?? null) as number | null;
  for (const [key, child] of Object.entries(structure ?? {})) {
    const step = Array.isArray(structure) ? `[${key}]` : `.${key}`;
    axisOfLeaves(isEntry ? axes : (axes as Record<string, Axes>)[key], child, path + step, what, found);
  }
  return found;
}
