import { fail } from "../../../../compiler/ir/location.ts";
import { range } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, nn, np } from "../../../../library/namespaces.ts";
import { narrow } from "../../../../library/primitives/views.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { choiceOf } from "../operands.ts";
import { bothClasses, classesOf, matrixOf, postTransformed, refusePostTransform, rowsOf, vectorOf } from "./scores.ts";

// Support vector machines, in the layout of libsvm.

/** Two class indices, the lower first. A classifier has one decision function for each pair. */
type ClassPair = readonly [first: number, second: number];

const indices = (list: number[]): Tensor => np.array(list, { dtype: "int32" });

/** The kernel of each row of `x` with each of the `count` support vectors. */
function kernelMatrix(x: Tensor, node: OnnxNode, count: number): Tensor {
  const vectors = matrixOf(node, "support_vectors", count);
  const kernel = choiceOf(node, "kernel_type", ["LINEAR", "POLY", "RBF", "SIGMOID"]);
  const [gamma = 0, coef0 = 0, degree = 0] = node.floats("kernel_params", []);
  if (kernel === "RBF") {
    const rows = x.reshape([x.shape[0], 1, vectors.shape[1]]);
    // Expanding the square into a matrix product would cancel badly for features that are far from 0.
    return np.square(rows.sub(vectors)).sum({ axis: 2 }).mul(-gamma).exp();
  }
  const products = x.matmul(vectors.T);
  if (kernel === "LINEAR") return products;
  const scaled = products.mul(gamma).add(coef0);
  return kernel === "POLY" ? np.power(scaled, degree) : np.tanh(scaled);
}

/** Without support vectors, the coefficients are the weights of a linear model. */
const linearScores = (x: Tensor, node: OnnxNode, targets: number): Tensor =>
  x.matmul(matrixOf(node, "coefficients", targets).T).add(vectorOf(node, "rho", 1));

/** The decision function of each pair, which is positive where its first class wins. */
function pairScores(x: Tensor, node: OnnxNode, counts: readonly number[], pairs: readonly ClassPair[]): Tensor {
  const total = counts.reduce((sum, count) => sum + count, 0);
  const others = counts.length - 1;
  const kernels = kernelMatrix(x, node, total);
  const coefficients = vectorOf(node, "coefficients", others * total).reshape(others, total);
  // The support vectors are sorted by class, and each has a coefficient against every other class.
  let start = 0;
  const byClass = counts.map((count) => {
    const sums = narrow(kernels, 1, start, count).matmul(narrow(coefficients, 1, start, count).T);
    start += count;
    return sums;
  });
  const sums = np.concatenate(byClass, { axis: 1 });
  const ofFirst = np.take(sums, indices(pairs.map(([i, j]) => i * others + j - 1)), { axis: 1 });
  const ofSecond = np.take(sums, indices(pairs.map(([i, j]) => j * others + i)), { axis: 1 });
  return ofFirst.add(ofSecond).add(vectorOf(node, "rho", pairs.length));
}

/** `[rows, classes, classes]`, with `above` at (i, j) and `below` at (j, i) for each pair, and zeros on the diagonal. */
function pairMatrix(above: Tensor, below: Tensor, pairs: readonly ClassPair[], classes: number): Tensor {
  const columns = new Array<number>(classes * classes).fill(2 * pairs.length);
  for (const [pair, [i, j]] of pairs.entries()) {
    columns[i * classes + j] = pair;
    columns[j * classes + i] = pairs.length + pair;
  }
  const entries = np.concatenate([above, below, np.zeros([above.shape[0], 1])], { axis: 1 });
  return np.take(entries, indices(columns).reshape(classes, classes), { axis: 1 });
}

/**
 * The probability of each class, from `r`, the probability that class i beats class j: the p that minimizes pᵀQp and sums
 * to 1 (Wu, Lin and Weng, 2004). libsvm stops its coordinate descent early, so an exact solution would differ by about 1e-3.
 */
