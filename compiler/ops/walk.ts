import { GraphBuilder } from "../ir/builder.ts";
import { Graph, type Operation, type Value } from "../ir/graph.ts";
import { within } from "../ir/marks.ts";
import { hasEffect } from "../ir/operations.ts";
import { Emitter } from "./emitter.ts";

type Visitor<T> = (op: Operation, inputs: T[]) => readonly T[];

/** Runs `graph` over values of any kind, one `step` for each op. `values` holds them meanwhile. */
export function walkKeeping<T>(
  graph: Graph,
  inputs: readonly T[],
  step: Visitor<T>,
  values = new Map<Value, T>(),
): T[] {
  const read = (value: Value): T => values.get(value) as T;
  const define = (defined: readonly Value[], given: readonly T[]): void => {
    for (let i = 0; i < defined.length; i++) values.set(defined[i], given[i]);
  };
  define(graph.parameters, inputs);
  for (const op of graph.operations) define(op.results, step(op, op.inputs.map(read)));
  return graph.results.map(read);
}

/** `walkKeeping`, for values that hold memory: each is let go after its last use. */
export function walk<T>(graph: Graph, inputs: readonly T[], step: Visitor<T>): T[] {
  const lastUse = new Map<Value, Operation>();
  for (const op of graph.operations) for (const input of op.inputs) lastUse.set(input, op);
  for (const result of graph.results) lastUse.delete(result);
  const values = new Map<Value, T>();
  const releasing: Visitor<T> = (op, operands) => {
    for (const input of op.inputs) if (lastUse.get(input) === op) values.delete(input);
    return step(op, operands);
  };
  return walkKeeping(graph, inputs, releasing, values);
}

export type Rewrite = (b: Emitter, op: Operation, inputs: Value[]) => readonly Value[];

/** `walkKeeping`, with whatever a step emits taking the origin of its op. An op without one inherits that of the op around it. */
export function splice<T>(
  b: Emitter,
  graph: Graph,
  inputs: readonly T[],
  step: (b: Emitter, op: Operation, inputs: T[]) => readonly T[],
): T[] {
  const outer = b.origin;
  const results = walkKeeping(graph, inputs, (op, operands) => {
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

/** A graph to stand in for `graph`, with its conditions and its signature. `body` adds the parameters, and gives the results. */
export function remake(
  graph: Graph,
  body: (b: Emitter) => readonly Value[],
  b = new Emitter(new GraphBuilder(graph.name, graph.dialect)),
): Graph {
  for (const condition of graph.conditions) b.builder.sizes.assume(condition);
  return new Graph({ ...b.builder.finalize(body(b), graph.signature), optimized: graph.optimized });
}

/** A copy of `graph` in which each op is what `rewrite` emits for it. */
export function rebuild(graph: Graph, rewrite: Rewrite, emitter?: Emitter): Graph {
  const body = (b: Emitter): Value[] => {
    const parameters = graph.parameters.map(({ type, name }) => b.builder.addParameter(type, name));
    return splice(b, graph, parameters, (_, op, inputs) => {
      b.rebuilding = op;
      return rewrite(b, op, inputs);
    });
  };
  return remake(graph, body, emitter);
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
