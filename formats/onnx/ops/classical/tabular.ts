import { type Dim, mulDims, subDims } from "../../../../compiler/ir/dim.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { np } from "../../../../library/namespaces.ts";
import { narrow } from "../../../../library/primitives/views.ts";
import { assertAt, lookUp } from "../../../imported/indices.ts";
import { unitVectors } from "../../../imported/reductions.ts";
import { minSize } from "../../../imported/size-algebra.ts";
import type { OnnxOp, OnnxOps } from "../node.ts";
import { choiceOf } from "../operands.ts";
import { rowsOf } from "./scores.ts";

// The ops of ai.onnx.ml that prepare features for a predictor, or present its scores.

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

const imputer: OnnxOp = ([x], node) => {
  const kind = x.dtype.includes("float") ? "float" : "int64";
  const replaced = node.has(`replaced_value_${kind}`)
    ? node.tensor(`replaced_value_${kind}`)
    : np.zeros([], { dtype: x.dtype });
  const isMissing = np.logicalOr(x.equal(replaced), np.logicalAnd(np.isnan(x), np.isnan(replaced)));
  const imputed = node.tensor(`imputed_value_${kind}s`).astype(x.dtype);
  return np.where(isMissing, np.broadcastTo(imputed, x.shape), x);
};

const oneHotEncoder: OnnxOp = ([x], node) => {
  if (!node.has("cats_int64s")) node.refuse("Its categories must be numbers. Strings are not supported.");
  const matches = np.expandDims(x.astype("int64"), -1).equal(node.tensor("cats_int64s"));
  if (!node.int("zeros", 1)) assertAt(node, matches.any({ axis: -1 }), "A value is in none of its categories.");
  return matches.astype("float32");
};

/** Joins the features of its inputs, each cut or padded with zeros to its stated width. */
const featureVectorizer: OnnxOp = (inputs, node) => {
  const widths = node.ints("inputdimensions");
  if (widths.length !== inputs.length) {
    fail("invalid-model", `It has ${widths.length} inputdimensions for ${inputs.length} inputs.`);
  }
  const parts = inputs.flatMap((input, i) => {
    const [rows, ...rest]: readonly Dim[] = np.atleast2d(input).shape;
    const x = input.astype("float32").reshape([rows, rest.reduce((a, b) => mulDims(a, b))]);
    const kept = minSize(x.shape[1], widths[i]);
    return [narrow(x, 1, 0, kept), np.zeros([rows, subDims(widths[i], kept)])];
  });
  return np.concatenate(parts, { axis: 1 });
};

/** There are no maps, so the scores stay `[rows, classes]`, with the columns in the order of the labels. */
const zipMap: OnnxOp = ([x], node) => {
  const classes = node.strings("classlabels_strings", []).length || node.ints("classlabels_int64s").length;
  const scores = rowsOf(x);
  return scores.reshape([scores.shape[0], classes]);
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
  "ai.onnx.ml.FeatureVectorizer": {
    opsets: [1, 5],
    attributes: ["inputdimensions"],
    requiredInputs: "all",
    run: featureVectorizer,
  },
  "ai.onnx.ml.Imputer": {
    opsets: [1, 5],
    attributes: ["imputed_value_floats", "imputed_value_int64s", "replaced_value_float", "replaced_value_int64"],
    run: imputer,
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
    // Strings are not supported.
    ignoredAttributes: ["classes_strings", "default_string", "keys_strings", "values_strings"],
    run: labelEncoder,
  },
  "ai.onnx.ml.Normalizer": { opsets: [1, 5], attributes: ["norm"], run: normalizer },
  "ai.onnx.ml.OneHotEncoder": {
    opsets: [1, 5],
    attributes: ["cats_int64s", "zeros"],
    // Strings are not supported.
    ignoredAttributes: ["cats_strings"],
    run: oneHotEncoder,
  },
  "ai.onnx.ml.Scaler": {
    opsets: [1, 5],
    attributes: ["offset", "scale"],
    run: ([x], node) => x.sub(node.tensor("offset")).mul(node.tensor("scale")).astype("float32"),
  },
  "ai.onnx.ml.ZipMap": { opsets: [1, 5], attributes: ["classlabels_int64s", "classlabels_strings"], run: zipMap },
};
