import { sameBytes } from "../../runtime/weights.ts";
import { digest, sha256 } from "../hash.ts";
import { type OpenFile, readPieces } from "../open-file.ts";
import { pause, piecesOf } from "../pieces.ts";
import { type CacheStore, makeRoom, type NewFile } from "./store.ts";

// A cache entry is a file with one or more parts, followed by a checksum. The checksum also covers the file's name, so
// an entry that has been swapped for another is detected too.

const CHECKSUM_BYTES = 64;

/** The checksum of the file `name`, from the digests of its pieces. */
const checksumOf = (name: string, digests: readonly string[]): Promise<string> => sha256(`${name} ${digests}`);

async function sameFile(a: OpenFile, b: OpenFile): Promise<boolean> {
  if (a.size !== b.size) return false;
  const other = b.reader();
  try {
    for await (const piece of readPieces(a)) if (!sameBytes(piece, await other.next(piece.length))) return false;
    return true;
  } finally {
    other.close();
  }
}

/**
 * Returns the result of `action`, or `undefined` if it fails. A cache that is full, damaged or forbidden only costs
 * time.
 */
async function attempt<T>(action: () => Promise<T>): Promise<T | undefined> {
  try {
    return await action();
  } catch {
    return undefined;
  }
}

/** Writes one entry. Once the store has failed, it does nothing more. */
export class EntryWriter {
  readonly #name: string;
  readonly #digests: string[] = [];
  #file: NewFile | undefined;

  constructor(name: string, file: NewFile | undefined) {
    this.#name = name;
    this.#file = file;
  }

  async #step(action: (file: NewFile) => Promise<unknown>): Promise<boolean> {
    if (!this.#file) return false;
    try {
      await action(this.#file);
      return true;
    } catch {
      await this.abort();
      return false;
    }
  }

  async add(part: Uint8Array): Promise<void> {
    await this.#step(async (file) => {
      for (const [begin, end] of piecesOf(part.length)) {
        await pause();
        const piece = part.subarray(begin, end);
        this.#digests.push(digest(piece));
        if (piece.length > 0) await file.write(piece);
      }
    });
  }

  /** Writes the checksum, and returns whether the entry was stored. */
  finish(): Promise<boolean> {
    return this.#step(async (file) => {
      await file.write(new TextEncoder().encode(await checksumOf(this.#name, this.#digests)));
      await file.commit();
    });
  }

  async abort(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await attempt(async () => file?.abort());
  }
}

/** Receives the bytes of a part from `offset` on. `piece` is valid only during the call. */
type PieceCallback = (part: number, offset: number, piece: Uint8Array) => void;

/** Streams `file` to `onPiece`, and returns whether its checksum was right. Errors from `onPiece` propagate. */
async function readParts(
  file: OpenFile,
  name: string,
  sizes: readonly number[],
  onPiece: PieceCallback,
): Promise<boolean> {
  if (file.size !== sizes.reduce((sum, size) => sum + size, CHECKSUM_BYTES)) return false;
  const reader = file.reader();
  const digests: string[] = [];
  try {
    for (const [part, size] of sizes.entries()) {
      for (const [begin, end] of piecesOf(size)) {
        await pause();
        const piece = await attempt(() => reader.next(end - begin));
        if (!piece) return false;
        digests.push(digest(piece));
        onPiece(part, begin, piece);
      }
    }
    const checksum = await attempt(() => reader.next(CHECKSUM_BYTES));
    return new TextDecoder().decode(checksum) === (await checksumOf(name, digests));
  } finally {
    reader.close();
  }
}

/**
 * The cache entries of one model. Failures of the store are swallowed: a read then misses, and a write returns false.
 */
export class ModelCache {
  readonly #store: CacheStore;
  readonly #model: string;

  constructor(store: CacheStore, model: string) {
    this.#store = store;
    this.#model = model;
  }

  #fileName(entry: string): Promise<string> {
    return sha256(`${this.#model} ${entry}`);
  }

  async touch(): Promise<void> {
    await attempt(() => this.#store.touch(this.#model));
  }

  /** Evicts other models until `bytes` more fit, and returns whether they do. */
  async reserve(bytes: number): Promise<boolean> {
    return (await attempt(() => makeRoom(this.#store, bytes, this.#model))) ?? false;
  }

  async #withFile<T>(entry: string, use: (file: OpenFile, name: string) => Promise<T>): Promise<T | undefined> {
    const name = await this.#fileName(entry);
    const file = await attempt(() => this.#store.open(this.#model, name));
    try {
      return file && (await use(file, name));
    } finally {
      file?.close();
    }
  }

  /** Reads an entry whose parts have `sizes`. The pieces are valid only if this returns true. */
  async read(entry: string, sizes: readonly number[], onPiece: PieceCallback): Promise<boolean> {
    return (await this.#withFile(entry, (file, name) => readParts(file, name, sizes, onPiece))) ?? false;
  }

  /** Reads an entry of one part. */
  readWhole(entry: string): Promise<Uint8Array<ArrayBuffer> | undefined> {
    return attempt(() =>
      this.#withFile(entry, async (file, name) => {
        const bytes = new Uint8Array(file.size - CHECKSUM_BYTES);
        const isIntact = await readParts(file, name, [bytes.length], (_, offset, piece) => bytes.set(piece, offset));
        return isIntact ? bytes : undefined;
      }),
    );
  }

  async readJson<T>(entry: string): Promise<T | undefined> {
    const bytes = await this.readWhole(entry);
    return bytes && JSON.parse(new TextDecoder().decode(bytes));
  }

  async create(entry: string): Promise<EntryWriter> {
    const name = await this.#fileName(entry);
    return new EntryWriter(name, await attempt(() => this.#store.create(this.#model, name)));
  }

  async write(entry: string, bytes: Uint8Array): Promise<boolean> {
    const writer = await this.create(entry);
    await writer.add(bytes);
    return writer.finish();
  }

  writeJson(entry: string, value: unknown): Promise<boolean> {
    return this.write(entry, new TextEncoder().encode(JSON.stringify(value)));
  }

  /**
   * Returns a copy of `file` in the store, and writes it if it is missing. It needs no checksum, as it is compared with
   * `file`.
   */
  async copyOf(entry: string, file: OpenFile): Promise<OpenFile | undefined> {
    const name = await this.#fileName(entry);
    const open = () => this.#store.open(this.#model, name);
    const found = await attempt(open);
    if (found && (await attempt(() => sameFile(file, found)))) return found;
    found?.close();
    if (!(await this.reserve(file.size))) return undefined;
    await this.touch();
    const copy = await attempt(() => this.#store.create(this.#model, name));
    if (!copy) return undefined;
    try {
      for await (const piece of readPieces(file)) await copy.write(piece);
      await copy.commit();
      const written = await open();
      if (written?.size === file.size) return written;
      written?.close();
      return undefined;
    } catch {
      await attempt(() => copy.abort());
      return undefined;
    }
  }
}
