import { fail } from "../../../../compiler/ir/location.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { nn, np, special } from "../../../../library/namespaces.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import type { OnnxNode } from "../node.ts";

// Helpers for the predictors of ai.onnx.ml, which take rows of features and return scores and labels.

/** `x` as `[rows, features]`. A vector is one row. */
export const rowsOf = (x: Tensor): Tensor => np.atleast2d(requireRank("input", x, 1, 2));

/** The list in the attribute `name`, as a matrix of `rows` rows. */
export function matrixOf(node: OnnxNode, name: string, rows: number): Tensor {
  const list = node.tensor(name);
  if (Number(list.size) % rows !== 0) fail("invalid-model", `Its ${list.size} ${name} do not make ${rows} equal rows.`);
  return list.reshape(rows, -1);
}

/** The list in the attribute `name`, which must have `length` entries. */
export function vectorOf(node: OnnxNode, name: string, length: number): Tensor {
  const list = node.tensor(name);
  if (list.size !== length) fail("invalid-model", `Its ${name} must have ${length} entries, but has ${list.size}.`);
  return list.ravel();
}

export const postTransformOf = (node: OnnxNode): string => node.string("post_transform", "NONE");

export function postTransformed(scores: Tensor, node: OnnxNode, name = postTransformOf(node)): Tensor {
  if (name === "NONE") return scores;
  if (name === "LOGISTIC") return nn.sigmoid(scores);
  if (name === "PROBIT") return special.ndtri(scores);
  if (scores.shape[1] !== 1) {
    if (name === "SOFTMAX") return nn.softmax(scores);
    // A score of zero stays zero. The bound is ONNX Runtime's.
    if (name === "SOFTMAX_ZERO") return nn.softmax(np.where(scores.abs().lessEqual(1e-7), -Infinity, scores));
  }
  return node.refuse(`The post_transform ${name} is not supported for ${scores.shape[1]} targets.`);
}

/** Rejects a post_transform in a case (`what`) where ONNX Runtime skips it and ONNX's reference applies it. */
export function refusePostTransform(node: OnnxNode, what: string): void {
  const name = postTransformOf(node);
  if (name !== "NONE") node.refuse(`Runtimes disagree on what the post_transform ${name} means for ${what}.`);
}

/** The scores of the two classes of a binary classifier, side by side. */
export const bothClasses = (first: Tensor, second: Tensor): Tensor => np.concatenate([first, second], { axis: 1 });

export interface Classes {
  readonly count: number;
  /** The label of each class index, or `undefined` for string labels. The model fails only if it uses that output. */
  labelsAt(indices: Tensor): Tensor | undefined;
}

/** The classes of a classifier. `integers` names the attribute that holds its integer labels. */
export function classesOf(node: OnnxNode, integers: string): Classes {
  const strings = node.strings("classlabels_strings", []).length;
  const count = strings || node.ints(integers).length;
  if (count === 0) fail("invalid-model", "It has no class labels.");
  return {
    count,
    labelsAt: (indices) =>
      strings > 0 ? undefined : np.take(node.tensor(integers), indices.astype("int32").ravel(), { mode: "clip" }),
  };
}
