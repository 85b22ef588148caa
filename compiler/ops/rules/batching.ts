import type { Attributes } from "../../ir/attributes.ts";
import type { Dim } from "../../ir/dim.ts";
import type { Graph, Value } from "../../ir/graph.ts";
import type { OpKind } from "../../ir/kinds.ts";
import { axesOf } from "../../ir/types.ts";
import type { Emitter } from "../emitter.ts";
import type { Mask } from "../masks.ts";
import type { BatchInput, Transforms } from "../primitive.ts";

// What batching rules have in common. The batch is always the first axis.

type Operands = Pick<BatchInput<unknown>, "inputs" | "batched" | "size">;

/** Where `axes` of one example lie in a batch. */
export const shiftAxes = (axes: readonly number[]): number[] => axes.map((axis) => axis + 1);

export const moveAxis = (b: Emitter, x: Value, from: number, to: number): Value =>
  b.transpose(x, axesOf(x.type.shape).toSpliced(from, 1).toSpliced(to, 0, from));

/** Repeats `x` along a new batch axis. */
export const broadcastToBatch = (b: Emitter, x: Value, size: Dim): Value => b.broadcast(x, [size, ...x.type.shape]);

/** Broadcasts along the batch each of `values` that is `required` to be batched, but is not. */
export const ensureBatched = (
  b: Emitter,
  values: readonly Value[],
  batched: Mask,
  required: Mask,
  size: Dim,
): Value[] => values.map((x, i) => (required[i] && !batched[i] ? broadcastToBatch(b, x, size) : x));

/** Broadcasts every operand that is not batched along the batch. */
export const allBatched = (b: Emitter, { inputs, batched, size }: Operands): Value[] =>
  inputs.map((x, i) => (batched[i] ? x : broadcastToBatch(b, x, size)));

/** Batches a region so that every result is batched, even one that depends on no batched input. */
export function batchAllResults(transforms: Transforms, region: Graph, batched: Mask, size: Dim): Graph {
  const everyResult = region.results.map(() => true);
  return transforms.batch(region, batched, size, everyResult).graph;
}

/** Inserts axes of size 1 after the batch axis of `x`, until each example has `rank` axes. */
export function withExampleRank(b: Emitter, x: Value, rank: number): Value {
  const [size, ...example] = x.type.shape;
  return b.reshape(x, [size, ...new Array(rank - example.length).fill(1), ...example]);
}

/** The batching rule of an elementwise op. */
export const batchPointwise =
  <A>(kind: OpKind) =>
  (b: Emitter, { inputs, batched, attributes }: BatchInput<A>): Value => {
    const rank = Math.max(...inputs.map((x, i) => x.type.shape.length - Number(batched[i])));
    const aligned = inputs.map((x, i) => (batched[i] ? withExampleRank(b, x, rank) : x));
    return b.op(kind, aligned, attributes as Attributes);
  };
