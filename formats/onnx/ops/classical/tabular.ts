import type { Tensor } from "../../../../library/core/tensor.ts";
import { nn, np, special } from "../../../../library/namespaces.ts";
import { lookUp } from "../../../imported/indices.ts";
import { unitVectors } from "../../../imported/reductions.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { choiceOf } from "../operands.ts";

// The ops of ai.onnx.ml that need no strings and no maps.

export function postTransformed(scores: Tensor, name: string, node: OnnxNode): Tensor {
  if (name === "NONE") return scores;
  if (name === "SOFTMAX" && scores.shape[1] !== 1) return nn.softmax(scores);
  if (name === "LOGISTIC") return nn.sigmoid(scores);
  if (name === "PROBIT") return special.ndtri(scores);
  return node.refuse(`The post_transform ${name} is not supported for ${scores.shape[1]} targets.`);
}

const labelEncoder: OnnxOp = ([x], node) => {
  const [keys, values] = ["keys", "values"].map((side) => {
    const name = ["tensor", "int64s", "floats"].map((kind) => `${side}_${kind}`).find(node.has);
    return name ? node.tensor(name) : node.refuse(`Its ${side} must be numbers. Strings are not supported.`);
  });
  if (keys.size !== values.size) node.refuse(`It has ${keys.size} keys, but ${values.size} values.`);
  const isFloat = values.dtype.includes("float");
  const named = ["default_tensor", isFloat ? "default_float" : "default_int64"].find(node.has);
  const fallback = (named ? node.tensor(named) : np.array(isFloat ? -0 : -1)).astype(values.dtype);
  const wanted = np.expandDims(x, -1);
  const matches = np.logicalOr(wanted.equal(keys), np.logicalAnd(np.isnan(wanted), np.isnan(keys)));
  const places = np.where(matches, np.arange(keys.size, { dtype: "int32" }).add(1), 0).max({ axis: -1, initial: 0 });
  return np.take(np.concatenate([fallback.reshape(1), values]), places);
};

const normalizer: OnnxOp = ([input], node) => {
  const x = input.astype("float32");
  const norm = choiceOf(node, "norm", ["MAX", "L1", "L2"]);
  if (norm !== "MAX") return unitVectors(x, x.ndim - 1, norm === "L1" ? 1 : 2);
  const largest = x.max({ axis: -1, keepdims: true });
  return x.div(np.where(largest.equal(0), 1, largest));
};

const linearRegressor: OnnxOp = ([x], node) => {
  const weights = node.tensor("coefficients").reshape(node.int("targets", 1), -1);
  const products = np.atleast2d(x).astype("float32").matmul(weights.T);
  const scores = node.has("intercepts") ? products.add(node.tensor("intercepts")) : products;
  return postTransformed(scores, node.string("post_transform", "NONE"), node);
};

export const TABULAR: OnnxOps = {
  "ai.onnx.ml.ArrayFeatureExtractor": {
    opsets: [1, 5],
    requiredInputs: [0, 1],
    run: ([x, columns], node) => lookUp(node, np.atleast2d(x), columns.ravel(), Math.max(x.ndim - 1, 1)),
  },
  "ai.onnx.ml.Binarizer": {
    opsets: [1, 5],
    attributes: ["threshold"],
    run: ([x], node) => x.greater(node.float("threshold", 0)).astype(x.dtype),
  },
  "ai.onnx.ml.LabelEncoder": {
    opsets: [1, 5],
    attributes: [
      "default_float",
      "default_int64",
      "default_tensor",
      "keys_floats",
      "keys_int64s",
      "keys_tensor",
      "values_floats",
      "values_int64s",
      "values_tensor",
    ],
    // Strings are refused.
    ignoredAttributes: ["classes_strings", "default_string", "keys_strings", "values_strings"],
    run: labelEncoder,
  },
  "ai.onnx.ml.LinearRegressor": {
    opsets: [1, 5],
    attributes: ["coefficients", "intercepts", "post_transform", "targets"],
    run: linearRegressor,
  },
  "ai.onnx.ml.Normalizer": { opsets: [1, 5], attributes: ["norm"], run: normalizer },
  "ai.onnx.ml.Scaler": {
    opsets: [1, 5],
    attributes: ["offset", "scale"],
    run: ([x], node) => x.sub(node.tensor("offset")).mul(node.tensor("scale")).astype("float32"),
  },
};
