import type { Attributes } from "../../../compiler/ir/attributes.ts";
import type { LinalgName } from "../../../compiler/ops/primitives/composite/linalg.ts";
import { currentContext } from "../../core/dispatch.ts";
import type { Tensor } from "../../core/tensor.ts";
import { Trace } from "../../core/trace.ts";
import { isComplex } from "./matrices.ts";

/**
 * Records `body(...inputs)` as one composite. On wasm a dedicated kernel replaces it, and other targets run the body.
 * Complex matrices have no such kernels.
 */
export function withKernel<Results extends readonly Tensor[]>(
  name: LinalgName,
  inputs: readonly Tensor[],
  body: (...inputs: Tensor[]) => Results,
  attributes: Attributes = {},
): Results {
  if (inputs.some(isComplex)) return body(...inputs);
  const trace = new Trace("region", name);
  const region = trace.record(() => ({ results: [...body(...inputs.map((input) => trace.parameterFor(input)))] }));
  const options = { attributes: { name, ...attributes }, regions: [region] };
  return currentContext().apply("composite", [...inputs, ...trace.captures], options) as unknown as Results;
}
