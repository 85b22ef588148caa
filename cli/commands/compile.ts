import "../../compiler/codegen-wasm/binaryen/load.ts";
import { join, parse, resolve } from "node:path";
import { artefactPhases, type buildArtefact } from "../../compiler/artefact/index.ts";
import type { QuantizationReport } from "../../compiler/options.ts";
import { withProgress } from "../display/progress.ts";
import { formatBytes } from "../display/text.ts";
import { artefactPaths, isArtefactPart } from "../files/artefact-parts.ts";
import { canAddManifest, loadsAsModule, MODULE_MANIFEST } from "../files/module-scope.ts";
import { writeFiles } from "../files/write.ts";
import { type CompileFlags, checkCompileFlags } from "../flags/compile.ts";
import { compilerOptions } from "../flags/model.ts";
import { openInputs } from "../inputs/open.ts";
import { loadFunctions } from "../model/index.ts";
import { asUsageError, note, refuse } from "../report.ts";
import { stopRecordingReads } from "../watch/recorder.ts";

const build: typeof buildArtefact = (...args) => {
  try {
    return withProgress(`compiling ${args[0]}`, artefactPhases(...args));
  } catch (error) {
    throw asUsageError(error);
  }
};

export async function compile(model: string, flags: CompileFlags): Promise<void> {
  const { out, inline, grow, quantize } = flags;
  checkCompileFlags(flags);
  const { name } = parse(resolve(model));
  const carry = Object.fromEntries(flags.carry ?? []);
  const { readFor } = await openInputs(flags.input);
  const functions = await loadFunctions(model, flags);
  if (flags.input && functions.length > 1) refuse("usage", "--input is for one function. Choose it with --function.");
  const reports: QuantizationReport[] = [];
  const onQuantized = (report: QuantizationReport): number => reports.push(report);
  const parts = build(name, functions, { ...compilerOptions(flags), inline, carry, grow, quantize, onQuantized });
  if (quantize) {
    const { noteQuantizationError, noteWeights } = await import("../display/quantization.ts");
    for (const [i, { graph }] of functions.entries()) {
      noteWeights(graph.name, quantize, reports[i]);
      if (reports[i].tensors > 0) await noteQuantizationError(functions[i], readFor(graph), quantize);
    }
  }

  stopRecordingReads();
  const files = new Map(Object.entries(parts).map(([part, content]) => [join(out, part), content]));
  const isModuleScope = loadsAsModule(out);
  const addsManifest = !isModuleScope && canAddManifest(out, Object.keys(parts));
  if (addsManifest) files.set(join(out, MODULE_MANIFEST.name), MODULE_MANIFEST.text);
  writeFiles(files, { isOwn: isArtefactPart, earlier: artefactPaths(join(out, name)) });

  for (const [path, content] of files) note(`wrote ${path} (${formatBytes(Buffer.byteLength(content))})`);
  if (isModuleScope || addsManifest) return;
  const advice = 'set "type": "module" in package.json, or compile into a folder of its own';
  note(`note: ${name}.js is an ES module, which Node does not expect in ${out}. To import it there, ${advice}.`);
}
