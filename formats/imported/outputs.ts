import { type Dim, namedDim } from "../../compiler/ir/dim.ts";
import type { TensorType } from "../../compiler/ir/types.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { Trace } from "../../library/core/trace.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { asOneCall, type ModelPort } from "./model.ts";

const toDim = (size: number | string): Dim => (typeof size === "string" ? namedDim(size) : size);

const toPortType = ({ dtype, shape }: TensorType): Omit<ModelPort, "name"> => ({
  dtype,
  shape: shape.map((size) => (typeof size === "number" ? size : String(size))),
});

/** Infers the result types of `run` by tracing it. Returns `undefined` if it cannot be traced on the declared `inputs`. */
export function inferOutputTypes(
  inputs: readonly ModelPort[],
  run: (inputs: ReadonlyMap<string, Tensor>) => readonly Tensor[],
): Omit<ModelPort, "name">[] | undefined {
  if (inputs.some(({ shape }) => !shape)) return undefined;
  const trace = new Trace("region", "outputs");
  const parameterFor = ({ name, dtype, shape = [] }: ModelPort) =>
    [name, trace.parameter({ dtype, shape: shape.map(toDim) })] as const;
  try {
    const graph = asOneCall(() => trace.record(() => ({ results: run(new Map(inputs.map(parameterFor))) })));
    return graph.results.map(({ type }) => toPortType(type));
  } catch (error) {
    // The model may still run eagerly, or at fixed sizes. If it does not, that call reports the error.
    if (error instanceof TracefuseError) return undefined;
    throw error;
  }
}
