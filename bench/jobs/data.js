import { seededRandom } from "../workloads/arrays.js";

/** `length` values between `low` and `high`, the same on every run. An integer array rounds them down. */
export function uniform(ArrayType, length, low, high, seed) {
  const random = seededRandom(seed);
  const isInteger = !ArrayType.name.startsWith("Float");
  return ArrayType.from({ length }, () => {
    const value = low + (high - low) * random();
    return isInteger ? Math.floor(value) : value;
  });
}
