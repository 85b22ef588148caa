import { hashFile, sha256 } from "../hash.ts";
import {
  type CompiledVariant,
  type ModelCompiler,
  type ModelPorts,
  type RequestedInput,
  type WeightSink,
  WeightsLost,
} from "../model-compiler.ts";
import type { ModelFiles } from "../model-files.ts";
import type { OpenFile } from "../open-file.ts";
import { matchVariant } from "../variants.ts";
import type { WorkerCompiler } from "../worker/worker-compiler.ts";
import type { ModelCache } from "./model-cache.ts";

// The cache entries of a model:
//
//   ports          its inputs and outputs, and the hashes of any files of external data in its folder
//   usual          the variants that `create` compiles
//   others         an index of the other variants, with the runs that each serves
//   variant HASH   one of those variants
//   code HASH      the wasm of a variant
//   pack HASH      all the weights that were new to a session, packed. Cache Storage takes milliseconds per entry.
//
// An entry is written after those that it refers to, but any of them may be missing or damaged.

// A model that is compiled for each value of an input would otherwise fill the cache.
const MAX_OTHER_VARIANTS = 256;

interface PortsEntry {
  readonly ports: ModelPorts;
  readonly beside: readonly (readonly [location: string, hash: string])[];
}

/** A variant as JSON, and the name of the entry that has its wasm. */
interface StoredVariant extends CompiledVariant {
  readonly binaryEntry?: string;
}

interface Pack {
  readonly entry: string;
  readonly weights: readonly (readonly [name: string, bytes: number])[];
}

interface VariantsEntry {
  readonly variants: readonly StoredVariant[];
  /** The packs that hold the variants' weights. */
  readonly packs: readonly Pack[];
}

interface OtherVariant extends Pick<CompiledVariant, "inputs" | "conditions"> {
  readonly entry: string;
}

/** Variants that the worker has just compiled. They are stored once their weights have been. */
interface FreshVariants {
  readonly variants: readonly CompiledVariant[];
  readonly areUsual: boolean;
}

/** Answers from the cache, and asks the worker only for what that lacks. */
export class CachedCompiler implements ModelCompiler {
  readonly #cache: ModelCache;
  readonly #source: ModelFiles;
  readonly #filesCopied: Promise<void>;
  readonly #worker: WorkerCompiler;
  /** The hashes of the files of external data. Prefixing entry names with them makes those files part of the key. */
  #prefix = "";
  /** The pack of each weight that the session has seen. */
  readonly #packs = new Map<string, Pack>();
  #fresh: FreshVariants | undefined;
  /** Set when the weights of a stored variant turn out to be lost. */
  #mustCompile = false;

  constructor(cache: ModelCache, source: ModelFiles, filesCopied: Promise<void>, worker: WorkerCompiler) {
    this.#cache = cache;
    this.#source = source;
    this.#filesCopied = filesCopied;
    this.#worker = worker;
  }

