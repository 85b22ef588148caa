import type { Graph } from "../../compiler/ir/graph.ts";
import { walk } from "../../compiler/ops/walk.ts";
import type { Context } from "../../compiler/tracing/context.ts";
import type { Tensor } from "../core/tensor.ts";

/** The ops that only stand for a call of their region. Their operands say nothing of how much work that is. */
export const isCall = (kind: string): boolean => kind === "checkpoint" || kind === "custom_derivative";

/** Runs `body` op by op. Each result is a tensor of its own, so that a tape can tell it from the operands. */
export function runCall(context: Context<Tensor>, body: Graph, inputs: readonly Tensor[]): Tensor[] {
  const taken = new Set(inputs);
  return walk(body, inputs, (op, operands) => context.apply(op.kind, operands, op)).map((result) => {
    if (taken.has(result)) return context.apply("reshape", [result], { attributes: { shape: result.shape } })[0];
    taken.add(result);
    return result;
  });
}
