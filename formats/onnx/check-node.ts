import { fail } from "../../compiler/ir/location.ts";
import { range } from "../../compiler/ir/types.ts";
import { requireInputs } from "../imported/required-inputs.ts";
import type { Step } from "./graph.ts";
import { type OpRecord, positionsAt } from "./ops/record.ts";

// Holds a node to the record of its op.

/** Refuses the model `source` if it uses the op in a newer opset than the record covers. In an older one, it means what it first did. */
export function checkOpset(source: string, { name, op, node }: Step, { opsets: [, last] }: OpRecord): void {
  const use = `${source} has the node "${name}" (${op}) in opset ${node.opset}`;
  if (node.opset > last) {
    fail("unsupported", `${use}, but ${op} is known only up to opset ${last}. Export the model for that one.`);
  }
}

/** On any op: the hint of opset 1 that an input may be overwritten, and the names that ONNX reserves for tools' notes. */
const isAnnotation = (attribute: string): boolean => attribute === "consumed_inputs" || attribute.startsWith("__");

/** Refuses the model `source` if the node has an attribute that the record does not list for its opset. */
export function checkAttributes(source: string, { name, op, node }: Step, record: OpRecord): void {
  const listed = [...(record.attributes ?? []), ...(record.ignoredAttributes ?? [])].map((attribute) =>
    typeof attribute === "string" ? { name: attribute } : attribute,
  );
  for (const attribute of node.attributeNames) {
    if (isAnnotation(attribute)) continue;
    const known = listed.find((entry) => entry.name === attribute);
    if (known && node.opset >= (known.since ?? 0) && node.opset < (known.before ?? Infinity)) continue;
    const fault = known ? `which ${op} does not have in opset ${node.opset}` : "which is not supported";
    const advice = "It may change the result, so it cannot be ignored. Export the model without it.";
    fail("unsupported", `${source} gives the node "${name}" (${op}) the attribute "${attribute}", ${fault}. ${advice}`);
  }
}

/** Refuses a node that leaves out an input which is not optional. */
export function checkInputs({ node, inputs }: Step, { requiredInputs = [0] }: OpRecord): void {
  const positions = requiredInputs === "all" ? range(0, Math.max(inputs.length, 1)) : positionsAt(node, requiredInputs);
  requireInputs(inputs, positions);
}
