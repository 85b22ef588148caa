import { fail } from "../../compiler/ir/location.ts";
import { Tensor } from "../../library/core/tensor.ts";
import { atNode } from "../imported/nodes.ts";
import { checkInputs } from "./check-node.ts";
import type { Environment } from "./environment.ts";
import type { Body, Slot, Step } from "./graph.ts";
import { OPS } from "./ops/index.ts";
import type { OpRecord, ValueOpRecord } from "./ops/record.ts";
import { checkUint64 } from "./uint64.ts";
import { asTensor, type OnnxValue, type Subgraph } from "./values.ts";

/** `checkOps` has refused any model with an op that has no record. */
const recordOf = ({ op }: Step): OpRecord => OPS.get(op) as OpRecord;

/** The slots whose dtype an output of `step` has. The first that holds floats counts. */
function dtypeSourcesOf(step: Step, output: number): readonly (Slot | undefined)[] {
  if (step.callee) return [step.callee.outputs[output]];
  const { dtypesFrom } = recordOf(step);
  if (!dtypesFrom) return step.inputs;
  if (typeof dtypesFrom === "function") return dtypesFrom(step, output);
  const input = dtypesFrom[output];
  return input === undefined ? [] : [step.inputs[input]];
}

function originOf(slot: Slot | undefined): Slot | undefined {
  let origin = slot;
  while (origin?.producer?.op === "Identity") [origin] = origin.producer.inputs;
  return origin;
}

function appendsTo(body: Body, input: number, output: number): boolean {
  const before = body.inputs[input];
  const after = body.outputs[output];
  const insert = after?.producer;
  if (insert?.op !== "SequenceInsert" || insert.inputs[0] !== before || insert.inputs[2]) return false;
  const reads = [...body.steps.flatMap(({ reads }) => reads), ...body.outputs];
  return [before, after].every((slot) => reads.filter((read) => read === slot).length === 1);
}

function subgraphOf(step: Step, record: ValueOpRecord, attribute: string, values: Environment): Subgraph {
  const body = step.graphs.get(attribute) ?? fail("invalid-model", `Its attribute "${attribute}" is missing.`);
  const call = (inputs: readonly OnnxValue[]): OnnxValue[] => {
    if (inputs.length > body.inputs.length || body.inputs.slice(inputs.length).some(({ stored }) => !stored)) {
      fail("invalid-model", `Its ${attribute} takes ${body.inputs.length} inputs, but is given ${inputs.length}.`);
    }
    for (const [i, value] of inputs.entries()) {
      values.set(body.inputs[i], value, record.bodyDTypesFrom?.(step, i) ?? [step.inputs[i]]);
    }
    return runBody(body, values);
  };
  const passesOn = (input: number, output: number) => originOf(body.outputs[output]) === body.inputs[input];
  return Object.assign(call, { passesOn, appendsTo: appendsTo.bind(null, body) });
}

function evaluate(step: Step, values: Environment): readonly OnnxValue[] {
  if (step.callee) return runBody(step.callee, values);
  const record = recordOf(step);
  const inputs = step.inputs.map(
    (slot, i) => slot && (record.unwidenedInputs?.includes(i) ? values.getDeclared(slot) : values.get(slot)),
  );
  checkInputs(step, record);
  if ("runOnValues" in record) {
    return record.runOnValues(inputs, step.node, (attribute) => subgraphOf(step, record, attribute, values));
  }
  const tensors = step.inputs.map((slot, i) => slot && asTensor(inputs[i], `Its input "${slot.name}"`));
  if ("draw" in record) return [record.draw(values.keyOf(step), tensors as Tensor[], step.node)];
  const results = [record.run(tensors as Tensor[], step.node)].flat();
  if (step.outputs[0]?.isUint64) checkUint64(step, tensors[0] as Tensor, results[0] as Tensor);
  return results;
}

/** Runs or traces `body`, whose inputs, constants and captures are among `values`. */
export function runBody(body: Body, values: Environment): OnnxValue[] {
  const lastReader = new Map(body.steps.flatMap((step) => step.reads.map((slot) => [slot, step] as const)));
  for (const slot of [...body.outputs, ...body.captures]) lastReader.delete(slot);
  const made = new Set<Slot>();
  for (const step of body.steps) {
    if (step.op === "Constant" && values.has(step.outputs[0] as Slot)) continue;
    atNode(step, () => {
      const results = evaluate(step, values);
      for (const [i, slot] of step.outputs.entries()) {
        if (!slot) continue;
        const isNeeded = lastReader.has(slot) || body.outputs.includes(slot);
        if (isNeeded && results[i] === undefined) fail("unsupported", `It cannot give its output "${slot.name}".`);
        values.set(slot, results[i], dtypeSourcesOf(step, i));
        made.add(slot);
      }
      return results.filter((result) => result instanceof Tensor);
    });
    // Eagerly, this lets go of each activation after its last use.
    for (const slot of step.reads) if (made.has(slot) && lastReader.get(slot) === step) values.release(slot);
  }
  return body.outputs.map((slot) => values.get(slot));
}
