import type { FunctionManifest, InputSlot } from "./manifest.ts";

// Compiled code has no state, so a model that draws random numbers takes a seed as an input. If the caller leaves it
// out, each call gets a new one.

/** The name of that seed, an int32 scalar, among the model's inputs. */
export const SEED_INPUT = "random_seed";

export const freshSeed = (): Int32Array => Int32Array.of(Math.random() * 2 ** 31);

/** The input slot of a function's seed, if its first argument has the field `SEED_INPUT`. */
export function seedSlot({ signature, inputs }: FunctionManifest): InputSlot | undefined {
  const leaf = Object(signature.parameters[0]?.structure)[SEED_INPUT];
  return inputs.find((slot) => slot.leaf === leaf && slot.dtype === "int32" && !slot.number && slot.shape.length === 0);
}
