import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { inOrder, type NodeLabel } from "../imported/nodes.ts";
import type { FunctionProto, GraphProto, NodeProto, OperatorSetIdProto } from "../schemas/onnx/onnx_pb.ts";
import { type Attributes, attributesOf, readTensors, viewOf } from "./attributes.ts";
import type { ExternalFiles } from "./external.ts";
import type { OnnxNode } from "./ops/node.ts";
import { decodeSparse, decodeTensor } from "./tensors.ts";

// Resolves the names of a model's graphs, and puts their nodes in order.

/** A value of a graph. A subgraph that reads one from outside has the very same slot. */
export interface Slot {
  readonly name: string;
  producer?: Step;
  /** Reads it, if it is an initializer. */
  stored?: () => Tensor;
  /** Whether it is uint64 in the model, and so held as int64. */
  isUint64?: boolean;
}

/** A node, whose `op` is its key in the table of ops. */
export interface Step extends NodeLabel {
  readonly node: OnnxNode;
  readonly inputs: readonly (Slot | undefined)[];
  readonly outputs: readonly (Slot | undefined)[];
  readonly graphs: ReadonlyMap<string, Body>;
  /** The local function that it calls, with this call's inputs and attributes. */
  readonly callee?: Body;
  /** Its inputs, and what its subgraphs read from outside. */
  readonly reads: readonly Slot[];
}

export interface Body {
  readonly inputs: readonly Slot[];
  readonly outputs: readonly Slot[];
  readonly initializers: readonly Slot[];
  /** The nodes that the outputs need, in order. */
  readonly steps: readonly Step[];
  /** What it reads from outside. */
  readonly captures: readonly Slot[];
}

/** What the nodes of a graph have in common. */
export interface Setting {
  readonly files: ExternalFiles;
  readonly functions: ReadonlyMap<string, FunctionProto>;
  readonly opsets: ReadonlyMap<string, number>;
  /** The functions that are being called, and the attributes of the innermost call. */
  readonly callers: readonly FunctionProto[];
  readonly bound: Attributes;
}

/** Finds a name. It gives `null` for an input of a function that the call leaves out. */
type Scope = (name: string) => Slot | null | undefined;

const plainDomain = (domain: string): string => (domain === "ai.onnx" ? "" : domain);

export const opKey = (domain: string, op: string): string => (plainDomain(domain) ? `${domain}.${op}` : op);

export const functionKey = (domain: string, name: string, overload: string): string =>
  JSON.stringify([plainDomain(domain), name, overload]);

export const opsetsOf = (imports: readonly OperatorSetIdProto[]): [string, number][] =>
  imports.map(({ domain, version }) => [plainDomain(domain), Number(version)]);

export const bodiesOf = ({ graphs, callee }: Step): Body[] => (callee ? [callee] : [...graphs.values()]);

function calleeOf(f: FunctionProto, inputs: Step["inputs"], given: Attributes, setting: Setting): Body {
  if (setting.callers.includes(f)) fail("invalid-model", `The function "${f.name}" calls itself.`);
  if (inputs.length > f.input.length) {
    fail("invalid-model", `The function "${f.name}" takes ${f.input.length} inputs, but is given ${inputs.length}.`);
  }
  if ([...given.values()].some(({ g }) => g)) {
    fail("unsupported", `The function "${f.name}" is given a graph as an attribute, which is not supported.`);
  }
  const passed = new Map(f.input.map((name, i) => [name, inputs[i] ?? null]));
  const parts = { name: f.name, node: f.node, inputs: [], outputs: f.output, initializers: [] };
  return resolve(parts, (name) => passed.get(name), {
    ...setting,
    opsets: new Map([...setting.opsets, ...opsetsOf(f.opsetImport)]),
    callers: [...setting.callers, f],
    bound: new Map([...f.attributeProto.map((fallback) => [fallback.name, fallback] as const), ...given]),
  });
}

