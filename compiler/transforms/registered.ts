import { type Attributes, Opaque } from "../ir/attributes.ts";
import { isInexact } from "../ir/dtype.ts";
import { type Graph, type Operation, typesOf, type Value } from "../ir/graph.ts";
import { labelOf } from "../ir/names.ts";
import type { TensorType } from "../ir/types.ts";
import type { Emitter } from "../ops/emitter.ts";
import { kept, type Mask, merged, present } from "../ops/masks.ts";
import type { Duals, Tangent } from "../ops/primitive.ts";
import type { JvpRule } from "../ops/primitives/custom/derivative.ts";
import type { Pullback, TransposeRule } from "../ops/primitives/custom/linear.ts";
import { buildRegion } from "../ops/regions.ts";
import { inline } from "../ops/walk.ts";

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

/** The bodies of the calls that `perExampleCall` has made. The op in one is batched as usual. */
const callBodies = new WeakSet<Graph>();

const holdsFloats = ({ type }: Value): boolean => isInexact(type.dtype);

/**
 * A registered gradient is written for one example, but batching changes an op's shapes and may replace it with other ops.
 * So `vmap` batches this call in place of an `op` of `graph` that has one: its rule differentiates first, and is batched after.
 */
export function perExampleCall(
  op: Operation,
  graph: Graph,
): Pick<Operation, "kind" | "attributes" | "regions"> | undefined {
  const name = labelOf(op);
  if (!registeredGradients.has(name) || callBodies.has(graph)) return undefined;
  const header = { name, dialect: graph.dialect };
  const types = typesOf(op.inputs);
  const body = buildRegion(header, [types], (b, inputs) => b.repeat(op, inputs));
  callBodies.add(body);
  const isFloat = op.inputs.map(holdsFloats);
  const rule: JvpRule = (active, jvp) => {
    const derivative = jvp(body, active, op.results.map(holdsFloats)).graph;
    return {
      graph: buildRegion(header, [types, kept(types, isFloat)], (b, inputs, tangents) =>
        inline(b, derivative, [...inputs, ...kept(tangents, kept(active, isFloat))]),
      ),
    };
  };
  return {
    kind: "custom_derivative",
    attributes: { name, arguments: types.length, rule: new Opaque(rule) },
    regions: [body],
  };
}