function coupledProbabilities(r: Tensor, classes: number): Tensor {
  const transposed = np.swapaxes(r, 1, 2);
  const identity = np.eye(classes);
  const diagonal = np.square(transposed).sum({ axis: 2 });
  const q = identity.mul(np.expandDims(diagonal, 2)).sub(r.mul(transposed));
  const timesQ = (p: Tensor): Tensor => q.mul(np.expandDims(p, 1)).sum({ axis: 2 });
  const residual = (p: Tensor, qp: Tensor): Tensor => p.mul(qp).sum({ axis: 1, keepdims: true }).sub(qp);
  const isUnconverged = (p: Tensor): Tensor =>
    residual(p, timesQ(p))
      .abs()
      .max({ axis: 1, keepdims: true })
      .greaterEqual(0.005 / classes);
  const updateClass = (i: Tensor, { p, qp }: { p: Tensor; qp: Tensor }) => {
    const step = np.expandDims(residual(p, qp).div(diagonal).get(":", i), 1);
    const total = step.add(1);
    return { p: p.add(step.mul(identity.get(i))).div(total), qp: qp.add(step.mul(q.get(":", i))).div(total) };
  };
  const sweep = (p: Tensor): Tensor => lax.foriLoop(0, classes, updateClass, { p, qp: timesQ(p) }).p;
  const uniform = np.full(diagonal.shape, 1 / classes, { dtype: "float32" });
  const solution = lax.whileLoop(
    ({ p, sweeps }) => np.logicalAnd(sweeps.less(100), isUnconverged(p).any()),
    ({ p, sweeps }) => ({ p: np.where(isUnconverged(p), sweep(p), p), sweeps: sweeps.add(1) }),
    { p: uniform, sweeps: np.array(0, { dtype: "int32" }) },
  );
  // A row of NaN counts as converged at once, and must not come out as the uniform distribution.
  return np.where(np.isnan(diagonal), Number.NaN, solution.p);
}

const svmClassifier: OnnxOp = ([input], node) => {
  const x = rowsOf(input).astype("float32");
  const { count: classes, labelsAt } = classesOf(node, "classlabels_ints");
  if (classes === 1) node.refuse("It has only one class.");
  const counts = node.ints("vectors_per_class", []);
  if (counts.every((count) => count === 0)) {
    if (classes === 2) node.refuse("Runtimes disagree on the label of two classes without support vectors.");
    const scores = linearScores(x, node, classes);
    return [labelsAt(scores.argmax({ axis: 1 })), postTransformed(scores, node)];
  }
  if (counts.length !== classes || counts.some((count) => count < 0)) {
    fail("invalid-model", `Its vectors_per_class must have a count for each of its ${classes} classes.`);
  }
  const pairs = range(0, classes).flatMap((i) => range(i + 1, classes).map((j): ClassPair => [i, j]));
  const scores = pairScores(x, node, counts, pairs);
  const matrixOfWins = (wins: Tensor): Tensor => pairMatrix(wins, np.subtract(1, wins), pairs, classes);
  const votes = matrixOfWins(scores.greater(0).astype("float32")).sum({ axis: 2 });
  const labels = labelsAt(votes.argmax({ axis: 1 }));
  if (node.floats("prob_a", []).length > 0) {
    const logits = scores.mul(vectorOf(node, "prob_a", pairs.length)).add(vectorOf(node, "prob_b", pairs.length));
    const wins = np.clip(nn.sigmoid(logits.neg()), 1e-7, 1 - 1e-7);
    return [labels, postTransformed(coupledProbabilities(matrixOfWins(wins), classes), node)];
  }
  if (classes > 2) return [labels, postTransformed(scores, node)];
  refusePostTransform(node, "two classes with one score");
  return [labels, bothClasses(scores.neg(), scores)];
};

const svmRegressor: OnnxOp = ([input], node) => {
  refusePostTransform(node, "an SVMRegressor");
  const x = rowsOf(input).astype("float32");
  const count = node.int("n_supports", 0);
  const scores = count > 0 ? linearScores(kernelMatrix(x, node, count), node, 1) : linearScores(x, node, 1);
  return node.int("one_class", 0) ? np.where(scores.greater(0), 1, -1).astype("float32") : scores;
};

const SHARED_ATTRIBUTES = ["coefficients", "kernel_params", "kernel_type", "post_transform", "rho", "support_vectors"];

export const SUPPORT_VECTOR_MACHINES: OnnxOps = {
  "ai.onnx.ml.SVMClassifier": {
    opsets: [1, 5],
    attributes: [
      ...SHARED_ATTRIBUTES,
      "classlabels_ints",
      "classlabels_strings",
      "prob_a",
      "prob_b",
      "vectors_per_class",
    ],
    run: svmClassifier,
  },
  "ai.onnx.ml.SVMRegressor": {
    opsets: [1, 5],
    attributes: [...SHARED_ATTRIBUTES, "n_supports", "one_class"],
    run: svmRegressor,
  },
};
