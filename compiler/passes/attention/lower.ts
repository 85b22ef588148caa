import { type Operation, typesOf } from "../../ir/graph.ts";
import { decomposition } from "../../ops/primitives/attention/decompose.ts";
import { fitsOneKernel } from "../../ops/primitives/attention/lower.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { inline, splice } from "../../ops/walk.ts";
import type { TargetInfo } from "../../target.ts";
import type { Pattern } from "../pattern.ts";

/**
 * Whether the attention `op` is one kernel on `target`. That takes a buffer for each operand but a literal, and one for the
 * result. One more is left for a timeout.
 */
export function staysWhole(
  { inputs, attributes }: Pick<Operation, "inputs" | "attributes">,
  target: TargetInfo,
): boolean {
  const stored = inputs.filter((input) => literalOf(input)?.data.length !== 1);
  return stored.length + 2 <= target.limits.buffers && fitsOneKernel(typesOf(inputs), attributes);
}

/** Fusion makes kernels of the two products, and of the softmax between them. */
export const lowerAttention: Pattern = {
  name: "LowerAttention",
  kinds: ["attention"],
  rewrite: (b, { inputs, attributes }) =>
    splice(b, decomposition(b, inputs, attributes), inputs, (_, op, operands) =>
      op.kind === "composite" ? inline(b, op.regions[0], operands) : b.repeat(op, operands),
    ),
};

/** `lowerAttention`, for those that `target` has no kernel for. */
export const lowerAttentionFor = (target: TargetInfo): Pattern => ({
  ...lowerAttention,
  rewrite: (b, op) => (staysWhole(op, target) ? undefined : lowerAttention.rewrite(b, op)),
});
