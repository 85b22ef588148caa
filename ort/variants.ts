import type { TypedArray } from "../runtime/arrays.ts";
import { SizeBindings, violates } from "../runtime/sizes.ts";
import type { CompiledVariant, RequestedInput } from "./model-compiler.ts";

/** Text that is equal for two arrays of one dtype if they have the same elements. */
export const valueText = (value: TypedArray): string =>
  Array.from(value, (element) => (Object.is(element, -0) ? "-0" : element)).join();

/**
 * Returns the named sizes of a run with `inputs`, or `undefined` if `variant` cannot serve it. `inputs` are in the
 * model's order.
 */
export function matchVariant(
  variant: Pick<CompiledVariant, "inputs" | "conditions">,
  inputs: readonly RequestedInput[],
): Map<string, number> | undefined {
  if (inputs.length !== variant.inputs.length) return undefined;
  const bindings = new SizeBindings();
  for (const [i, { name, shape, value }] of variant.inputs.entries()) {
    const input = inputs[i];
    if (input.name !== name || !bindings.bind(name, shape, input.dims)) return undefined;
    if (value !== undefined && !(input.value && value === valueText(input.value))) return undefined;
  }
  return variant.conditions.some((condition) => violates(condition, bindings.sizes)) ? undefined : bindings.sizes;
}
