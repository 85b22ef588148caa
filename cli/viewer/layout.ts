import { instance } from "@viz-js/viz";
import type { Box, Drawing, DrawnNode } from "./data.ts";
import type { Diagram, DiagramNode } from "./diagram.ts";
import { dotStatements } from "./dot.ts";

// Graphviz's time grows with the cube of the size where edges are long, as they are from a forward pass to its
// backward one: 300 such nodes take 40 times as long as 100. So a long graph is laid out in parts, one under another.
const WHOLE = 120;
const PART = { least: 40, most: 80, gap: 40 };

// The page sets labels in a monospaced font, so Graphviz is given only their sizes, and none of the user's text.
const CHARACTER = { title: 7.3, detail: 6.1 };
const LONGEST_LABEL = 34;
const POINTS_PER_INCH = 72;

const SETTINGS = `graph [ranksep=0.3, nodesep=0.22, nslimit=2, nslimit1=2, mclimit=0.5, fontname=Courier, fontsize=11];
node [shape=box, fixedsize=true, label=""]; edge [arrowsize=0.5];`;

/** What Graphviz's `json0` format says. Its y axis points up. */
interface Placed {
  readonly bb: string;
  readonly objects: readonly { name: string; bb?: string; pos?: string; _gvid: number }[];
  readonly edges?: readonly { tail: number; head: number; pos?: string }[];
}

function shortened(text: string): string {
  const characters = [...text.replace(/\s/g, " ")];
  return characters.length > LONGEST_LABEL
    ? `${characters.slice(0, LONGEST_LABEL - 1).join("")}…`
    : characters.join("");
}

function sizeOf({ title, detail }: DiagramNode): [width: number, height: number] {
  const text = Math.max(shortened(title).length * CHARACTER.title, shortened(detail).length * CHARACTER.detail);
  return [Math.ceil(text / 8) * 8 + 16, detail ? 36 : 22];
}

/** How many clusters a cut between `a` and `b` would go through. */
const sharedDepth = (a: DiagramNode, b: DiagramNode): number =>
  a.within.filter((cluster, i) => cluster === b.within[i]).length;

/** `diagram` in runs of a bounded size, cut between clusters where that can be done. */
function split(diagram: Diagram): Diagram[] {
  const parts: Diagram[] = [];
  const cost = (at: number): number =>
    sharedDepth(diagram[at - 1], diagram[at]) + (diagram[at - 1].inputs.length === 0 ? 10 : 0);
  let start = 0;
  while (diagram.length - start > WHOLE) {
    let end = start + PART.most;
    for (let at = end - 1; at >= start + PART.least; at--) if (cost(at) < cost(end)) end = at;
    parts.push(diagram.slice(start, end));
    start = end;
  }
  return [...parts, diagram.slice(start)];
}

/** `part`, with a link standing in for each input from outside it. */
function closed(part: Diagram): Diagram {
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

const numbersIn = (text: string): number[] => text.split(",").map(Number);

/** Gives a function that lays diagrams out. It remembers each part, since layers repeat and most passes change little. */
export async function createLayout(): Promise<(diagram: Diagram) => Drawing> {
  const graphviz = await instance();
  const known = new Map<string, Placed>();

  const place = (part: Diagram) => {
    const { lines, clusters } = dotStatements(part, {
      node: (node) => {
        const [width, height] = sizeOf(node);
        return `width=${width / POINTS_PER_INCH}, height=${height / POINTS_PER_INCH}`;
      },
      cluster: ({ title }) => `label="${"x".repeat(shortened(title).length + 1)}", labeljust=l`,
    });
    const dot = `digraph {\n${SETTINGS}\n${lines.join("\n")}\n}`;
    if (!known.has(dot)) {
      // Some nestings of clusters defeat Graphviz's ranking, and the nodes can be drawn without them.
      const { output } = graphviz.render(dot, { format: "json0" });
      const plain = { format: "json0", graphAttributes: { clusterrank: "none" } };
      known.set(dot, JSON.parse(output ?? graphviz.renderString(dot, plain)));
    }
    const placed = known.get(dot) as Placed;
    const [, , width, height] = numbersIn(placed.bb);
    return { part, clusters, placed, width, height };
  };

  return (diagram) => {
    const parts = split(diagram).map(closed).map(place);
    const width = Math.max(...parts.map((part) => part.width));
    const nodes: DrawnNode[] = [];
    const edges: Drawing["edges"][number][] = [];
    const clusters: Drawing["clusters"][number][] = [];
    let bottom = -PART.gap;
    for (const { part, placed, ...own } of parts) {
      bottom += own.height + PART.gap;
      const point = (x: number, y: number): [number, number] => [
        Math.round(x + (width - own.width) / 2),
        Math.round(bottom - y),
      ];
      const first = nodes.length;
      const numbers = new Map<number, number>();
      for (const { name, bb, pos, _gvid } of placed.objects) {
        const number = Number(name.replace(/\D/g, ""));
        if (bb) {
          const [left, low, right, high] = numbersIn(bb);
          const { title, region } = own.clusters[number];
          clusters.push({ title: shortened(title), region, box: [...point(left, high), right - left, high - low] });
        } else if (pos) {
          const { role, title, detail, row } = part[number];
          const [x, y] = numbersIn(pos);
          const [w, h] = sizeOf(part[number]);
          const box: Box = [...point(x - w / 2, y + h / 2), w, h];
          nodes[first + number] = { role, title: shortened(title), detail: shortened(detail), row, box };
          numbers.set(_gvid, number);
        }
      }
      for (const { tail, head, pos } of placed.edges ?? []) {
        if (!pos) continue;
        // A spline is the tip of its arrow, and then its control points.
        const [tip, start, ...controls] = pos.split(" ").map((text) => {
          const [x, y] = numbersIn(text.replace("e,", ""));
          return point(x, y).join();
        });
        const [from, to] = [numbers.get(tail), numbers.get(head)] as number[];
        const path = `M${start}C${controls.join(" ")}L${tip}`;
        edges.push({ from: first + from, to: first + to, path, enters: part[to].enters || undefined });
      }
    }
    return { nodes, edges, clusters, width, height: bottom };
  };
}
