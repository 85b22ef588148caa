import { type Dim, namedDim } from "../../compiler/ir/dim.ts";
import type { TensorType } from "../../compiler/ir/types.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { Trace } from "../../library/core/trace.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { asOneCall, type ModelPort } from "./model.ts";

const toDim = (size: number | string): Dim => (typeof size === "string" ? namedDim(size) : size);

const written = ({ dtype, shape }: TensorType): Omit<ModelPort, "name"> => ({
  dtype,
  shape: shape.map((size) => (typeof size === "number" ? size : String(size))),
});

/** The types of the results of `run`, by tracing it. There are none where it cannot be traced on `inputs` as declared. */
export function tracedTypes(
  inputs: readonly ModelPort[],
  run: (inputs: ReadonlyMap<string, Tensor>) => readonly Tensor[],
): Omit<ModelPort, "name">[] | undefined {
  if (inputs.some(({ shape }) => !shape)) return undefined;
  const trace = new Trace("region", "outputs");
  const standIn = ({ name, dtype, shape = [] }: ModelPort) =>
    [name, trace.parameter({ dtype, shape: shape.map(toDim) })] as const;
  try {
    const graph = asOneCall(() => trace.record(() => ({ results: run(new Map(inputs.map(standIn))) })));
    return graph.results.map(({ type }) => written(type));
  } catch (error) {
    // It may yet run eagerly, or at fixed sizes. If not, that call reports the fault.
    if (error instanceof TracefuseError) return undefined;
    throw error;
  }
}
