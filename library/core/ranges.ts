import { fail } from "../../compiler/ir/location.ts";
import { isTypedArray } from "./data.ts";

/**
 * Throws if `accepts` rejects `value`, a plain number, or any number in an array. The values of a tensor are not
 * checked.
 */
export function checkRange(
  caller: string,
  what: string,
  value: unknown,
  expected: string,
  accepts: (x: number) => boolean,
): void {
  if (Array.isArray(value) || isTypedArray(value)) {
    for (const item of value) checkRange(caller, what, item, expected, accepts);
  } else if (typeof value === "number" && !accepts(value)) {
    fail("invalid-argument", `The ${what} of ${caller} must be ${expected}, but got ${value}.`);
  }
}

export const checkFraction = (caller: string, what: string, value: unknown): void =>
  checkRange(caller, what, value, "from 0 to 1", (x) => x >= 0 && x <= 1);

export const checkAboveZero = (caller: string, what: string, value: unknown): void =>
  checkRange(caller, what, value, "positive and finite", (x) => x > 0 && x < Infinity);

export const checkNotNegative = (caller: string, what: string, value: unknown): void =>
  checkRange(caller, what, value, "finite and not negative", (x) => x >= 0 && x < Infinity);
