// Graphviz's time grows with the cube of the size where edges are long, as they are from a forward pass to its backward
// pass: 300 such nodes take 40 times as long as 100. So a long diagram is cut into parts that are laid out separately.

import type { Diagram, DiagramNode } from "./diagram.ts";

/** A diagram of at most this many nodes is not cut. */
const MAX_UNCUT = 120;
const PART_SIZE = { min: 40, max: 80 };
/** How many nodes on each side of a cut go into its hash. */
const HASH_REACH = 4;

/** A number from 0 to 1 that depends only on the ops around the index `at`. */
function hashAround(diagram: Diagram, at: number): number {
  let hash = 0;
  for (const { role, title } of diagram.slice(at - HASH_REACH, at + HASH_REACH)) {
    // The values of constants and the names of parameters differ between layers that are otherwise alike.
    const name = role === "constant" || role === "parameter" ? role : title;
    for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
  }
  return (hash >>> 0) / 2 ** 32;
}

/**
 * How bad a cut before the index `at` is. It should not go through clusters, nor separate a constant or a parameter from
 * its user. The hash breaks ties, so that a layer is cut at the same op wherever it occurs, and its layout can be reused.
 */
function costOfCut(diagram: Diagram, at: number): number {
  const before = diagram[at - 1];
  const after = diagram[at];
  const clustersCut = before.within.filter((cluster, i) => cluster === after.within[i]).length;
  return clustersCut + (before.inputs.length === 0 ? 10 : 0) + hashAround(diagram, at);
}

function cheapestCut(diagram: Diagram, first: number, last: number): number {
  const costs = Array.from({ length: last - first + 1 }, (_, i) => costOfCut(diagram, first + i));
  return first + costs.lastIndexOf(Math.min(...costs));
}

/** `part`, with a `link` node standing in for each input from outside it. */
function withLinks(part: Diagram): Diagram {
  const local = new Map<DiagramNode, DiagramNode>();
  for (const node of part) {
    for (const input of node.inputs) {
      if (local.has(input)) continue;
      const title = input.role === "constant" && !input.detail ? input.title : `↑ ${input.title}`;
      local.set(input, { role: "link", title, detail: "", row: input.row, within: node.within, inputs: [] });
    }
    local.set(node, { ...node, inputs: node.inputs.map((input) => local.get(input) as DiagramNode) });
  }
  return [...local.values()];
}

/** Cuts `diagram` into parts of a bounded size, with no edges between them. */
export function splitIntoParts(diagram: Diagram): Diagram[] {
  const parts: Diagram[] = [];
  let start = 0;
  while (diagram.length - start > MAX_UNCUT) {
    const end = cheapestCut(diagram, start + PART_SIZE.min, start + PART_SIZE.max);
    parts.push(diagram.slice(start, end));
    start = end;
  }
  return [...parts, diagram.slice(start)].map(withLinks);
}
