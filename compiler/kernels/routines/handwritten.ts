import type { Operation } from "../../ir/graph.ts";
import type { OpKind } from "../../ir/kinds.ts";
import type { Buffer } from "../../loops/expr.ts";
import type { Kernel } from "../kernel.ts";
import { writeRadixSort } from "./radix-sort.ts";
import { RoutineWriter } from "./routine-writer.ts";
import { writeRankPositions, writeSmallestPositions, writeTruePositions } from "./selection.ts";

type Write = (w: RoutineWriter, op: Operation, operands: readonly Buffer[], result: Buffer) => void;

const WRITERS: Partial<Record<OpKind, Write>> = {
  radix_sort: writeRadixSort,
  smallest_positions: writeSmallestPositions,
  rank_positions: writeRankPositions,
  true_positions: writeTruePositions,
};

/** Returns the kernel of an op with the trait `handwritten`, whose algorithm is sequential and so has no lowering rule. */
export function handwrittenKernel(op: Operation, operands: readonly Buffer[], result: Buffer): Kernel {
  const w = new RoutineWriter();
  (WRITERS[op.kind] as Write)(w, op, operands, result);
  return { kind: "routine", ops: [op], builder: w.k, outer: [], inner: [], statements: w.statements, stores: [] };
}
