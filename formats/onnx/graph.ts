import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { type NodeLabel, topologicalOrder } from "../imported/nodes.ts";
import type { FunctionProto, GraphProto, NodeProto, OperatorSetIdProto } from "../schemas/onnx/onnx_pb.ts";
import { attributesOf, decodeExternalTensors, type NodeAttributes, viewOf } from "./attributes.ts";
import type { ExternalFiles } from "./external.ts";
import type { OnnxNode } from "./ops/node.ts";
import { decodeSparse, decodeTensor } from "./tensors.ts";

// Turns the protobuf of a graph into a linked graph: resolves names to slots, expands each call of a local function,
// drops the nodes that no output needs, and sorts the rest topologically.

/** A named value of a graph, like an SSA value. A subgraph that captures a value shares the outer graph's slot. */
export interface Slot {
  readonly name: string;
  producer?: GraphNode;
  /** Set for an initializer. It decodes the tensor. */
  initializer?: () => Tensor;
  /** Whether the value is uint64 in the model. It is then stored as int64: see `uint64.ts`. */
  isUint64?: boolean;
}

/** A node whose inputs and outputs are resolved. Its `op` is its key in `OPS`. */
export interface GraphNode extends NodeLabel {
  /** What the op's code sees of the node: its attributes and opset. */
  readonly view: OnnxNode;
  readonly inputs: readonly (Slot | undefined)[];
  readonly outputs: readonly (Slot | undefined)[];
  readonly graphs: ReadonlyMap<string, ResolvedGraph>;
  /** If the node calls a local function, that function's body, specialized to this call's inputs and attributes. */
  readonly callee?: ResolvedGraph;
  /** Its inputs, and the values that its subgraphs capture. */
  readonly reads: readonly Slot[];
}

/** A resolved graph, subgraph or function. */
export interface ResolvedGraph {
  readonly inputs: readonly Slot[];
  readonly outputs: readonly Slot[];
  readonly initializers: readonly Slot[];
  /** The nodes that the outputs need, in topological order. */
  readonly nodes: readonly GraphNode[];
  /** The values that it reads from enclosing graphs. */
  readonly captures: readonly Slot[];
}

/** What is needed to resolve the nodes of one graph. */
interface ResolveContext {
  readonly files: ExternalFiles;
  readonly functions: ReadonlyMap<string, FunctionProto>;
  readonly opsets: ReadonlyMap<string, number>;
  /** The call stack, to detect recursion. */
  readonly callers: readonly FunctionProto[];
  /** The attributes of the innermost call. */
  readonly bound: NodeAttributes;
}

/** Looks up a name. Returns `null` for an input of a function that the call leaves out. */
type NameLookup = (name: string) => Slot | null | undefined;

const plainDomain = (domain: string): string => (domain === "ai.onnx" ? "" : domain);

export const opKey = (domain: string, op: string): string => (plainDomain(domain) ? `${domain}.${op}` : op);

export const functionKey = (domain: string, name: string, overload: string): string =>
  JSON.stringify([plainDomain(domain), name, overload]);

export const opsetsOf = (imports: readonly OperatorSetIdProto[]): [string, number][] =>
  imports.map(({ domain, version }) => [plainDomain(domain), Number(version)]);

export const bodiesOf = ({ graphs, callee }: GraphNode): ResolvedGraph[] => (callee ? [callee] : [...graphs.values()]);

function resolveCall(
  f: FunctionProto,
  inputs: GraphNode["inputs"],
  given: NodeAttributes,
  context: ResolveContext,
): ResolvedGraph {
  if (context.callers.includes(f)) fail("invalid-model", `The function "${f.name}" calls itself.`);
  if (inputs.length > f.input.length) {
    fail("invalid-model", `The function "${f.name}" takes ${f.input.length} inputs, but is given ${inputs.length}.`);
  }
  if ([...given.values()].some(({ g }) => g)) {
    fail("unsupported", `The function "${f.name}" is given a graph as an attribute, which is not supported.`);
  }
  const passed = new Map(f.input.map((name, i) => [name, inputs[i] ?? null]));
  const parts = { name: f.name, node: f.node, inputs: [], outputs: f.output, initializers: [] };
  return resolve(parts, (name) => passed.get(name), {
    ...context,
    opsets: new Map([...context.opsets, ...opsetsOf(f.opsetImport)]),
    callers: [...context.callers, f],
    bound: new Map([...f.attributeProto.map((fallback) => [fallback.name, fallback] as const), ...given]),
  });
}

