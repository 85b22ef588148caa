import type { TypedArray } from "../runtime/arrays.ts";
import { fails, SizeBindings } from "../runtime/sizes.ts";
import type { RequestedInput, Variant } from "./model-compiler.ts";

/** Text that is equal for two arrays of one dtype if they have the same elements. */
export const valueText = (value: TypedArray): string =>
  Array.from(value, (element) => (Object.is(element, -0) ? "-0" : element)).join();

/** The values of the named sizes of `variant`, if it serves a run with `inputs`. Those are in the order of the model's ports. */
export function bindSizes(
  variant: Pick<Variant, "inputs" | "conditions">,
  inputs: readonly RequestedInput[],
): Map<string, number> | undefined {
  if (inputs.length !== variant.inputs.length) return undefined;
  const bindings = new SizeBindings();
  for (const [i, { name, shape, value }] of variant.inputs.entries()) {
    const input = inputs[i];
    if (input.name !== name || !bindings.bind(name, shape, input.dims)) return undefined;
    if (value !== undefined && !(input.value && value === valueText(input.value))) return undefined;
  }
  return variant.conditions.some((condition) => fails(condition, bindings.sizes)) ? undefined : bindings.sizes;
}
