import { fail } from "../../compiler/ir/location.ts";
import { range } from "../../compiler/ir/types.ts";
import { requireInputs } from "../imported/required-inputs.ts";
import type { GraphNode } from "./graph.ts";
import { type OpRecord, positionsAt } from "./ops/record.ts";

// Checks a node against the record of its op.

/** Rejects a node whose opset is newer than the record covers. In too old an opset, an op has its earliest meaning. */
export function checkOpset(source: string, { name, op, view }: GraphNode, { opsets: [, last] }: OpRecord): void {
  const use = `${source} has the node "${name}" (${op}) in opset ${view.opset}`;
  if (view.opset > last) {
    fail("unsupported", `${use}, but ${op} is known only up to opset ${last}. Export the model for that one.`);
  }
}

/** Attributes that any op may have: opset 1's hint that an input may be overwritten, and names reserved for tools. */
const isAnnotation = (attribute: string): boolean => attribute === "consumed_inputs" || attribute.startsWith("__");

/** Rejects a node that has an attribute which the record does not list for its opset. `source` names the model. */
export function checkAttributes(source: string, { name, op, view }: GraphNode, record: OpRecord): void {
  const listed = [...(record.attributes ?? []), ...(record.ignoredAttributes ?? [])].map((attribute) =>
    typeof attribute === "string" ? { name: attribute } : attribute,
  );
  for (const attribute of view.attributeNames) {
    if (isAnnotation(attribute)) continue;
    const known = listed.find((entry) => entry.name === attribute);
    if (known && view.opset >= (known.since ?? 0) && view.opset < (known.before ?? Infinity)) continue;
    const fault = known ? `which ${op} does not have in opset ${view.opset}` : "which is not supported";
    const advice = "It may change the result, so it cannot be ignored. Export the model without it.";
    fail("unsupported", `${source} gives the node "${name}" (${op}) the attribute "${attribute}", ${fault}. ${advice}`);
  }
}

/** Rejects a node that leaves out a required input. */
export function checkInputs({ view, inputs }: GraphNode, { requiredInputs = [0] }: OpRecord): void {
  const positions = requiredInputs === "all" ? range(0, Math.max(inputs.length, 1)) : positionsAt(view, requiredInputs);
  requireInputs(inputs, positions);
}
