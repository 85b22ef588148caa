import { type Attributes, mapDims, Opaque } from "../ir/attributes.ts";
import { formatCondition } from "../ir/conditions.ts";
import { type Dim, substituteDim } from "../ir/dim.ts";
import { Graph, type Operation, type Value } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { within } from "../ir/marks.ts";
import type { TensorType } from "../ir/types.ts";
import { Emitter } from "./emitter.ts";
import { hasEffect, newBuilder } from "./index.ts";

type Step<T> = (op: Operation, inputs: T[]) => readonly T[];

function walkWith<T>(values: Map<Value, T>, graph: Graph, inputs: readonly T[], step: Step<T>): T[] {
  const read = (value: Value): T => values.get(value) as T;
  const define = (defined: readonly Value[], given: readonly T[]): void => {
    for (let i = 0; i < defined.length; i++) values.set(defined[i], given[i]);
  };
  define(graph.parameters, inputs);
  for (const op of graph.operations) define(op.results, step(op, op.inputs.map(read)));
  return graph.results.map(read);
}

/** Runs `graph` over values of any kind, one `step` for each op. A value is let go after its last use. */
export function walk<T>(graph: Graph, inputs: readonly T[], step: Step<T>): T[] {
  const lastUse = new Map<Value, Operation>();
  for (const op of graph.operations) for (const input of op.inputs) lastUse.set(input, op);
  for (const result of graph.results) lastUse.delete(result);
  const values = new Map<Value, T>();
  return walkWith(values, graph, inputs, (op, operands) => {
    for (const input of op.inputs) if (lastUse.get(input) === op) values.delete(input);
    return step(op, operands);
  });
}

export type Rewrite = (b: Emitter, op: Operation, inputs: Value[]) => readonly Value[];

/** `walk`, with whatever a step emits taking the origin of its op. An op without one inherits that of the op around it. */
export function splice<T>(
  b: Emitter,
  graph: Graph,
  inputs: readonly T[],
  step: (b: Emitter, op: Operation, inputs: T[]) => readonly T[],
): T[] {
  const outer = b.origin;
  const results = walkWith(new Map<Value, T>(), graph, inputs, (op, operands) => {
    b.origin = { location: within(op.location, outer.location), scope: op.scope ?? outer.scope };
    return step(b, op, operands);
  });
  b.origin = outer;
  return results;
}

/** Emits the ops of `body`, which takes the first of `inputs`. */
export function inline(b: Emitter, body: Graph, inputs: readonly Value[]): Value[] {
  for (const condition of body.conditions) b.builder.sizes.assume(condition);
  return splice(b, body, inputs, (_, op, operands) => b.repeat(op, operands));
}

/** A copy of `graph` in which each op is what `rewrite` emits for it. */
export function rebuild(graph: Graph, rewrite: Rewrite, b = new Emitter(newBuilder(graph.name))): Graph {
  for (const condition of graph.conditions) b.builder.sizes.assume(condition);
  const parameters = graph.parameters.map(({ type, name }) => b.builder.addParameter(type, name));
  const results = splice(b, graph, parameters, rewrite);
  return new Graph({ ...b.builder.finalize(results, graph.signature), optimized: graph.optimized });
}

/** How many times each value is an operand or a result. */
export function useCounts({ operations, results }: Graph): Map<Value, number> {
  const uses = new Map<Value, number>();
  const count = (value: Value): unknown => uses.set(value, (uses.get(value) ?? 0) + 1);
  for (const { inputs } of operations) inputs.forEach(count);
  results.forEach(count);
  return uses;
}

/** `graph` without the ops that neither a result nor an effect needs. */
export function withoutDeadCode(graph: Graph): Graph {
  const needed = new Set(graph.results);
  const live = graph.operations.toReversed().filter((op) => {
    if (!op.results.some((result) => needed.has(result)) && !hasEffect(op)) return false;
    for (const input of op.inputs) needed.add(input);
    return true;
  });
  return new Graph({ ...graph, operations: live.reverse() });
}

/** A custom rule gives its graph on demand, in the sizes that it was traced with. */
function specializeRule(attributes: Attributes, sizes: ReadonlyMap<string, Dim>): Attributes {
  if (!(attributes.rule instanceof Opaque)) return attributes;
  const rule = attributes.rule.value as (...args: unknown[]) => { graph: Graph };
  const specialized: typeof rule = (...args) => {
    const made = rule(...args);
    return { ...made, graph: specialize(made.graph, sizes) };
  };
  return { ...attributes, rule: new Opaque(specialized) };
}

/** `graph` with the named sizes in `sizes` fixed. */
export function specialize(graph: Graph, sizes: ReadonlyMap<string, Dim>): Graph {
  if (sizes.size === 0) return graph;
  const fix = (dim: Dim): Dim => substituteDim(dim, (name) => sizes.get(name));
  const fixType = ({ dtype, shape }: TensorType): TensorType => ({ dtype, shape: shape.map(fix) });
  const b = new Emitter(newBuilder(graph.name));
  for (const condition of graph.conditions) {
    if (b.builder.sizes.assume({ ...condition, left: fix(condition.left), right: fix(condition.right) })) continue;
    const given = [...sizes].map(([name, size]) => `${name} = ${size}`).join(", ");
    fail("shape-mismatch", `${graph.name} needs ${formatCondition(condition)}, but got ${given}.`);
  }
  const parameters = graph.parameters.map(({ type, name }) => b.builder.addParameter(fixType(type), name));
  const results = splice(b, graph, parameters, (_, op, inputs) => {
    const regions = op.regions.map((region) => specialize(region, sizes));
    return b.emit(op.kind, inputs, specializeRule(mapDims(op.attributes, fix), sizes), regions);
  });
  return new Graph({ ...b.builder.finalize(results, graph.signature), optimized: graph.optimized });
}
