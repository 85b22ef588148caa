import { subDims } from "../../../../compiler/ir/dim.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { range } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { narrow } from "../../../../library/primitives/views.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import { maxSize, minSize } from "../../../imported/size-algebra.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { choiceOf } from "../operands.ts";

/** How often each row of `grams` occurs along the last axis of `x`, with its tokens `stride` apart. */
function occurrences(x: Tensor, grams: Tensor, stride: number): Tensor {
  const axis = x.ndim - 1;
  const length = grams.shape[1];
  const places = maxSize(subDims(x.shape[axis], (length - 1) * stride), 0);
  const matches = range(0, length).map((i) =>
    np.expandDims(narrow(x, axis, minSize(i * stride, x.shape[axis]), places), -1).equal(grams.get(":", i)),
  );
  const allMatch = matches.reduce((all, match) => np.logicalAnd(all, match));
  return np.sum(allMatch, { axis, dtype: "float32" });
}

/** How often each n-gram of the pool occurs. */
function frequencies(node: OnnxNode, x: Tensor): Tensor {
  requireRank("input", x, 1, 2);
  if (!node.has("pool_int64s")) node.refuse("Its n-grams are text, and tensors hold no text.");
  const pool = node.ints("pool_int64s");
  const starts = node.ints("ngram_counts");
  const groups = starts.map((start, i) => {
    const length = i + 1;
    const grams = np.array(pool.slice(start, starts[length]), { dtype: x.dtype }).reshape([-1, length]);
    const counted = length >= node.int("min_gram_length") && length <= node.int("max_gram_length");
    const strides = counted ? range(1, length === 1 ? 2 : node.int("max_skip_count") + 2) : [];
    const none = np.zeros([...x.shape.slice(0, -1), grams.shape[0]]);
    return strides.reduce((sum, stride) => sum.add(occurrences(x, grams, stride)), none);
  });
  return np.concatenate(groups, { axis: -1 });
}

const tfIdf: OnnxOp = ([x], node) => {
  const mode = choiceOf(node, "mode", ["TF", "IDF", "TFIDF"]);
  const places = node.ints("ngram_indexes");
  const counts = frequencies(node, x);
  if (counts.shape.at(-1) !== places.length) fail("invalid-model", "It must have one index for each of its n-grams.");
  const weights = mode === "TF" ? [] : node.floats("weights", []);
  if (weights.some((weight, i) => weight !== weights[places[i]])) {
    node.refuse("Its weights depend on whether they follow the pool or the output, on which runtimes disagree.");
  }
  const found = mode === "IDF" ? np.minimum(counts, 1) : counts;
  return np
    .zeros([...x.shape.slice(0, -1), places.reduce((a, b) => Math.max(a, b), -1) + 1])
    .at("...", np.array(places, { dtype: "int32" }))
    .add(weights.length > 0 ? found.mul(np.array(weights)) : found);
};

export const NGRAMS: OnnxOps = {
  TfIdfVectorizer: {
    opsets: [9, 29],
    attributes: [
      "max_gram_length",
      "max_skip_count",
      "min_gram_length",
      "mode",
      "ngram_counts",
      "ngram_indexes",
      "pool_int64s",
      "weights",
    ],
    // Strings are not supported.
    ignoredAttributes: ["pool_strings"],
    run: tfIdf,
  },
};
