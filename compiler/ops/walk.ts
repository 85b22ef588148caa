import { GraphBuilder } from "../ir/builder.ts";
import { Graph, type Operation, type Value } from "../ir/graph.ts";
import { inlinedLocation } from "../ir/marks.ts";
import { hasEffect } from "../ir/operations.ts";
import { Emitter } from "./emitter.ts";

// Ways to traverse a graph. All go through its ops in order and never recurse along operands, so a graph may be of any
// depth.

type Visitor<T> = (op: Operation, inputs: T[]) => readonly T[];

/**
 * Interprets `graph` over values of any type `T`. `step` maps the operands of each op to its results, and `values`
 * stores them.
 */
export function walkGraph<T>(graph: Graph, inputs: readonly T[], step: Visitor<T>, values = new Map<Value, T>()): T[] {
  const read = (value: Value): T => values.get(value) as T;
  const define = (defined: readonly Value[], given: readonly T[]): void => {
    for (let i = 0; i < defined.length; i++) values.set(defined[i], given[i]);
  };
  define(graph.parameters, inputs);
  for (const op of graph.operations) define(op.results, step(op, op.inputs.map(read)));
  return graph.results.map(read);
}

/** Like `walkGraph`, but drops each value after its last use. Use it when the values hold tensor data. */
export function walkAndRelease<T>(graph: Graph, inputs: readonly T[], step: Visitor<T>): T[] {
  const lastUse = new Map<Value, Operation>();
  for (const op of graph.operations) for (const input of op.inputs) lastUse.set(input, op);
  for (const result of graph.results) lastUse.delete(result);
  const values = new Map<Value, T>();
  const releasing: Visitor<T> = (op, operands) => {
    for (const input of op.inputs) if (lastUse.get(input) === op) values.delete(input);
    return step(op, operands);
  };
  return walkGraph(graph, inputs, releasing, values);
}

export type Rewrite = (b: Emitter, op: Operation, inputs: Value[]) => readonly Value[];

/**
 * Like `walkGraph`, for a `step` that emits ops with `b`. They get the origin of the op that they replace, or the
 * emitter's current origin if that op has none.
 */
export function walkAndEmit<T>(
  b: Emitter,
  graph: Graph,
  inputs: readonly T[],
  step: (b: Emitter, op: Operation, inputs: T[]) => readonly T[],
): T[] {
  const outer = b.origin;
  const results = walkGraph(graph, inputs, (op, operands) => {
    b.origin = { location: inlinedLocation(op.location, outer.location), scope: op.scope ?? outer.scope };
    return step(b, op, operands);
  });
  b.origin = outer;
  return results;
}

/** Emits a copy of the ops of `body`, and returns its results. Any `inputs` beyond its parameters are ignored. */
export function inline(b: Emitter, body: Graph, inputs: readonly Value[]): Value[] {
  for (const condition of body.conditions) b.builder.sizes.assume(condition);
  return walkAndEmit(b, body, inputs, (_, op, operands) => b.clone(op, operands));
}

/**
 * Builds a graph with the name, conditions and signature of `graph`. `body` adds the parameters and ops, and returns
 * the results.
 */
export function buildReplacement(
  graph: Graph,
  body: (b: Emitter) => readonly Value[],
  b = new Emitter(new GraphBuilder(graph.name, graph.dialect)),
): Graph {
  for (const condition of graph.conditions) b.builder.sizes.assume(condition);
  return new Graph({ ...b.builder.finalize(body(b), graph.signature), optimized: graph.optimized });
}

/** Copies `graph`, replacing each op by what `rewrite` emits for it. Most passes are written with this. */
export function rebuild(graph: Graph, rewrite: Rewrite, emitter?: Emitter): Graph {
  const body = (b: Emitter): Value[] => {
    const parameters = graph.parameters.map(({ type, name }) => b.builder.addParameter(type, name));
    return walkAndEmit(b, graph, parameters, (_, op, inputs) => {
      b.rebuilding = op;
      return rewrite(b, op, inputs);
    });
  };
  return buildReplacement(graph, body, emitter);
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
