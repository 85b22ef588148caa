import { bigElements, elementsOf } from "../../ir/elements.ts";
import { identityOf, type Reducer } from "../../loops/expr.ts";

// The reference arithmetic of int64. A result wraps when it is stored.

export const INT64_REDUCERS: Readonly<Record<Reducer, (x: bigint, y: bigint) => bigint>> = {
  add: (x, y) => x + y,
  mul: (x, y) => BigInt.asIntN(64, x * y),
  min: (x, y) => (y - x < 0n ? y : x),
  max: (x, y) => (y - x > 0n ? y : x),
  and: (x, y) => x & y,
  or: (x, y) => x | y,
};

export const int64Identity = (reducer: Reducer): bigint =>
  bigElements(elementsOf("int64", [identityOf(reducer, "int64")]))[0];

/** A negative power truncates, so it is 0 unless `x` is ±1. */
export function int64Power(x: bigint, y: bigint): bigint {
  if (y < 0n && x !== 1n && x !== -1n) return 0n;
  const bits = [...(y < 0n ? -y : y).toString(2)];
  return bits.reduce((power, bit) => BigInt.asIntN(64, power * power * (+bit ? x : 1n)), 1n);
}
