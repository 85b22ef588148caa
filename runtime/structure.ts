import type { Structure } from "./manifest.ts";

/** Nests `leaves` as `structure` says. */
export function unflatten(structure: Structure, leaves: readonly unknown[]): unknown {
  if (typeof structure === "number") return leaves[structure];
  if (structure === null) return null;
  if (Array.isArray(structure)) return structure.map((child) => unflatten(child, leaves));
  return Object.fromEntries(Object.entries(structure).map(([key, child]) => [key, unflatten(child, leaves)]));
}
