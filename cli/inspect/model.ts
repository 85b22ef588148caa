import { NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph, Value } from "../../compiler/ir/graph.ts";
import { labelOf } from "../../compiler/ir/names.ts";
import { allOperations } from "../../compiler/ir/operations.ts";
import { inputNames, outputNames, signatureOf } from "../../compiler/ir/signature.ts";
import type { ModelPort } from "../../formats/imported/model.ts";
import type { TensorData } from "../../runtime/arrays.ts";
import type { ArrayFile } from "../arrays/array-file.ts";
import { escapeControls, formatTable } from "../display/text.ts";
import { formatTensors, indent, summarizeTensor } from "./listing.ts";

/** One function of a model. */
export interface FunctionSummary {
  readonly name: string;
  readonly inputs: readonly ModelPort[];
  readonly outputs: readonly ModelPort[];
  readonly weights: Readonly<Record<string, TensorData>>;
  /** How often each op occurs, the commonest first. */
  readonly ops: Readonly<Record<string, number>>;
}

export function tally(ops: readonly string[]): FunctionSummary["ops"] {
  const counts = new Map<string, number>();
  for (const op of ops) counts.set(op, (counts.get(op) ?? 0) + 1);
  return Object.fromEntries([...counts].sort(([, a], [, b]) => b - a));
}

export function summarizeFunction(graph: Graph): FunctionSummary {
  const portsOf = (values: readonly Value[], names: readonly string[]): ModelPort[] =>
    values.map(({ type: { dtype, shape } }, i) => ({
      name: names[i],
      dtype,
      shape: shape.map((dim) => (typeof dim === "number" ? dim : `${dim}`)),
    }));
  const signature = signatureOf(graph);
  return {
    name: graph.name,
    inputs: portsOf(graph.parameters, inputNames(signature)),
    outputs: portsOf(graph.results, outputNames(signature)),
    weights: graph.weights,
    ops: tally(allOperations(graph).map((op) => labelOf(op))),
  };
}

const summarizeWeights = ({ weights }: FunctionSummary) =>
  Object.entries(weights).map(([name, type]) => summarizeTensor(name, type));

export const functionJson = (summary: FunctionSummary): object => ({ ...summary, weights: summarizeWeights(summary) });

export function formatFunction(summary: FunctionSummary): string {
  const portRow = ({ name, dtype, shape }: ModelPort): string[] => [
    name,
    dtype,
    dtype === NUMBER_DTYPE ? "" : `[${shape?.join(", ") ?? "..."}]`,
  ];
  const ports = (list: readonly ModelPort[]): string[] => indent(formatTable(list.map(portRow)));
  const ops = Object.entries(summary.ops);
  const opRows = ops.map(([op, count]) => [op, `${count}`]);
  return [
    `function ${escapeControls(summary.name)}`,
    "inputs:",
    ...ports(summary.inputs),
    "outputs:",
    ...ports(summary.outputs),
    ...formatTensors("weights:", summarizeWeights(summary)),
    `ops: ${ops.reduce((sum, [, count]) => sum + count, 0)}`,
    ...indent(formatTable(opRows, 1)),
  ].join("\n");
}

/** The weights of a model, as a file of tensors. With several functions, a name begins with that of its function. */
export function weightsOf(file: string, functions: readonly FunctionSummary[]): ArrayFile {
  const named = functions.flatMap(({ name, weights }) =>
    Object.entries(weights).map(([key, tensor]) => [functions.length > 1 ? `${name}/${key}` : key, tensor] as const),
  );
  const entries = new Map(named);
  return { file, format: "model", entries, read: (key) => entries.get(key) as TensorData };
}