function resolveNode(
  proto: NodeProto,
  outputs: GraphNode["outputs"],
  scope: NameLookup,
  context: ResolveContext,
): GraphNode {
  const attributes = attributesOf(proto, context.bound);
  const view = viewOf(proto, attributes, context.opsets.get(plainDomain(proto.domain)) ?? 1, context.files);
  decodeExternalTensors(attributes, view);
  const { name } = view;
  const op = opKey(proto.domain, proto.opType);
  const inputs = proto.input.map((input) => {
    const slot = input === "" ? null : scope(input);
    if (slot !== undefined) return slot ?? undefined;
    return fail("invalid-model", `The node "${name}" (${op}) reads "${input}", which is no input, weight or result.`);
  });
  const f = context.functions.get(functionKey(proto.domain, proto.opType, proto.overload));
  const callee = f && resolveCall(f, inputs, attributes, context);
  const graphs = new Map(
    [...attributes].flatMap(([key, { g }]) => (g ? [[key, resolveGraph(g, context, scope)]] : [])),
  );
  const reads = callee?.captures ?? [...inputs, ...[...graphs.values()].flatMap(({ captures }) => captures)];
  return { name, op, view, inputs, outputs, graphs, callee, reads: reads.filter((slot) => slot !== undefined) };
}

/** What a GraphProto and a FunctionProto have in common. */
interface BodyProto {
  readonly name: string;
  readonly node: readonly NodeProto[];
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly initializers: readonly Slot[];
}

function resolve(parts: BodyProto, outer: NameLookup, context: ResolveContext): ResolvedGraph {
  const { initializers } = parts;
  const subject = parts.name ? `The graph "${parts.name}"` : "The graph";
  const own = new Map<string, Slot>();
  const declare = (slot: Slot): Slot => {
    if (own.has(slot.name)) fail("invalid-model", `${subject} defines "${slot.name}" twice.`);
    own.set(slot.name, slot);
    return slot;
  };
  initializers.forEach(declare);
  const inputs = parts.inputs.map((name) => (own.get(name)?.initializer ? (own.get(name) as Slot) : declare({ name })));
  const results = parts.node.map(({ output }) => output.map((name) => (name ? declare({ name }) : undefined)));
  const scope: NameLookup = (name) => own.get(name) ?? outer(name);
  for (const [i, proto] of parts.node.entries()) {
    // If a node's output has the name of a value in the outer scope, the node's own inputs still mean the outer value.
    const visible: NameLookup = (name) => (proto.output.includes(name) && outer(name)) || scope(name);
    const node = resolveNode(proto, results[i], visible, context);
    for (const slot of node.outputs) if (slot) slot.producer = node;
  }
  const outputs = parts.outputs.map(
    (name) => scope(name) ?? fail("invalid-model", `${subject} has no value for the output "${name}".`),
  );
  const isOwn = (slot: Slot): boolean => own.get(slot.name) === slot;
  const producers = (slots: readonly Slot[]): GraphNode[] =>
    slots.filter(isOwn).flatMap(({ producer }) => producer ?? []);
  const nodes = topologicalOrder(subject, producers(outputs), ({ reads }) => producers(reads));
  const read = new Set([...nodes.flatMap(({ reads }) => reads), ...outputs]);
  const captures = [...read].filter((slot) => !isOwn(slot));
  return { inputs, outputs, nodes, captures, initializers: initializers.filter((slot) => read.has(slot)) };
}

/** Resolves the part of `graph` that `outputs` need. By default those are the graph's own outputs. */
export function resolveGraph(
  graph: GraphProto,
  context: ResolveContext,
  outer: NameLookup,
  outputs?: readonly string[],
): ResolvedGraph {
  const { files } = context;
  const initializers = [
    ...graph.initializer.map((proto) => ({ name: proto.name, initializer: () => decodeTensor(proto, files) })),
    ...graph.sparseInitializer.map((proto) => ({
      name: proto.values?.name ?? "",
      initializer: () => decodeSparse(proto, files),
    })),
  ];
  const inputs = graph.input.map(({ name }) => name);
  const results = outputs ?? graph.output.map(({ name }) => name);
  return resolve({ name: graph.name, node: graph.node, inputs, outputs: results, initializers }, outer, context);
}

/** The nodes of `body` and of all the subgraphs and functions in it, in topological order. */
export const allNodes = (body: ResolvedGraph): GraphNode[] =>
  body.nodes.flatMap((node) => [...bodiesOf(node).flatMap(allNodes), node]);
