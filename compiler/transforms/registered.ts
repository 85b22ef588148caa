import { type Attributes, Opaque } from "../ir/attributes.ts";
import { isInexact } from "../ir/dtype.ts";
import { type Operation, typesOf, type Value } from "../ir/graph.ts";
import type { TensorType } from "../ir/types.ts";
import type { Emitter } from "../ops/emitter.ts";
import type { Duals, Mask, Tangent } from "../ops/primitive.ts";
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
  const name = op.kind === "composite" ? (op.attributes.name as string) : op.kind;
  const gradient = registeredGradients.get(name);
  if (!gradient) return undefined;
  const outputs = b.repeat(op, inputs);
  const { attributes } = op;
  const site = { inputs: typesOf(inputs), outputs: typesOf(outputs), attributes, active: tangents.map(Boolean) };
  const floats = site.outputs.filter(({ dtype }) => isInexact(dtype));
  const slopes = b.emit(
    "custom_linear",
    [...inputs, ...outputs, ...tangents.filter((tangent) => tangent !== undefined)],
    {
      name,
      residuals: inputs.length + outputs.length,
      dtypes: floats.map(({ dtype }) => dtype),
      shapes: floats.map(({ shape }) => shape),
      rule: new Opaque<TransposeRule>((seeded) => gradient(site, seeded)),
    },
  );
  let next = 0;
  return { outputs, tangents: site.outputs.map(({ dtype }) => (isInexact(dtype) ? slopes[next++] : undefined)) };
}
