import { attribute, Opaque } from "../../../ir/attributes.ts";
import { isInexact } from "../../../ir/dtype.ts";
import type { Graph, Value } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import { type Mask, mergeByMask } from "../../masks.ts";
import { multiPrimitive, type Transforms } from "../../primitive.ts";
import { batchAllResults } from "../../rules/batching.ts";
import { inline } from "../../walk.ts";
import { evaluateCall, inferCall, transposedCall } from "./calls.ts";

/**
 * Returns the graph `(arguments, tangents of float arguments, other operands) -> (results, tangents of float results)`.
 * It is built on demand, because it may contain the op that it differentiates. `active` says which arguments have a
 * tangent, and `jvp` is the transform in the current mode.
 */
export type JvpRule = (active: Mask, jvp: Transforms["jvp"]) => { readonly graph: Graph };

export const holdsFloats = (value: Value): boolean => isInexact(value.type.dtype);

/**
 * A call with a user-defined derivative. Its operands are the `arguments`, then the values that the region captures,
 * and then the values that only the rule captures. The region does not take that last group.
 */
export const customDerivative = multiPrimitive<{ name: string; arguments: number; rule: Opaque<JvpRule> | null }>({
  name: "custom_derivative",
  call: true,
  arity: { atLeast: 0 },
  regions: 1,
  attributes: { name: attribute.text, arguments: attribute.natural, rule: attribute.opaque<JvpRule>() },
  infer: (inputs, { name }, context) => inferCall(name, inputs.slice(0, context.regions[0].parameters.length), context),
  evaluate: evaluateCall,
  jvp: (b, { inputs, tangents, attributes: { name, arguments: count, rule }, regions: [body], primal, transforms }) => {
    const reject = (reason: string): never => fail("not-differentiable", reason, b.origin.location);
    if (tangents.slice(count, body.parameters.length).some(Boolean)) {
      reject(
        `${name} has a custom derivative, which covers only its arguments, but it closes over a value that is being ` +
          "differentiated. Pass that value as an argument, or wrap it in lax.stopGradient first.",
      );
    }
    const active = tangents.slice(0, count).map(Boolean);
    if (!active.includes(true)) return { outputs: primal(), tangents: [] };
    if (!rule) return reject(`The custom derivative of ${name} is not kept in IR text. Differentiate before printing.`);
    const args = inputs.slice(0, count);
    const seeds = args.flatMap((arg, i) => (holdsFloats(arg) ? [tangents[i] ?? b.zeros(arg.type)] : []));
    const results = inline(b, rule.value(active, transforms.jvp).graph, [...args, ...seeds, ...inputs.slice(count)]);
    const outputs = results.slice(0, body.results.length);
    return { outputs, tangents: mergeByMask(outputs.map(holdsFloats), results.slice(outputs.length)) };
  },
  // A rule may apply a linear function with a custom derivative to its tangents.
  transpose: (b, op) => {
    const { body, inputs, linear } = transposedCall(op);
    return mergeByMask(linear, inline(b, body, inputs));
  },
  batch: (b, { inputs, batched, size, attributes, regions: [body], transforms }) => {
    const { arguments: count, rule } = attributes;
    // The region and the rule must agree on which results are batched, so both batch all of them.
    const batchGraph = (graph: Graph, mask: Mask): Graph => batchAllResults(transforms, graph, mask, size);
    const args = batched.slice(0, count);
    const flags = [...args, ...args.filter((_, i) => holdsFloats(inputs[i])), ...batched.slice(count)];
    const batchedRule =
      rule && new Opaque<JvpRule>((...request) => ({ graph: batchGraph(rule.value(...request).graph, flags) }));
    const region = batchGraph(body, batched.slice(0, body.parameters.length));
    const outputs = b.emit("custom_derivative", inputs, { ...attributes, rule: batchedRule }, [region]);
    return { outputs, batched: outputs.map(() => true) };
  },
  lower: null,
});
