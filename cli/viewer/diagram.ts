import type { Graph, Operation, Value } from "../../compiler/ir/graph.ts";
import { labelOf } from "../../compiler/ir/names.ts";
import { hasEffect } from "../../compiler/ir/operations.ts";
import { formatAttributes } from "../../compiler/ir/text/printer.ts";
import { formatType } from "../../compiler/ir/types.ts";
import { buffersRead, buffersWritten, type Kernel, membersOf, type Program } from "../../compiler/kernels/kernel.ts";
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

/** A node in the tree of named scopes. */
interface ScopeNode {
  readonly within: readonly Cluster[];
  readonly children: Map<string, ScopeNode>;
}

/** The scope at `path` below `root`. Scopes that are not yet in the tree are added. */
function scopeAt(root: ScopeNode, path: readonly string[]): ScopeNode {
  let scope = root;
  for (const title of path) {
    const child = scope.children.get(title) ?? {
      within: [...scope.within, { title, region: false }],
      children: new Map(),
    };
    scope.children.set(title, child);
    scope = child;
  }
  return scope;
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

/** Where a function's body, or a region, stands in the IR text and in the diagram. */
interface BodyContext {
  /** The row of its first op. */
  readonly firstRow: number;
  readonly within: readonly Cluster[];
  /** The path of the named scope around it. */
  readonly scope: readonly string[];
  /** The op that has it as a region. */
  readonly owner?: DiagramNode;
}

function parameterNode(body: Graph, value: Value, { firstRow, within, owner }: BodyContext): DiagramNode {
  return {
    role: "parameter",
    title: value.name ?? `arg ${body.parameters.indexOf(value)}`,
    detail: formatType(value.type),
    row: owner ? firstRow - 1 : 1,
    within,
    inputs: owner ? [owner] : [],
    enters: owner !== undefined,
  };
}

function addRegions(nodes: DiagramNode[], op: Operation, owner: DiagramNode, scope: readonly string[]): void {
  let headingRow = owner.row + 1;
  for (const [i, region] of op.regions.entries()) {
    const title = op.regions.length > 1 ? `${op.kind}, region ${i}` : op.kind;
    const within = [...owner.within, { title, region: true }];
    addBody(nodes, region, { firstRow: headingRow + 1, within, scope, owner });
    headingRow += bodyHeight(region) + 1;
  }
}

function addBody(nodes: DiagramNode[], body: Graph, context: BodyContext): void {
  const root: ScopeNode = { within: context.within, children: new Map() };
  const producers = new Map<Value, DiagramNode>();
  // A parameter is added just before its first use, so that a weight stays beside its layer.
  const nodeOf = (value: Value): DiagramNode => {
    const known = producers.get(value);
    if (known) return known;
    const parameter = parameterNode(body, value, context);
    producers.set(value, parameter);
    nodes.push(parameter);
    return parameter;
  };

  let row = context.firstRow;
  for (const op of body.operations) {
    const path = op.scope?.split("/") ?? context.scope;
    const firstOwn = path.findIndex((name, i) => name !== context.scope[i]);
    const { within } = scopeAt(root, firstOwn < 0 ? [] : path.slice(firstOwn));
    const node = { ...describe(op), role: roleOf(op), row, within, inputs: op.inputs.map(nodeOf) };
    nodes.push(node);
    for (const result of op.results) producers.set(result, node);
    if (node.role === "control") addRegions(nodes, op, node, path);
    row += heightOf(op);
  }
  for (const parameter of body.parameters) nodeOf(parameter);
  const inputs = body.results.map(nodeOf);
  nodes.push({ role: "return", title: "return", detail: "", row, within: context.within, inputs });
}

/** The ops of `graph`, the first of which is at `firstRow` of the IR text. A composite is one node. */
export function diagramOf(graph: Graph, firstRow = 0): Diagram {
  const nodes: DiagramNode[] = [];
  addBody(nodes, graph, { firstRow, within: [], scope: [] });
  return nodes;
}

function roleOfKernel(kernel: Kernel): Role {
  if (membersOf(kernel).some(({ kind }) => kind === "product")) return "product";
  return kernel.kind === "routine" ? "control" : "op";
}

/** The kernels of `program`, each with an arrow from those that wrote what it reads. */
export function diagramOfKernels({ kernels }: Program): Diagram {
  const writers = new Map<Buffer, DiagramNode>();
  return kernels.map((kernel, row) => {
    const node: DiagramNode = {
      role: roleOfKernel(kernel),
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
