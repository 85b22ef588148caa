import { decomposition } from "../../ops/primitives/attention/decompose.ts";
import { inline, splice } from "../../ops/walk.ts";
import type { Pattern } from "../pattern.ts";

/** Fusion makes kernels of the two products, and of the softmax between them. */
export const lowerAttention: Pattern = {
  name: "LowerAttention",
  kinds: ["attention"],
  rewrite: (b, { inputs, attributes }) =>
    splice(b, decomposition(b, inputs, attributes), inputs, (_, op, operands) =>
      op.kind === "composite" ? inline(b, op.regions[0], operands) : b.repeat(op, operands),
    ),
};
