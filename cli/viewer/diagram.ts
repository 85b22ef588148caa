import type { Graph, Operation, Value } from "../../compiler/ir/graph.ts";
import { labelOf } from "../../compiler/ir/names.ts";
import { hasEffect } from "../../compiler/ir/operations.ts";
import { formatAttributes } from "../../compiler/ir/text/printer.ts";
import { formatType } from "../../compiler/ir/types.ts";
import { buffersRead, buffersWritten, membersOf, type Program } from "../../compiler/kernels/kernel.ts";
import { describeKernel } from "../../compiler/kernels/print.ts";
import type { Buffer } from "../../compiler/loops/expr.ts";
import type { TensorData } from "../../runtime/arrays.ts";
import { formatElement } from "../../runtime/format.ts";
import type { DrawnNode, Role } from "./data.ts";
import { bodyHeight, heightOf } from "./rows.ts";

/** A named scope, or a region of an op. */
export interface Cluster {
  readonly title: string;
  readonly region: boolean;
}

export interface DiagramNode extends Omit<DrawnNode, "box"> {
  /** The clusters around it, from the outermost. */
  readonly within: readonly Cluster[];
  readonly inputs: readonly DiagramNode[];
  /** Set on the parameter of a region, whose input is the op that runs the region. */
  readonly enters?: boolean;
  readonly note?: string;
}

/** A graph as boxes and arrows, in program order. */
export type Diagram = readonly DiagramNode[];

/** A place in the tree of scopes. */
interface Nest {
  readonly within: readonly Cluster[];
  readonly children: Map<string, Nest>;
}

function descend(start: Nest, path: readonly string[]): Nest {
  return path.reduce((nest, title) => {
    const child = nest.children.get(title) ?? {
      within: [...nest.within, { title, region: false }],
      children: new Map(),
    };
    nest.children.set(title, child);
    return child;
  }, start);
}

function roleOf(op: Operation): Role {
  if (op.traits.literal) return "constant";
  if (op.kind === "composite") return "composite";
  if (op.regions.length > 0) return "control";
  if (hasEffect(op)) return "effect";
  return op.traits.product ? "product" : "op";
}

function describe(op: Operation): Pick<DiagramNode, "title" | "detail" | "note"> {
  const detail = op.results.map(({ type }) => formatType(type)).join(", ");
  if (!op.traits.literal) return { title: labelOf(op), detail, note: formatAttributes(op.attributes) };
  const { data, dtype, shape } = op.attributes as unknown as TensorData;
  if (shape.length === 0) return { title: formatElement(data[0], dtype), detail: "" };
  return { title: "const", detail };
}

/** The ops of `graph`, whose text begins at the row `first`. A composite is one node. */
export function diagramOf(graph: Graph, first = 0): Diagram {
  const nodes: DiagramNode[] = [];
  const add = (node: DiagramNode): DiagramNode => nodes[nodes.push(node) - 1];

  const addBody = (body: Graph, start: number, within: readonly Cluster[], scope: string[], owner?: DiagramNode) => {
    const root: Nest = { within, children: new Map() };
    const makers = new Map<Value, DiagramNode>();
    // A parameter comes in just before its first use, so that a weight stays beside its layer.
    const makerOf = (value: Value): DiagramNode => {
      const maker =
        makers.get(value) ??
        add({
          role: "parameter",
          title: value.name ?? `arg ${body.parameters.indexOf(value)}`,
          detail: formatType(value.type),
          row: owner ? start - 1 : 1,
          within,
          inputs: owner ? [owner] : [],
          enters: owner !== undefined,
        });
      makers.set(value, maker);
      return maker;
    };

    let row = start;
    for (const op of body.operations) {
      const path = op.scope?.split("/") ?? scope;
      const differs = path.findIndex((name, i) => name !== scope[i]);
      const nest = descend(root, differs < 0 ? [] : path.slice(differs));
      const node = add({ ...describe(op), role: roleOf(op), row, within: nest.within, inputs: op.inputs.map(makerOf) });
      for (const result of op.results) makers.set(result, node);
      let heading = row + 1;
      for (const [i, region] of (node.role === "control" ? op.regions : []).entries()) {
        const title = op.regions.length > 1 ? `${op.kind}, region ${i}` : op.kind;
        addBody(region, heading + 1, [...nest.within, { title, region: true }], path, node);
        heading += bodyHeight(region) + 1;
      }
      row += heightOf(op);
    }
    for (const parameter of body.parameters) makerOf(parameter);
    add({ role: "return", title: "return", detail: "", row, within, inputs: body.results.map(makerOf) });
  };
  addBody(graph, first, [], []);
  return nodes;
}

/** The kernels of `program`, each with an arrow from those that wrote what it reads. */
export function diagramOfKernels({ kernels }: Program): Diagram {
  const writers = new Map<Buffer, DiagramNode>();
  return kernels.map((kernel, row) => {
    const node: DiagramNode = {
      role: membersOf(kernel).some(({ kind }) => kind === "product")
        ? "product"
        : kernel.kind === "routine"
          ? "control"
          : "op",
      title: `kernel ${row}`,
      detail: describeKernel(kernel),
      row,
      within: [],
      inputs: buffersRead(kernel).flatMap((buffer) => writers.get(buffer) ?? []),
    };
    for (const buffer of buffersWritten(kernel)) writers.set(buffer, node);
    return node;
  });
}
