import { attribute, Opaque } from "../../../ir/attributes.ts";
import { isInexact } from "../../../ir/dtype.ts";
import type { Graph, Value } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import { type Mask, merged } from "../../masks.ts";
import { multiPrimitive, type Transforms } from "../../primitive.ts";
import { inline } from "../../walk.ts";
import { evaluateCall, inferCall, transposedCall } from "./calls.ts";

/**
 * Gives a graph from the arguments, the tangents of the float ones and the other operands, to the results and the
 * tangents of the float ones. It is made on demand, because it may hold the op that it differentiates. It is told
 * which arguments are `active`, and given `jvp` in the mode that is asking.
 */
export type JvpRule = (active: Mask, jvp: Transforms["jvp"]) => { readonly graph: Graph };

const holdsFloats = (value: Value): boolean => isInexact(value.type.dtype);

/**
 * A call with a derivative of the user's. Its operands are the `arguments`, then what the region closed over, and then
 * what only the rule closed over, which the region does not take.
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
    return { outputs, tangents: merged(outputs.map(holdsFloats), results.slice(outputs.length)) };
  },
  // A rule may apply a linear function with a custom derivative to its tangents.
  transpose: (b, op) => {
    const { body, inputs, linear } = transposedCall(op);
    return merged(linear, inline(b, body, inputs));
  },
  batch: (b, { inputs, batched, size, attributes, regions: [body], transforms }) => {
    const { arguments: count, rule } = attributes;
    // The rule may batch a result that the region does not, so both batch them all.
    const wholly = (graph: Graph, flags: readonly boolean[]): Graph => {
      const everything = graph.results.map(() => true);
      return transforms.batch(graph, flags, size, everything).graph;
    };
    const args = batched.slice(0, count);
    const flags = [...args, ...args.filter((_, i) => holdsFloats(inputs[i])), ...batched.slice(count)];
    const batchedRule =
      rule && new Opaque<JvpRule>((...request) => ({ graph: wholly(rule.value(...request).graph, flags) }));
    const region = wholly(body, batched.slice(0, body.parameters.length));
    const outputs = b.emit("custom_derivative", inputs, { ...attributes, rule: batchedRule }, [region]);
    return { outputs, batched: outputs.map(() => true) };
  },
  lower: null,
});
