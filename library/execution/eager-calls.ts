import type { Graph } from "../../compiler/ir/graph.ts";
import type { Location } from "../../compiler/ir/location.ts";
import { within } from "../../compiler/ir/marks.ts";
import { walk } from "../../compiler/ops/walk.ts";
import type { Context } from "../../compiler/tracing/context.ts";
import type { Tensor } from "../core/tensor.ts";

/** Runs `body`, which is called at `location`, op by op. Each result is a tensor of its own, so that a tape can tell it from the operands. */
export function runCall(
  context: Context<Tensor>,
  body: Graph,
  inputs: readonly Tensor[],
  location?: Location,
): Tensor[] {
  const taken = new Set(inputs);
  const results = walk(body, inputs, (op, operands) =>
    context.apply(op.kind, operands, { ...op, location: within(op.location, location) }),
  );
  return results.map((result) => {
    if (taken.has(result)) return context.apply("reshape", [result], { attributes: { shape: result.shape } })[0];
    taken.add(result);
    return result;
  });
}
