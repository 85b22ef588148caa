import type { Box, Drawing, DrawnCluster, DrawnNode } from "../data.ts";
import { Camera } from "./camera.ts";
import { button, svg } from "./dom.ts";
import { Pane } from "./pane.ts";

const NOTHING: Drawing = { nodes: [], edges: [], clusters: [], width: 1, height: 1 };

/** The drawing is divided into bands of this height. Only those in view are in the DOM, which keeps a long graph quick. */
const BAND = 1500;

const shape = (element: SVGElement, first: Box, last = first) => ({
  element,
  top: Math.min(first[1], last[1]),
  bottom: Math.max(first[1] + first[3], last[1] + last[3]),
});

const rectangle = ([x, y, width, height]: Box, rx: number): SVGElement => svg("rect", { x, y, width, height, rx });

function drawNode({ role, title, detail, box }: DrawnNode, index: number): SVGElement {
  const x = box[0] + box[2] / 2;
  const y = box[1] + 15;
  return svg("g", { class: `node ${role}`, "data-node": index }, [
    rectangle(box, detail ? 6 : 11),
    svg("text", { x, y }, [title]),
    ...(detail ? [svg("text", { x, y: y + 14, class: "detail" }, [detail])] : []),
  ]);
}

const drawCluster = ({ title, region, box }: DrawnCluster): SVGElement =>
  svg("g", { class: region ? "cluster region" : "cluster" }, [
    rectangle(box, 9),
    svg("text", { x: box[0] + 9, y: box[1] + 15 }, [title]),
  ]);

const arrowhead = (): SVGElement =>
  svg(
    "marker",
    { id: "arrow", markerUnits: "userSpaceOnUse", markerWidth: 7, markerHeight: 6, refX: 6, refY: 3, orient: "auto" },
    [svg("path", { d: "M0,0L7,3L0,6z" })],
  );

/** The pane that draws the graph. Its nodes are known to the other panes by their rows in the IR. */
export class GraphPane extends Pane {
  readonly #scene = svg("g");
  readonly camera = new Camera(this.body, this.#scene, (top, bottom) => this.#attach(top, bottom));
  readonly #choose: (row: number) => void;
  #drawing = NOTHING;
  #shapes: ReturnType<typeof shape>[] = [];
  #bands = "";
  #nodes: SVGElement[] = [];
  #edges: SVGElement[] = [];
  /** The node that was chosen, or else the first that is marked. */
  #focus = -1;
  /** The node last clicked. Parameters share a row, so the row alone does not tell them apart. */
  #clicked = -1;

  /** `describe` returns the tooltip of the node at a row. */
  constructor(choose: (row: number) => void, describe: (row: number) => string) {
    super("graph", "Graph");
    this.#choose = choose;
    this.body.append(svg("svg", {}, [arrowhead(), this.#scene]));
    this.header.append(
      button("−", "Zoom out (-)", () => this.camera.zoom(0.8)),
      button("+", "Zoom in (+)", () => this.camera.zoom(1.25)),
      button("Fit", "Show the whole graph (f)", () => this.camera.fit()),
    );
    this.#scene.addEventListener("click", ({ target }) => {
      const node = (target as Element).closest<SVGElement>(".node")?.dataset.node;
      if (node) this.#go(Number(node));
    });
    this.#scene.addEventListener("pointerover", ({ target }) => {
      const node = (target as Element).closest<SVGElement>(".node")?.dataset.node;
      this.body.title = node ? describe(this.#drawing.nodes[Number(node)].row) : "";
    });
  }

  show(drawing: Drawing | undefined): void {
    this.#drawing = drawing ?? NOTHING;
    this.#clicked = -1;
    const { nodes, edges, clusters, width, height } = this.#drawing;
    this.summary.textContent = drawing ? "" : "too large to draw at every pass";
    this.#nodes = nodes.map(drawNode);
    this.#edges = edges.map(({ path, enters }) => svg("path", { d: path, class: enters ? "edge enters" : "edge" }));
    this.#shapes = [
      ...clusters.map((cluster) => shape(drawCluster(cluster), cluster.box)),
      ...edges.map(({ from, to }, i) => shape(this.#edges[i], nodes[from].box, nodes[to].box)),
      ...nodes.map(({ box }, i) => shape(this.#nodes[i], box)),
    ];
    this.#bands = "";
    this.#scene.replaceChildren();
    const top = nodes.reduce((best, node) => (node.box[1] < best.box[1] ? node : best), nodes[0]);
    if (top) this.camera.open([0, 0, width, height], top.box);
  }

  mark(rows: readonly number[], cursor: number): void {
    const { nodes, edges } = this.#drawing;
    const marked = new Set(rows);
    const find = (predicate: (node: DrawnNode) => boolean) =>
      nodes.findIndex((node) => node.role !== "link" && predicate(node));
    const clicked = nodes[this.#clicked];
    const chosen =
      clicked?.row === cursor && clicked.role !== "link" ? this.#clicked : find(({ row }) => row === cursor);
    this.#focus = chosen >= 0 ? chosen : find(({ row }) => marked.has(row));
    for (const [i, element] of this.#nodes.entries()) {
      element.classList.toggle("marked", marked.has(nodes[i].row));
      element.classList.toggle("chosen", i === chosen);
    }
    const isLit = (i: number): boolean => (chosen >= 0 ? i === chosen : marked.has(nodes[i].row));
    for (const [i, { from, to }] of edges.entries())
      this.#edges[i].classList.toggle("marked", isLit(from) || isLit(to));
  }

  showMatches(rows: readonly number[]): void {
    const found = new Set(rows);
    for (const [i, element] of this.#nodes.entries())
      element.classList.toggle("match", found.has(this.#drawing.nodes[i].row));
  }

  override reveal(): void {
    if (this.#focus >= 0) this.camera.reveal(this.#drawing.nodes[this.#focus].box);
  }

  /** Follows an arrow down to a user of the node, or up to an operand. */
  override step(direction: 1 | -1): void {
    const { nodes, edges } = this.#drawing;
    if (this.#focus < 0) return nodes.length > 0 ? this.#go(0) : undefined;
    const isHere = (i: number): boolean =>
      i === this.#focus || (nodes[i].role === "link" && nodes[i].row === nodes[this.#focus].row);
    const next =
      direction > 0
        ? edges.filter(({ from }) => isHere(from)).map(({ to }) => to)
        : edges.filter(({ to }) => isHere(to)).map(({ from }) => from);
    if (next.length > 0) this.#go(next.find((i) => nodes[i].role !== "constant") ?? next[0]);
  }

  #attach(top: number, bottom: number): void {
    const start = Math.max(Math.floor(top / BAND) * BAND, 0);
    const end = Math.min(Math.ceil(bottom / BAND) * BAND, this.#drawing.height);
    if (this.#bands === `${start} ${end}`) return;
    this.#bands = `${start} ${end}`;
    const inView = this.#shapes.flatMap((own) => (own.bottom >= start && own.top <= end ? own.element : []));
    this.#scene.replaceChildren(svg("g", {}, inView));
  }

  #go(node: number): void {
    this.#clicked = node;
    this.#choose(this.#drawing.nodes[node].row);
  }
}
