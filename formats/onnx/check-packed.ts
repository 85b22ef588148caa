import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { withNodeInErrors } from "../imported/nodes.ts";
import { allNodes, bodiesOf, type ResolvedGraph, type Slot } from "./graph.ts";
import { OPS } from "./ops/index.ts";
import { packingOf } from "./packed.ts";

/** Rejects a model in which a constant of under 8 bits reaches an op that would misread its packed bytes as values. */
export function checkPackedUses(main: ResolvedGraph, constants: ReadonlyMap<Slot, Tensor>): void {
  const isPacked = (slot: Slot | undefined): boolean => Boolean(slot && packingOf(constants.get(slot)));
  const refuse = ({ name }: Slot, use: string): never =>
    fail(
      "unsupported-dtype",
      `"${name}" has a type of under 8 bits, so it cannot be ${use}. Dequantize or cast it first.`,
    );
  const nodes = allNodes(main);
  for (const { outputs } of [main, ...nodes.flatMap(bodiesOf)]) {
    for (const slot of outputs) if (isPacked(slot)) refuse(slot, "the output of a graph");
  }
  for (const node of nodes) {
    const stray = node.inputs.find((slot, i) => isPacked(slot) && !OPS.get(node.op)?.packedInputs?.includes(i));
    if (stray && !node.callee) withNodeInErrors(node, () => refuse(stray, "an input of this op"));
  }
}
