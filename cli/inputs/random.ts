import { isInexact, NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import { elementsOf } from "../../compiler/ir/elements.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { checkTensorSize } from "../../compiler/ir/limits.ts";
import { inputNames, signatureOf } from "../../compiler/ir/signature.ts";
import type { StaticType } from "../../compiler/ops/primitive.ts";
import { tensorOf } from "../../library/core/tensor.ts";
import type { Inputs } from "../../library/execution/executable.ts";
import { storedLength, type TensorData } from "../../runtime/arrays.ts";
import type { InputArray } from "../arrays/array-file.ts";

/** Floats in (0, 1), for which `log` and `sqrt` are defined, or else 0 and 1, which are good indices. A number is 1. */
function randomInput({ dtype, shape }: StaticType, seed: number): TensorData {
  if (dtype === NUMBER_DTYPE) return { dtype, shape, data: Float64Array.of(1) };
  checkTensorSize(dtype, shape);
  const data = new Float64Array(storedLength(dtype, shape));
  const isFloat = isInexact(dtype);
  let state = Math.imul(seed + 1, 0x9e3779b9);
  for (let i = 0; i < data.length; i++) {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    data[i] = isFloat ? ((state >>> 9) + 0.5) / 2 ** 23 : state >>> 31;
  }
  return { dtype, shape, data: elementsOf(dtype === "complex64" ? "float32" : dtype, data) };
}

/** A value for each parameter of `graph`, whose sizes must be fixed. */
export const randomInputs = ({ parameters }: Graph): Inputs =>
  parameters.map(({ type }, i) => {
    const input = randomInput(type as StaticType, i);
    return type.dtype === NUMBER_DTYPE ? input.data[0] : tensorOf(input);
  });

export function withRandomInputs(graph: Graph, given: ReadonlyMap<string, InputArray>): Map<string, InputArray> {
  const missing = inputNames(signatureOf(graph)).flatMap((name, i) =>
    given.has(name) ? [] : [[name, randomInput(graph.parameters[i].type as StaticType, i)] as const],
  );
  return new Map([...given, ...missing]);
}
