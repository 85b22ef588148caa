import { elementCount, type TensorData } from "../../runtime/arrays.ts";
import { type Graph, type Operation, typesOf, type Value } from "../ir/graph.ts";
import { isStatic } from "../ir/types.ts";
import { primitiveOf } from "../ops/index.ts";
import { evaluate } from "../ops/interpreter.ts";
import type { StaticType } from "../ops/primitive.ts";
import { literalOf } from "../ops/primitives/constants.ts";
import { hasSymbols, MAX_WORK } from "./simplify/fold-constants.ts";

type Known = TensorData | undefined;

type Enter = (region: Graph, parameters: readonly Known[]) => Known[];

interface KnownOperation {
  readonly op: Operation;
  readonly inputs: readonly Known[];
  outputs: readonly Known[];
}

// A larger result is not worked out, since every one is kept.
const MAX_ELEMENTS = 2 ** 20;

function isAffordable({ kind, traits, inputs, attributes, results }: Operation): boolean {
  const output = results[0].type as StaticType;
  const size = elementCount(output.shape);
  if (traits.literal && literalOf(results[0])?.data.length === size) return true;
  const lowering = primitiveOf(kind).lower?.({ inputs: typesOf(inputs), output, attributes });
  const steps = lowering && "over" in lowering ? elementCount(lowering.over as number[]) : 1;
  return size <= MAX_ELEMENTS && size * steps <= MAX_WORK;
}

function plainResults(op: Operation, inputs: readonly Known[]): readonly Known[] {
  if (op.kind === "check_numerics") return inputs;
  if (op.kind === "empty" || op.results.length === 0 || op.traits.effect || hasSymbols(op)) return [];
  const outputs = typesOf(op.results);
  if (inputs.includes(undefined) || !outputs.every(({ shape }) => isStatic(shape)) || !isAffordable(op)) return [];
  return evaluate(op, inputs as TensorData[], outputs as StaticType[]);
}

function regionResults(op: Operation, inputs: readonly Known[], enter: Enter): readonly Known[] {
  if (op.traits.call) return enter(op.regions[0], inputs);
  if (op.kind === "cond") {
    const [index, ...operands] = inputs;
    const branches = op.regions.map((branch) => enter(branch, operands));
    return index ? branches[Math.min(Math.max(index.data[0], 0), branches.length - 1)] : [];
  }
  const { constants = 0 } = op.attributes as { constants?: number };
  for (const region of op.regions) enter(region, inputs.slice(0, constants));
  return [];
}

/**
 * Each op of `graph` and its regions, in the order of the text, with those of its values that follow from constants
 * alone. No loop is run, and no effect happens. A region that two ops share is listed for each.
 */
export function knownValues(graph: Graph): KnownOperation[] {
  const listed: KnownOperation[] = [];
  const enter: Enter = (body, given) => {
    const known = new Map<Value, Known>(body.parameters.map((parameter, i) => [parameter, given[i]]));
    for (const op of body.operations) {
      const entry: KnownOperation = { op, inputs: op.inputs.map((input) => known.get(input)), outputs: [] };
      listed.push(entry);
      entry.outputs = op.regions.length > 0 ? regionResults(op, entry.inputs, enter) : plainResults(op, entry.inputs);
      for (const [i, result] of op.results.entries()) known.set(result, entry.outputs[i]);
    }
    return body.results.map((result) => known.get(result));
  };
  enter(graph, []);
  return listed;
}
