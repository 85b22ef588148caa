import type { TypedArray } from "../arrays.ts";
import type { FunctionManifest } from "../manifest.ts";
import { checkedNumber } from "../numbers.ts";
import { freshSeed, seedSlot } from "../seed.ts";

// The parts of a prepared call that are the same on every target.

/** Zeroes an array of any type: `false` converts to a number and to a `bigint` alike. */
export const clear = (data: TypedArray): unknown => data.fill(false as never);

/** The index of an output, and of the input that it becomes in the next run. */
export interface Carry {
  readonly input: number;
  readonly output: number;
}

/**
 * Returns the `inputs` and `outputs` of a prepared call, keyed by name. The caller writes a number argument into a
 * Float64Array, and `convertNumbers` copies it into one input for each dtype that the function uses it as.
 */
export function preparedViews(fn: FunctionManifest, inputs: readonly TypedArray[], outputs: readonly TypedArray[]) {
  const named = new Map(fn.inputs.map((slot, i) => [slot.name, slot.number ? new Float64Array(1) : inputs[i]]));
  const numbers = fn.inputs.flatMap((slot, i) =>
    slot.number ? { slot, from: named.get(slot.name) as TypedArray, to: inputs[i] } : [],
  );
  const carries: Carry[] = fn.outputs.flatMap(({ carriesTo: input }, output) =>
    input === undefined ? [] : { input, output },
  );
  return {
    carries,
    inputs: Object.freeze(Object.fromEntries(named)),
    outputs: Object.freeze(Object.fromEntries(fn.outputs.map(({ name }, i) => [name, outputs[i]]))),
    convertNumbers(): void {
      for (let i = 0; i < numbers.length; i++) {
        // Passing a float to a function may allocate, so `checkedNumber` is called only if the copy changed the value.
        const { slot, from, to } = numbers[i];
        if (slot.dtype !== "int64") to.set(from);
        if (slot.dtype !== "float32" && (slot.dtype === "bool" || to[0] !== from[0]))
          to[0] = checkedNumber(slot, from[0]);
      }
    },
  };
}

/** Gives `call` a new seed now and after each run, if `fn` takes one. The caller may write its own before a run. */
export function renewSeeds(fn: FunctionManifest, call: { readonly inputs: object; run(): unknown }): void {
  const slot = seedSlot(fn);
  if (!slot) return;
  const renew = (): void => (call.inputs as Record<string, Int32Array>)[slot.name].set(freshSeed());
  const run = call.run.bind(call);
  renew();
  call.run = () => {
    const running = run();
    return running instanceof Promise ? running.then(renew) : renew();
  };
}
