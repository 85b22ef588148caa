import { fail } from "../../compiler/ir/location.ts";
import { Tensor } from "../../library/core/tensor.ts";
import { atNode } from "../imported/nodes.ts";
import { checkInputs } from "./check-node.ts";
import type { Environment } from "./environment.ts";
import type { GraphNode, ResolvedGraph, Slot } from "./graph.ts";
import { OPS } from "./ops/index.ts";
import type { OpRecord, ValueOpRecord } from "./ops/record.ts";
import { checkUint64 } from "./uint64.ts";
import { asTensor, type OnnxValue, type Subgraph } from "./values.ts";

// The interpreter of ONNX graphs. It calls the library for each node, so under a transform it traces the model.

/** `checkOps` has refused any model with an op that has no record. */
const recordOf = ({ op }: GraphNode): OpRecord => OPS.get(op) as OpRecord;

/** The slots that an output of `node` takes its dtype from. The first one that holds floats is used. */
function dtypeSourcesOf(node: GraphNode, output: number): readonly (Slot | undefined)[] {
  if (node.callee) return [node.callee.outputs[output]];
  const { dtypesFrom } = recordOf(node);
  if (!dtypesFrom) return node.inputs;
  if (typeof dtypesFrom === "function") return dtypesFrom(node, output);
  const input = dtypesFrom[output];
  return input === undefined ? [] : [node.inputs[input]];
}

/** Looks through Identity nodes. */
function originOf(slot: Slot | undefined): Slot | undefined {
  let origin = slot;
  while (origin?.producer?.op === "Identity") [origin] = origin.producer.inputs;
  return origin;
}

function appendsTo(body: ResolvedGraph, input: number, output: number): boolean {
  const before = body.inputs[input];
  const after = body.outputs[output];
  const insert = after?.producer;
  if (insert?.op !== "SequenceInsert" || insert.inputs[0] !== before || insert.inputs[2]) return false;
  const reads = [...body.nodes.flatMap(({ reads }) => reads), ...body.outputs];
  return [before, after].every((slot) => reads.filter((read) => read === slot).length === 1);
}

function subgraphOf(node: GraphNode, record: ValueOpRecord, attribute: string, values: Environment): Subgraph {
  const body = node.graphs.get(attribute) ?? fail("invalid-model", `Its attribute "${attribute}" is missing.`);
  const call = (inputs: readonly OnnxValue[]): OnnxValue[] => {
    if (
      inputs.length > body.inputs.length ||
      body.inputs.slice(inputs.length).some(({ initializer }) => !initializer)
    ) {
      fail("invalid-model", `Its ${attribute} takes ${body.inputs.length} inputs, but is given ${inputs.length}.`);
    }
    for (const [i, value] of inputs.entries()) {
      values.set(body.inputs[i], value, record.bodyDTypesFrom?.(node, i) ?? [node.inputs[i]]);
    }
    return runBody(body, values);
  };
  const passesThrough = (input: number, output: number) => originOf(body.outputs[output]) === body.inputs[input];
  return Object.assign(call, { passesThrough, appendsTo: appendsTo.bind(null, body) });
}

function evaluate(node: GraphNode, values: Environment): readonly OnnxValue[] {
  if (node.callee) return runBody(node.callee, values);
  const record = recordOf(node);
  const inputs = node.inputs.map(
    (slot, i) => slot && (record.unwidenedInputs?.includes(i) ? values.getDeclared(slot) : values.get(slot)),
  );
  checkInputs(node, record);
  if ("runOnValues" in record) {
    return record.runOnValues(inputs, node.view, (attribute) => subgraphOf(node, record, attribute, values));
  }
  const tensors = node.inputs.map((slot, i) => slot && asTensor(inputs[i], `Its input "${slot.name}"`));
  if ("draw" in record) return [record.draw(values.keyOf(node), tensors as Tensor[], node.view)];
  const results = [record.run(tensors as Tensor[], node.view)].flat();
  if (node.outputs[0]?.isUint64) checkUint64(node, tensors[0] as Tensor, results[0] as Tensor);
  return results;
}

/** Runs or traces `body`. `values` must already hold its inputs, constants and captures. */
export function runBody(body: ResolvedGraph, values: Environment): OnnxValue[] {
  const lastReader = new Map(body.nodes.flatMap((node) => node.reads.map((slot) => [slot, node] as const)));
  for (const slot of [...body.outputs, ...body.captures]) lastReader.delete(slot);
  const made = new Set<Slot>();
  for (const node of body.nodes) {
    if (node.op === "Constant" && values.has(node.outputs[0] as Slot)) continue;
    atNode(node, () => {
      const results = evaluate(node, values);
      for (const [i, slot] of node.outputs.entries()) {
        if (!slot) continue;
        const isNeeded = lastReader.has(slot) || body.outputs.includes(slot);
        if (isNeeded && results[i] === undefined) fail("unsupported", `It cannot give its output "${slot.name}".`);
        values.set(slot, results[i], dtypeSourcesOf(node, i));
        made.add(slot);
      }
      return results.filter((result) => result instanceof Tensor);
    });
    // Release each activation after its last use, so that an eager run does not keep them all in memory.
    for (const slot of node.reads) if (made.has(slot) && lastReader.get(slot) === node) values.release(slot);
  }
  return body.outputs.map((slot) => values.get(slot));
}
