import type { Attributes } from "../../compiler/ir/attributes.ts";
import { FORMULAS, type FormulaName } from "../../compiler/ops/formulas/index.ts";
import { apply, currentTrace } from "../core/dispatch.ts";
import { isFollowed } from "../core/tape-recording.ts";
import type { Tensor } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { KERNEL_THRESHOLD } from "../execution/eager.ts";

/** Every composite of the library. A gradient can be registered for each. */
export const COMPOSITE_NAMES = [
  "relu",
  "gelu",
  "softmax",
  "log_softmax",
  "standardize",
  "layer_norm",
  "window_max",
  "dot_product_attention",
  "update_cache",
  ...([...FORMULAS.keys()] as FormulaName[]),
] as const;

export type CompositeName = (typeof COMPOSITE_NAMES)[number];

/**
 * Records `body(...inputs)` as a single `composite` op. Dumps show its name, and derivative rules and passes can match
 * on it.
 */
export function composite(
  // `searchsorted` returns integers, so no gradient can be registered for it.
  name: CompositeName | "searchsorted",
  inputs: readonly Tensor[],
  attributes: Attributes,
  body: (...inputs: Tensor[]) => Tensor,
): Tensor {
  // A small eager call gains nothing from being one op, so just run the body.
  const isPlain = (input: Tensor): boolean =>
    input.size < KERNEL_THRESHOLD && input.device === "cpu" && !isFollowed(input);
  if (!currentTrace() && inputs.every(isPlain)) return body(...inputs);
  const trace = new Trace("composite", name);
  const region = trace.record(() => ({ results: [body(...inputs.map((input) => trace.parameterFor(input)))] }));
  return apply("composite", [...inputs, ...trace.captures], { name, ...attributes }, [region]);
}
