import "../../compiler/codegen-wasm/binaryen/load.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { hasOperation } from "../../compiler/ir/operations.ts";
import { inputNames, outputNames, signatureOf } from "../../compiler/ir/signature.ts";
import { isComplexType } from "../../compiler/ir/types.ts";
import { symbolsIn } from "../../compiler/kernels/manifest.ts";
import { prepareForExport } from "../../compiler/passes/pipeline.ts";
import type { Sharding } from "../../formats/export/stablehlo/sharding.ts";
import { writeFiles } from "../files/write.ts";
import { WRITERS } from "../files/writers.ts";
import { compilerOptions, type ModelFlags } from "../flags/model.ts";
import { loadFunction } from "../model/index.ts";
import { formatBytes, note, refuse } from "../report.ts";

export interface ExportFlags extends ModelFlags {
  readonly to: string;
  readonly out: string;
  readonly shard?: ReadonlyMap<string, number>;
  readonly devices?: number;
}

/** The flags that ask something of tracefuse's own runtime, which the file will not run on. */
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
  const idle = RUNTIME_FLAGS.find((name) => flags[name] !== undefined)?.replace(/[A-Z]/g, "-$&");
  if (idle) refuse("usage", `--${idle.toLowerCase()} does not apply to export: another engine will run the file.`);
  const sharding = shardingOf(flags);

  const loaded = await loadFunction(model, flags);
  const graph = loaded.variants?.standalone() ?? loaded.graph;
  const { unsupported, write } = WRITERS[to];
  const ready = prepareForExport(graph, unsupported, compilerOptions(flags));
  // This throws for a size that no input shows, which the file could not work out.
  symbolsIn(ready);
  const content = await write(ready, sharding);
  writeFiles(new Map([[out, content]]), { named: out });

  note(`wrote ${out} (${formatBytes(Buffer.byteLength(content))})`);
  if (hasOperation(ready, ({ kind }) => kind === "print")) note(`note: the prints of ${graph.name} are left out.`);
  const pairs = unsupported.complex ? complexNames(graph) : [];
  if (pairs.length > 0) note(`note: complex values are float32 with a last axis of 2: ${pairs.join(", ")}.`);
}
