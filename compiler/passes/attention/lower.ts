import { type Operation, typesOf } from "../../ir/graph.ts";
import { decomposition } from "../../ops/primitives/attention/decompose.ts";
import { fitsOneKernel } from "../../ops/primitives/attention/lower.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { inline, walkAndEmit } from "../../ops/walk.ts";
import type { TargetInfo } from "../../target.ts";
import type { Pattern } from "../pattern.ts";

/**
 * Whether `target` can run an attention as one kernel. That needs a buffer for each operand but a scalar literal, one
 * for the result, and a spare one for a timeout.
 */
export function runsAsOneKernel(
  { inputs, attributes }: Pick<Operation, "inputs" | "attributes">,
  target: TargetInfo,
): boolean {
  const stored = inputs.filter((input) => literalOf(input)?.data.length !== 1);
  return stored.length + 2 <= target.limits.buffers && fitsOneKernel(typesOf(inputs), attributes);
}

/** Replaces an attention by two products and a softmax, which fuse into about three kernels. */
export const lowerAttention: Pattern = {
  name: "LowerAttention",
  kinds: ["attention"],
  rewrite: (b, { inputs, attributes }) =>
    walkAndEmit(b, decomposition(b, inputs, attributes), inputs, (_, op, operands) =>
      op.kind === "composite" ? inline(b, op.regions[0], operands) : b.clone(op, operands),
    ),
};

/** Like `lowerAttention`, but leaves each attention that `target` can run as one kernel. */
export const lowerAttentionFor = (target: TargetInfo): Pattern => ({
  ...lowerAttention,
  rewrite: (b, op) => (runsAsOneKernel(op, target) ? undefined : lowerAttention.rewrite(b, op)),
});
