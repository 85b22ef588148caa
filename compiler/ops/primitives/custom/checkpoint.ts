import { attribute } from "../../../ir/attributes.ts";
import { Graph } from "../../../ir/graph.ts";
import { merged, present } from "../../masks.ts";
import { multiPrimitive } from "../../primitive.ts";
import { silenced } from "../control/prints.ts";
import { evaluateCall, inferCall, transposedCall, trimmed } from "./calls.ts";

/**
 * A call whose intermediate values reverse mode does not keep. Its tangents are a second call, from the operands alone.
 * With no `split` rule that call waits whole for the backward pass, so the operands are its only residuals.
 * `recomputes` marks the call of the backward pass, whose ops must not be merged with those of the forward pass.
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
    const call = trimmed({
      body: silenced(new Graph({ ...graph, results: graph.results.slice(outputs.length) })),
      inputs: [...inputs, ...present(tangents)],
    });
    return { outputs, tangents: merged(active, b.emit("checkpoint", call.inputs, {}, [call.body])) };
  },
  transpose: (b, op) => {
    const { body, inputs, linear } = transposedCall(op);
    return merged(linear, b.emit("checkpoint", inputs, { recomputes: true }, [body]));
  },
  batch: (b, { inputs, batched, size, attributes: { recomputes }, regions: [region], transforms }) => {
    const body = transforms.batch(region, batched, size);
    const outputs = b.emit("checkpoint", inputs, recomputes ? { recomputes } : {}, [body.graph]);
    return { outputs, batched: body.batched };
  },
  lower: null,
});
