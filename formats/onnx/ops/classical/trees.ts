import { fail } from "../../../../compiler/ir/location.ts";
import { range } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { numbersOf } from "../../../imported/known.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { choiceOf } from "../operands.ts";
import { AGGREGATES, type DecisionNode, type Forest, forestScores, MEMBERSHIP, type Vote } from "./forest.ts";
import { bothClasses, classesOf, postTransformed, postTransformOf, refusePostTransform, rowsOf } from "./scores.ts";

// Reads ONNX's two encodings of trees into a `Forest`. TreeEnsemble lists branches and leaves separately.
// TreeEnsembleClassifier and TreeEnsembleRegressor have one list of nodes, each identified by a tree id and a node id.

const POST_TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"];
const MODE_NAMES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"];

/** Checks that `lists` have the same length, and returns them. */
function sameLength<Lists extends (readonly unknown[])[]>(what: string, ...lists: Lists): Lists {
  if (lists.some(({ length }) => length !== lists[0].length)) {
    fail("invalid-model", `Its lists of ${what} differ in length.`);
  }
  return lists;
}

/** Whether NaN takes the true side, for each of `count` nodes. */
function missingFlags(node: OnnxNode, count: number): readonly number[] {
  const flags = node.ints("nodes_missing_value_tracks_true", []);
  return flags.length > 0 ? flags : new Array(count).fill(0);
}

/** The next set of membership_values. Each ends with NaN. */
function nextSet(values: Iterator<number>): number[] {
  const set: number[] = [];
  for (let next = values.next(); !next.done && !Number.isNaN(next.value); next = values.next()) set.push(next.value);
  return set;
}

function forestOfBranches(node: OnnxNode): Forest {
  const modes = numbersOf(node.tensor("nodes_modes"));
  if (modes.some((mode) => mode < 0 || mode > MEMBERSHIP)) node.refuse("One of its nodes_modes is not known.");
  const [targets, weights] = sameLength("leaves", node.ints("leaf_targetids"), numbersOf(node.tensor("leaf_weights")));
  const children = (side: string): number[] => {
    const [ids, isLeaf] = sameLength("nodes", node.ints(`nodes_${side}nodeids`), node.ints(`nodes_${side}leafs`));
    const leaf = (id: number): number =>
      id in targets ? modes.length + id : fail("invalid-model", `It has no leaf ${id}.`);
    return ids.map((id, i) => (isLeaf[i] ? leaf(id) : id));
  };
  const [features, splits, missing, ifTrue, ifFalse] = sameLength(
    "nodes",
    node.ints("nodes_featureids"),
    numbersOf(node.tensor("nodes_splits")),
    missingFlags(node, modes.length),
    children("true"),
    children("false"),
    modes,
  );
  const members = (modes.includes(MEMBERSHIP) ? numbersOf(node.tensor("membership_values")) : []).values();
  return {
    roots: node.ints("tree_roots"),
    branches: modes.map((mode, i) => ({
      feature: features[i],
      mode,
      split: splits[i],
      members: mode === MEMBERSHIP ? nextSet(members) : [],
      missingIsTrue: missing[i] !== 0,
      ifTrue: ifTrue[i],
      ifFalse: ifFalse[i],
    })),
    leaves: targets.map((target, i) => [{ target, weight: weights[i] }]),
    targets: node.int("n_targets"),
  };
}

/** A list of floats. For float64 it is stored in the attribute `NAME_as_tensor`. */
const floatsOf = (node: OnnxNode, name: string): readonly number[] =>
  node.has(`${name}_as_tensor`) ? numbersOf(node.tensor(`${name}_as_tensor`)) : node.floats(name, []);

/** `prefix` starts the names of the attributes that hold the votes. */
function forestOfNodes(node: OnnxNode, prefix: "class" | "target", targets: number): Forest {
  const modes = node.strings("nodes_modes");
  const [trees, ids, features, splits, missing, ifTrue, ifFalse] = sameLength(
    "nodes",
    node.ints("nodes_treeids"),
    node.ints("nodes_nodeids"),
    node.ints("nodes_featureids"),
    floatsOf(node, "nodes_values"),
    missingFlags(node, modes.length),
    node.ints("nodes_truenodeids"),
    node.ints("nodes_falsenodeids"),
    modes,
  );
  const branchRows = range(0, modes.length).filter((row) => modes[row] !== "LEAF");
  const leafRows = range(0, modes.length).filter((row) => modes[row] === "LEAF");
  const numbers = new Map<number, Map<number, number>>();
  for (const [number, row] of branchRows.concat(leafRows).entries()) {
    const inTree = numbers.get(trees[row]) ?? new Map<number, number>();
    if (inTree.has(ids[row])) fail("invalid-model", `Its tree ${trees[row]} has two nodes ${ids[row]}.`);
    numbers.set(trees[row], inTree.set(ids[row], number));
  }
  const numberOf = (tree: number, id: number): number =>
    numbers.get(tree)?.get(id) ?? fail("invalid-model", `Its tree ${tree} has no node ${id}.`);

  const branches = branchRows.map(
    (row): DecisionNode => ({
      feature: features[row],
      mode: MODE_NAMES.includes(modes[row])
        ? MODE_NAMES.indexOf(modes[row])
        : node.refuse(`The mode ${modes[row]} is not known.`),
      split: splits[row],
      members: [],
      missingIsTrue: missing[row] !== 0,
      ifTrue: numberOf(trees[row], ifTrue[row]),
      ifFalse: numberOf(trees[row], ifFalse[row]),
    }),
  );
  const leaves = leafRows.map((): Vote[] => []);
  const [voteTrees, voteNodes, voteTargets, weights] = sameLength(
    "leaves",
    node.ints(`${prefix}_treeids`),
    node.ints(`${prefix}_nodeids`),
    node.ints(`${prefix}_ids`),
    floatsOf(node, `${prefix}_weights`),
  );
  for (const [i, weight] of weights.entries()) {
    // Old converters also give weights to branches, where no walk ends.
    leaves[numberOf(voteTrees[i], voteNodes[i]) - branches.length]?.push({ target: voteTargets[i], weight });
  }
  // The first node of each tree is its root.
  const roots = new Map<number, number>();
  for (const [row, tree] of trees.entries()) if (!roots.has(tree)) roots.set(tree, numberOf(tree, ids[row]));
  return { roots: [...roots.values()], branches, leaves, targets };
}

