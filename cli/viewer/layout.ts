// Lays out a diagram with Graphviz. The page draws the boxes and paths that result.

import { instance, type Viz } from "@viz-js/viz";
import type { Box, Drawing, DrawnCluster, DrawnEdge, DrawnNode } from "./data.ts";
import type { Cluster, Diagram, DiagramNode } from "./diagram.ts";
import { dotStatements } from "./dot.ts";
import { splitIntoParts } from "./parts.ts";

const GAP_BETWEEN_PARTS = 40;

// The page sets labels in a monospaced font, so Graphviz is given only their sizes, and none of the user's text.
const CHARACTER_WIDTH = { title: 7.3, detail: 6.1 };
const LONGEST_LABEL = 34;
const POINTS_PER_INCH = 72;

const SETTINGS = `graph [ranksep=0.3, nodesep=0.22, nslimit=2, nslimit1=2, mclimit=0.5, fontname=Courier, fontsize=11];
node [shape=box, fixedsize=true, label=""]; edge [arrowsize=0.5];`;

/** Graphviz's `json0` format. Its y axis points up. */
interface GraphvizJson {
  readonly bb: string;
  readonly objects: readonly { name: string; bb?: string; pos?: string; _gvid: number }[];
  readonly edges?: readonly { tail: number; head: number; pos?: string }[];
}

type Point = readonly [x: number, y: number];

/** The layout of one part, measured from its top left corner. Nodes and clusters have their numbers in the DOT text. */
interface Geometry {
  readonly width: number;
  readonly height: number;
  readonly centres: readonly Point[];
  readonly clusters: readonly { readonly number: number; readonly box: Box }[];
  /** The points of an edge are the tip of its arrow, and then the control points of its spline. */
  readonly edges: readonly { readonly from: number; readonly to: number; readonly points: readonly Point[] }[];
}

interface PlacedPart {
  readonly nodes: Diagram;
  readonly clusters: readonly Cluster[];
  readonly geometry: Geometry;
}

function shortened(text: string): string {
  const line = text.replace(/\s/g, " ");
  if (line.length <= LONGEST_LABEL) return line;
  const characters = [...line];
  return characters.length > LONGEST_LABEL ? `${characters.slice(0, LONGEST_LABEL - 1).join("")}…` : line;
}

function sizeOf({ title, detail }: DiagramNode): [width: number, height: number] {
  const titleWidth = shortened(title).length * CHARACTER_WIDTH.title;
  const detailWidth = shortened(detail).length * CHARACTER_WIDTH.detail;
  return [Math.ceil(Math.max(titleWidth, detailWidth) / 8) * 8 + 16, detail ? 36 : 22];
}

const numbersIn = (text: string): number[] => text.split(",").map(Number);

function geometryOf(json: GraphvizJson): Geometry {
  const [, , width, height] = numbersIn(json.bb);
  const pointIn = (text: string): Point => {
    const [x, y] = numbersIn(text.replace("e,", ""));
    return [x, height - y];
  };
  const centres: Point[] = [];
  const clusters: Geometry["clusters"][number][] = [];
  const numberOfId: number[] = [];
  for (const { name, bb, pos, _gvid } of json.objects) {
    const number = Number(name.replace(/\D/g, ""));
    numberOfId[_gvid] = number;
    if (bb) {
      const [left, bottom, right, top] = numbersIn(bb);
      clusters.push({ number, box: [left, height - top, right - left, top - bottom] });
    } else if (pos) centres[number] = pointIn(pos);
  }
  const edges = (json.edges ?? []).flatMap(({ tail, head, pos }) =>
    pos ? { from: numberOfId[tail], to: numberOfId[head], points: pos.split(" ").map(pointIn) } : [],
  );
  return { width, height, centres, clusters, edges };
}

function runGraphviz(graphviz: Viz, dot: string): Geometry {
  const { output } = graphviz.render(dot, { format: "json0" });
  // Some nestings of clusters defeat Graphviz's ranking, and the nodes can be drawn without them.
  const withoutClusters = { format: "json0", graphAttributes: { clusterrank: "none" } };
  return geometryOf(JSON.parse(output ?? graphviz.renderString(dot, withoutClusters)));
}

function placePart(nodes: Diagram, graphviz: Viz, cache: Map<string, Geometry>): PlacedPart {
  const { lines, clusters } = dotStatements(nodes, {
    node: (node) => {
      const [width, height] = sizeOf(node);
      return `width=${width / POINTS_PER_INCH}, height=${height / POINTS_PER_INCH}`;
    },
    cluster: ({ title }) => `label="${"x".repeat(shortened(title).length + 1)}", labeljust=l`,
  });
  const dot = `digraph {\n${SETTINGS}\n${lines.join("\n")}\n}`;
  const geometry = cache.get(dot) ?? runGraphviz(graphviz, dot);
  cache.set(dot, geometry);
  return { nodes, clusters, geometry };
}

/** Draws `parts` one under another, centred. */
function stack(parts: readonly PlacedPart[]): Drawing {
  const width = Math.max(...parts.map(({ geometry }) => geometry.width));
  const nodes: DrawnNode[] = [];
  const edges: DrawnEdge[] = [];
  const clusters: DrawnCluster[] = [];
  let top = 0;
  for (const { geometry, ...part } of parts) {
    const left = (width - geometry.width) / 2;
    const moved = (x: number, y: number): Point => [Math.round(left + x), Math.round(top + y)];
    const firstNode = nodes.length;
    for (const [i, node] of part.nodes.entries()) {
      const [x, y] = geometry.centres[i];
      const [w, h] = sizeOf(node);
      const box: Box = [...moved(x - w / 2, y - h / 2), w, h];
      nodes.push({ role: node.role, title: shortened(node.title), detail: shortened(node.detail), row: node.row, box });
    }
    for (const { number, box } of geometry.clusters) {
      const { title, region } = part.clusters[number];
      clusters.push({ title: shortened(title), region, box: [...moved(box[0], box[1]), box[2], box[3]] });
    }
    for (const { from, to, points } of geometry.edges) {
      const [tip, start, ...controls] = points.map(([x, y]) => moved(x, y).join());
      const path = `M${start}C${controls.join(" ")}L${tip}`;
      edges.push({ from: firstNode + from, to: firstNode + to, path, enters: part.nodes[to].enters || undefined });
    }
    top += geometry.height + GAP_BETWEEN_PARTS;
  }
  return { nodes, edges, clusters, width, height: top - GAP_BETWEEN_PARTS };
}

/** Returns a function that lays out diagrams. It caches each part, since layers repeat and most passes change little. */
export async function createLayout(): Promise<(diagram: Diagram) => Drawing> {
  const graphviz = await instance();
  const cache = new Map<string, Geometry>();
  return (diagram) => stack(splitIntoParts(diagram).map((part) => placePart(part, graphviz, cache)));
}
