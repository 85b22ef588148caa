import type { TensorData } from "../../runtime/arrays.ts";
import { Deadline } from "../../runtime/timeout.ts";
import type { Graph } from "../ir/graph.ts";
import { checkTensorSize } from "../ir/limits.ts";
import { allOperations } from "../ir/names.ts";
import { interpret } from "./interpreter.ts";

/** `interpret`, with loops that stop after `milliseconds`, if that is given. */
export function interpretWithin(
  milliseconds: number | undefined,
  graph: Graph,
  inputs: readonly TensorData[],
): TensorData[] {
  // The interpreter stores every value. One that is too large is refused before the work that leads up to it.
  for (const { results, location } of graph.operations) {
    for (const { type } of results) checkTensorSize(type.dtype, type.shape as number[], location);
  }
  if (milliseconds === undefined) return interpret(graph, inputs);
  const loops = allOperations(graph).filter(({ kind }) => ["while", "scan", "repeat"].includes(kind));
  const positions = loops.map(({ location }) => location?.position ?? null);
  const deadline = new Deadline(graph.name, { milliseconds, loops: positions });
  deadline.start();
  return interpret(graph, inputs, (op) => {
    if (loops.includes(op)) deadline.poll(loops.indexOf(op));
  });
}
