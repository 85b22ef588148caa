import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { atNode } from "../imported/nodes.ts";
import { allSteps, type Body, bodiesOf, type Slot } from "./graph.ts";
import { OPS } from "./ops/index.ts";
import { packingOf } from "./packed.ts";

/** Refuses a model in which a constant of under 8 bits reaches an op that would take its bytes for its values. */
export function checkPackedUses(main: Body, constants: ReadonlyMap<Slot, Tensor>): void {
  const isPacked = (slot: Slot | undefined): boolean => Boolean(slot && packingOf(constants.get(slot)));
  const refuse = ({ name }: Slot, use: string): never =>
    fail(
      "unsupported-dtype",
      `"${name}" has a type of under 8 bits, so it cannot be ${use}. Dequantize or cast it first.`,
    );
  const steps = allSteps(main);
  for (const { outputs } of [main, ...steps.flatMap(bodiesOf)]) {
    for (const slot of outputs) if (isPacked(slot)) refuse(slot, "the output of a graph");
  }
  for (const step of steps) {
    const stray = step.inputs.find((slot, i) => isPacked(slot) && !OPS.get(step.op)?.packedInputs?.includes(i));
    if (stray && !step.callee) atNode(step, () => refuse(stray, "an input of this op"));
  }
}
