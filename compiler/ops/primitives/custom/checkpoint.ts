import { attribute } from "../../../ir/attributes.ts";
import { Graph } from "../../../ir/graph.ts";
import { definedOnly, mergeByMask } from "../../masks.ts";
import { multiPrimitive } from "../../primitive.ts";
import { withoutPrints } from "../control/prints.ts";
import { evaluateCall, inferCall, pruneCall, transposedCall } from "./calls.ts";

/**
 * A call whose intermediate values reverse mode recomputes instead of storing.
 *
 * Its `jvp` computes the tangents in a second call, from the operands alone. The op has no `partialEval` rule, so all
 * of that call is deferred to the backward pass, and the operands are its only residuals. `recomputes` marks the call
 * in the backward pass, whose ops must not be merged with those of the forward pass.
 */
export const checkpoint = multiPrimitive<{ recomputes: boolean | undefined }>({
  name: "checkpoint",
  call: true,
  arity: { atLeast: 0 },
  regions: 1,
  attributes: { recomputes: attribute.optionalFlag },
  infer: (inputs, _, context) => inferCall("checkpoint", inputs, context),
  evaluate: evaluateCall,
  jvp: (b, { inputs, tangents, regions: [region], transforms, primal }) => {
    const outputs = primal();
    const { graph, active } = transforms.jvp(region, tangents.map(Boolean));
    if (!active.includes(true)) return { outputs, tangents: [] };
    const call = pruneCall({
      body: withoutPrints(new Graph({ ...graph, results: graph.results.slice(outputs.length) })),
      inputs: [...inputs, ...definedOnly(tangents)],
    });
    return { outputs, tangents: mergeByMask(active, b.emit("checkpoint", call.inputs, {}, [call.body])) };
  },
  transpose: (b, op) => {
    const { body, inputs, linear } = transposedCall(op);
    return mergeByMask(linear, b.emit("checkpoint", inputs, { recomputes: true }, [body]));
  },
  batch: (b, { inputs, batched, size, attributes: { recomputes }, regions: [region], transforms }) => {
    const body = transforms.batch(region, batched, size);
    const outputs = b.emit("checkpoint", inputs, recomputes ? { recomputes } : {}, [body.graph]);
    return { outputs, batched: body.batched };
  },
  lower: null,
});
