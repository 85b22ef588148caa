import { newDataSize } from "../../compiler/ir/data-sizes.ts";
import type { Dim } from "../../compiler/ir/dim.ts";
import { apply, currentTrace } from "./dispatch.ts";
import { dataOf, type Tensor } from "./tensor.ts";

/**
 * Returns whether the values of all tensors can be read now. They can outside any trace, and under `grad` without
 * `jit`.
 */
export const valuesAreVisible = (): boolean => currentTrace()?.evaluates ?? true;

/**
 * Turns int32 `scalars` into sizes. If their values can be read now, the sizes are numbers. Otherwise they are symbolic
 * sizes that a `bind_size` op sets at run time, where a negative value fails the call. `what` names them in errors.
 */
export function sizesFromData(scalars: readonly Tensor[], what: string): Dim[] {
  if (valuesAreVisible() || scalars.every((scalar) => !scalar.traced && scalar.device === "cpu")) {
    return scalars.map((scalar) => Number(dataOf(scalar).data[0]));
  }
  const sizes = scalars.map(newDataSize);
  apply("bind_size", scalars, { sizes: [...sizes], what });
  return sizes;
}
