import type { Attributes } from "../../../ir/attributes.ts";
import type { Emitter } from "../../emitter.ts";
import { FORMULAS } from "../../formulas/index.ts";
import type { BatchInput } from "../../primitive.ts";
import { shiftAxes } from "../../rules/batching.ts";
import { walkAndEmit } from "../../walk.ts";
import { batchLinalg, isLinalgName } from "./linalg.ts";

const same = (attributes: Attributes): Attributes => attributes;
const alongAxes = (attributes: Attributes): Attributes => ({
  ...attributes,
  axes: shiftAxes(attributes.axes as number[]),
});

/** The composites that keep their meaning when only their first operand is batched, and how their attributes change. */
const BATCHABLE = new Map([
  ["relu", same],
  ["gelu", same],
  ["window_max", same],
  ["softmax", alongAxes],
  ["log_softmax", alongAxes],
  ["standardize", alongAxes],
  ["layer_norm", alongAxes],
]);

/**
 * A formula stays a composite whichever operands are batched, and so do those in `BATCHABLE`. Any other composite is
 * inlined, since a rule that is attached to its name would misread the batched operands.
 */
export function batchComposite(b: Emitter, op: BatchInput<{ name: string }>) {
  if (isLinalgName(op.attributes.name)) return batchLinalg(b, op);
  const { inputs, attributes, regions, size, transforms } = op;
  const { graph, batched } = transforms.batch(regions[0], op.batched, size);
  const ifFirstOnly = op.batched.includes(true, 1) ? undefined : BATCHABLE.get(attributes.name);
  const update = FORMULAS.has(attributes.name) ? same : ifFirstOnly;
  const outputs = update
    ? b.emit("composite", inputs, update(attributes), [graph])
    : walkAndEmit(b, graph, inputs, (_, inner, operands) => b.clone(inner, operands));
  return { outputs, batched };
}
