import { Graph, type Operation, type Value } from "../../ir/graph.ts";
import { hasEffect, isControl, usedValues } from "../../ir/operations.ts";
import { countTrue, type Mask, splitList, unionMasks, whereTrue } from "../../ops/masks.ts";
import { fixedPoint } from "../../ops/regions.ts";
import { rebuild } from "../../ops/walk.ts";

// EliminateDeadCode, which also removes the unused results, state and operands of loops and branches. It walks the
// graph backwards. A pruned op still shares its values with the original, so `rebuild` then copies the graph.

/** Which parameters any of `regions` uses. */
const usedParameters = (regions: readonly Graph[]): Mask =>
  regions
    .map((region) => {
      const used = usedValues(region);
      return region.parameters.map((parameter) => used.has(parameter));
    })
    .reduce(unionMasks);

const keepParameters = (regions: readonly Graph[], mask: Mask): Graph[] =>
  regions.map((region) => new Graph({ ...region, parameters: whereTrue(region.parameters, mask) }));

function pruneCond(op: Operation, liveResults: Mask): Operation {
  const branches = op.regions.map((branch) => pruneGraph(branch, liveResults));
  const used = usedParameters(branches);
  const inputs = whereTrue(op.inputs, [true, ...used]);
  const results = whereTrue(op.results, liveResults);
  return { ...op, inputs, results, regions: keepParameters(branches, used) };
}

/** A piece of state is live if it is used after the loop, or if an effect, the condition or other live state reads it. */
function pruneLoop(op: Operation, liveResults: Mask): Operation {
  const { constants, carries = liveResults.length } = op.attributes as { constants: number; carries?: number };
  const [liveState, liveYs] = splitList(liveResults, carries);
  const conditions = op.regions.slice(0, -1).map((condition) => pruneGraph(condition, [true]));
  const [regions, state] = fixedPoint(liveState, (live) => {
    const made = [...conditions, pruneGraph(op.regions[conditions.length], [...live, ...liveYs])];
    return [made, usedParameters(made).slice(constants)];
  });
  const [fixed, , xs] = splitList(usedParameters(regions), constants, carries);
  const used = [...fixed, ...state, ...xs];
  const counts = { constants: countTrue(fixed), ...(op.kind === "scan" && { carries: countTrue(state) }) };
  return {
    ...op,
    inputs: whereTrue(op.inputs, used),
    results: whereTrue(op.results, [...state, ...liveYs]),
    attributes: { ...op.attributes, ...counts },
    regions: keepParameters(regions, used),
  };
}

function pruneOperation(op: Operation, liveResults: Mask): Operation {
  if (isControl(op)) return (op.kind === "cond" ? pruneCond : pruneLoop)(op, liveResults);
  const regions = op.regions.map(pruneRegions);
  return regions.every((region, i) => region === op.regions[i]) ? op : { ...op, regions };
}

/** Returns `graph` with only the `liveResults` results, and the ops that they and the effects need. */
function pruneGraph(graph: Graph, liveResults: Mask): Graph {
  const results = whereTrue(graph.results, liveResults);
  const needed = new Set<Value>(results);
  const isNeeded = (value: Value): boolean => needed.has(value);
  const operations: Operation[] = [];
  let altered = false;
  for (const op of graph.operations.toReversed()) {
    if (!op.results.some(isNeeded) && !hasEffect(op)) continue;
    const live = op.regions.length > 0 ? pruneOperation(op, op.results.map(isNeeded)) : op;
    for (const input of live.inputs) needed.add(input);
    operations.push(live);
    altered ||= live !== op;
  }
  if (!altered && operations.length === graph.operations.length && results.length === graph.results.length)
    return graph;
  const live = new Graph({ ...graph, operations: operations.reverse(), results });
  return altered ? rebuild(live, (b, op, inputs) => b.clone(op, inputs)) : live;
}

/** Returns `graph` without the ops, and the results, state and operands of loops and branches, that nothing needs. */
export const pruneRegions = (graph: Graph): Graph =>
  pruneGraph(
    graph,
    graph.results.map(() => true),
  );
