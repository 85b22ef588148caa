import { fail } from "../../../../compiler/ir/location.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { bothClasses, classesOf, matrixOf, postTransformed, refusePostTransform } from "./scores.ts";

function linearScores(x: Tensor, node: OnnxNode, targets: number): Tensor {
  const weights = matrixOf(node, "coefficients", targets);
  const products = np.atleast2d(x).astype("float32").matmul(weights.T);
  return node.has("intercepts") ? products.add(node.tensor("intercepts")) : products;
}

const linearClassifier: OnnxOp = ([x], node) => {
  const classes = classesOf(node, "classlabels_ints");
  const targets = node.floats("intercepts").length;
  const scores = linearScores(x, node, targets);
  if (targets === 1 && classes.count === 2) {
    refusePostTransform(node, "two classes with one score");
    return [classes.labelsAt(scores.greater(0)), bothClasses(np.subtract(1, scores), scores)];
  }
  if (targets !== classes.count) fail("invalid-model", `It has ${targets} intercepts for ${classes.count} classes.`);
  if (targets === 1) node.refuse("It has only one class.");
  return [classes.labelsAt(scores.argmax({ axis: 1 })), postTransformed(scores, node)];
};

export const LINEAR_MODELS: OnnxOps = {
  "ai.onnx.ml.LinearClassifier": {
    opsets: [1, 5],
    attributes: ["classlabels_ints", "classlabels_strings", "coefficients", "intercepts", "post_transform"],
    // It says how the model was trained.
    ignoredAttributes: ["multi_class"],
    run: linearClassifier,
  },
  "ai.onnx.ml.LinearRegressor": {
    opsets: [1, 5],
    attributes: ["coefficients", "intercepts", "post_transform", "targets"],
    run: ([x], node) => postTransformed(linearScores(x, node, node.int("targets", 1)), node),
  },
};
