import { ARRAY_TYPES } from "./arrays.ts";
import { TracefuseError } from "./errors.ts";
import type { TensorSlot } from "./manifest.ts";

/** Converts a number argument to the dtype that the trace used it as. Throws if an integer dtype cannot hold it. */
export function checkedNumber({ name, dtype }: Pick<TensorSlot, "name" | "dtype">, value: number): number {
  if (dtype === "bool") return +(value !== 0);
  if (dtype.includes("float")) return value;
  if (Number.isInteger(value)) {
    const stored = ARRAY_TYPES[dtype].of((dtype === "int64" ? BigInt(value) : value) as number)[0];
    if (Number(stored) === value) return stored;
  }
  throw new TracefuseError("number-out-of-range", `${name} is used as ${dtype}, which cannot hold ${value}.`);
}
