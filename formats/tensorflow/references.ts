import { fail } from "../../compiler/ir/location.ts";
import type { NodeDef } from "../schemas/tensorflow/core/framework/node_def_pb.ts";

/** An output of a node. A graph writes `node:1`, a function `node:values:0`, and both `^node` for a control input. */
export interface Reference {
  readonly node: string;
  readonly output?: string;
  readonly index: number;
  readonly control: boolean;
}

export function parseReference(text: string): Reference {
  const control = text.startsWith("^");
  const [node, ...rest] = text.slice(+control).split(":");
  const index = /^\d+$/.test(rest.at(-1) ?? "") ? Number(rest.pop()) : 0;
  return { node, output: rest[0], index, control };
}

const BATCH_NORM = "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3";

/** The output names of the ops that have several named outputs. A function refers to these, but a file does not list them. */
const OUTPUT_NAMES = new Map(
  Object.entries({
    BroadcastGradientArgs: "r0 r1",
    FusedBatchNorm: BATCH_NORM,
    FusedBatchNormV2: BATCH_NORM,
    FusedBatchNormV3: BATCH_NORM,
    ListDiff: "out idx",
    LogMatrixDeterminant: "sign log_abs_determinant",
    Lu: "lu p",
    MaxPoolWithArgmax: "output argmax",
    Qr: "q r",
    SelfAdjointEigV2: "e v",
    SoftmaxCrossEntropyWithLogits: "loss backprop",
    SparseSoftmaxCrossEntropyWithLogits: "loss backprop",
    Svd: "s u v",
    TopK: "values indices",
    TopKV2: "values indices",
    Unique: "y idx",
    UniqueWithCounts: "y idx count",
  }).map(([op, names]) => [op, names.split(" ")]),
);

/** Picks the output that `reference` means from the `outputs` of `producer`. */
export function outputAt<T>(outputs: readonly T[], reference: Reference, producer: NodeDef | undefined): T {
  const { node, output, index } = reference;
  const names = OUTPUT_NAMES.get(producer?.op ?? "");
  const isLone = outputs.length === 1 || output === "output" || output === "outputs";
  let position = index;
  if (output !== undefined && names) position = names.indexOf(output);
  else if (output !== undefined && !isLone) position = -1;
  return outputs[position] ?? fail("invalid-model", `The node "${node}" does not give an output ${output ?? index}.`);
}
