import { asBigInt64, elementsOf } from "../../ir/elements.ts";
import { identityOf, type Reducer } from "../../loops/expr.ts";

// How the reference evaluator combines two values. An integer result wraps when it is stored.

/** Floats are combined in 64 bits. */
export const REDUCERS: Readonly<Record<Reducer, (x: number, y: number, float: boolean) => number>> = {
  add: (x, y, float) => (float ? x + y : (x + y) | 0),
  mul: (x, y, float) => (float ? x * y : Math.imul(x, y)),
  min: (x, y) => Math.min(x, y),
  max: (x, y) => Math.max(x, y),
  and: (x, y) => x & y,
  or: (x, y) => x | y,
};

export const INT64_REDUCERS: Readonly<Record<Reducer, (x: bigint, y: bigint) => bigint>> = {
  add: (x, y) => x + y,
  mul: (x, y) => BigInt.asIntN(64, x * y),
  min: (x, y) => (y - x < 0n ? y : x),
  max: (x, y) => (y - x > 0n ? y : x),
  and: (x, y) => x & y,
  or: (x, y) => x | y,
};

export const int64Identity = (reducer: Reducer): bigint =>
  asBigInt64(elementsOf("int64", [identityOf(reducer, "int64")]))[0];

export const CUMULATIVE_REDUCERS = { cumsum: "add", cumprod: "mul", cummin: "min", cummax: "max" } as const;

export type CumulativeKind = keyof typeof CUMULATIVE_REDUCERS;

// Re-exported for the passes, which may not import `loops/`.
export { identityOf };
