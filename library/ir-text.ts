import type { Graph } from "../compiler/ir/graph.ts";
import { fail } from "../compiler/ir/location.ts";
import { parseGraph } from "../compiler/ir/text/parser.ts";
import { dialect } from "../compiler/ops/index.ts";
import type { TensorData } from "../runtime/arrays.ts";
import { checkOptions, describe } from "./core/arguments.ts";
import { toTensor } from "./core/operands.ts";
import { dataOf, Tensor } from "./core/tensor.ts";

export interface ParseOptions {
  /** The constants that the text refers to by name: tensors, or the entries of `graph.weights`. */
  readonly weights?: Readonly<Record<string, Tensor | TensorData>>;
  /** The file name to show in errors. */
  readonly file?: string;
}

/** Parses IR text, as printed by `String(graph)`, into a graph. */
export function parseIR(text: string, options?: ParseOptions): Graph {
  const { weights = {}, file = "<ir>" } = checkOptions("parseIR", options, ["weights", "file"]);
  if (typeof text !== "string") fail("invalid-argument", `parseIR needs a string, but got ${describe(text)}.`);
  const loaded = new Map<string, TensorData>();
  const weight = (name: string): TensorData | undefined => {
    if (!loaded.has(name) && Object.hasOwn(weights, name)) {
      const given = weights[name];
      const tensor = given instanceof Tensor ? given : toTensor(`The weight ${name}`, given?.data, given?.dtype);
      loaded.set(name, { ...dataOf(tensor), shape: given.shape });
    }
    return loaded.get(name);
  };
  return parseGraph(text, { dialect, file, weight });
}
