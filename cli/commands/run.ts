import "../../compiler/codegen-wasm/binaryen/load.ts";
import { outputNames, signatureOf } from "../../compiler/ir/signature.ts";
import type { QuantizationReport } from "../../compiler/kernels/quantize.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import type { Quantization } from "../../compiler/options.ts";
import { formatNpy } from "../../formats/arrays/npy.ts";
import { formatSafetensors } from "../../formats/arrays/safetensors.ts";
import { dataOf } from "../../library/core/tensor.ts";
import { makeExecutable } from "../../library/execution/executable.ts";
import { initWebGpu } from "../../library/webgpu.ts";
import { noteOutputs, noteWeights } from "../display/quantization.ts";
import { formatJson, formatReadably, type Result } from "../display/results.ts";
import { writeFiles } from "../files/write.ts";
import { compilerOptions, type ModelFlags } from "../flags/model.ts";
import type { InputFlags } from "../flags/parsers.ts";
import { bindInputs } from "../inputs/bind.ts";
import { openInputs } from "../inputs/given.ts";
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

async function writeResults(results: readonly Result[], out: string, model: string): Promise<void> {
  if (!NPY_EXTENSION.test(out)) {
    const format = NPZ_EXTENSION.test(out)
      ? (await import("../../formats/arrays/npz.ts")).formatNpz
      : formatSafetensors;
    writeFiles(new Map([[out, format(new Map(results.map((result) => [result.name, result])))]]), model);
    note(`wrote ${out}`);
    return;
  }
  const stem = out.replace(NPY_EXTENSION, "");
  const paths = results.map(({ name }) => (results.length === 1 ? out : `${stem}.${encodeURIComponent(name)}.npy`));
  writeFiles(new Map(results.map((result, i) => [paths[i], formatNpy(result)])), model);
  if (results.length !== 1) note(`note: there are ${results.length} results, and a .npy file holds one.`);
  for (const path of paths) note(`wrote ${path}`);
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
  const sized = specialize(variants?.at(sizes) ?? graph, sizes);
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
  if (out !== undefined) await writeResults(results, out, model);
  if (json) print(formatJson(results));
  else if (out === undefined) for (const result of results) print(formatReadably(result));
}
