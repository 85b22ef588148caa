import { fail } from "../../compiler/ir/location.ts";
import { closestName } from "../../library/core/nearest.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { widened } from "../imported/half-floats.ts";
import { checkInlining } from "../imported/inlining.ts";
import { atNode, refuseMissingOps, topologicalOrder } from "../imported/nodes.ts";
import type { FunctionDef } from "../schemas/tensorflow/core/framework/function_pb.ts";
import type { GraphDef } from "../schemas/tensorflow/core/framework/graph_pb.ts";
import type { NodeDef } from "../schemas/tensorflow/core/framework/node_def_pb.ts";
import { functionNames, viewOf } from "./attributes.ts";
import { CONTROL_OPS, USED_INPUTS } from "./control.ts";
import { OPS } from "./ops/index.ts";
import type { TfFunction, TfOp } from "./ops/node.ts";
import { outputAt, parseReference, type Reference } from "./references.ts";
import { checkInputs } from "./required-inputs.ts";
import { asDeclared, declaredType } from "./result-types.ts";

/** The part of a graph or function that its results need. */
interface PrunedGraph {
  readonly byName: ReadonlyMap<string, NodeDef>;
  /** Each node comes after its inputs. */
  readonly order: readonly NodeDef[];
  readonly results: readonly Reference[];
}

function inputsOf(node: NodeDef): Reference[] {
  const used = USED_INPUTS.get(node.op) ?? Infinity;
  return node.input.map(parseReference).filter(({ control }, i) => control || i < used);
}

/** Resolves the nodes that `requested` need. `given` names the values that are fed, whose own inputs are not followed. */
function resolveBody(
  source: string,
  nodes: readonly NodeDef[],
  requested: readonly string[],
  given: ReadonlySet<string>,
): PrunedGraph {
  const byName = new Map<string, NodeDef>();
  for (const node of nodes) {
    if (byName.has(node.name)) fail("invalid-model", `${source} has two nodes named "${node.name}".`);
    byName.set(node.name, node);
  }
  const find = ({ node: name }: Reference, user?: NodeDef): NodeDef[] => {
    if (given.has(name)) return [];
    const node = byName.get(name);
    if (node) return [node];
    const hint = user
      ? `, which the node "${user.name}" reads.`
      : `. The nearest is "${closestName(name, [...byName.keys()])}".`;
    return fail("invalid-model", `${source} has no node "${name}"${hint}`);
  };
  const references = requested.map(parseReference);
  // A TensorFlow 1 loop is a cycle through NextIteration. Cut it there, so that the error names the unsupported op.
  const needs = (node: NodeDef) =>
    node.op === "NextIteration" ? [] : inputsOf(node).flatMap((input) => find(input, node));
  const roots = references.flatMap((result) => find(result));
  const order = topologicalOrder(source, roots, needs);
  return { byName, order, results: references.filter(({ control }) => !control) };
}

/** Looks through Identity nodes. */
export function originOf(reference: Reference, byName: ReadonlyMap<string, NodeDef>): Reference {
  let origin = reference;
  for (let steps = 0; steps < byName.size; steps++) {
    const node = byName.get(origin.node);
    if (node?.op !== "Identity" || node.input.length === 0) break;
    origin = parseReference(node.input[0]);
  }
  return origin;
}

export const argumentNames = (definition: FunctionDef): string[] =>
  definition.signature?.inputArg.map(({ name }) => name) ?? [];

/** The part of a GraphDef that some outputs need, with its functions, checked and ready to run. */
export class RunnableGraph {
  readonly #main: PrunedGraph;
  readonly #definitions: ReadonlyMap<string | undefined, FunctionDef>;
  readonly #functions = new Map<string, TfFunction>();
  /** The nodes of functions that their results need. */
  readonly #needed = new Set<NodeDef>();

