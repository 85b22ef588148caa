import { type Attributes, Opaque } from "../ir/attributes.ts";
import { isInexact } from "../ir/dtype.ts";
import { type Operation, typesOf, type Value } from "../ir/graph.ts";
import { labelOf } from "../ir/names.ts";
import type { TensorType } from "../ir/types.ts";
import type { Emitter } from "../ops/emitter.ts";
import { kept, type Mask, merged, present } from "../ops/masks.ts";
import type { Duals, Tangent } from "../ops/primitive.ts";
import type { Pullback, TransposeRule } from "../ops/primitives/custom/linear.ts";

/** One use of an op, as a registered gradient sees it. */
export interface GradientSite {
  readonly inputs: readonly TensorType[];
  readonly outputs: readonly TensorType[];
  readonly attributes: Attributes;
  /** The inputs that need a cotangent. */
  readonly active: Mask;
}

/** The residuals are the inputs and then the outputs. `seeded` has a flag for each float output. */
export type RegisteredGradient = (site: GradientSite, seeded: Mask) => Pullback;

/** The reverse rules that replace built-in ones, by the name of a composite or the kind of a primitive. */
export const registeredGradients = new Map<string, RegisteredGradient>();

/** Emits `op` with tangents whose transpose is its registered gradient, if it has one. */
export function withRegisteredGradient(
  b: Emitter,
  op: Operation,
  inputs: readonly Value[],
  tangents: readonly Tangent[],
): Duals | undefined {
  const name = labelOf(op);
  const gradient = registeredGradients.get(name);
  if (!gradient) return undefined;
  const outputs = b.repeat(op, inputs);
  const { attributes } = op;
  const site = { inputs: typesOf(inputs), outputs: typesOf(outputs), attributes, active: tangents.map(Boolean) };
  const hasSlope = site.outputs.map(({ dtype }) => isInexact(dtype));
  const floats = kept(site.outputs, hasSlope);
  const slopes = b.emit("custom_linear", [...inputs, ...outputs, ...present(tangents)], {
    name,
    residuals: inputs.length + outputs.length,
    dtypes: floats.map(({ dtype }) => dtype),
    shapes: floats.map(({ shape }) => shape),
    rule: new Opaque<TransposeRule>((seeded) => gradient(site, seeded)),
  });
  return { outputs, tangents: merged(hasSlope, slopes) };
}
