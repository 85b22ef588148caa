import type { Graph, Operation, Value } from "../ir/graph.ts";
import { fail, type Location } from "../ir/location.ts";
import { allOperations } from "../ir/operations.ts";
import { inputNames, signatureOf } from "../ir/signature.ts";

export const refuseFloat64 = (cause: string, location?: Location): never =>
  fail(
    "unsupported-dtype",
    `WebGPU has no float64, but ${cause}. Convert with astype("float32") first, or run on wasm.`,
    location,
  );

const isDouble = ({ type }: Value): boolean => type.dtype === "float64";

function describeUse({ inputs }: Operation): string {
  if (inputs.some(isDouble)) return "takes one";
  return inputs[0]?.type.dtype === "int64" ? "makes one of an int64, as any float op on it does" : "gives one";
}

/** Throws at the first op of `graph` that takes or returns a float64. */
export function checkNoFloat64(graph: Graph): void {
  const ops = allOperations(graph);
  const op =
    ops.find(({ inputs, results }) => inputs.length > 0 && [...inputs, ...results].some(isDouble)) ??
    ops.find(({ results }) => results.some(isDouble));
  if (op) {
    refuseFloat64(`${op.attributes.name ?? op.kind} ${describeUse(op)}`, op.location);
  }
  const position = graph.parameters.findIndex(isDouble);
  if (position >= 0) refuseFloat64(`the argument ${inputNames(signatureOf(graph))[position]} of ${graph.name} is one`);
}
