import type { Signature, Structure } from "../../runtime/manifest.ts";
import type { Graph } from "./graph.ts";
import { NameSupply } from "./names.ts";

// A graph's parameters and results are flat lists. Its `Signature` says how they nest in the caller's arrays and
// objects.

/** The signature of a graph that has none of its own: one argument for each parameter. */
export function flatSignature(graph: Graph): Signature {
  const names = new NameSupply();
  return {
    parameters: graph.parameters.map(({ name }, i) => ({ name: names.take(name ?? `arg${i}`), structure: i })),
    result: graph.results.length === 1 ? 0 : graph.results.map((_, i) => i),
  };
}

export const signatureOf = (graph: Graph): Signature => graph.signature ?? flatSignature(graph);

/** Each leaf of `structure` with its dotted path, such as `params.layers.0`. */
export function leafPaths(structure: Structure, root: string): [leaf: number, path: string][] {
  if (structure === null) return [];
  if (typeof structure === "number") return [[structure, root]];
  return Object.entries(structure).flatMap(([key, child]) => leafPaths(child, root ? `${root}.${key}` : key));
}

export const inLeafOrder = (paths: [number, string][]): string[] =>
  paths.sort(([a], [b]) => a - b).map(([, path]) => path);

function namesOfLeaves(paths: [number, string][]): string[] {
  const supply = new NameSupply();
  return inLeafOrder(paths).map((path) => supply.take(path));
}

export const inputNames = ({ parameters }: Signature): string[] =>
  namesOfLeaves(parameters.flatMap(({ name, structure }) => leafPaths(structure, name)));

/**
 * A single result is named `output`, the entries of an array `output.0` and so on, and the fields of an object by their
 * keys.
 */
export const outputNames = ({ result }: Signature): string[] =>
  namesOfLeaves(leafPaths(result, typeof result === "number" || Array.isArray(result) ? "output" : ""));
