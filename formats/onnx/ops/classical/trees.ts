import { fail } from "../../../../compiler/ir/location.ts";
import { range } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import { numbersOf } from "../../../imported/known.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { postTransformed } from "./tabular.ts";

// Every example walks down every tree at once, a level at a time. Branches and leaves are numbered together, the
// branches first, and a leaf leads to itself.

const COMPARISONS = ["lessEqual", "less", "greaterEqual", "greater", "equal", "notEqual"] as const;
const MEMBERSHIP = COMPARISONS.length;
const POST_TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"];

/** The number of steps after which every walk from `roots` is at a leaf. */
function depthOf(roots: readonly number[], ways: readonly number[][], branches: number): number {
  let level = roots;
  for (let depth = 0; depth <= branches; depth++) {
    if (!level.every((at) => at >= 0 && at < ways[0].length)) break;
    const open = [...new Set(level)].filter((at) => at < branches);
    if (open.length === 0) return depth;
    level = open.flatMap((at) => ways.map((way) => way[at]));
  }
  return fail("invalid-model", "One of its trees has a cycle, or a branch that leads nowhere.");
}

/** The set of each node, filled up with NaN, which equals nothing. */
function memberTable(node: OnnxNode, modes: readonly number[]): Float64Array[] {
  const members = numbersOf(node.tensor("membership_values")).values();
  const sets = modes.map((mode) => {
    const set: number[] = [];
    while (mode === MEMBERSHIP) {
      const { value = Number.NaN } = members.next();
      if (Number.isNaN(value)) break;
      set.push(value);
    }
    return set;
  });
  const width = sets.reduce((most, set) => Math.max(most, set.length), 0);
  return range(0, width).map((i) => Float64Array.from(sets, (set) => set[i] ?? Number.NaN));
}

/** The leaf that each row of `x` reaches in each tree. */
function leavesOf(x: Tensor, node: OnnxNode): Tensor {
  const [features, roots] = [node.ints("nodes_featureids"), node.ints("tree_roots")];
  const leaves = range(features.length, features.length + node.ints("leaf_targetids").length);
  const column = (values: readonly number[]): number[] =>
    values.length === features.length
      ? [...values, ...leaves.map(() => 0)]
      : fail("invalid-model", "Its lists of nodes differ in length.");
  const ways = ["true", "false"].map((side) => {
    const ends = node.ints(`nodes_${side}leafs`);
    const leaf = (id: number): number => leaves[id] ?? fail("invalid-model", `It has no leaf ${id}.`);
    return [...node.ints(`nodes_${side}nodeids`).map((id, i) => (ends[i] ? leaf(id) : id)), ...leaves];
  });
  const modes = numbersOf(node.tensor("nodes_modes"));
  if (modes.some((mode) => mode > MEMBERSHIP)) node.refuse("One of its nodes_modes is not known.");
  if (features.some((id) => id < 0 || id >= x.shape[1])) node.refuse(`It tests more than ${x.shape[1]} features.`);
  const missing = node.ints(
    "nodes_missing_value_tracks_true",
    features.map(() => 0),
  );
  const integers = [column(features), column(modes), column(missing), ...ways].map((list) =>
    np.array(list, { dtype: "int32" }),
  );
  const members = modes.includes(MEMBERSHIP) ? memberTable(node, column(modes)) : [];
  const splits = Float64Array.from(column(numbersOf(node.tensor("nodes_splits"))));
  const floats = [splits, ...members].map((list) => np.array(list, { dtype: x.dtype }));

  const descend = (_: Tensor, at: Tensor): Tensor => {
    const [feature, mode, ifMissing, yes, no, split, ...set] = [...integers, ...floats].map((table) => table.get(at));
    const value = np.takeAlongAxis(x, feature, { axis: 1, mode: "clip" });
    const tests = COMPARISONS.flatMap((name, i) =>
      modes.includes(i) ? [np.logicalAnd(mode.equal(i), value[name](split))] : [],
    );
    const holds = [...tests, ...set.map((member) => value.equal(member))].reduce(
      (any, test) => np.logicalOr(any, test),
      np.logicalAnd(np.isnan(value), ifMissing),
    );
    return np.where(holds, yes, no);
  };
  const start = np.broadcastTo(np.array([...roots], { dtype: "int32" }), [x.shape[0], roots.length]);
  return lax.foriLoop(0, depthOf(roots, ways, features.length), descend, start).sub(features.length);
}

const treeEnsemble: OnnxOp = ([input], node) => {
  if (input.ndim !== 2) fail("shape-mismatch", `X must be a matrix, but it has ${input.ndim} axes.`);
  const leaves = np.expandDims(leavesOf(lax.stopGradient(input), node), -1);
  const weights = node.tensor("leaf_weights").astype(input.dtype).get(leaves);
  const targets = np.arange(node.int("n_targets"), { dtype: "int32" });
  const where = np
    .array([...node.ints("leaf_targetids")], { dtype: "int32" })
    .get(leaves)
    .equal(targets);
  const sum = (): Tensor => np.where(where, weights, 0).sum({ axis: 1 });
  const extreme = (which: "min" | "max", neutral: number): Tensor =>
    np.where(where.any({ axis: 1 }), np.where(where, weights, neutral)[which]({ axis: 1 }), 0);
  const aggregates = [
    () => sum().div(leaves.shape[1]),
    sum,
    () => extreme("min", Infinity),
    () => extreme("max", -Infinity),
  ];
  const aggregate =
    aggregates[node.int("aggregate_function", 1)] ?? node.refuse("Its aggregate_function is not known.");
  const code = node.int("post_transform", 0);
  const transform = POST_TRANSFORMS[code] ?? node.refuse(`Its post_transform, ${code}, is not known.`);
  return postTransformed(aggregate(), transform, node);
};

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
    // A hint for speed.
    ignoredAttributes: ["nodes_hitrates"],
    run: treeEnsemble,
  },
};
