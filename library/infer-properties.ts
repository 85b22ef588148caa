import type { Dim } from "../compiler/ir/dim.ts";
import type { DType } from "../compiler/ir/dtype.ts";
import { Graph, type Value } from "../compiler/ir/graph.ts";
import { fail } from "../compiler/ir/location.ts";
import { NameSupply, pathOf } from "../compiler/ir/names.ts";
import { knownValues } from "../compiler/passes/known-values.ts";
import type { TensorData } from "../runtime/arrays.ts";
import { describe } from "./core/arguments.ts";
import { type Tensor, tensorOf } from "./core/tensor.ts";

/** What is known of one input or output of an op before the graph runs. */
export interface TensorProperties {
  readonly dtype: DType;
  /** A symbolic size is a `Dim`. */
  readonly shape: readonly Dim[];
  /** The value, if it can be computed from constants alone. */
  readonly value?: Tensor;
}

/** The inputs and outputs of one op, in the order of the IR text. */
export interface OpProperties {
  readonly inputs: readonly TensorProperties[];
  readonly outputs: readonly TensorProperties[];
}

const propertiesOf = (values: readonly Value[], known: readonly (TensorData | undefined)[]): TensorProperties[] =>
  values.map(({ type: { dtype, shape } }, i) => {
    const data = known[i];
    return { dtype, shape: [...shape], ...(data && { value: tensorOf(data) }) };
  });

/**
 * Returns the dtype, shape and any constant value of each op's inputs and outputs, by op name, without running `graph`.
 */
export function inferProperties(graph: Graph): Record<string, OpProperties> {
  if (!(graph instanceof Graph)) {
    const advice = "trace(f, args) and parseIR(text) make one.";
    fail("invalid-argument", `inferProperties needs a graph, but got ${describe(graph)}. ${advice}`);
  }
  const names = new NameSupply();
  return Object.fromEntries(
    knownValues(graph).map(({ op, inputs, outputs }) => [
      names.take(pathOf(op)),
      { inputs: propertiesOf(op.inputs, inputs), outputs: propertiesOf(op.results, outputs) },
    ]),
  );
}
