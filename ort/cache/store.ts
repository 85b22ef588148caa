import type { OpenFile } from "../open-file.ts";

/** The space that one model takes in a store. */
export interface Usage {
  readonly model: string;
  readonly bytes: number;
  /** When it was last touched, in milliseconds since 1970. */
  readonly lastUsed: number;
}

/** A file that is being written. Readers see none of it until `commit`. */
export interface NewFile {
  /** The caller may change `piece` once this has resolved. */
  write(piece: Uint8Array): Promise<void>;
  commit(): Promise<void>;
  abort(): Promise<void>;
}

/**
 * Where a cache keeps its files, grouped by model. Models and files are both named by `sha256`. Other processes may
 * use the store at the same time, and any method may fail.
 */
export interface CacheStore {
  open(model: string, name: string): Promise<OpenFile | undefined>;
  create(model: string, name: string): Promise<NewFile>;
  /** Notes that the model was used now. */
  touch(model: string): Promise<void>;
  remove(model: string): Promise<void>;
  usage(): Promise<Usage[]>;
  /** The most bytes that it should hold. */
  limit(): Promise<number>;
}

export const MAX_BYTES = 4 * 2 ** 30;

// Making room looks at every model, so very many small ones would make each compilation slow.
const MAX_MODELS = 128;

/** The name of a model's folder, or of its cache in Cache Storage. Nothing with any other name is ever removed. */
export const groupName = (model: string): string => `tracefuse-ort-${model}`;

export const modelOfGroup = (name: string): string | undefined => /^tracefuse-ort-([0-9a-f]{64})$/.exec(name)?.[1];

/** Evicts the least recently used models, other than `kept`, until `bytes` more fit. Returns whether they do. */
export async function makeRoom(store: CacheStore, bytes: number, kept: string): Promise<boolean> {
  const models = await store.usage();
  const limit = await store.limit();
  const others = models.filter(({ model }) => model !== kept).sort((a, b) => a.lastUsed - b.lastUsed);
  const total = (list: readonly Usage[]): number => list.reduce((sum, usage) => sum + usage.bytes, 0);
  let excess = total(models) + bytes - limit;
  // Nothing is evicted for what would not fit anyway.
  if (excess > total(others)) return false;
  for (const [removed, other] of others.entries()) {
    if (excess <= 0 && others.length - removed < MAX_MODELS) break;
    await store.remove(other.model);
    excess -= other.bytes;
  }
  return true;
}
