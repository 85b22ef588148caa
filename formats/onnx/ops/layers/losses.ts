import { fail } from "../../../../compiler/ir/location.ts";
import { formatShape } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { nn, np } from "../../../../library/namespaces.ts";
import { mayMatch } from "../../../../library/primitives/views.ts";
import { checkedIndices } from "../../../imported/indices.ts";
import type { OnnxNode, OnnxOps } from "../node.ts";
import { choiceOf } from "../operands.ts";

/** The weighted loss of `labels` under `logs`, which has the classes along axis 1. */
function likelihoodLoss(logs: Tensor, labels: Tensor, classWeights: Tensor | undefined, node: OnnxNode): Tensor {
  if (logs.ndim < 2 || !mayMatch(logs.shape.toSpliced(1, 1), labels.shape)) {
    fail("shape-mismatch", `Labels of ${formatShape(labels.shape)} do not suit scores of ${formatShape(logs.shape)}.`);
  }
  const ignored = node.has("ignore_index") ? labels.equal(node.int("ignore_index")) : undefined;
  const kept = (x: Tensor): Tensor => (ignored ? np.where(ignored, 0, x) : x);
  const classes = checkedIndices(node, kept(labels), logs.shape[1]);
  const picked = np.takeAlongAxis(logs, np.expandDims(classes, 1), { axis: 1 }).squeeze({ axis: 1 });
  const weights = classWeights ? np.take(classWeights, classes, { axis: 0 }) : np.onesLike(picked);
  const losses = kept(picked.neg().mul(weights));
  const reduction = choiceOf(node, "reduction", ["mean", "sum", "none"]);
  if (reduction === "none") return losses;
  if (reduction === "sum") return losses.sum();
  return losses.sum().div(kept(weights).sum());
}

export const LOSSES: OnnxOps = {
  NegativeLogLikelihoodLoss: {
    opsets: [12, 29],
    attributes: ["ignore_index", "reduction"],
    requiredInputs: [0, 1],
    run: ([x, labels, weights], node) => likelihoodLoss(x, labels, weights, node),
  },
  SoftmaxCrossEntropyLoss: {
    opsets: [12, 29],
    attributes: ["ignore_index", "reduction"],
    requiredInputs: [0, 1],
    run([x, labels, weights], node) {
      const logs = nn.logSoftmax(x, { axis: 1 });
      return [likelihoodLoss(logs, labels, weights, node), logs];
    },
  },
};
