import type { KeptSource } from "../kept-source.ts";
import {
  type ModelCompiler,
  type ModelPorts,
  type RequestedInput,
  type Variant,
  type WeightSink,
  WeightsLost,
} from "../model-compiler.ts";
import type { OpenFile } from "../open-file.ts";
import { bindSizes } from "../variants.ts";
import type { WorkerCompiler } from "../worker/worker-compiler.ts";
import type { Entries } from "./entries.ts";
import { hashFile, sha256 } from "./hash.ts";

// The entries of a model:
//
//   ports          its inputs and outputs, and the hashes of any files of external data that lie beside it
//   usual          the variants that `create` compiles
//   others         the runs that each further variant serves
//   variant HASH   one of those
//   code HASH      the wasm of a variant
//   pack HASH      the weights that were new to a session, as kernels read them. Cache Storage takes milliseconds over each entry.
//
// An entry is written after those that it refers to, but any may be missing or damaged.

// A model that is compiled for each value of an input would otherwise fill the cache.
const MOST_OTHER_VARIANTS = 256;

interface PortsEntry {
  readonly ports: ModelPorts;
  readonly beside: readonly (readonly [location: string, hash: string])[];
}

/** A variant as JSON, and the name of the entry that has its wasm. */
interface StoredVariant extends Variant {
  readonly binaryEntry?: string;
}

interface Pack {
  readonly entry: string;
  readonly weights: readonly (readonly [name: string, bytes: number])[];
}

interface VariantsEntry {
  readonly variants: readonly StoredVariant[];
  /** Those that hold their weights. */
  readonly packs: readonly Pack[];
}

interface OtherVariant extends Pick<Variant, "inputs" | "conditions"> {
  readonly entry: string;
}

/** What `compile` got from the worker. It is stored with its weights. */
interface Compiled {
  readonly variants: readonly Variant[];
  readonly areUsual: boolean;
}

/** Answers from the cache, and asks the worker only for what that lacks. */
export class CachedCompiler implements ModelCompiler {
  readonly #entries: Entries;
  readonly #source: KeptSource;
  readonly #isKept: Promise<void>;
  readonly #worker: WorkerCompiler;
  /** It begins the name of every entry but `ports`, which is how the files beside the model become part of the key. */
  #prefix = "";
  /** Where each weight that the session has met is stored. */
  readonly #packs = new Map<string, Pack>();
  #compiled: Compiled | undefined;
  /** Set when the weights of a stored variant turn out to be lost. */
  #mustCompile = false;

  constructor(entries: Entries, source: KeptSource, isKept: Promise<void>, worker: WorkerCompiler) {
    this.#entries = entries;
    this.#source = source;
    this.#isKept = isKept;
    this.#worker = worker;
  }

