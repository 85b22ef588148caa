import "../../compiler/codegen-wasm/binaryen/load.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { hasOperation } from "../../compiler/ir/operations.ts";
import { inputNames, outputNames, signatureOf } from "../../compiler/ir/signature.ts";
import { isComplexType } from "../../compiler/ir/types.ts";
import { sizeSymbolsOf } from "../../compiler/kernels/manifest.ts";
import { prepareForExport } from "../../compiler/passes/pipeline.ts";
import type { Sharding } from "../../formats/export/stablehlo/sharding.ts";
import { formatBytes } from "../display/text.ts";
import { writeFiles } from "../files/write.ts";
import { WRITERS } from "../files/writers.ts";
import { compilerOptions, type ModelFlags } from "../flags/model.ts";
import { loadGraph } from "../model/index.ts";
import { note, refuse } from "../report.ts";

export interface ExportFlags extends ModelFlags {
  readonly to: string;
  readonly out: string;
  readonly shard?: ReadonlyMap<string, number>;
  readonly devices?: number;
}

/** These flags configure tracefuse's own runtime, so they mean nothing for an exported file. */
const RUNTIME_FLAGS = [
  "target",
  "threads",
  "timeout",
  "deterministic",
  "printOutputs",
  "checkInputNumerics",
  "checkOutputNumerics",
  "findNan",
] as const;

function complexNames(graph: Graph): string[] {
  const signature = signatureOf(graph);
  const values = [...graph.parameters, ...graph.results];
  return [...inputNames(signature), ...outputNames(signature)].filter((_, i) => isComplexType(values[i].type));
}

function shardingOf({ to, shard, devices }: ExportFlags): Sharding | undefined {
  if (!shard && !devices) return undefined;
  if (to !== "stablehlo") refuse("usage", "--shard and --devices apply only with --to stablehlo.");
  if (!shard) refuse("usage", "--devices needs --shard to say what is split, as in --shard pixels=0.");
  if (!devices) refuse("usage", "--shard needs the number of devices, as in --devices 8.");
  return { devices, axes: shard };
}

export async function exportModel(model: string, flags: ExportFlags): Promise<void> {
  const { to, out } = flags;
  if (out === "") refuse("usage", "--out needs the name of a file.");
  const runtimeFlag = RUNTIME_FLAGS.find((name) => flags[name] !== undefined)
    ?.replace(/[A-Z]/g, "-$&")
    .toLowerCase();
  if (runtimeFlag) refuse("usage", `--${runtimeFlag} does not apply to export: another engine will run the file.`);
  const sharding = shardingOf(flags);

  const graph = await loadGraph(model, flags);
  const { unsupported, write } = WRITERS[to];
  const ready = prepareForExport(graph, unsupported, compilerOptions(flags));
  // This throws if a symbolic size cannot be read from the shape of an input, as the exported file would have to.
  sizeSymbolsOf(ready);
  const content = await write(ready, sharding);
  writeFiles(new Map([[out, content]]), { named: out });

  note(`wrote ${out} (${formatBytes(Buffer.byteLength(content))})`);
  if (hasOperation(ready, ({ kind }) => kind === "print")) note(`note: the prints of ${graph.name} are left out.`);
  const pairs = unsupported.complex ? complexNames(graph) : [];
  if (pairs.length > 0) note(`note: complex values are float32 with a last axis of 2: ${pairs.join(", ")}.`);
}
