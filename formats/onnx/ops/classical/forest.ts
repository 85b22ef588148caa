import { fail } from "../../../../compiler/ir/location.ts";
import { range } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";

// Evaluates decision trees. Every row walks down every tree at once, a level at a time.

/** In the order of TreeEnsemble's nodes_modes. */
const COMPARISONS = ["lessEqual", "less", "greaterEqual", "greater", "equal", "notEqual"] as const;
export const MEMBERSHIP = COMPARISONS.length;

export interface DecisionNode {
  readonly feature: number;
  /** An index into `COMPARISONS`, or `MEMBERSHIP`. */
  readonly mode: number;
  readonly split: number;
  /** The set that a branch of the mode `MEMBERSHIP` tests for. */
  readonly members: readonly number[];
  readonly missingIsTrue: boolean;
  readonly ifTrue: number;
  readonly ifFalse: number;
}

/** What a leaf adds to one target. */
export interface Vote {
  readonly target: number;
  readonly weight: number;
}

/** Nodes are numbered together: the branches first, and then the leaves. */
export interface Forest {
  readonly roots: readonly number[];
  readonly branches: readonly DecisionNode[];
  readonly leaves: readonly (readonly Vote[])[];
  readonly targets: number;
}

/** In the order of TreeEnsemble's aggregate_function. */
export const AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"] as const;
type Aggregate = (typeof AGGREGATES)[number];

const integers = (list: readonly number[]): Tensor => np.array(Int32Array.from(list));
const floatsLike = (x: Tensor, list: ArrayLike<number>): Tensor =>
  np.array(Float64Array.from(list), { dtype: x.dtype });

/** `table[at]`, where `at` is known to be in range. */
const entries = (table: Tensor, at: Tensor): Tensor => np.take(table, at, { axis: 0, mode: "clip" });

/** The number of steps after which every walk is at a leaf. */
function depthOf({ roots, branches, leaves }: Forest): number {
  let level = roots;
  for (let depth = 0; depth <= branches.length; depth++) {
    if (!level.every((at) => at >= 0 && at < branches.length + leaves.length)) break;
    const open = [...new Set(level)].filter((at) => at < branches.length);
    if (open.length === 0) return depth;
    level = open.flatMap((at) => [branches[at].ifTrue, branches[at].ifFalse]);
  }
  return fail("invalid-model", "One of its trees has a cycle, or a branch that leads nowhere.");
}

/** Returns a function that tests `value` against the node `at`. It skips the lookup of a flag that every branch has. */
function branchTest(x: Tensor, { branches, leaves }: Forest): (value: Tensor, at: Tensor) => Tensor {
  const column = (of: (branch: DecisionNode) => number): number[] => branches.map(of).concat(leaves.map(() => 0));
  const floatTable = (of: (branch: DecisionNode) => number): Tensor => floatsLike(x, column(of));
  const flag = (of: (branch: DecisionNode) => boolean): ((test: Tensor, at: Tensor) => Tensor) => {
    if (branches.every(of)) return (test) => test;
    const bits = column((branch) => Number(of(branch)));
    const table = np.array(bits, { dtype: "bool" });
    return (test, at) => np.logicalAnd(test, entries(table, at));
  };
  const splits = floatTable(({ split }) => split);
  const tests: ((value: Tensor, at: Tensor) => Tensor)[] = [];
  for (const [mode, comparison] of COMPARISONS.entries()) {
    if (!branches.some((branch) => branch.mode === mode)) continue;
    const inThisMode = flag((branch) => branch.mode === mode);
    tests.push((value, at) => inThisMode(value[comparison](entries(splits, at)), at));
  }
  if (branches.some(({ missingIsTrue }) => missingIsTrue)) {
    const ifTracked = flag(({ missingIsTrue }) => missingIsTrue);
    tests.push((value, at) => ifTracked(np.isnan(value), at));
  }
  // Shorter sets are padded with NaN, which equals nothing.
  const widestSet = branches.reduce((most, { members }) => Math.max(most, members.length), 0);
  for (const i of range(0, widestSet)) {
    const table = floatTable(({ members }) => members[i] ?? Number.NaN);
    tests.push((value, at) => value.equal(entries(table, at)));
  }
  return (value, at) => tests.reduce((any, test) => np.logicalOr(any, test(value, at)), np.array(false));
}

