import type { ModelCache } from "./cache/model-cache.ts";
import { hashFile } from "./hash.ts";
import type { ModelFile, ModelSource } from "./model-compiler.ts";
import { copyToMemory, type DiskHandle, type FileHandle, type OpenFile, openBlob, openBytes } from "./open-file.ts";
import type { Platform } from "./platform.ts";
import type { PostedSource } from "./worker/protocol.ts";

// Compiling a later variant needs the model again, but the caller may change its bytes or delete its file once `create`
// has resolved. So a session keeps the files, outside memory if it can: a path as an open file, and bytes as a copy in
// the cache.

/** A file of up to this size is simply kept in memory. */
const SMALL_BYTES = 2 ** 20;

/** The key of the model's main file, among the paths of its external data. No path can equal it. */
const MODEL = "\0";

export const plainPath = (path: string): string => path.replace(/^(?:\.\/)+/, "");

const diskHandleOf = ({ handle }: OpenFile): DiskHandle | undefined => ("descriptor" in handle ? handle : undefined);

function open(file: ModelFile, platform: Platform): OpenFile | Promise<OpenFile> {
  if (typeof file === "string") return platform.openPath(file);
  return file instanceof Blob ? openBlob(file) : openBytes(file);
}

/** The files of one session's model. */
export class ModelFiles {
  readonly #platform: Platform;
  readonly #files = new Map<string, OpenFile>();
  /** Where the model is, if it is a file on disk. */
  #path: string | undefined;

  private constructor(platform: Platform) {
    this.#platform = platform;
  }

  /** The result reads the caller's bytes in place, until `copyCallersData` has resolved. */
  static async open({ model, externalData }: ModelSource, platform: Platform): Promise<ModelFiles> {
    const source = new ModelFiles(platform);
    try {
      const main = await open(model, platform);
      source.#set(MODEL, main);
      source.#path = diskHandleOf(main)?.path;
      if (main.size <= SMALL_BYTES) source.#set(MODEL, await copyToMemory(main));
      for (const [path, file] of Object.entries(externalData)) source.#set(plainPath(path), await open(file, platform));
      return source;
    } catch (error) {
      source.close();
      throw error;
    }
  }

  #set(path: string, file: OpenFile): void {
    const old = this.#files.get(path);
    if (old !== file) old?.close();
    this.#files.set(path, file);
  }

  /** Text that is equal for two sources with the same contents. */
  async fingerprint(): Promise<string> {
    const hashes: string[][] = [];
    for (const [path, file] of this.#files) hashes.push([path, await hashFile(file)]);
    return JSON.stringify(hashes.sort());
  }

  /** Replaces the files that the caller could change with copies, which go in `cache` if it has room. */
  async copyCallersData(cache: ModelCache | undefined): Promise<void> {
    for (const [path, file] of this.#files) {
      if (diskHandleOf(file)) continue;
      if (file.size <= SMALL_BYTES) this.#set(path, await copyToMemory(file));
      else this.#set(path, (await cache?.copyOf(`file ${path}`, file)) ?? (await this.#platform.copy(file)));
    }
  }

  /** Opens a file of external data in the model's folder. It belongs to the caller, who may `add` it. */
  async openBeside(location: string): Promise<OpenFile> {
    if (this.#path === undefined) throw new Error("The model is in no folder.");
    return this.#platform.openPath(location, this.#path);
  }

  add(location: string, file: OpenFile): void {
    this.#set(location, file);
  }

  /** Returns the files in a form that can be posted to a worker. With `asBytes`, they are read into memory first. */
  async toPosted({ asBytes }: { asBytes: boolean }): Promise<PostedSource> {
    const handles = new Map<string, FileHandle>();
    for (const [path, file] of this.#files) handles.set(path, (asBytes ? await copyToMemory(file) : file).handle);
    const model = handles.get(MODEL) as FileHandle;
    handles.delete(MODEL);
    return { path: this.#path, model, externalData: handles };
  }

  close(): void {
    for (const file of this.#files.values()) file.close();
    this.#files.clear();
  }
}
