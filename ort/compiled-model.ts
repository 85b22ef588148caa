import type { Feed } from "./feeds.ts";
import { type CompiledVariant, type ModelCompiler, WeightsLost } from "./model-compiler.ts";
import type { Provider, VariantRunner } from "./providers/provider.ts";
import { matchVariant } from "./variants.ts";

// A model that is compiled for each value of an input would otherwise fill memory. The least recently used goes first.
const MAX_VARIANTS = 64;

interface LoadedVariant extends Pick<CompiledVariant, "inputs" | "conditions" | "takesSeed"> {
  readonly runner: VariantRunner;
}

/** A variant that serves a run, and the named sizes of that run. */
export interface Match {
  readonly variant: LoadedVariant;
  readonly sizes: Map<string, number>;
}

/** The variants of one model that are loaded on one provider. It compiles a new one when a run needs it. */
export class CompiledModel {
  readonly #compiler: ModelCompiler;
  readonly #provider: Provider;
  /** The most recently used comes first. */
  readonly #variants: LoadedVariant[] = [];

  constructor(compiler: ModelCompiler, provider: Provider) {
    this.#compiler = compiler;
    this.#provider = provider;
  }

  /** Compiles for a run with `feeds`, or for the usual runs. */
  async compile(feeds?: readonly Feed[]): Promise<void> {
    const variants = await this.#compiler.compile(feeds?.map((feed) => feed.toRequest()));
    let runners: VariantRunner[];
    try {
      runners = await this.#provider.load(variants, this.#compiler);
    } catch (error) {
      if (error instanceof WeightsLost) return this.compile(feeds);
      throw error;
    }
    // Only these fields are kept, so that the code's bytes can be collected.
    const loaded = variants.map(({ inputs, conditions, takesSeed }, i) => ({
      inputs,
      conditions,
      takesSeed,
      runner: runners[i],
    }));
    this.#variants.unshift(...loaded);
    for (const { runner } of this.#variants.splice(Math.max(MAX_VARIANTS, variants.length))) runner.release();
  }

  /** Returns a variant for `feeds`, if one can run without waiting. */
  findReady(feeds: readonly Feed[]): Match | undefined {
    return this.#provider.isReady ? this.#find(feeds) : undefined;
  }

  #find(feeds: readonly Feed[]): Match | undefined {
    for (const [position, variant] of this.#variants.entries()) {
      const sizes = matchVariant(variant, feeds);
      if (!sizes) continue;
      if (position > 0) this.#variants.unshift(...this.#variants.splice(position, 1));
      return { variant, sizes };
    }
    return undefined;
  }

  /** Returns a variant for `feeds`, and compiles one if there is none. */
  async findOrCompile(feeds: readonly Feed[]): Promise<Match> {
    await this.#provider.getReady();
    let match = this.#find(feeds);
    if (match) return match;
    // A variant may have been compiled for the value of a feed that is still on the GPU.
    await this.#provider.readBack(feeds);
    match = this.#find(feeds);
    if (match) return match;
    await this.compile(feeds);
    match = this.#find(feeds);
    if (match) return match;
    throw new Error("The compiler gave no variant that serves these inputs.");
  }

  close(): void {
    for (const { runner } of this.#variants.splice(0)) runner.release();
    this.#provider.close();
    this.#compiler.close();
  }
}
