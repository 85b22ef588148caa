import { runBranch } from "../../imported/branches.ts";
import { asTensor, asTensors, type ValueOp, type ValueOps } from "../values.ts";
import { scalarOf } from "./conditions.ts";

const branch: ValueOp = ([condition], node, graph) =>
  runBranch(
    node,
    scalarOf(condition, "Its condition").astype("bool").astype("int32"),
    ["else_branch", "then_branch"].map((name) => ({ name, run: () => graph(name)([]) })),
    (results) => asTensors(results, "Under a condition that is not known, a result"),
    asTensor(condition, "Its condition"),
  );

export const BRANCHES: ValueOps = {
  If: {
    opsets: [1, 29],
    attributes: ["else_branch", "then_branch"],
    dtypesFrom: ({ graphs }, output) => [...graphs.values()].map(({ outputs }) => outputs[output]),
    runOnValues: branch,
  },
};
