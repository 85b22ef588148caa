import type { Graph } from "../../compiler/ir/graph.ts";
import type { Location } from "../../compiler/ir/location.ts";
import { inlinedLocation } from "../../compiler/ir/marks.ts";
import { walkAndRelease } from "../../compiler/ops/walk.ts";
import type { Context } from "../../compiler/tracing/context.ts";
import type { Tensor } from "../core/tensor.ts";

/**
 * Runs the graph `body` op by op. Each result is a distinct tensor, even if it equals an input or another result, so
 * that a gradient tape can tell them apart.
 */
export function runCall(
  context: Context<Tensor>,
  body: Graph,
  inputs: readonly Tensor[],
  location?: Location,
): Tensor[] {
  const seen = new Set(inputs);
  const results = walkAndRelease(body, inputs, (op, operands) =>
    context.apply(op.kind, operands, { ...op, location: inlinedLocation(op.location, location) }),
  );
  return results.map((result) => {
    if (seen.has(result)) return context.apply("reshape", [result], { attributes: { shape: result.shape } })[0];
    seen.add(result);
    return result;
  });
}
