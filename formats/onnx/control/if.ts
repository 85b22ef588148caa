import { runBranch } from "../../imported/branches.ts";
import { asTensors, type ValueOp } from "../values.ts";
import { scalarOf } from "./conditions.ts";

export const branch: ValueOp = ([condition], node, graph) =>
  runBranch(
    node,
    scalarOf(condition, "Its condition").astype("bool").astype("int32"),
    ["else_branch", "then_branch"].map((name) => ({ name, run: () => graph(name)([]) })),
    (results) => asTensors(results, "Under a condition that is not known, a result"),
  );
