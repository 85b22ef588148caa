import type { ModelFunction } from "../../compiler/artefact/index.ts";
import { type Graph, namedSizesOf } from "../../compiler/ir/graph.ts";
import { outputNames, signatureOf } from "../../compiler/ir/signature.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import type { BuildOptions, Quantization, QuantizationReport } from "../../compiler/options.ts";
import { readFlag } from "../../library/core/flags.ts";
import { dataOf } from "../../library/core/tensor.ts";
import { type Inputs, makeExecutable } from "../../library/execution/executable.ts";
import type { TensorData } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import type { InputArray } from "../arrays/array-file.ts";
import { bindInputs, sizesGivenBy } from "../inputs/bind.ts";
import { withRandomInputs } from "../inputs/random.ts";
import { note } from "../report.ts";
import { formatBytes, formatCount, formatSignificant } from "./text.ts";

// Measures and prints the error that `--quantize` causes.

// The value of a named size that no input determines. Most convolutional networks need a multiple of this.
const TRIAL_SIZE = 32;
// A loop may never end on random inputs.
const TRIAL_MILLISECONDS = 10_000;

const percent = (share: number): string => `${formatSignificant(100 * share, 2)}%`;

export function noteWeights(name: string, kind: Quantization, report: QuantizationReport): void {
  const { tensors, bytesBefore, bytesAfter, error } = report;
  if (tensors === 0) {
    note(`note: ${name} has no large float32 weights that ${kind} can hold, so --quantize changes nothing.`);
    return;
  }
  const count = formatCount(tensors, "tensor");
  note(`quantized ${count} of ${name} to ${kind}, from ${formatBytes(bytesBefore)} to ${formatBytes(bytesAfter)}`);
  note(`  weights: relative error at most ${percent(error)}`);
}

function describeError(exact: TensorData, rounded: TensorData): string {
  let largest = 0;
  let changed = 0;
  let total = 0;
  for (let i = 0; i < exact.data.length; i++) {
    const wanted = Number(exact.data[i]);
    const got = Number(rounded.data[i]);
    const difference = Object.is(wanted, got) ? 0 : Math.abs(got - wanted);
    largest = Math.max(largest, difference);
    changed += difference ** 2;
    if (Number.isFinite(wanted)) total += wanted ** 2;
  }
  return `relative error ${percent(changed && Math.sqrt(changed / total))}, largest difference ${formatSignificant(largest, 2)}`;
}

/** Runs `graph` without its checks and prints, since the user did not ask for this run. */
async function resultsOf(graph: Graph, inputs: Inputs, options: BuildOptions): Promise<TensorData[]> {
  const tensors = makeExecutable(graph, { ...options, removeChecks: true })(inputs);
  return Promise.all(tensors.map(async (tensor) => dataOf(await tensor.toCpu())));
}

/** Compares the `rounded` results of `graph` with those of its exact weights. */
export async function noteOutputs(
  graph: Graph,
  inputs: Inputs,
  rounded: readonly TensorData[],
  { target, timeout }: BuildOptions,
  source = "the given inputs",
): Promise<void> {
  const exact = await resultsOf(graph, inputs, { target, timeout });
  for (const [i, name] of outputNames(signatureOf(graph)).entries()) {
    note(`  ${name}: ${describeError(exact[i], rounded[i])}, on ${source}`);
  }
}

/** Runs `graph` on wasm with and without `quantize`. The inputs that are not `given` are random. */
export async function noteQuantizationError(
  { graph, variants }: ModelFunction,
  given: ReadonlyMap<string, InputArray>,
  quantize: Quantization,
): Promise<void> {
  const sizes = sizesGivenBy(graph, given);
  const unknown = namedSizesOf(graph).filter((symbol) => !sizes.has(symbol));
  for (const symbol of unknown) sizes.set(symbol, TRIAL_SIZE);
  const isRandom = given.size < graph.parameters.length;
  const assumed = unknown.map((size) => `, ${size} = ${TRIAL_SIZE}`).join("");
  const random = `${given.size > 0 ? "partly " : ""}random inputs${assumed}`;
  const options = { timeout: isRandom ? TRIAL_MILLISECONDS : undefined };
  try {
    const { inputs } = bindInputs(graph, withRandomInputs(specialize(graph, sizes), given));
    const variant = variants?.at(sizes, (position) => readFlag(inputs[position])) ?? graph;
    const rounded = await resultsOf(variant, inputs, { ...options, quantize });
    await noteOutputs(variant, inputs, rounded, options, isRandom ? random : undefined);
  } catch (error) {
    if (!isRandom || !(error instanceof TracefuseError)) throw error;
    note(`note: to see the error in the results, give each --input. The run on ${random} failed: ${error.reason}`);
  }
}