function stepOf(proto: NodeProto, outputs: Step["outputs"], scope: Scope, setting: Setting): Step {
  const attributes = attributesOf(proto, setting.bound);
  const node = viewOf(proto, attributes, setting.opsets.get(plainDomain(proto.domain)) ?? 1, setting.files);
  readTensors(attributes, node);
  const name = node.name;
  const op = opKey(proto.domain, proto.opType);
  const inputs = proto.input.map((input) => {
    const slot = input === "" ? null : scope(input);
    if (slot !== undefined) return slot ?? undefined;
    return fail("invalid-model", `The node "${name}" (${op}) reads "${input}", which is no input, weight or result.`);
  });
  const f = setting.functions.get(functionKey(proto.domain, proto.opType, proto.overload));
  const callee = f && calleeOf(f, inputs, attributes, setting);
  const graphs = new Map([...attributes].flatMap(([key, { g }]) => (g ? [[key, bodyOf(g, setting, scope)]] : [])));
  const reads = callee?.captures ?? [...inputs, ...[...graphs.values()].flatMap(({ captures }) => captures)];
  return { name, op, node, inputs, outputs, graphs, callee, reads: reads.filter((slot) => slot !== undefined) };
}

interface Parts {
  readonly name: string;
  readonly node: readonly NodeProto[];
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly initializers: readonly Slot[];
}

function resolve(parts: Parts, outer: Scope, setting: Setting): Body {
  const { initializers } = parts;
  const subject = parts.name ? `The graph "${parts.name}"` : "The graph";
  const own = new Map<string, Slot>();
  const declare = (slot: Slot): Slot => {
    if (own.has(slot.name)) fail("invalid-model", `${subject} defines "${slot.name}" twice.`);
    own.set(slot.name, slot);
    return slot;
  };
  initializers.forEach(declare);
  const inputs = parts.inputs.map((name) => (own.get(name)?.stored ? (own.get(name) as Slot) : declare({ name })));
  const results = parts.node.map(({ output }) => output.map((name) => (name ? declare({ name }) : undefined)));
  const scope: Scope = (name) => own.get(name) ?? outer(name);
  for (const [i, proto] of parts.node.entries()) {
    // A result of the node itself cannot hide what it reads from outside.
    const visible: Scope = (name) => (proto.output.includes(name) && outer(name)) || scope(name);
    const step = stepOf(proto, results[i], visible, setting);
    for (const slot of step.outputs) if (slot) slot.producer = step;
  }
  const outputs = parts.outputs.map(
    (name) => scope(name) ?? fail("invalid-model", `${subject} has no value for the output "${name}".`),
  );
  const isOwn = (slot: Slot): boolean => own.get(slot.name) === slot;
  const producers = (slots: readonly Slot[]): Step[] => slots.filter(isOwn).flatMap(({ producer }) => producer ?? []);
  const steps = inOrder(subject, producers(outputs), ({ reads }) => producers(reads));
  const read = new Set([...steps.flatMap(({ reads }) => reads), ...outputs]);
  const captures = [...read].filter((slot) => !isOwn(slot));
  return { inputs, outputs, steps, captures, initializers: initializers.filter((slot) => read.has(slot)) };
}

/** `graph`, as far as `outputs` need it. */
export function bodyOf(graph: GraphProto, setting: Setting, outer: Scope, outputs?: readonly string[]): Body {
  const { files } = setting;
  const initializers = [
    ...graph.initializer.map((proto) => ({ name: proto.name, stored: () => decodeTensor(proto, files) })),
    ...graph.sparseInitializer.map((proto) => ({
      name: proto.values?.name ?? "",
      stored: () => decodeSparse(proto, files),
    })),
  ];
  const [inputs, declared] = [graph.input, graph.output].map((ports) => ports.map(({ name }) => name));
  return resolve(
    { name: graph.name, node: graph.node, inputs, outputs: outputs ?? declared, initializers },
    outer,
    setting,
  );
}

/** The steps of `body` and of all the graphs and functions within it, each after those that it needs. */
export const allSteps = (body: Body): Step[] =>
  body.steps.flatMap((step) => [...bodiesOf(step).flatMap(allSteps), step]);
