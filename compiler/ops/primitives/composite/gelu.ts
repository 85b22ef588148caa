import type { Value } from "../../../ir/graph.ts";
import type { Emitter } from "../../emitter.ts";

// (1 + tanh(u)) / 2 is logistic(2u), so the tanh form of GELU is x * logistic(GELU_LINEAR * x + GELU_CUBIC * x³).
export const GELU_LINEAR = 2 * Math.sqrt(2 / Math.PI);
export const GELU_CUBIC = 0.044715 * GELU_LINEAR;

// From here on the slope is 0 or 1 to the last bit. Much further out x² overflows, and the chain rule gives 0 * ∞.
const SATURATED = 40;

/** The derivative of GELU at `input`. */
export function geluSlope(b: Emitter, input: Value, approximate: boolean): Value {
  const x = b.op("min", [b.op("max", [input, -SATURATED]), SATURATED]);
  const square = b.mul(x, x);
  if (!approximate) {
    const density = b.mul(b.op("exp", [b.mul(square, -0.5)]), 1 / Math.sqrt(2 * Math.PI));
    return b.add(b.mul(b.op("erfc", [b.mul(x, -Math.SQRT1_2)]), 0.5), b.mul(x, density));
  }
  const gate = b.op("logistic", [b.mul(x, b.add(b.mul(square, GELU_CUBIC), GELU_LINEAR))]);
  const inner = b.add(b.mul(square, 3 * GELU_CUBIC), GELU_LINEAR);
  return b.add(gate, b.mul(b.mul(x, inner), b.mul(gate, b.sub(1, gate))));
}
