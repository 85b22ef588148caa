import { Graph, type Operation, type Value } from "../../ir/graph.ts";
import { hasEffect, isControl, usedValues } from "../../ir/operations.ts";
import { countOf, either, kept, type Mask, runs } from "../../ops/masks.ts";
import { fixedPoint } from "../../ops/regions.ts";
import { rebuild } from "../../ops/walk.ts";

// Dead code elimination that sees through loops and branches. The ops made on the way back share their values with the
// originals, and `rebuild` then gives them their own.

/** Which parameters any of `regions` uses. */
const usedParameters = (regions: readonly Graph[]): Mask =>
  regions
    .map((region) => {
      const used = usedValues(region);
      return region.parameters.map((parameter) => used.has(parameter));
    })
    .reduce(either);

const taking = (regions: readonly Graph[], mask: Mask): Graph[] =>
  regions.map((region) => new Graph({ ...region, parameters: kept(region.parameters, mask) }));

function pruneCond(op: Operation, wanted: Mask): Operation {
  const branches = op.regions.map((branch) => pruned(branch, wanted));
  const used = usedParameters(branches);
  const inputs = kept(op.inputs, [true, ...used]);
  const results = kept(op.results, wanted);
  return { ...op, inputs, results, regions: taking(branches, used) };
}

/** State is live if it is wanted at the end, or if an effect, the condition or other live state reads it. */
function pruneLoop(op: Operation, wanted: Mask): Operation {
  const { constants, carries = wanted.length } = op.attributes as { constants: number; carries?: number };
  const [wantedState, wantedYs] = runs(wanted, carries);
  const conditions = op.regions.slice(0, -1).map((condition) => pruned(condition, [true]));
  const [regions, state] = fixedPoint(wantedState, (live) => {
    const made = [...conditions, pruned(op.regions[conditions.length], [...live, ...wantedYs])];
    return [made, usedParameters(made).slice(constants)];
  });
  const [fixed, , xs] = runs(usedParameters(regions), constants, carries);
  const used = [...fixed, ...state, ...xs];
  const counts = { constants: countOf(fixed), ...(op.kind === "scan" && { carries: countOf(state) }) };
  return {
    ...op,
    inputs: kept(op.inputs, used),
    results: kept(op.results, [...state, ...wantedYs]),
    attributes: { ...op.attributes, ...counts },
    regions: taking(regions, used),
  };
}

function pruneOperation(op: Operation, wanted: Mask): Operation {
  if (isControl(op)) return (op.kind === "cond" ? pruneCond : pruneLoop)(op, wanted);
  const regions = op.regions.map(pruneRegions);
  return regions.every((region, i) => region === op.regions[i]) ? op : { ...op, regions };
}

/** `graph` with only the `wanted` results, and the ops that they and the effects need. */
function pruned(graph: Graph, wanted: Mask): Graph {
  const results = kept(graph.results, wanted);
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
  return altered ? rebuild(live, (b, op, inputs) => b.repeat(op, inputs)) : live;
}

/** `graph` without the ops, and the results, state and operands of loops and branches, that nothing needs. */
export const pruneRegions = (graph: Graph): Graph =>
  pruned(
    graph,
    graph.results.map(() => true),
  );
