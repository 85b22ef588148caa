import { storedLength } from "../../../runtime/arrays.ts";
import { checkFailure, INFINITY_FLAG, NAN_FLAG } from "../../../runtime/checks.ts";
import { formatValues } from "../../../runtime/format.ts";
import { assertionFailure, printValue } from "../../../runtime/log.ts";
import { attribute } from "../../ir/attributes.ts";
import type { Conditions } from "../../ir/conditions.ts";
import type { Value } from "../../ir/graph.ts";
import { fail } from "../../ir/location.ts";
import { axesOf, formatType, restoreComplexType, type TensorType } from "../../ir/types.ts";
import type { Emitter } from "../emitter.ts";
import { primitive } from "../primitive.ts";
import { allBatched, batchPointwise } from "../rules/batching.ts";
import { commonDType, FLOATS } from "../rules/operands.ts";

const IN_GRADIENT = "Not a number (NaN) or infinity (Inf) values detected in gradient. ";

/** Returns its operand, and fails the call if that contains a NaN or an infinity. */
export const checkNumerics = primitive({
  name: "check_numerics",
  sharesData: true,
  nonFinite: "keeps",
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

function checkCondition(name: string, condition: TensorType): TensorType {
  if (condition.dtype === "bool") return condition;
  return fail("dtype-mismatch", `The first operand of ${name} must be bool, but is ${formatType(condition)}.`);
}

function checkLanes(name: string, [enabled, value]: readonly TensorType[], sizes: Conditions): void {
  if (sizes.sameShape(checkCondition(name, enabled).shape, value.shape.slice(0, enabled.shape.length))) return;
  fail(
    "shape-mismatch",
    `The mask of ${name}, ${formatType(enabled)}, must have the first axes of ${formatType(value)}.`,
  );
}

/**
 * Takes `enabled` and a value, and prints the line `label: value` if `enabled` is true. It returns `enabled`. Under
 * `vmap`, `enabled` has the leading axes of the value, and a line is printed for each true element.
 */
export const print = primitive<{ label: string; pairs?: readonly number[] }>({
  name: "print",
  prints: true,
  logs: true,
  sharesData: true,
  complex: "whole",
  arity: 2,
  effect: true,
  attributes: { label: attribute.text, pairs: attribute.optionalNaturals },
  infer: (inputs, _, sizes) => {
    checkLanes("print", inputs, sizes);
    return inputs[0];
  },
  evaluate: (inputs, { label, pairs }) => {
    const [enabled, value] = inputs.map((x, i) => restoreComplexType(x, i, pairs));
    const shape = value.shape.slice(enabled.shape.length);
    const size = storedLength(value.dtype, shape);
    for (const [lane, isEnabled] of enabled.data.entries()) {
      if (!isEnabled) continue;
      const data = value.data.subarray(lane * size, (lane + 1) * size);
      printValue(label, formatValues({ dtype: value.dtype, shape, data }));
    }
    return enabled.data;
  },
  jvp: null,
  transpose: null,
  batch: (b, op) => b.op("print", allBatched(b, op), op.attributes),
  lower: ({ inputs: [enabled] }) => ({ kind: "check", over: enabled.shape, flags: (k) => k.constant("i32", 0) }),
});

/**
 * Takes the same operands as `print`, and returns the value. Reverse mode prints the cotangent that flows through it.
 */
export const printGradient = primitive({
  name: "print_gradient",
  view: true,
  prints: true,
  sharesData: true,
  nonFinite: "keeps",
  complex: "whole",
  arity: 2,
  attributes: { label: attribute.text },
  infer: (inputs, _, sizes) => {
    checkLanes("print_gradient", inputs, sizes);
    return inputs[1];
  },
  evaluate: ([, value]) => value.data,
  jvp: (b, { inputs: [enabled], tangents: [, tangent], attributes }) =>
    b.op("print_gradient", [enabled, tangent as Value], attributes),
  transpose: (b, { inputs: [enabled], cotangent, attributes }) => {
    b.op("print", [enabled as Value, cotangent], attributes);
    return [undefined, cotangent];
  },
  batch: (b, op) => b.op("print_gradient", allBatched(b, op), op.attributes),
  lower: () => ({ kind: "element", at: (_, { index, read }) => read(1, index) }),
});

/**
 * The example of the batch `x` at which `condition` first fails. A padding example keeps the index valid for an empty
 * batch.
 */
function atFirstFailure(b: Emitter, condition: Value, x: Value): Value {
  const padded = (batch: Value): Value => {
    const none = batch.type.shape.map(() => 0);
    return b.pad(batch, { low: none, high: none.with(0, 1), interior: none });
  };
  const axes = axesOf(condition.type.shape).slice(1);
  const holds = axes.length > 0 ? b.op("reduce_and", [condition], { axes }) : condition;
  const lane = b.op("argmin", [padded(b.convert(holds, "int32"))], { axis: 0 });
  return b.op("gather", [padded(x), lane], { axes: [0] });
}

/**
 * Takes a condition of any shape and some values, and returns the condition. It fails the call with `message` unless
 * every element is true. `{0}`, `{1}`… in the message stand for the values, which are logged only on failure.
 */
export const assert = primitive<{ message: string; pairs?: readonly number[] }>({
  name: "assert",
  logs: true,
  sharesData: true,
  complex: "whole",
  arity: { atLeast: 1 },
  effect: true,
  attributes: { message: attribute.text, pairs: attribute.optionalNaturals },
  infer: ([condition]) => checkCondition("assert", condition),
  evaluate: (inputs, { message, pairs }) => {
    const [condition, ...values] = inputs.map((x, i) => restoreComplexType(x, i, pairs));
    if (!condition.data.includes(0)) return condition.data;
    const texts = values.map((value) => formatValues(value));
    throw assertionFailure({ message }, texts);
  },
  jvp: null,
  transpose: null,
  batch: (b, { inputs, batched, size, attributes }) => {
    const [condition] = allBatched(b, { inputs: inputs.slice(0, 1), batched, size });
    const values = inputs.slice(1).map((x, i) => (batched[i + 1] ? atFirstFailure(b, condition, x) : x));
    return b.op("assert", [condition, ...values], attributes);
  },
  lower: ({ inputs: [condition] }) => ({
    kind: "check",
    over: condition.shape,
    flags: (k, { inner, read }) => k.select(read(0, inner), 0, k.constant("i32", 1)),
  }),
});
