import { checkFailure, INFINITY_FLAG, NAN_FLAG } from "../../../runtime/checks.ts";
import { attribute } from "../../ir/attributes.ts";
import type { Value } from "../../ir/graph.ts";
import { byParts, primitive } from "../primitive.ts";
import { batchPointwise } from "../rules/batching.ts";
import { pointwise } from "../rules/elementwise.ts";
import { commonDType, FLOATS } from "../rules/operands.ts";

const IN_GRADIENT = "Not a number (NaN) or infinity (Inf) values detected in gradient. ";

/** Gives its operand, and fails the call if that holds a NaN or an infinity. */
export const checkNumerics = primitive({
  name: "check_numerics",
  complex: "whole",
  arity: 1,
  effect: true,
  attributes: { message: attribute.text },
  infer: ([x]) => ({ dtype: commonDType("checkNumerics", [x], [...FLOATS, "complex"]), shape: x.shape }),
  evaluate: ([{ data }], { message }) => {
    let flags = 0;
    for (const value of data) if (!Number.isFinite(value)) flags |= Number.isNaN(value) ? NAN_FLAG : INFINITY_FLAG;
    if (flags) throw checkFailure({ message }, flags);
    return data;
  },
  jvp: (b, { tangents: [tangent], attributes: { message } }) =>
    b.op("check_numerics", [tangent as Value], { message: IN_GRADIENT + message }),
  transpose: (b, { attributes, cotangent }) => [b.op("check_numerics", [cotangent], attributes)],
  batch: batchPointwise("check_numerics"),
  lower: ({ inputs: [x] }) => ({
    kind: "check",
    over: x.shape,
    flags: (k, { inner, read }) => {
      const value = read(0, inner);
      const fault = k.select(k.isNaN(value), NAN_FLAG, k.constant("i32", INFINITY_FLAG));
      return k.select(k.isFinite(value), 0, fault);
    },
  }),
});

/** Gives its operand, and hides it from derivatives. */
export const stopGradient = primitive({
  name: "stop_gradient",
  complex: byParts,
  arity: 1,
  attributes: {},
  infer: ([x]) => x,
  evaluate: ([x]) => x.data,
  jvp: null,
  transpose: null,
  batch: batchPointwise("stop_gradient"),
  lower: (op) => ({ ...pointwise(op, (_, [x]) => x), view: true }),
});
