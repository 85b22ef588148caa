import { checkLimit, LIMITS } from "../../compiler/ir/limits.ts";

/** The node count of a graph or function after inlining, and how deep its calls and subgraphs nest. */
interface Extent {
  nodes: number;
  depth: number;
}

/**
 * Rejects a model that inlining would make too large or too deep. Each body (a list of nodes) is measured once, so the
 * time is linear in the file's size. `inside` returns the bodies that a node holds or calls. The caller reports cycles.
 */
export function checkInlining<N>(source: string, main: readonly N[], inside: (node: N) => (readonly N[])[]): void {
  const extents = new Map<readonly N[], Extent>();
  const checkDepth = (depth: number): void =>
    checkLimit(depth, LIMITS.nesting, () => `${source} nests its functions and subgraphs ${depth} deep or more`);
  const measure = (body: readonly N[], level: number): Extent => {
    checkDepth(level);
    const known = extents.get(body);
    if (known) return known;
    extents.set(body, { nodes: 0, depth: 0 });
    const extent = { nodes: body.length, depth: 0 };
    for (const inner of body.flatMap(inside)) {
      const { nodes, depth } = measure(inner, level + 1);
      extent.nodes += nodes;
      extent.depth = Math.max(extent.depth, depth + 1);
    }
    extents.set(body, extent);
    return extent;
  };
  const { nodes, depth } = measure(main, 0);
  checkDepth(depth);
  checkLimit(nodes, LIMITS.operations, () => `${source} has ${nodes} nodes once its functions are inlined`);
}
