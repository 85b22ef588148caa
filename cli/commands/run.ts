import "../../compiler/codegen-wasm/binaryen/load.ts";
import { outputNames, signatureOf } from "../../compiler/ir/signature.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import type { Quantization, QuantizationReport } from "../../compiler/options.ts";
import { formatNpy } from "../../formats/arrays/npy.ts";
import { openingOf } from "../../formats/arrays/npy-header.ts";
import { formatSafetensors } from "../../formats/arrays/safetensors.ts";
import { readFlag } from "../../library/core/flags.ts";
import { dataOf } from "../../library/core/tensor.ts";
import { makeExecutable } from "../../library/execution/executable.ts";
import { initWebGpu } from "../../library/webgpu.ts";
import { noteOutputs, noteWeights } from "../display/quantization.ts";
import { formatJson, formatReadably, type Result } from "../display/results.ts";
import { type Files, type OutputRecognizer, writeOutput } from "../files/write.ts";
import { compilerOptions, type ModelFlags } from "../flags/model.ts";
import type { InputFlags } from "../flags/parsers.ts";
import { bindInputs } from "../inputs/bind.ts";
import { openInputs } from "../inputs/open.ts";
import { loadFunction } from "../model/index.ts";
import { note, print, refuse } from "../report.ts";
import { startThreads } from "../threads.ts";

export interface RunFlags extends ModelFlags {
  readonly input?: InputFlags;
  readonly out?: string;
  readonly json?: boolean;
  readonly quantize?: Quantization;
}

const NPY_EXTENSION = /\.npy$/i;
const NPZ_EXTENSION = /\.npz$/i;
const OUT_EXTENSIONS = /\.(?:npy|npz|safetensors)$/i;

// With several results, `--out y.npy` writes files that the user did not name, such as `y.loss.npy`. A later run may
// replace those only if it can tell that tracefuse wrote them. A .npy header has no field for that, but it may end in any
// number of spaces, so these files get more spaces than NumPy ever writes.
const MARK_SPACES = 256;

const isResultFile: OutputRecognizer = (file) =>
  Buffer.from(openingOf((length) => file.subarray(0, length))).includes(`${" ".repeat(MARK_SPACES)}\n`);

async function resultFiles(results: readonly Result[], out: string): Promise<Files> {
  if (!NPY_EXTENSION.test(out)) {
    const format = NPZ_EXTENSION.test(out)
      ? (await import("../../formats/arrays/npz.ts")).formatNpz
      : formatSafetensors;
    return new Map([[out, format(new Map(results.map((result) => [result.name, result])))]]);
  }
  if (results.length === 1) return new Map([[out, formatNpy(results[0])]]);
  note(`note: there are ${results.length} results, and a .npy file holds one.`);
  const pathOf = ({ name }: Result): string => `${out.replace(NPY_EXTENSION, "")}.${encodeURIComponent(name)}.npy`;
  return new Map(results.map((result) => [pathOf(result), formatNpy(result, MARK_SPACES)]));
}

export async function run(model: string, flags: RunFlags): Promise<void> {
  const { out, json, quantize } = flags;
  if (quantize && flags.target === "interpreter") refuse("usage", "--quantize needs --target wasm or webgpu.");
  if (out !== undefined && !OUT_EXTENSIONS.test(out)) {
    refuse(
      "usage",
      `--out must name a .npy, .npz or .safetensors file, but got "${out}". For JSON, redirect the output of --json.`,
    );
  }
  const { examples, readFor } = await openInputs(flags.input);
  const { graph, variants } = await loadFunction(model, flags, examples);
  const { inputs, sizes } = bindInputs(graph, readFor(graph));

  const names = outputNames(signatureOf(graph));
  if (flags.target === "webgpu") await initWebGpu();
  await startThreads(compilerOptions(flags));
  const sized = specialize(variants?.at(sizes, (position) => readFlag(inputs[position])) ?? graph, sizes);
  const reports: QuantizationReport[] = [];
  const tensors = makeExecutable(sized, {
    ...compilerOptions(flags),
    quantize,
    onQuantized: (report) => reports.push(report),
  })(inputs);
  const results = await Promise.all(
    tensors.map(async (tensor, i) => ({ name: names[i], ...dataOf(await tensor.toCpu()) })),
  );
  if (quantize) {
    noteWeights(graph.name, quantize, reports[0]);
    if (reports[0].tensors > 0) await noteOutputs(sized, inputs, results, compilerOptions(flags));
  }
  if (out !== undefined) writeOutput(await resultFiles(results, out), out, isResultFile);
  if (json) print(formatJson(results));
  else if (out === undefined) for (const result of results) print(formatReadably(result));
}