  /** `fed` names the nodes whose values are passed to `run`. */
  constructor(source: string, graph: GraphDef, outputs: readonly string[], fed: ReadonlySet<string>) {
    this.#definitions = new Map(graph.library?.function.map((f) => [f.signature?.name, f]));
    this.#main = resolveBody(source, graph.node, outputs, fed);
    const orders = this.#defineReachableFunctions(source);
    checkInlining(source, this.#main.order, (node) => this.#callees(node).map((name) => orders.get(name) ?? []));
    refuseMissingOps(
      source,
      [this.#main.order, ...orders.values()].flatMap((order) => order.filter((node) => !this.#opOf(node))),
    );
  }

  /** The nodes of the main graph that the outputs need. */
  get nodes(): readonly NodeDef[] {
    return this.#main.order;
  }

  /** Runs or traces the graph. `given` holds the value of every fed node by name, and may override other nodes. */
  run(given: Iterable<readonly [string, Tensor]>): Tensor[] {
    const { byName, results } = this.#main;
    return this.#run(this.#main, given).map((x, i) => {
      const { node: name, index } = results[i];
      const node = byName.get(name);
      const callee = this.#definitions.get(node?.op ?? "")?.signature;
      return asDeclared(x, callee ? callee.outputArg[index]?.type : node && declaredType(node, index));
    });
  }

  /** Defines every function that the outputs need, and returns the nodes of each. The sort rejects recursion. */
  #defineReachableFunctions(source: string): Map<string, readonly NodeDef[]> {
    const orders = new Map<string, readonly NodeDef[]>();
    const isCall = (node: NodeDef): boolean => this.#callees(node).length > 0;
    const callsInside = (name: string, caller: NodeDef): NodeDef[] => {
      const definition =
        this.#definitions.get(name) ??
        fail("invalid-model", `${source} has no function "${name}", which the node "${caller.name}" calls.`);
      if (!this.#functions.has(name)) {
        orders.set(name, this.#define(`The function "${name}" of ${source}`, name, definition).order);
      }
      return definition.nodeDef.filter((node) => this.#needed.has(node) && isCall(node));
    };
    topologicalOrder(source, this.#main.order.filter(isCall), (node) =>
      this.#callees(node).flatMap((name) => callsInside(name, node)),
    );
    return orders;
  }

  #callees(node: NodeDef): string[] {
    if (this.#definitions.has(node.op)) return [node.op];
    return CONTROL_OPS.has(node.op) ? Object.keys(node.attr).flatMap((name) => functionNames(node, name)) : [];
  }

  #opOf({ op }: NodeDef): TfOp | undefined {
    return this.#functions.get(op) ?? CONTROL_OPS.get(op) ?? OPS.get(op);
  }

  #define(source: string, name: string, definition: FunctionDef): PrunedGraph {
    const parameters = argumentNames(definition);
    const results = (definition.signature?.outputArg ?? []).map((result) => `${definition.ret[result.name]}`);
    const effects = Object.values(definition.controlRet).map((node) => `^${node}`);
    const body = resolveBody(source, definition.nodeDef, [...effects, ...results], new Set(parameters));
    for (const node of body.order) this.#needed.add(node);
    const call = (inputs: readonly Tensor[]): Tensor[] => {
      if (inputs.length !== parameters.length) {
        fail("invalid-model", `${source} takes ${parameters.length} arguments, but is given ${inputs.length}.`);
      }
      return this.#run(
        body,
        parameters.map((parameter, i) => [parameter, inputs[i]]),
      );
    };
    const unchanged = body.results.map((result, i) => originOf(result, body.byName).node === parameters[i]);
    this.#functions.set(name, Object.assign(call, { unchanged }));
    return body;
  }

  #run({ byName, order, results }: PrunedGraph, given: Iterable<readonly [string, Tensor]>): Tensor[] {
    const values = new Map<string, readonly Tensor[]>(Array.from(given, ([name, value]) => [name, [value]]));
    const read = (reference: Reference): Tensor =>
      widened(outputAt(values.get(reference.node) ?? [], reference, byName.get(reference.node)));
    for (const node of order) {
      if (values.has(node.name)) continue;
      const outputs = atNode(node, () => {
        const inputs = inputsOf(node).flatMap((input) => (input.control ? [] : [read(input)]));
        if (!this.#functions.has(node.op)) checkInputs(node.op, inputs);
        const view = viewOf(node, (name) => this.#functions.get(name) as TfFunction);
        return [(this.#opOf(node) as TfOp)(inputs, view)].flat();
      });
      values.set(node.name, outputs);
    }
    return results.map(read);
  }
}
