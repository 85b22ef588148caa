import "../../library/install.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { compileForGpu, compileForWasm } from "../../compiler/pipeline.ts";
import type { ImportedModel } from "../../formats/imported/model.ts";
import type { WeightRef } from "../../runtime/weights.ts";
import type { CompileSettings, ModelPorts, RequestedInput, Variant } from "../model-compiler.ts";
import { discard } from "../pieces.ts";
import type { ReadModel } from "./files.ts";
import { portsOf, withFixedSizes } from "./ports.ts";
import { usualVariants, variantFor } from "./specialize.ts";
import type { Traced } from "./trace.ts";
import { nameOf } from "./weight-names.ts";

function codeFor(graph: Graph, settings: CompileSettings): { code: Variant["code"]; refs: readonly WeightRef[] } {
  const { target, threads, deterministic, device } = settings;
  if (target === "wasm") {
    const { binary, functions, weights } = compileForWasm(graph, { threads, deterministic });
    return { code: { target, binary, functions }, refs: weights };
  }
  const { code, functions, constants, starts, weights } = compileForGpu(graph, {
    awaitsResults: true,
    compactWeights: true,
    deterministic,
    device,
  });
  return { code: { target, wgsl: code, functions, constants, starts }, refs: weights };
}

/** Compiles one model on the calling thread, which is usually a worker. Binaryen must have started before `compile`. */
export class LocalCompiler {
  readonly #model: ImportedModel;
  readonly #settings: CompileSettings;
  /** The weights of the variants that it has compiled, by name. */
  readonly #weights = new Map<string, WeightRef>();
  readonly #ownBuffers: ReadModel["ownBuffers"];
  /** How many sources of those weights are in each buffer. */
  readonly #uses = new Map<ArrayBufferLike, number>();

  constructor({ model, ownBuffers }: ReadModel, settings: CompileSettings) {
    this.#model = model;
    this.#ownBuffers = ownBuffers;
    this.#settings = settings;
  }

  ports(): ModelPorts {
    return portsOf(this.#model, this.#settings.fixedSizes);
  }

  compile(inputs?: readonly RequestedInput[]): Variant[] {
    const model = this.#model;
    const ports = model.inputs.map((port) => withFixedSizes(port, this.#settings.fixedSizes));
    const build = (traced: Traced): Variant => this.#build(traced);
    return inputs ? [variantFor(model, ports, inputs, build)] : usualVariants(model, ports, build);
  }

  #build({ graph, inputs, takesSeed, conditions }: Traced): Variant {
    const { code, refs } = codeFor(graph, this.#settings);
    const weights = refs.map((ref) => {
      const name = nameOf(ref);
      // One module may compute in its `setup` what the host must write for another.
      if (ref.write && !this.#weights.has(name)) {
        this.#weights.set(name, ref);
        for (const { buffer } of ref.sources) this.#uses.set(buffer, (this.#uses.get(buffer) ?? 0) + 1);
      }
      return { name, bytes: ref.bytes, computed: !ref.write };
    });
    return { inputs, takesSeed, conditions, code, weights };
  }

  /**
   * The weight `name` as kernels read it, in a buffer of its own. The model's constants are freed as they are handed over, so
   * each weight can be packed once, and nothing can be compiled afterwards.
   */
  pack(name: string): Uint8Array<ArrayBuffer> {
    const ref = this.#weights.get(name) as WeightRef;
    const bytes = new Uint8Array(ref.bytes);
    ref.write?.(bytes);
    this.#weights.delete(name);
    for (const source of ref.sources) {
      const uses = (this.#uses.get(source.buffer) as number) - 1;
      this.#uses.set(source.buffer, uses);
      if (uses === 0 && this.#ownBuffers.has(source.buffer)) discard(source);
    }
    return bytes;
  }
}
