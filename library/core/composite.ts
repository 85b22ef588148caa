import type { Attributes } from "../../compiler/ir/attributes.ts";
import { apply, currentTrace } from "./dispatch.ts";
import { KERNEL_THRESHOLD } from "./eager.ts";
import type { Tensor } from "./tensor.ts";
import { Trace } from "./trace.ts";

/** `body(...inputs)` as one op with a name, which dumps show and which rules can attach to. */
export function composite(
  name: string,
  inputs: readonly Tensor[],
  attributes: Attributes,
  body: (...inputs: Tensor[]) => Tensor,
): Tensor {
  // With nothing to record and too little work for a kernel, the name has no use.
  if (!currentTrace() && inputs.every((input) => input.size < KERNEL_THRESHOLD && input.device === "cpu"))
    return body(...inputs);
  const trace = new Trace("composite", name);
  const region = trace.record(() => ({ results: [body(...inputs.map((input) => trace.parameterFor(input)))] }));
  return apply("composite", [...inputs, ...trace.captures], { name, ...attributes }, [region]);
}
