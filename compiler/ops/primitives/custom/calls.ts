import type { TensorData, TypedArray } from "../../../../runtime/arrays.ts";
import { GraphBuilder } from "../../../ir/builder.ts";
import { Graph, type InferContext, type Value } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import { usedValues } from "../../../ir/operations.ts";
import { formatTypes, type TensorType } from "../../../ir/types.ts";
import { Emitter } from "../../emitter.ts";
import { countTrue, definedOnly, type Mask } from "../../masks.ts";
import type { Evaluation, TransposeInput } from "../../primitive.ts";
import { inline, withoutDeadCode } from "../../walk.ts";

// Rules shared by the ops that call their one region: `composite`, `checkpoint` and `custom_derivative`.

export function inferCall(name: string, inputs: readonly TensorType[], context: InferContext): TensorType[] {
  const [body] = context.regions;
  const expected = body.parameters.map((parameter) => parameter.type);
  const fits = (i: number): boolean =>
    inputs[i].dtype === expected[i].dtype && context.sizes.sameShape(inputs[i].shape, expected[i].shape);
  if (inputs.length !== expected.length || !inputs.every((_, i) => fits(i))) {
    const reason = `The body of ${name} takes (${formatTypes(expected)}), but its operands are (${formatTypes(inputs)}).`;
    fail("shape-mismatch", reason);
  }
  return body.results.map((result) => result.type);
}

export function evaluateCall(inputs: readonly TensorData[], _: unknown, { regions, run }: Evaluation): TypedArray[] {
  return run(regions[0], inputs.slice(0, regions[0].parameters.length)).map((result) => result.data);
}

export interface Call {
  readonly body: Graph;
  readonly inputs: readonly Value[];
}

/** A call without the ops and the operands that its results do not need. */
export function pruneCall({ body, inputs }: Call): Call {
  const live = withoutDeadCode(body);
  const used = usedValues(live);
  return {
    body: new Graph({ ...live, parameters: live.parameters.filter((parameter) => used.has(parameter)) }),
    inputs: inputs.filter((_, i) => used.has(live.parameters[i])),
  };
}

/**
 * The transpose of a call. Its body recomputes the non-linear part of the region, and then runs the transpose of the
 * linear part.
 */
export function transposedCall(op: TransposeInput<unknown>): Call & { linear: Mask } {
  const { transforms, cotangents } = op;
  const [region] = op.regions;
  const operands = op.inputs.slice(0, region.parameters.length);
  const linear = operands.map((operand) => !operand);
  const everything = region.results.map(() => true);
  const { known, unknown } = transforms.partialEval(region, linear, everything);
  const count = countTrue(linear);
  const leading = unknown.parameters.map((_, i) => i < count);
  const backward = transforms.transpose(unknown, leading, cotangents.map(Boolean));

  const b = new Emitter(new GraphBuilder(region.name, region.dialect));
  const inputs = definedOnly([...operands, ...cotangents]);
  const parameters = inputs.map(({ type }) => b.builder.addParameter(type));
  const residuals = inline(b, known, parameters);
  const results = inline(b, backward, [...residuals, ...parameters.slice(known.parameters.length)]);
  return { ...pruneCall({ body: b.builder.finalize(results), inputs }), linear };
}