  async ports(): Promise<ModelPorts> {
    let entry = await this.#entries.readJson<PortsEntry>("ports");
    if (!entry || !(await this.#adoptFiles(entry.beside))) {
      const ports = await this.#worker.ports();
      const beside: [string, string][] = [];
      for (const [location, file] of this.#worker.beside) beside.push([location, await hashFile(file)]);
      entry = { ports, beside };
      await this.#entries.writeJson("ports", entry);
    }
    this.#prefix = JSON.stringify(entry.beside);
    await this.#entries.touch();
    return entry.ports;
  }

  /** Adds the files `beside` the model to its source, if they all still have those hashes. */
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

  async compile(inputs?: readonly RequestedInput[]): Promise<Variant[]> {
    const stored = this.#mustCompile ? undefined : await this.#find(inputs);
    this.#mustCompile = false;
    this.#compiled = undefined;
    if (stored) {
      this.#worker.letGo();
      return stored;
    }
    const variants = await this.#worker.compile(inputs);
    this.#compiled = { variants, areUsual: !inputs };
    return variants;
  }

  async #others(): Promise<OtherVariant[]> {
    return (await this.#entries.readJson<OtherVariant[]>(`${this.#prefix} others`)) ?? [];
  }

  async #find(inputs: readonly RequestedInput[] | undefined): Promise<Variant[] | undefined> {
    const entry = inputs ? (await this.#others()).findLast((other) => bindSizes(other, inputs))?.entry : "usual";
    const stored = entry && (await this.#entries.readJson<VariantsEntry>(`${this.#prefix} ${entry}`));
    if (!stored) return undefined;
    const variants: Variant[] = [];
    for (const { binaryEntry, ...variant } of stored.variants) {
      const binary = binaryEntry && (await this.#entries.readWhole(binaryEntry));
      if (binaryEntry && !binary) return undefined;
      variants.push(binary ? ({ ...variant, code: { ...variant.code, binary } } as Variant) : variant);
    }
    for (const pack of stored.packs) this.#note(pack);
    return variants;
  }

  #note(pack: Pack): void {
    for (const [name] of pack.weights) this.#packs.set(name, pack);
  }

  async readWeights(names: readonly string[], sink: WeightSink): Promise<void> {
    const compiled = this.#compiled;
    this.#compiled = undefined;
    if (compiled) return this.#receiveAndStore(compiled, names, sink);
    const unread = new Set(names);
    for (const name of unread) {
      const pack = this.#packs.get(name);
      if (pack && (await this.#readPack(pack, unread, sink))) continue;
      this.#mustCompile = true;
      throw new WeightsLost();
    }
    await this.#isKept;
  }

  /** Delivers the weights of `pack` that are `unread`, and takes them off that set. They are right only if it gives true. */
  #readPack({ entry, weights }: Pack, unread: Set<string>, sink: WeightSink): Promise<boolean> {
    return this.#entries.read(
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

  async #receiveAndStore({ variants, areUsual }: Compiled, names: readonly string[], sink: WeightSink): Promise<void> {
    const sizes = new Map(variants.flatMap(({ weights }) => weights.map(({ name, bytes }) => [name, bytes] as const)));
    const weights = names.map((name) => [name, sizes.get(name) as number] as const);
    const pack: Pack = { entry: `pack ${await sha256(`${this.#prefix} ${names}`)}`, weights };
    const codeSizes = variants.map(({ code }) => (code.target === "wasm" ? code.binary : code.wgsl).length);
    const bytes = [...codeSizes, ...weights.map(([, size]) => size)].reduce((sum, size) => sum + size, 0);
    const isWanted = areUsual || (await this.#others()).length < MOST_OTHER_VARIANTS;
    if (!isWanted || !(await this.#entries.reserve(bytes))) return this.#worker.readWeights(names, sink);

    const writer = await this.#entries.create(pack.entry);
    try {
      await this.#worker.readWeights(names, sink, (weight) => writer.add(weight));
    } catch (error) {
      await writer.abort();
      throw error;
    }
    if (!(await writer.finish())) return;
    this.#note(pack);
    await this.#storeVariants(variants, areUsual);
  }

  async #storeVariants(variants: readonly Variant[], areUsual: boolean): Promise<void> {
    const stored: unknown[] = [];
    for (const variant of variants) {
      if (variant.code.target === "wasm") {
        const { binary, ...code } = variant.code;
        const binaryEntry = `code ${await sha256(binary)}`;
        await this.#entries.write(binaryEntry, binary);
        stored.push({ ...variant, code, binaryEntry });
      } else stored.push(variant);
    }
    const packs = new Set(
      variants.flatMap(({ weights }) => weights.flatMap(({ name }) => this.#packs.get(name) ?? [])),
    );
    const entry = areUsual ? "usual" : `variant ${await sha256(JSON.stringify(stored))}`;
    if (
      !(await this.#entries.writeJson(`${this.#prefix} ${entry}`, { variants: stored, packs: [...packs] })) ||
      areUsual
    )
      return;
    // If two processes get here at once, the variant of one is left out, and is compiled again some day.
    const others = (await this.#others()).filter((other) => other.entry !== entry);
    const added = variants.map(({ inputs, conditions }) => ({ inputs, conditions, entry }));
    await this.#entries.writeJson(`${this.#prefix} others`, [...others, ...added]);
  }

  close(): void {
    this.#worker.close();
  }
}
