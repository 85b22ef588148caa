import type { Tensor } from "../../library/core/tensor.ts";
import type { GraphDef } from "../schemas/tensorflow/core/framework/graph_pb.ts";
import type { NodeDef } from "../schemas/tensorflow/core/framework/node_def_pb.ts";
import { attributeOf, functionNames, textOf } from "./attributes.ts";
import { argumentNames, originOf } from "./graph.ts";
import { parseReference } from "./references.ts";

/** Where a checkpoint stores a variable. */
interface SavedAs {
  readonly key: string;
  /** For a part of a partitioned variable: the whole shape, then each axis, as in `6 4 0,3:-`. */
  readonly slice: string;
}

/** Finds the variables that are assigned a result of RestoreV2, and the checkpoint entry that each is restored from. */
function assignments(nodes: readonly NodeDef[]): [variable: string, SavedAs][] {
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const follow = (input = "") => originOf(parseReference(input), byName);
  const textAt = (input: string, index: number): string => {
    const constant = byName.get(follow(input).node);
    const texts = (constant && attributeOf(constant, "value", "tensor")?.stringVal) ?? [];
    return textOf(texts[index] ?? texts.at(-1) ?? new Uint8Array(0));
  };
  return nodes.flatMap(({ op, input }): [string, SavedAs][] => {
    if (op !== "AssignVariableOp" && op !== "Assign") return [];
    const { node, index } = follow(input[1]);
    const restore = byName.get(node);
    if (restore?.op !== "RestoreV2") return [];
    return [[follow(input[0]).node, { key: textAt(restore.input[1], index), slice: textAt(restore.input[2], index) }]];
  });
}

/** The checkpoint entry of each variable node, found from the ops that TensorFlow itself would run to restore it. */
export function savedVariables(graph: GraphDef, restoreOp: string): Map<string, SavedAs> {
  const found = new Map(assignments(graph.node));
  // TensorFlow 2 restores in a function, whose arguments are the variables.
  const call = graph.node.find(({ name }) => name === parseReference(restoreOp).node);
  const [callee] = call ? functionNames(call, "f") : [];
  const definition = graph.library?.function.find(({ signature }) => signature?.name === callee);
  if (!call || !definition) return found;
  const actual = new Map(argumentNames(definition).map((name, i) => [name, parseReference(call.input[i] ?? "").node]));
  for (const [name, saved] of assignments(definition.nodeDef)) found.set(actual.get(name) ?? "", saved);
  return found;
}

/** The part of `whole` that `slice` describes. */
export function partOf(whole: Tensor, slice: string): Tensor {
  if (slice === "") return whole;
  const extents = slice.slice(slice.lastIndexOf(" ") + 1).split(":");
  return whole.get(
    ...extents.map((extent) => {
      const [start, length] = extent.split(",").map(Number);
      return extent === "-" ? ":" : { start, stop: start + length };
    }),
  );
}
