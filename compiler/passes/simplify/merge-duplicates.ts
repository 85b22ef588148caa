import type { TypedArray } from "../../../runtime/arrays.ts";
import type { Attributes } from "../../ir/attributes.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { getOrCompute, memoized } from "../../ir/maps.ts";
import { hasEffect } from "../../ir/operations.ts";
import { formatAttributes, INLINE_LIMIT } from "../../ir/text/printer.ts";
import { formatType } from "../../ir/types.ts";
import { rebuild } from "../../ops/walk.ts";

/** Numbers objects in the order that it meets them. */
function numbering(): (object: object) => number {
  const numbers = new Map<object, number>();
  const next = (): number => numbers.size;
  return (object) => getOrCompute(numbers, object, next);
}

/**
 * Returns `attributes` as text, leaving out `data` that is too large to compare. Passes reuse attribute objects, so
 * this is cached.
 */
const describeAttributes = memoized((attributes: Attributes): string => {
  const { data, ...others } = attributes as { data?: TypedArray };
  const isInline = data && data.length <= INLINE_LIMIT;
  return (
    formatAttributes(others) + (isInline ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength).join() : "")
  );
});

/** Text that is equal for two ops only if they do the same to their inputs. */
function describe(op: Operation, identityOf: (data: TypedArray) => number): string {
  const { data } = op.attributes as { data?: TypedArray };
  const own =
    op.kind + describeAttributes(op.attributes) + (data && data.length > INLINE_LIMIT ? `@${identityOf(data)}` : "");
  const regions = op.regions.map((region) => {
    const numberOf = numbering();
    const parameters = region.parameters.map((value) => `${numberOf(value)}${formatType(value.type)}`);
    const body = region.operations.map(
      (inner) => `${describe(inner, identityOf)}(${inner.inputs.map(numberOf)})${inner.results.map(numberOf)}`,
    );
    return `<${parameters}|${body}|${region.results.map(numberOf)}>`;
  });
  return `${own}${regions}:`;
}

/** Common subexpression elimination. Effects are never merged. */
export function mergeDuplicates(graph: Graph): Graph {
  const numberOf = numbering();
  const seen = new Map<string, Value[]>();
  return rebuild(graph, (b, op, inputs) => {
    const emit = (): Value[] => b.clone(op, inputs, mergeDuplicates);
    // An `empty` is filled in place, so two loops that shared one would have to copy it.
    if (hasEffect(op) || op.kind === "empty") return emit();
    let key = describe(op, numberOf);
    for (const input of inputs) key += ` ${numberOf(input)}`;
    return getOrCompute(seen, key, emit);
  });
}
