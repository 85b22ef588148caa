import type { TypedArray } from "./arrays.ts";
import type { FunctionManifest } from "./manifest.ts";
import { checkedNumber } from "./numbers.ts";

/**
 * The `inputs` and `outputs` of a prepared call, by name. A number is written at full precision, and `convertNumbers`
 * brings it into the inputs of the dtypes that it meets.
 */
export function preparedViews(fn: FunctionManifest, inputs: readonly TypedArray[], outputs: readonly TypedArray[]) {
  const named = new Map(fn.inputs.map((slot, i) => [slot.name, slot.number ? new Float64Array(1) : inputs[i]]));
  const numbers = fn.inputs.flatMap((slot, i) =>
    slot.number ? { slot, from: named.get(slot.name) as TypedArray, to: inputs[i] } : [],
  );
  return {
    inputs: Object.freeze(Object.fromEntries(named)),
    outputs: Object.freeze(Object.fromEntries(fn.outputs.map(({ name }, i) => [name, outputs[i]]))),
    convertNumbers(): void {
      for (let i = 0; i < numbers.length; i++) numbers[i].to[0] = checkedNumber(numbers[i].slot, numbers[i].from[0]);
    },
  };
}
