import type { Role } from "./data.ts";
import type { Cluster, Diagram, DiagramNode } from "./diagram.ts";

/** How the parts of a diagram are written. Each method returns a list of DOT attributes. */
interface DotStyle {
  node(node: DiagramNode): string;
  cluster(cluster: Cluster, number: number): string;
}

/** The statements for the nodes of `diagram`, called `n0` and so on, within their clusters, and then for its edges. */
export function dotStatements(diagram: Diagram, style: DotStyle): { lines: string[]; clusters: Cluster[] } {
  const numbers = new Map(diagram.map((node, i) => [node, i]));
  const lines: string[] = [];
  const clusters: Cluster[] = [];
  const addLevel = (members: Diagram, depth: number): void => {
    const indent = "  ".repeat(depth + 1);
    const nested = new Map<Cluster, DiagramNode[]>();
    for (const node of members) {
      const cluster = node.within[depth];
      if (!cluster) lines.push(`${indent}n${numbers.get(node)} [${style.node(node)}];`);
      else if (!nested.get(cluster)?.push(node)) nested.set(cluster, [node]);
    }
    for (const [cluster, inside] of nested) {
      const number = clusters.push(cluster) - 1;
      lines.push(`${indent}subgraph cluster_${number} {`, `${indent}  graph [${style.cluster(cluster, number)}];`);
      addLevel(inside, depth + 1);
      lines.push(`${indent}}`);
    }
  };
  addLevel(diagram, 0);
  for (const [i, { inputs, enters }] of diagram.entries()) {
    for (const input of new Set(inputs))
      lines.push(`  n${numbers.get(input)} -> n${i}${enters ? " [style=dashed]" : ""};`);
  }
  return { lines, clusters };
}

// Graphviz reads at most 16 kB in one string.
const LONGEST_TEXT = 1000;

/** A DOT string that shows `text` as it is. Graphviz reads both backslash escapes and HTML entities in a label. */
function dotString(text: string): string {
  const characters = [...text];
  const shown = characters.length > LONGEST_TEXT ? `${characters.slice(0, LONGEST_TEXT).join("")}…` : text;
  const escaped = shown
    .replace(/["\\]/g, "\\$&")
    .replaceAll("&", "&amp;")
    .replace(/\r\n?|\n/g, "\\n")
    .replace(/\p{Cc}/gu, " ");
  return `"${escaped}"`;
}

const FILLS: Record<Role, string> = {
  parameter: "#dff3e4",
  constant: "#f4f4f5",
  op: "#ffffff",
  product: "#dce9fd",
  composite: "#ece3fc",
  control: "#fdeed3",
  effect: "#fde2e2",
  return: "#dff3e4",
  link: "#f4f4f5",
};

// Beyond this many nodes, Graphviz is asked for a quicker, rougher layout.
const LARGE = 200;

/** `diagram` in the language of Graphviz. */
export function dotText(name: string, diagram: Diagram): string {
  const { lines } = dotStatements(diagram, {
    node: ({ role, title, detail, note }) => {
      const label = [title, note, detail].filter(Boolean).join("\n");
      return `label=${dotString(label)}, fillcolor="${FILLS[role]}"`;
    },
    cluster: ({ title, region }) => `label=${dotString(title)}, style="rounded${region ? ",dashed" : ""}"`,
  });
  const effort = diagram.length > LARGE ? ", nslimit=1, nslimit1=1, mclimit=0.2, splines=line" : "";
  return [
    `digraph ${dotString(name)} {`,
    `  graph [fontname="Helvetica", fontsize=11, labeljust=l, color="#9aa1ad", ranksep=0.3${effort}];`,
    '  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", color="#9aa1ad", height=0.3];',
    '  edge [color="#6b7280", arrowsize=0.6];',
    ...lines,
    "}\n",
  ].join("\n");
}