  async ports(): Promise<ModelPorts> {
    let entry = await this.#cache.readJson<PortsEntry>("ports");
    if (!entry || !(await this.#adoptFiles(entry.beside))) {
      const ports = await this.#worker.ports();
      const beside: [string, string][] = [];
      for (const [location, file] of this.#worker.beside) beside.push([location, await hashFile(file)]);
      entry = { ports, beside };
      await this.#cache.writeJson("ports", entry);
    }
    this.#prefix = JSON.stringify(entry.beside);
    await this.#cache.touch();
    return entry.ports;
  }

  /** Adds the files of external data to the model's files, and returns true, if they all still have these hashes. */
  async #adoptFiles(beside: PortsEntry["beside"]): Promise<boolean> {
    const files: OpenFile[] = [];
    try {
      for (const [location, hash] of beside) {
        const file = await this.#source.openBeside(location);
        files.push(file);
        if ((await hashFile(file)) !== hash) throw new Error("The file has changed.");
      }
    } catch {
      // The worker will say what is wrong, if anything is.
      for (const file of files) file.close();
      return false;
    }
    for (const [i, [location]] of beside.entries()) this.#source.add(location, files[i]);
    return true;
  }

  async compile(inputs?: readonly RequestedInput[]): Promise<CompiledVariant[]> {
    const stored = this.#mustCompile ? undefined : await this.#find(inputs);
    this.#mustCompile = false;
    this.#fresh = undefined;
    if (stored) {
      this.#worker.unloadModel();
      return stored;
    }
    const variants = await this.#worker.compile(inputs);
    this.#fresh = { variants, areUsual: !inputs };
    return variants;
  }

  async #otherVariants(): Promise<OtherVariant[]> {
    return (await this.#cache.readJson<OtherVariant[]>(`${this.#prefix} others`)) ?? [];
  }

  async #find(inputs: readonly RequestedInput[] | undefined): Promise<CompiledVariant[] | undefined> {
    const entry = inputs
      ? (await this.#otherVariants()).findLast((other) => matchVariant(other, inputs))?.entry
      : "usual";
    const stored = entry && (await this.#cache.readJson<VariantsEntry>(`${this.#prefix} ${entry}`));
    if (!stored) return undefined;
    const variants: CompiledVariant[] = [];
    for (const { binaryEntry, ...variant } of stored.variants) {
      const binary = binaryEntry && (await this.#cache.readWhole(binaryEntry));
      if (binaryEntry && !binary) return undefined;
      variants.push(binary ? ({ ...variant, code: { ...variant.code, binary } } as CompiledVariant) : variant);
    }
    for (const pack of stored.packs) this.#indexPack(pack);
    return variants;
  }

  #indexPack(pack: Pack): void {
    for (const [name] of pack.weights) this.#packs.set(name, pack);
  }

  async readWeights(names: readonly string[], sink: WeightSink): Promise<void> {
    const compiled = this.#fresh;
    this.#fresh = undefined;
    if (compiled) return this.#receiveAndStore(compiled, names, sink);
    const unread = new Set(names);
    for (const name of unread) {
      const pack = this.#packs.get(name);
      if (pack && (await this.#readPack(pack, unread, sink))) continue;
      this.#mustCompile = true;
      throw new WeightsLost();
    }
    await this.#filesCopied;
  }

  /**
   * Passes the `unread` weights of a pack to `sink`, and removes them from that set. They are valid only if it returns
   * true.
   */
  #readPack({ entry, weights }: Pack, unread: Set<string>, sink: WeightSink): Promise<boolean> {
    return this.#cache.read(
      entry,
      weights.map(([, bytes]) => bytes),
      (part, offset, piece) => {
        const [name, bytes] = weights[part];
        if (!unread.has(name)) return;
        sink(name, offset, piece);
        if (offset + piece.length === bytes) unread.delete(name);
      },
    );
  }

  async #receiveAndStore(
    { variants, areUsual }: FreshVariants,
    names: readonly string[],
    sink: WeightSink,
  ): Promise<void> {
    const sizes = new Map(variants.flatMap(({ weights }) => weights.map(({ name, bytes }) => [name, bytes] as const)));
    const weights = names.map((name) => [name, sizes.get(name) as number] as const);
    const pack: Pack = { entry: `pack ${await sha256(`${this.#prefix} ${names}`)}`, weights };
    const codeSizes = variants.map(({ code }) => (code.target === "wasm" ? code.binary : code.wgsl).length);
    const bytes = [...codeSizes, ...weights.map(([, size]) => size)].reduce((sum, size) => sum + size, 0);
    const isWithinLimit = areUsual || (await this.#otherVariants()).length < MAX_OTHER_VARIANTS;
    if (!isWithinLimit || !(await this.#cache.reserve(bytes))) return this.#worker.readWeights(names, sink);

    const writer = await this.#cache.create(pack.entry);
    try {
      await this.#worker.readWeights(names, sink, (weight) => writer.add(weight));
    } catch (error) {
      await writer.abort();
      throw error;
    }
    if (!(await writer.finish())) return;
    this.#indexPack(pack);
    await this.#storeVariants(variants, areUsual);
  }

  async #storeVariants(variants: readonly CompiledVariant[], areUsual: boolean): Promise<void> {
    const stored: unknown[] = [];
    for (const variant of variants) {
      if (variant.code.target === "wasm") {
        const { binary, ...code } = variant.code;
        const binaryEntry = `code ${await sha256(binary)}`;
        await this.#cache.write(binaryEntry, binary);
        stored.push({ ...variant, code, binaryEntry });
      } else stored.push(variant);
    }
    const packs = new Set(
      variants.flatMap(({ weights }) => weights.flatMap(({ name }) => this.#packs.get(name) ?? [])),
    );
    const entry = areUsual ? "usual" : `variant ${await sha256(JSON.stringify(stored))}`;
    const isStored = await this.#cache.writeJson(`${this.#prefix} ${entry}`, { variants: stored, packs: [...packs] });
    if (!isStored || areUsual) return;
    // If two processes update the index at once, one variant is lost from it, and is simply compiled again.
    const others = (await this.#otherVariants()).filter((other) => other.entry !== entry);
    const added = variants.map(({ inputs, conditions }) => ({ inputs, conditions, entry }));
    await this.#cache.writeJson(`${this.#prefix} others`, [...others, ...added]);
  }

  close(): void {
    this.#worker.close();
  }
}
