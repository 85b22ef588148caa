import "../../compiler/codegen-wasm/binaryen/load.ts";
import { namedSizesOf } from "../../compiler/ir/graph.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import { formatBenchmark } from "../bench/format.ts";
import { benchmark, checkSizesFixed } from "../bench/measure.ts";
import { compilerOptions, type ModelFlags } from "../flags/model.ts";
import type { InputFlags } from "../flags/parsers.ts";
import { bindInputs, sizesGivenBy } from "../inputs/bind.ts";
import { openInputs } from "../inputs/open.ts";
import { withRandomInputs } from "../inputs/random.ts";
import { loadFunction } from "../model/index.ts";
import { print } from "../report.ts";

export interface BenchFlags extends ModelFlags {
  readonly input?: InputFlags;
  readonly profile?: boolean;
  readonly json?: boolean;
}

export async function bench(model: string, flags: BenchFlags): Promise<void> {
  const { examples, readFor } = await openInputs(flags.input);
  const loaded = await loadFunction(model, flags, examples);
  const given = readFor(loaded.graph);
  const sizes = sizesGivenBy(loaded.graph, given);
  const areAllGiven = namedSizesOf(loaded.graph).every((name) => sizes.has(name));
  const { variants } = loaded;
  const general = areAllGiven ? variants?.at(sizes) : variants?.standalone();
  const graph = specialize(general ?? loaded.graph, sizes);
  checkSizesFixed(graph);
  const { inputs } = bindInputs(graph, withRandomInputs(graph, given));
  const result = await benchmark(graph, { ...compilerOptions(flags), inputs, profile: flags.profile });
  print(flags.json ? JSON.stringify(result) : formatBenchmark(result));
}
