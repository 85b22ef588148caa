import "../../library/install.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { memoized } from "../../compiler/ir/maps.ts";
import { compileForGpu, compileForWasm } from "../../compiler/pipeline.ts";
import type { ImportedModel } from "../../formats/imported/model.ts";
import type { WeightRef } from "../../runtime/weights.ts";
import { digest } from "../hash.ts";
import type { CompiledVariant, CompileSettings, ModelPorts, RequestedInput } from "../model-compiler.ts";
import { discard } from "../pieces.ts";
import type { ParsedModel } from "./files.ts";
import { portsOf, withFixedSizes } from "./ports.ts";
import { usualVariants, variantFor } from "./specialize.ts";
import type { Traced } from "./trace.ts";

const digestOfSource = memoized(digest);

/** Two weights get the same name if they have the same bytes in the same layout. */
const nameOf = ({ layout, sources, bytes }: WeightRef): string =>
  digest(new TextEncoder().encode(`${layout} ${bytes} ${sources.map((source) => digestOfSource(source))}`));

function codeFor(
  graph: Graph,
  settings: CompileSettings,
): { code: CompiledVariant["code"]; refs: readonly WeightRef[] } {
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
  readonly #ownBuffers: ParsedModel["ownBuffers"];
  /** For each buffer, how many sources of those weights are in it. */
  readonly #uses = new Map<ArrayBufferLike, number>();

  constructor({ model, ownBuffers }: ParsedModel, settings: CompileSettings) {
    this.#model = model;
    this.#ownBuffers = ownBuffers;
    this.#settings = settings;
  }

  ports(): ModelPorts {
    return portsOf(this.#model, this.#settings.fixedSizes);
  }

  compile(inputs?: readonly RequestedInput[]): CompiledVariant[] {
    const model = this.#model;
    const ports = model.inputs.map((port) => withFixedSizes(port, this.#settings.fixedSizes));
    const build = (traced: Traced): CompiledVariant => this.#build(traced);
    return inputs ? [variantFor(model, ports, inputs, build)] : usualVariants(model, ports, build);
  }

  #build({ graph, inputs, takesSeed, conditions }: Traced): CompiledVariant {
    const { code, refs } = codeFor(graph, this.#settings);
    const weights = refs.map((ref) => {
      const name = nameOf(ref);
      // A weight without `write` is computed by this module's `setup`. Another module may still need it packed.
      if (ref.write && !this.#weights.has(name)) {
        this.#weights.set(name, ref);
        for (const { buffer } of ref.sources) this.#uses.set(buffer, (this.#uses.get(buffer) ?? 0) + 1);
      }
      return { name, bytes: ref.bytes, computed: !ref.write };
    });
    return { inputs, takesSeed, conditions, code, weights };
  }

  /**
   * Returns the weight `name` in the layout that kernels read, in its own buffer. This frees the constants that it was
   * made from. So each weight can be packed only once, and nothing can be compiled afterwards.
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
