import "../../compiler/codegen-wasm/binaryen/load.ts";
import { extname } from "node:path";
import { type CatalogEntry, passCatalog } from "../../compiler/passes/catalog.ts";
import { dumpTraced, type Pass, runPasses } from "../../compiler/passes/pass.ts";
import { closestName } from "../../library/core/nearest.ts";
import { PassChanges } from "../diff/changes.ts";
import { formatTable } from "../display/text.ts";
import { irFiles, isIrWeights } from "../files/ir.ts";
import { writeOutput } from "../files/write.ts";
import type { ModelFlags } from "../flags/model.ts";
import { loadGraph } from "../model/index.ts";
import { print, refuse } from "../report.ts";

export interface OptFlags extends Pick<ModelFlags, "dump" | "dim"> {
  /** One comma-separated list of names for each use of the flag. */
  readonly passes?: readonly string[];
  readonly list?: boolean;
  readonly diff?: boolean;
  readonly out?: string;
}

const CATALOG = passCatalog();

const namesOf = ({ pass, aliases }: CatalogEntry): string[] => [pass.name, ...aliases];

function listing(): string {
  const rows = CATALOG.map(({ pass, within, summary, aliases }) => [
    within ? `  ${pass.name}` : pass.name,
    aliases.length > 0 ? `${summary} (alias ${aliases.join(", ")})` : summary,
  ]);
  return formatTable(rows).join("\n");
}

function passNamed(name: string): Pass {
  if (name === "") refuse("usage", "--passes needs names with commas between, as in Simplify,EliminateDeadCode.");
  const entry = CATALOG.find((candidate) => namesOf(candidate).includes(name));
  if (entry) return entry.pass;
  const advice = `Did you mean ${closestName(name, CATALOG.flatMap(namesOf))}? tracefuse opt --list shows them all.`;
  return refuse("usage", `There is no pass or pattern named ${JSON.stringify(name)}. ${advice}`);
}

export async function opt(file: string | undefined, flags: OptFlags): Promise<void> {
  const { out, list, diff } = flags;
  if (!list && !flags.passes && (out !== undefined || diff || flags.dump)) {
    refuse("usage", "opt needs --passes A,B to have something to write. tracefuse opt --list shows the names.");
  }
  if (list || !flags.passes) return print(listing());
  const passes = flags.passes.flatMap((names) => names.split(",")).map((name) => passNamed(name.trim()));
  if (out === "") refuse("usage", "--out needs the name of a file.");
  if (file === undefined || extname(file).toLowerCase() !== ".ir") {
    refuse("usage", "opt needs an .ir file. tracefuse ir MODEL --out FILE.ir makes one.");
  }

  const graph = await loadGraph(file, { dim: flags.dim });
  const changes = diff ? new PassChanges(flags.dump?.record) : undefined;
  const options = { dump: changes?.record ?? flags.dump?.record };
  dumpTraced(graph, options);
  const result = runPasses(graph, passes, options);
  if (out !== undefined) writeOutput(irFiles(out, result), out, isIrWeights);
  if (changes) print(changes.text);
  else if (out === undefined) print(String(result));
}
