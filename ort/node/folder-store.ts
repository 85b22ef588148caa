import { lstat, mkdir, open, readdir, rename, rm, rmdir, utimes } from "node:fs/promises";
import { join } from "node:path";
import { type CacheStore, groupName, MAX_BYTES, modelOfGroup, type NewFile, type Usage } from "../cache/store.ts";
import type { OpenFile } from "../open-file.ts";
import { openDiskFile } from "./disk-file.ts";

// Each model has a folder, whose modification time says when the model was last used. A file is written under a unique
// name and then renamed, so processes need no lock.

/** A finished file, or one that is being written or whose writer was stopped. */
const OWN_FILE = /^[0-9a-f]{64}\.(?:bin|[0-9a-f-]{36}\.part)$/;

/** A `catch` handler for files that another process may have removed. */
const ignore = (): undefined => undefined;

export class FolderStore implements CacheStore {
  readonly #root: string;
  readonly #limit: number;

  constructor(root: string, limit = MAX_BYTES) {
    this.#root = root;
    this.#limit = limit;
  }

  #folder(model: string): string {
    return join(this.#root, groupName(model));
  }

  async #files(model: string): Promise<string[]> {
    const folder = this.#folder(model);
    const names = (await readdir(folder).catch(ignore)) ?? [];
    return names.filter((name) => OWN_FILE.test(name)).map((name) => join(folder, name));
  }

  open(model: string, name: string): Promise<OpenFile | undefined> {
    return openDiskFile(join(this.#folder(model), `${name}.bin`)).catch(ignore);
  }

  async create(model: string, name: string): Promise<NewFile> {
    const folder = this.#folder(model);
    const unfinished = join(folder, `${name}.${crypto.randomUUID()}.part`);
    // The cache holds weights, which may be private.
    await mkdir(folder, { recursive: true, mode: 0o700 });
    const file = await open(unfinished, "wx");
    return {
      async write(piece) {
        for (let at = 0; at < piece.length; ) at += (await file.write(piece.subarray(at))).bytesWritten;
      },
      async commit() {
        await file.close();
        await rename(unfinished, join(folder, `${name}.bin`));
      },
      async abort() {
        await file.close().catch(ignore);
        await rm(unfinished, { force: true });
      },
    };
  }

  touch(model: string): Promise<void> {
    const now = new Date();
    return utimes(this.#folder(model), now, now);
  }

  async remove(model: string): Promise<void> {
    await Promise.all((await this.#files(model)).map((file) => rm(file, { force: true })));
    // It stays if it holds anything else.
    await rmdir(this.#folder(model)).catch(ignore);
  }

  async usage(): Promise<Usage[]> {
    const entries = (await readdir(this.#root, { withFileTypes: true }).catch(ignore)) ?? [];
    const models = entries.flatMap((entry) => (entry.isDirectory() && modelOfGroup(entry.name)) || []);
    const statsOf = (path: string) => lstat(path).catch(ignore);
    return Promise.all(
      models.map(async (model) => {
        const files = await Promise.all((await this.#files(model)).map(statsOf));
        const bytes = files.reduce((sum, stats) => sum + (stats?.size ?? 0), 0);
        return { model, bytes, lastUsed: (await statsOf(this.#folder(model)))?.mtimeMs ?? 0 };
      }),
    );
  }

  async limit(): Promise<number> {
    return this.#limit;
  }
}
