import { elementCount, type TensorData } from "../../runtime/arrays.ts";
import { type Graph, type Operation, typesOf, type Value } from "../ir/graph.ts";
import { isStatic } from "../ir/types.ts";

import { evaluate } from "../ops/interpreter.ts";
import type { StaticType } from "../ops/primitive.ts";
import { literalOf } from "../ops/primitives/constants.ts";
import { evaluationWork, hasSymbols, MAX_WORK } from "./simplify/fold-constants.ts";

// Constant propagation as an analysis: it finds the values that follow from constants alone, and rewrites nothing.

type KnownValue = TensorData | undefined;

type VisitRegion = (region: Graph, parameters: readonly KnownValue[]) => KnownValue[];

interface KnownOperation {
  readonly op: Operation;
  readonly inputs: readonly KnownValue[];
  outputs: readonly KnownValue[];
}

// All results stay in memory, so a larger one is not computed.
const MAX_ELEMENTS = 2 ** 20;

function isAffordable(op: Operation): boolean {
  const [result] = op.results;
  const size = elementCount((result.type as StaticType).shape);
  if (op.traits.literal && literalOf(result)?.data.length === size) return true;
  return size <= MAX_ELEMENTS && evaluationWork(op) <= MAX_WORK;
}

function plainResults(op: Operation, inputs: readonly KnownValue[]): readonly KnownValue[] {
  if (op.kind === "check_numerics") return inputs;
  if (op.kind === "empty" || op.results.length === 0 || op.traits.effect || hasSymbols(op)) return [];
  const outputs = typesOf(op.results);
  if (inputs.includes(undefined) || !outputs.every(({ shape }) => isStatic(shape)) || !isAffordable(op)) return [];
  return evaluate(op, inputs as TensorData[], outputs as StaticType[]);
}

function regionResults(op: Operation, inputs: readonly KnownValue[], visit: VisitRegion): readonly KnownValue[] {
  if (op.traits.call) return visit(op.regions[0], inputs);
  if (op.kind === "cond") {
    const [index, ...operands] = inputs;
    const branches = op.regions.map((branch) => visit(branch, operands));
    return index ? branches[Math.min(Math.max(index.data[0], 0), branches.length - 1)] : [];
  }
  const { constants = 0 } = op.attributes as { constants?: number };
  for (const region of op.regions) visit(region, inputs.slice(0, constants));
  return [];
}

/**
 * Returns each op of `graph` and its regions in program order, with those operands and results that follow from
 * constants alone. It runs no loop and no effect. A region that two ops share is listed for each.
 */
export function knownValues(graph: Graph): KnownOperation[] {
  const listed: KnownOperation[] = [];
  const visit: VisitRegion = (body, given) => {
    const known = new Map<Value, KnownValue>(body.parameters.map((parameter, i) => [parameter, given[i]]));
    for (const op of body.operations) {
      const entry: KnownOperation = { op, inputs: op.inputs.map((input) => known.get(input)), outputs: [] };
      listed.push(entry);
      entry.outputs = op.regions.length > 0 ? regionResults(op, entry.inputs, visit) : plainResults(op, entry.inputs);
      for (const [i, result] of op.results.entries()) known.set(result, entry.outputs[i]);
    }
    return body.results.map((result) => known.get(result));
  };
  visit(graph, []);
  return listed;
}