/** The index of the leaf that each row of `x` reaches in each tree. */
function leavesReached(x: Tensor, forest: Forest): Tensor {
  const { roots, branches, leaves } = forest;
  const width = x.shape[1];
  if (branches.some(({ feature }) => feature < 0 || feature >= width)) {
    fail("shape-mismatch", `It tests more than the ${width} features that its input has.`);
  }
  const features = integers(branches.map(({ feature }) => feature).concat(leaves.map(() => 0)));
  // Node n goes on to entry 2n if its test fails, and to 2n + 1 if it holds. A leaf leads to itself.
  const children = integers(
    branches
      .flatMap(({ ifFalse, ifTrue }) => [ifFalse, ifTrue])
      .concat(leaves.flatMap((_, i) => [branches.length + i, branches.length + i])),
  );
  const holds = branchTest(x, forest);
  const descend = (_: Tensor, at: Tensor): Tensor => {
    const value = np.takeAlongAxis(x, entries(features, at), { axis: 1, mode: "clip" });
    return entries(children, at.mul(2).add(holds(value, at).astype("int32")));
  };
  const start = np.broadcastTo(integers(roots), [x.shape[0], roots.length]);
  return lax.foriLoop(0, depthOf(forest), descend, start).sub(branches.length);
}

const REDUCTIONS = {
  sum: { neutral: 0, combine: (a: number, b: number) => a + b },
  min: { neutral: Infinity, combine: Math.min },
  max: { neutral: -Infinity, combine: Math.max },
};

/** `[rows, trees, targets]`: the weight that each tree gives each target, or the neutral element of `reduction`. */
function weightsReached(x: Tensor, forest: Forest, reduction: keyof typeof REDUCTIONS): Tensor {
  const { leaves, targets } = forest;
  const { neutral, combine } = REDUCTIONS[reduction];
  const reached = leavesReached(lax.stopGradient(x), forest);
  // In a boosted model each leaf votes for one target, so a table of leaves by targets would be almost empty.
  if (targets > 1 && leaves.every((votes) => votes.length <= 1)) {
    const at = np.expandDims(reached, -1);
    const leafWeights = leaves.map(([vote]) => vote?.weight ?? neutral);
    const weights = floatsLike(x, leafWeights);
    const voted = entries(integers(leaves.map(([vote]) => vote?.target ?? 0)), at);
    return np.where(voted.equal(np.arange(targets, { dtype: "int32" })), entries(weights, at), neutral);
  }
  const table = new Float64Array(leaves.length * targets).fill(neutral);
  for (const [leaf, votes] of leaves.entries()) {
    for (const { target, weight } of votes) {
      table[leaf * targets + target] = combine(table[leaf * targets + target], weight);
    }
  }
  return entries(floatsLike(x, table).reshape(leaves.length, targets), reached);
}

/** The `[rows, targets]` scores of a matrix of floats, in its dtype. A target without a vote scores 0. */
export function forestScores(x: Tensor, forest: Forest, aggregate: Aggregate): Tensor {
  const stray = forest.leaves.flat().find(({ target }) => !(target >= 0 && target < forest.targets));
  if (stray) fail("invalid-model", `A leaf votes for target ${stray.target}, but there are only ${forest.targets}.`);
  const reduction = aggregate === "MIN" ? "min" : aggregate === "MAX" ? "max" : "sum";
  const scores = weightsReached(x, forest, reduction)[reduction]({ axis: 1 });
  if (reduction !== "sum") return np.where(scores.equal(REDUCTIONS[reduction].neutral), 0, scores);
  return aggregate === "AVERAGE" ? scores.div(forest.roots.length) : scores;
}
