import { fitsInteger } from "./arrays.ts";
import { TracefuseError } from "./errors.ts";
import type { TensorSlot } from "./manifest.ts";

/** A JavaScript number on its way into an input of the dtype that it met while tracing. */
export function checkedNumber({ name, dtype }: Pick<TensorSlot, "name" | "dtype">, value: number): number {
  if (dtype === "bool") return +(value !== 0);
  if (dtype === "float32" || fitsInteger(dtype, value)) return value;
  throw new TracefuseError("number-out-of-range", `${name} is used as ${dtype}, which cannot hold ${value}.`);
}
