import type { Graph, Operation, Value } from "../ir/graph.ts";
import type { TensorType } from "../ir/types.ts";
import type { Emitter } from "../ops/emitter.ts";
import { splatValueOf } from "../ops/primitives/constants.ts";
import { buildRegion } from "../ops/regions.ts";

/** Builds a region for a loop or a branch that a pass introduces. Its ops get the source location of the op being rewritten. */
export function newRegion(
  outer: Emitter,
  name: string,
  parameterGroups: readonly (readonly TensorType[])[],
  body: (b: Emitter, ...groups: Value[][]) => readonly Value[],
): Graph {
  return buildRegion(outer.regionHeader(name), parameterGroups, (b, ...groups) => {
    b.origin = outer.origin;
    return body(b, ...groups);
  });
}

export const padsWithZeros = (op: Operation): boolean => op.kind === "pad" && splatValueOf(op.inputs[1]) === 0;
