import type { Value } from "../../../ir/graph.ts";
import * as reference from "../../../loops/math/reference.ts";
import type { Emitter } from "../../emitter.ts";
import { unary } from "../../rules/elementwise.ts";

export const sqrt = unary("sqrt", {
  evaluate: Math.sqrt,
  jvp: (b, { output: y, tangent }) => b.mul(tangent, b.div(0.5, y)),
  lower: (k, x) => k.unary("sqrt", x),
});

export const rsqrt = unary("rsqrt", {
  evaluate: (x) => 1 / Math.sqrt(x),
  jvp: (b, { x, output: y, tangent }) => b.mul(tangent, b.mul(-0.5, b.div(y, x))),
  lower: (k, x) => k.div(1, k.unary("sqrt", x)),
});

export const exp = unary("exp", {
  evaluate: Math.exp,
  jvp: (b, { output: y, tangent }) => b.mul(tangent, y),
  lower: (k, x) => k.call("exp", x),
});

export const expm1 = unary("expm1", {
  evaluate: Math.expm1,
  // The derivative is exp(x). Computing it as y + 1 would give 0 once y rounds to -1.
  jvp: (b, { x, tangent }) => b.mul(tangent, b.op("exp", [x])),
  lower: (k, x) => k.call("expm1", x),
});

export const log = unary("log", {
  evaluate: Math.log,
  jvp: (b, { x, tangent }) => b.div(tangent, x),
  lower: (k, x) => k.call("log", x),
});

export const log1p = unary("log1p", {
  evaluate: Math.log1p,
  jvp: (b, { x, tangent }) => b.div(tangent, b.add(x, 1)),
  lower: (k, x) => k.call("log1p", x),
});

// The usual derivatives of tanh and logistic, 1 - y² and y (1 - y), become 0 once y rounds to 1. The forms below stay
// accurate, since they subtract nothing that is near 1. They also need no division.

/** `exp(-2|x|) (1 + |y|)²`. */
function tanhSlope(b: Emitter, x: Value, y: Value): Value {
  const factor = b.add(b.op("abs", [y]), 1);
  return b.mul(b.op("exp", [b.mul(b.op("abs", [x]), -2)]), b.mul(factor, factor));
}

/** `exp(-|x|) max(y, 1 - y)²`. */
function logisticSlope(b: Emitter, x: Value, y: Value): Value {
  const larger = b.select(b.op("ge", [x, 0]), y, b.sub(1, y));
  return b.mul(b.op("exp", [b.neg(b.op("abs", [x]))]), b.mul(larger, larger));
}

export const tanh = unary("tanh", {
  nonFinite: "absorbs",
  evaluate: Math.tanh,
  jvp: (b, { x, output: y, tangent }) => b.mul(tangent, tanhSlope(b, x, y)),
  lower: (k, x) => k.call("tanh", x),
});

export const logistic = unary("logistic", {
  nonFinite: "absorbs",
  // exp(-x) overflows while the result is still a subnormal, which is then exp(x) to the last bit.
  evaluate: (x) => (x < -700 ? Math.exp(x) : 1 / (1 + Math.exp(-x))),
  jvp: (b, { x, output: y, tangent }) => b.mul(tangent, logisticSlope(b, x, y)),
  lower: (k, x) => k.call("logistic", x),
});

const erfSlope = (b: Emitter, x: Value): Value => b.mul(2 / Math.sqrt(Math.PI), b.op("exp", [b.neg(b.mul(x, x))]));

export const erf = unary("erf", {
  nonFinite: "absorbs",
  evaluate: reference.erf,
  jvp: (b, { x, tangent }) => b.mul(tangent, erfSlope(b, x)),
  lower: (k, x) => k.call("erf", x),
});

export const erfc = unary("erfc", {
  evaluate: reference.erfc,
  jvp: (b, { x, tangent }) => b.mul(tangent, b.neg(erfSlope(b, x))),
  lower: (k, x) => k.call("erfc", x),
});

export const sin = unary("sin", {
  evaluate: Math.sin,
  jvp: (b, { x, tangent }) => b.mul(tangent, b.op("cos", [x])),
  lower: (k, x) => k.call("sin", x),
});

export const cos = unary("cos", {
  evaluate: Math.cos,
  jvp: (b, { x, tangent }) => b.mul(tangent, b.neg(b.op("sin", [x]))),
  lower: (k, x) => k.call("cos", x),
});

export const erfinv = unary("erfinv", {
  evaluate: reference.erfinv,
  jvp: (b, { output: y, tangent }) => b.mul(tangent, b.mul(Math.sqrt(Math.PI) / 2, b.op("exp", [b.mul(y, y)]))),
  lower: (k, x) => k.call("erfinv", x),
});
