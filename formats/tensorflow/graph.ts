import { fail } from "../../compiler/ir/location.ts";
import { nearest } from "../../library/core/nearest.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { widened } from "../imported/half-floats.ts";
import { checkInlining } from "../imported/inlining.ts";
import { atNode, inOrder, refuseMissingOps } from "../imported/nodes.ts";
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
interface Body {
  readonly byName: ReadonlyMap<string, NodeDef>;
  /** Each node comes after its inputs. */
  readonly order: readonly NodeDef[];
  readonly results: readonly Reference[];
}

function inputsOf(node: NodeDef): Reference[] {
  const used = USED_INPUTS.get(node.op) ?? Infinity;
  return node.input.map(parseReference).filter(({ control }, i) => control || i < used);
}

/** `given` names the values that come from outside, whatever nodes may stand behind them. */
function bodyOf(
  source: string,
  nodes: readonly NodeDef[],
  wanted: readonly string[],
  given: ReadonlySet<string>,
): Body {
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
      : `. The nearest is "${nearest(name, [...byName.keys()])}".`;
    return fail("invalid-model", `${source} has no node "${name}"${hint}`);
  };
  const references = wanted.map(parseReference);
  // A loop of TensorFlow 1 is a cycle through NextIteration, which is to be refused as an op.
  const needs = (node: NodeDef) =>
    node.op === "NextIteration" ? [] : inputsOf(node).flatMap((input) => find(input, node));
  const order = inOrder(
    source,
    references.flatMap((result) => find(result)),
    needs,
  );
  return { byName, order, results: references.filter(({ control }) => !control) };
}

/** The reference that `reference` is a mere copy of. */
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
  readonly #main: Body;
  readonly #definitions: ReadonlyMap<string | undefined, FunctionDef>;
  readonly #functions = new Map<string, TfFunction>();
  /** The nodes of functions that their results need. */
  readonly #needed = new Set<NodeDef>();

  /** `fed` names the nodes whose values each run is given. */
  constructor(source: string, graph: GraphDef, outputs: readonly string[], fed: ReadonlySet<string>) {
    this.#definitions = new Map(graph.library?.function.map((f) => [f.signature?.name, f]));
    this.#main = bodyOf(source, graph.node, outputs, fed);
    const orders = new Map<string, readonly NodeDef[]>();
    // This visits every function that can be reached, and refuses one that calls itself.
    inOrder(
      source,
      this.#main.order.filter((node) => this.#callees(node).length > 0),
      (node) =>
        this.#callees(node).flatMap((name) => {
          const definition = this.#definitions.get(name);
          if (!definition)
            fail("invalid-model", `${source} has no function "${name}", which the node "${node.name}" calls.`);
          if (!this.#functions.has(name))
            orders.set(name, this.#define(`The function "${name}" of ${source}`, name, definition).order);
          return definition.nodeDef.filter((inner) => this.#needed.has(inner) && this.#callees(inner).length > 0);
        }),
    );
    checkInlining(source, this.#main.order, (node) => this.#callees(node).map((name) => orders.get(name) ?? []));
    refuseMissingOps(
      source,
      [this.#main.order, ...orders.values()].flatMap((order) => order.filter((node) => !this.#opOf(node))),
    );
  }

  /** The nodes outside functions that a run goes through. */
  get nodes(): readonly NodeDef[] {
    return this.#main.order;
  }

  /** The outputs. `given` holds the values of nodes by name: all that are fed, and any others. */
  run(given: Iterable<readonly [string, Tensor]>): Tensor[] {
    const { byName, results } = this.#main;
    return this.#run(this.#main, given).map((x, i) => {
      const { node: name, index } = results[i];
      const node = byName.get(name);
      const callee = this.#definitions.get(node?.op ?? "")?.signature;
      return asDeclared(x, callee ? callee.outputArg[index]?.type : node && declaredType(node, index));
    });
  }

  #callees(node: NodeDef): string[] {
    if (this.#definitions.has(node.op)) return [node.op];
    return CONTROL_OPS.has(node.op) ? Object.keys(node.attr).flatMap((name) => functionNames(node, name)) : [];
  }

  #opOf({ op }: NodeDef): TfOp | undefined {
    return this.#functions.get(op) ?? CONTROL_OPS.get(op) ?? OPS.get(op);
  }

  #define(source: string, name: string, definition: FunctionDef): Body {
    const parameters = argumentNames(definition);
    const results = (definition.signature?.outputArg ?? []).map((result) => `${definition.ret[result.name]}`);
    const effects = Object.values(definition.controlRet).map((node) => `^${node}`);
    const body = bodyOf(source, definition.nodeDef, [...effects, ...results], new Set(parameters));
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

  #run({ byName, order, results }: Body, given: Iterable<readonly [string, Tensor]>): Tensor[] {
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
