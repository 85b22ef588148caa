import type { Signature, Structure } from "../../runtime/manifest.ts";
import type { Graph, Operation } from "./graph.ts";

/** Makes names unique by numbering repeats: `relu`, `relu_1`, `relu_2`. */
export class NameSupply {
  readonly #repeats = new Map<string, number>();

  take(wanted: string): string {
    let name = wanted;
    let repeat = this.#repeats.get(wanted) ?? 0;
    while (this.#repeats.has(name)) name = `${wanted}_${++repeat}`;
    this.#repeats.set(wanted, repeat).set(name, name === wanted ? repeat : 0);
    return name;
  }
}

/** The ops of `graph` and of its regions, in the order of the text. */
export function allOperations(graph: Graph): Operation[] {
  const all: Operation[] = [];
  const visit = ({ operations }: Graph): void => {
    for (const op of operations) {
      all.push(op);
      op.regions.forEach(visit);
    }
  };
  visit(graph);
  return all;
}

/** What to call an op: its kind, or the name of a composite. */
export const labelOf = (op: Operation): string => (op.kind === "composite" ? (op.attributes.name as string) : op.kind);

/** The scope and label of `op`, which `NameSupply` makes into its name. */
export const pathOf = (op: Operation): string => (op.scope ? `${op.scope}/${labelOf(op)}` : labelOf(op));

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

function namesOfLeaves(paths: [number, string][]): string[] {
  const supply = new NameSupply();
  return paths.sort(([a], [b]) => a - b).map(([, path]) => supply.take(path));
}

export const inputNames = ({ parameters }: Signature): string[] =>
  namesOfLeaves(parameters.flatMap(({ name, structure }) => leafPaths(structure, name)));

/** A lone result is `output`, the entries of an array `output.0` and so on; an object's go by their keys. */
export const outputNames = ({ result }: Signature): string[] =>
  namesOfLeaves(leafPaths(result, typeof result === "number" || Array.isArray(result) ? "output" : ""));
