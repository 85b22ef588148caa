import { newDataSize } from "../../compiler/ir/data-sizes.ts";
import type { Dim } from "../../compiler/ir/dim.ts";
import { apply, currentTrace } from "./dispatch.ts";
import { dataOf, type Tensor } from "./tensor.ts";

/** Whether every value can be looked at, as it can outside any trace, and under `grad` alone. */
export const valuesAreVisible = (): boolean => currentTrace()?.evaluates ?? true;

/**
 * The values of int32 `scalars` as sizes: numbers where they can be read now, and otherwise sizes that the program binds
 * when it runs. A negative one then fails the call. `what` names them in errors.
 */
export function sizesFromData(scalars: readonly Tensor[], what: string): Dim[] {
  if (valuesAreVisible() || scalars.every((scalar) => !scalar.traced && scalar.device === "cpu")) {
    return scalars.map((scalar) => Number(dataOf(scalar).data[0]));
  }
  const sizes = scalars.map(newDataSize);
  apply("bind_size", scalars, { sizes: [...sizes], what });
  return sizes;
}