/** Integer features are compared as float32. */
const featuresOf = (x: Tensor): Tensor => rowsOf(x.dtype === "float64" ? x : x.astype("float32"));

/** `scores` plus the node's base values, as float32. */
function withBaseValues(scores: Tensor, node: OnnxNode): Tensor {
  const base = floatsOf(node, "base_values");
  if (base.length === 0) return scores.astype("float32");
  if (base.length !== scores.shape[1]) node.refuse(`It has ${base.length} base values for ${scores.shape[1]} scores.`);
  return scores.add(np.array([...base], { dtype: scores.dtype })).astype("float32");
}

const treeEnsemble: OnnxOp = ([x], node) => {
  const aggregate =
    AGGREGATES[node.int("aggregate_function", 1)] ?? node.refuse("Its aggregate_function is not known.");
  const code = node.int("post_transform", 0);
  const transform = POST_TRANSFORMS[code] ?? node.refuse(`Its post_transform, ${code}, is not known.`);
  return postTransformed(forestScores(requireRank("input", x, 2), forestOfBranches(node), aggregate), node, transform);
};

const treeRegressor: OnnxOp = ([x], node) => {
  const targets = node.int("n_targets");
  if (targets === 1 && postTransformOf(node) !== "PROBIT") refusePostTransform(node, "one target");
  const aggregate = choiceOf(node, "aggregate_function", ["SUM", "AVERAGE", "MIN", "MAX"]);
  const scores = forestScores(featuresOf(x), forestOfNodes(node, "target", targets), aggregate);
  return postTransformed(withBaseValues(scores, node), node);
};

const treeClassifier: OnnxOp = ([x], node) => {
  const { count, labelsAt } = classesOf(node, "classlabels_int64s");
  const voted = new Set(node.ints("class_ids"));
  const hasOneScore = count === 2 && voted.size === 1;
  if (hasOneScore && !voted.has(0)) {
    node.refuse("Runtimes disagree on two classes of which only the second has weights.");
  }
  const forest = forestOfNodes(node, "class", hasOneScore ? 1 : count);
  const scores = withBaseValues(forestScores(featuresOf(x), forest, "SUM"), node);
  if (!hasOneScore) {
    const transformed = postTransformed(scores, node);
    // Only SOFTMAX_ZERO reorders the classes. The other transforms could round close scores to a tie.
    const ranked = postTransformOf(node) === "SOFTMAX_ZERO" ? transformed : scores;
    return [labelsAt(ranked.argmax({ axis: 1 })), transformed];
  }

  // The one score is that of the second class, although it is stored under the first. It is a probability in a random
  // forest, and a margin in a boosted model. As in ONNX Runtime, a negative weight is what tells them apart.
  const isLogistic = postTransformOf(node) === "LOGISTIC";
  if (!isLogistic) refusePostTransform(node, "two classes with one score");
  const isMargin = isLogistic || floatsOf(node, "class_weights").some((weight) => weight < 0);
  if (isMargin) return [labelsAt(scores.greater(0)), postTransformed(bothClasses(scores.neg(), scores), node)];
  return [labelsAt(scores.greater(0.5)), bothClasses(np.subtract(1, scores), scores)];
};

const nodeListAttributes = (prefix: string): string[] => [
  ...["base_values", "nodes_values", `${prefix}_weights`].flatMap((name) => [name, `${name}_as_tensor`]),
  "nodes_falsenodeids",
  "nodes_featureids",
  "nodes_missing_value_tracks_true",
  "nodes_modes",
  "nodes_nodeids",
  "nodes_treeids",
  "nodes_truenodeids",
  "post_transform",
  `${prefix}_ids`,
  `${prefix}_nodeids`,
  `${prefix}_treeids`,
];
const SPEED_HINTS = ["nodes_hitrates", "nodes_hitrates_as_tensor"];

export const TREES: OnnxOps = {
  "ai.onnx.ml.TreeEnsemble": {
    opsets: [5, 5],
    attributes: [
      "aggregate_function",
      "leaf_targetids",
      "leaf_weights",
      "membership_values",
      "n_targets",
      "nodes_falseleafs",
      "nodes_falsenodeids",
      "nodes_featureids",
      "nodes_missing_value_tracks_true",
      "nodes_modes",
      "nodes_splits",
      "nodes_trueleafs",
      "nodes_truenodeids",
      "post_transform",
      "tree_roots",
    ],
    ignoredAttributes: SPEED_HINTS,
    run: treeEnsemble,
  },
  "ai.onnx.ml.TreeEnsembleClassifier": {
    opsets: [1, 5],
    attributes: [...nodeListAttributes("class"), "classlabels_int64s", "classlabels_strings"],
    ignoredAttributes: SPEED_HINTS,
    run: treeClassifier,
  },
  "ai.onnx.ml.TreeEnsembleRegressor": {
    opsets: [1, 5],
    attributes: [...nodeListAttributes("target"), "aggregate_function", "n_targets"],
    ignoredAttributes: SPEED_HINTS,
    run: treeRegressor,
  },
};
