import { type Attributes, Opaque } from "../ir/attributes.ts";
import { isInexact } from "../ir/dtype.ts";
import { type Graph, type Operation, typesOf, type Value } from "../ir/graph.ts";
import { labelOf } from "../ir/names.ts";
import type { TensorType } from "../ir/types.ts";
import type { Emitter } from "../ops/emitter.ts";
import { definedOnly, type Mask, mergeByMask, whereTrue } from "../ops/masks.ts";
import type { Duals, Tangent } from "../ops/primitive.ts";
import { holdsFloats, type JvpRule } from "../ops/primitives/custom/derivative.ts";
import type { Pullback, TransposeRule } from "../ops/primitives/custom/linear.ts";
import { buildRegion } from "../ops/regions.ts";
import { inline } from "../ops/walk.ts";

// Applies the reverse rules that users install with `registerGradient` in place of the built-in ones.

/** One use of an op, as a registered gradient sees it. */
export interface GradientSite {
  readonly inputs: readonly TensorType[];
  readonly outputs: readonly TensorType[];
  readonly attributes: Attributes;
  /** The inputs that need a cotangent. */
  readonly active: Mask;
}

/**
 * Returns the pullback for one use of an op. Its residuals are the op's inputs and then its outputs. `seeded` says
 * which of the float outputs have a cotangent.
 */
export type RegisteredGradient = (site: GradientSite, seeded: Mask) => Pullback;

/** The reverse rules that replace built-in ones, by the name of a composite or the kind of a primitive. */
export const registeredGradients = new Map<string, RegisteredGradient>();

/**
 * If `op` has a registered gradient, emits `op` and a `custom_linear` op for its tangents, whose transpose is that
 * gradient.
 */
export function withRegisteredGradient(
  b: Emitter,
  op: Operation,
  inputs: readonly Value[],
  tangents: readonly Tangent[],
): Duals | undefined {
  const name = labelOf(op);
  const gradient = registeredGradients.get(name);
  if (!gradient) return undefined;
  const outputs = b.clone(op, inputs);
  const { attributes } = op;
  const site = { inputs: typesOf(inputs), outputs: typesOf(outputs), attributes, active: tangents.map(Boolean) };
  const hasTangent = site.outputs.map(({ dtype }) => isInexact(dtype));
  const floats = whereTrue(site.outputs, hasTangent);
  const outputTangents = b.emit("custom_linear", [...inputs, ...outputs, ...definedOnly(tangents)], {
    name,
    residuals: inputs.length + outputs.length,
    dtypes: floats.map(({ dtype }) => dtype),
    shapes: floats.map(({ shape }) => shape),
    rule: new Opaque<TransposeRule>((seeded) => gradient(site, seeded)),
  });
  return { outputs, tangents: mergeByMask(hasTangent, outputTangents) };
}

/** The bodies of the calls that `perExampleCall` has built. The op inside one must not be wrapped again. */
const callBodies = new WeakSet<Graph>();

/**
 * Wraps `op` in a `custom_derivative` call if it has a registered gradient, for `vmap` to batch in its place. A
 * registered gradient is written for one example, but batching changes an op's shapes and may replace the op. The
 * call's rule differentiates first, and its result is batched afterwards.
 */
export function perExampleCall(
  op: Operation,
  graph: Graph,
): Pick<Operation, "kind" | "attributes" | "regions"> | undefined {
  const name = labelOf(op);
  if (!registeredGradients.has(name) || callBodies.has(graph)) return undefined;
  const header = { name, dialect: graph.dialect };
  const types = typesOf(op.inputs);
  const body = buildRegion(header, [types], (b, inputs) => b.clone(op, inputs));
  callBodies.add(body);
  const isFloat = op.inputs.map(holdsFloats);
  const rule: JvpRule = (active, jvp) => {
    const derivative = jvp(body, active, op.results.map(holdsFloats)).graph;
    return {
      graph: buildRegion(header, [types, whereTrue(types, isFloat)], (b, inputs, tangents) =>
        inline(b, derivative, [...inputs, ...whereTrue(tangents, whereTrue(active, isFloat))]),
      ),
    };
  };
  return {
    kind: "custom_derivative",
    attributes: { name, arguments: types.length, rule: new Opaque(rule) },
    regions: [body],
  };
}
