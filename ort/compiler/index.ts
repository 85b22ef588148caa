import "../../compiler/codegen-wasm/binaryen/load.ts";
import "../../library/install.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { compileForGpu, compileForWasm } from "../../compiler/pipeline.ts";
import type { ImportedModel } from "../../formats/imported/model.ts";
import { PLAIN, type WeightRef } from "../../runtime/weights.ts";
import type {
  CompileSettings,
  ModelCompiler,
  ModelPorts,
  ModelSource,
  RequestedInput,
  Variant,
  WeightSink,
} from "../model-compiler.ts";
import { ModelFiles } from "./files.ts";
import { portsOf, withFixedSizes } from "./ports.ts";
import { usualVariants, variantFor } from "./specialize.ts";
import type { Traced } from "./trace.ts";
import { nameOf } from "./weight-names.ts";

function codeFor(graph: Graph, settings: CompileSettings): { code: Variant["code"]; refs: readonly WeightRef[] } {
  const { target, threads, deterministic } = settings;
  if (target === "wasm") {
    const { binary, functions, weights } = compileForWasm(graph, { threads, deterministic });
    return { code: { target, binary, functions }, refs: weights };
  }
  const { code, functions, constants, weights } = compileForGpu(graph, { awaitsResults: true, compactWeights: true });
  return { code: { target, wgsl: code, functions, constants }, refs: weights };
}

/** Compiles on the calling thread. */
class LocalCompiler implements ModelCompiler {
  readonly #files: ModelFiles;
  readonly #settings: CompileSettings;
  /** The model holds a copy of every weight, so it is kept only until those have been read. */
  #model: ImportedModel | undefined;
  /** It spares reading the files again for a variant that soon follows. */
  #lastModel: WeakRef<ImportedModel> | undefined;
  /** The weights of the last `compile`, by name. */
  readonly #weights = new Map<string, WeightRef>();

  constructor(files: ModelFiles, settings: CompileSettings) {
    this.#files = files;
    this.#settings = settings;
  }

  async #readModel(): Promise<ImportedModel> {
    this.#model ??= this.#lastModel?.deref() ?? (await this.#files.read());
    this.#lastModel = new WeakRef(this.#model);
    return this.#model;
  }

  async ports(): Promise<ModelPorts> {
    return portsOf(await this.#readModel(), this.#settings.fixedSizes);
  }

  async compile(inputs?: readonly RequestedInput[]): Promise<Variant[]> {
    const model = await this.#readModel();
    this.#model = undefined;
    const ports = model.inputs.map((port) => withFixedSizes(port, this.#settings.fixedSizes));
    const build = (traced: Traced): Variant => this.#build(traced);
    return inputs ? [variantFor(model, ports, inputs, build)] : usualVariants(model, ports, build);
  }

  #build({ graph, inputs, takesSeed, conditions }: Traced): Variant {
    const { code, refs } = codeFor(graph, this.#settings);
    const weights = refs.map((ref) => {
      const name = nameOf(ref);
      // One module may compute in its `setup` what the host must write for another.
      if (ref.write) this.#weights.set(name, ref);
      return { name, bytes: ref.bytes, computed: !ref.write };
    });
    return { inputs, takesSeed, conditions, code, weights };
  }

  async readWeights(names: readonly string[], sink: WeightSink): Promise<void> {
    const refs = names.map((name) => this.#weights.get(name) as WeightRef);
    this.#weights.clear();
    const largest = refs.reduce((most, { layout, bytes }) => (layout === PLAIN ? most : Math.max(most, bytes)), 0);
    const scratch = new Uint8Array(largest);
    for (const [i, ref] of refs.entries()) {
      const piece = ref.layout === PLAIN ? ref.sources[0] : scratch.subarray(0, ref.bytes).fill(0);
      if (ref.layout !== PLAIN) ref.write?.(piece);
      sink(names[i], 0, piece);
    }
  }

  close(): void {
    this.#model = this.#lastModel = undefined;
    this.#weights.clear();
    this.#files.close();
  }
}

/** A compiler that runs on this thread. It has copied any bytes of the caller's by the time that it resolves. */
export async function openLocalCompiler(source: ModelSource, settings: CompileSettings): Promise<ModelCompiler> {
  return new LocalCompiler(await ModelFiles.open(source), settings);
}
