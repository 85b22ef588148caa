import { type Attributes, mapDims } from "../../compiler/ir/attributes.ts";
import { isInexact } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { axesOf, sameShape, type TensorType } from "../../compiler/ir/types.ts";
import { kindsWhere } from "../../compiler/ops/index.ts";
import type { Mask } from "../../compiler/ops/masks.ts";
import type { Pullback } from "../../compiler/ops/primitives/custom/linear.ts";
import { invalidateTraces } from "../../compiler/tracing/engines.ts";
import { type GradientSite, registeredGradients } from "../../compiler/transforms/registered.ts";
import { checkFunction, describe } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { closestName } from "../core/nearest.ts";
import { withoutTapes } from "../core/tape-recording.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { COMPOSITE_NAMES } from "../primitives/composite.ts";
import { callSynchronously } from "./functions.ts";
import { toTensorOfType } from "./tangents.ts";

/** Returns a cotangent, or `null` for zeros, for each input of an op. The cotangent of an unused result is `null`. */
export type GradientRule = (
  inputs: Tensor[],
  outputs: Tensor[],
  cotangents: (Tensor | null)[],
  attributes: Attributes,
) => readonly (TensorLike | null)[];

function checkName(name: unknown): void {
  const primitives = kindsWhere(({ call }) => !call).filter((kind) => kind !== "custom_linear");
  const known: string[] = [...COMPOSITE_NAMES, ...primitives];
  if (known.includes(name as string)) return;
  const advice = typeof name === "string" ? `Did you mean "${closestName(name, known)}"? ` : "";
  fail(
    "invalid-argument",
    `registerGradient knows no op named ${describe(name)}. ${advice}String(trace(f, args)) shows the ops of a function; ` +
      "for a function of your own, use customVjp.",
  );
}

/** Sums a cotangent of the result's shape over the axes along which an operand of `type` was broadcast to it. */
function unbroadcast(given: unknown, { shape }: TensorType, [output]: readonly TensorType[]): unknown {
  if (!(given instanceof Tensor) || !sameShape(given.shape, output.shape) || sameShape(given.shape, shape))
    return given;
  const added = given.ndim - shape.length;
  if (added < 0 || shape.some((size, axis) => size !== 1 && size !== given.shape[added + axis])) return given;
  const axes = axesOf(given.shape).filter((axis) => axis < added || shape[axis - added] === 1);
  return apply("reshape", [apply("reduce_sum", [given], { axes })], { shape });
}

function tracePullback(name: string, rule: GradientRule, site: GradientSite, seeded: Mask): Pullback {
  const trace = new Trace("rule", name);
  let next = 0;
  const cotangents = site.outputs.map((type) =>
    isInexact(type.dtype) && seeded[next++] ? trace.parameter(type) : null,
  );
  const inputs = site.inputs.map((type) => trace.parameter(type));
  const outputs = site.outputs.map((type) => trace.parameter(type));
  const what = `The gradient registered for "${name}"`;
  let parts: (Tensor | undefined)[] = [];
  const graph = trace.record(() => {
    // The rule gets a copy of the attributes, so that it cannot change the op.
    const given = callSynchronously(rule, [inputs, outputs, cotangents, mapDims(site.attributes, (dim) => dim)]);
    if (!Array.isArray(given) || given.length !== site.inputs.length) {
      const expected = `an array of ${site.inputs.length}, with a cotangent or null for each input`;
      fail("tree-mismatch", `${what} must give ${expected}, but gave ${describe(given)}.`);
    }
    parts = site.inputs.flatMap((type, i) => {
      if (!site.active[i]) return [];
      return [given[i] === null ? undefined : toTensorOfType(what, unbroadcast(given[i], type, site.outputs), type)];
    });
    return { results: parts.filter((part) => part !== undefined) };
  });
  if (trace.captures.length > 0) {
    fail("traced-value", `${what} closes over a tensor that is traced or on the GPU. Use customVjp for that.`);
  }
  return { graph, takes: seeded, gives: parts.map(Boolean) };
}

/** Replaces the reverse-mode rule of the composite or primitive `name`. Passing `null` restores the built-in rule. */
export function registerGradient(name: string, rule: GradientRule | null): void {
  checkName(name);
  if (rule === null) {
    registeredGradients.delete(name);
  } else {
    checkFunction("registerGradient", rule);
    registeredGradients.set(name, (site, seeded) => withoutTapes(() => tracePullback(name, rule, site, seeded)));
  }
  invalidateTraces();
}
