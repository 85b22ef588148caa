import type { FunctionManifest, InputSlot } from "./manifest.ts";

// Compiled code has no state, so a model that draws random numbers takes a seed. A caller who leaves it out gets a new one at each call.

/** The name of that seed, an int32 scalar, among the model's inputs. */
export const SEED_INPUT = "random_seed";

export const freshSeed = (): Int32Array => Int32Array.of(Math.random() * 2 ** 31);

/** The input of a function that is its seed: that field of its first argument. */
export function seedSlot({ signature, inputs }: FunctionManifest): InputSlot | undefined {
  const leaf = Object(signature.parameters[0]?.structure)[SEED_INPUT];
  return inputs.find((slot) => slot.leaf === leaf && slot.dtype === "int32" && !slot.number && slot.shape.length === 0);
}
