import type { SizeCondition } from "../../runtime/manifest.ts";
import { namedSizesIn } from "../../runtime/sizes.ts";
import { fail } from "../ir/location.ts";
import type { Program } from "../kernels/kernel.ts";

/**
 * Adds conditions to `program` so that it is selected only when its bool parameters have these `values`. `flags` are
 * the indices of all the parameters that select among the variants of its method.
 */
export function withFlagConditions(
  program: Program,
  values: ReadonlyMap<number, boolean>,
  flags: readonly number[],
): Program {
  if (flags.length === 0) return program;
  const { manifest } = program;
  const inputOf = (parameter: number): number => manifest.inputs.findIndex(({ leaf }) => leaf === parameter);
  const conditions = Array.from(values, ([parameter, value]): SizeCondition => {
    const { name } = manifest.inputs[inputOf(parameter)];
    if (namedSizesIn(manifest).includes(name)) {
      fail("invalid-model", `The input ${name} chooses a branch, and a size has the same name. Rename the size.`);
    }
    return { size: ["add", name, value ? -1 : 0], equal: true, text: `${name} == ${Number(value)}` };
  });
  return {
    ...program,
    manifest: { ...manifest, flags: flags.map(inputOf), conditions: [...conditions, ...manifest.conditions] },
  };
}
