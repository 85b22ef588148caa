import type { Attributes } from "../../ir/attributes.ts";
import type { Value } from "../../ir/graph.ts";
import type { OpKind } from "../../ir/kinds.ts";
import { axesOf } from "../../ir/types.ts";
import type { Emitter } from "../emitter.ts";
import type { BatchInput } from "../primitive.ts";

// What batching rules have in common. The batch is always the first axis.

type Operands = Pick<BatchInput<unknown>, "inputs" | "batched" | "size">;

/** Where `axes` of one example lie in a batch. */
export const shiftAxes = (axes: readonly number[]): number[] => axes.map((axis) => axis + 1);

export const moveAxis = (b: Emitter, x: Value, from: number, to: number): Value =>
  b.transpose(x, axesOf(x.type.shape).toSpliced(from, 1).toSpliced(to, 0, from));

/** The operands, with those that are the same for every example repeated along the batch. */
export const allBatched = (b: Emitter, { inputs, batched, size }: Operands): Value[] =>
  inputs.map((x, i) => (batched[i] ? x : b.broadcast(x, [size, ...x.type.shape])));

/** The batch `x`, with axes of size 1 in front of each example until it has `rank` of them. */
export function withExampleRank(b: Emitter, x: Value, rank: number): Value {
  const [size, ...example] = x.type.shape;
  return b.reshape(x, [size, ...new Array(rank - example.length).fill(1), ...example]);
}

/** The rule of an op that works element by element on operands that broadcast. */
export const batchPointwise =
  <A>(kind: OpKind) =>
  (b: Emitter, { inputs, batched, attributes }: BatchInput<A>): Value => {
    const rank = Math.max(...inputs.map((x, i) => x.type.shape.length - Number(batched[i])));
    const aligned = inputs.map((x, i) => (batched[i] ? withExampleRank(b, x, rank) : x));
    return b.op(kind, aligned, attributes as Attributes);
  };
