import type { Graph } from "../../compiler/ir/graph.ts";
import { interpret } from "../../compiler/ops/interpreter.ts";
import type { CompilerOptions } from "../../compiler/options.ts";
import { dataOf, type Tensor, tensorOf } from "./tensor.ts";

/** A graph of static shapes, ready to run. It takes a number where the graph has a number parameter. */
export type Executable = (inputs: readonly (Tensor | number)[]) => Tensor[];

export function makeExecutable(graph: Graph, _options: CompilerOptions): Executable {
  return (inputs) =>
    interpret(
      graph,
      inputs.map((x) =>
        typeof x === "number" ? { dtype: "float64", shape: [], data: Float64Array.of(x) } : dataOf(x),
      ),
    ).map(tensorOf);
}
