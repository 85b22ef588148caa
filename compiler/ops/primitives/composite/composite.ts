import { type Attributes, attribute } from "../../../ir/attributes.ts";
import { productOf } from "../../../ir/dim.ts";
import type { Value } from "../../../ir/graph.ts";
import { range } from "../../../ir/types.ts";
import type { Emitter } from "../../emitter.ts";
import { formulaTangent } from "../../formulas/derivative.ts";
import { FORMULAS } from "../../formulas/index.ts";
import { multiPrimitive } from "../../primitive.ts";
import { evaluateCall, inferCall } from "../custom/calls.ts";
import { batchComposite } from "./batching.ts";
import { geluSlope } from "./gelu.ts";
import { transposeComposite } from "./linalg.ts";

type Derivative = (b: Emitter, op: { x: Value; output: Value; tangent: Value; attributes: Attributes }) => Value;

/** The composites of one operand whose derivative is not that of their body. */
const DERIVATIVES: Record<string, Derivative> = {
  // This uses the output, so the input need not be kept. The derivative at 0 is 0, whereas that of `max` would be 1/2.
  relu: (b, { output, tangent }) => b.select(b.op("gt", [output, 0]), tangent, 0),

  gelu: (b, { x, tangent, attributes }) => b.mul(tangent, geluSlope(b, x, attributes.approximate !== false)),

  softmax: (b, { output: y, tangent, attributes }) => {
    const axes = attributes.axes as number[];
    return b.mul(y, b.sub(tangent, b.restoreAxes(b.sum(b.mul(y, tangent), axes), y.type.shape, axes)));
  },

  // The maximum of each window. The first of equal values takes the whole derivative, as in XLA's pooling.
  window_max: (b, { x, output, tangent }) => {
    const { shape } = output.type;
    const taps = [...shape, productOf(x.type.shape.slice(shape.length))];
    const winner = b.op("argmax", [b.reshape(x, taps)], { axis: shape.length });
    const wins = b.eq(b.iota(taps, shape.length), b.reshape(winner, [...shape, 1]));
    return b.sum(b.select(b.reshape(wins, x.type.shape), tangent, 0), range(shape.length, x.type.shape.length));
  },
};

/**
 * A named function whose body is a region, such as `relu`. Its other attributes describe the body, and do not alter it.
 */
export const composite = multiPrimitive<{ name: string }>({
  name: "composite",
  call: true,
  arity: { atLeast: 0 },
  regions: 1,
  open: true,
  attributes: { name: attribute.text },
  infer: (inputs, { name }, context) => inferCall(`"${name}"`, inputs, context),
  evaluate: evaluateCall,
  jvp: (b, { inputs, tangents, attributes, regions: [body], primal, differentiate }) => {
    const partials = FORMULAS.get(attributes.name)?.partials;
    if (partials?.length === inputs.length) {
      const outputs = primal();
      return { outputs, tangents: [formulaTangent(b, partials, { inputs, output: outputs[0], tangents })] };
    }
    if (!Object.hasOwn(DERIVATIVES, attributes.name)) return differentiate(body, inputs, tangents);
    const outputs = primal();
    const op = { x: inputs[0], output: outputs[0], tangent: tangents[0] as Value, attributes };
    return { outputs, tangents: [DERIVATIVES[attributes.name](b, op)] };
  },
  transpose: transposeComposite,
  batch: batchComposite,
  lower: null,
});
