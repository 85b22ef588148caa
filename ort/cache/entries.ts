import { copiedPieces, type OpenFile } from "../open-file.ts";
import { mapFewAtOnce, PIECE_BYTES, pause, piecesOf } from "../pieces.ts";
import { sha256 } from "./hash.ts";
import { makeRoom, type Store } from "./store.ts";

// An entry is a file of pieces, each followed by a checksum. That also covers the entry's name, its length and the place of
// the piece, so a file that is cut off, or has been swapped for another, fails like one whose bytes have changed.

const CHECKSUM_BYTES = 64;

const checksum = async (name: string, fileSize: number, position: number, piece: Uint8Array): Promise<string> =>
  sha256(`${name} ${fileSize} ${position} ${await sha256(piece)}`);

/** The size of the file that holds `bytes` bytes. */
export const storedSize = (bytes: number): number => bytes + CHECKSUM_BYTES * piecesOf(bytes).length;

async function* withChecksums(name: string, bytes: Uint8Array): AsyncIterable<Uint8Array> {
  const fileSize = storedSize(bytes.length);
  for (const [position, [begin, end]] of piecesOf(bytes.length).entries()) {
    await pause();
    const piece = bytes.subarray(begin, end);
    const sum = await checksum(name, fileSize, position, piece);
    // A stream of Cache Storage's takes no empty piece.
    if (piece.length > 0) yield piece;
    yield new TextEncoder().encode(sum);
  }
}

function sameBytes(a: Uint8Array, b: Uint8Array): boolean {
  const left = new DataView(a.buffer, a.byteOffset, a.length);
  const right = new DataView(b.buffer, b.byteOffset, b.length);
  const { length } = a;
  let i = 0;
  for (; i + 4 <= length; i += 4) if (left.getInt32(i, true) !== right.getInt32(i, true)) return false;
  for (; i < length; i++) if (a[i] !== b[i]) return false;
  return true;
}

async function sameFile(a: OpenFile, b: OpenFile): Promise<boolean> {
  if (a.size !== b.size) return false;
  const same = await mapFewAtOnce(piecesOf(a.size), ([begin, end]) =>
    a.read(begin, end, (left) => b.read(begin, end, (right) => sameBytes(left, right))),
  );
  return same.every(Boolean);
}

/** What `action` gives, or `undefined` if it fails. A cache that is full, damaged or forbidden costs only time. */
async function attempt<T>(action: () => Promise<T>): Promise<T | undefined> {
  try {
    return await action();
  } catch {
    return undefined;
  }
}

/** The entries of one model. No failure of the store is passed on: a read then misses, and a write gives false. */
export class Entries {
  readonly #store: Store;
  readonly #model: string;

  constructor(store: Store, model: string) {
    this.#store = store;
    this.#model = model;
  }

  #fileName(entry: string): Promise<string> {
    return sha256(`${this.#model} ${entry}`);
  }

  async touch(): Promise<void> {
    await attempt(() => this.#store.touch(this.#model));
  }

  /** Evicts other models until `bytes` more fit, and gives whether they do. */
  async reserve(bytes: number): Promise<boolean> {
    return (await attempt(() => makeRoom(this.#store, bytes, this.#model))) ?? false;
  }

  /** Lends `take` each piece that is sound, in any order, and gives whether all were. */
  async read(entry: string, take: (offset: number, piece: Uint8Array) => void): Promise<boolean> {
    const name = await this.#fileName(entry);
    const file = await attempt(() => this.#store.open(this.#model, name));
    if (!file) return false;
    // A failure of `take` is the caller's, and is passed on.
    const failures: unknown[] = [];
    const readPiece = async (position: number, stored: Uint8Array): Promise<void> => {
      const piece = stored.subarray(0, -CHECKSUM_BYTES);
      const expected = new TextDecoder().decode(stored.subarray(piece.length));
      if (expected !== (await checksum(name, file.size, position, piece))) throw new Error("The entry is damaged.");
      try {
        take(position * PIECE_BYTES, piece);
      } catch (error) {
        failures.push(error);
      }
    };
    const pieces = [...piecesOf(file.size, PIECE_BYTES + CHECKSUM_BYTES).entries()];
    const read = await attempt(() =>
      mapFewAtOnce(pieces, ([position, [begin, end]]) => file.read(begin, end, (bytes) => readPiece(position, bytes))),
    );
    file.close();
    if (failures.length > 0) throw failures[0];
    return read !== undefined;
  }

  async readWhole(entry: string): Promise<Uint8Array<ArrayBuffer> | undefined> {
    const pieces: Uint8Array[] = [];
    const isSound = await this.read(entry, (offset, piece) => {
      pieces[offset / PIECE_BYTES] = piece.slice();
    });
    if (!isSound) return undefined;
    const bytes = new Uint8Array(pieces.reduce((sum, { length }) => sum + length, 0));
    for (const [position, piece] of pieces.entries()) bytes.set(piece, position * PIECE_BYTES);
    return bytes;
  }

  async readJson<T>(entry: string): Promise<T | undefined> {
    const bytes = await this.readWhole(entry);
    return bytes && JSON.parse(new TextDecoder().decode(bytes));
  }

  async write(entry: string, bytes: Uint8Array): Promise<boolean> {
    const name = await this.#fileName(entry);
    const written = await attempt(() =>
      this.#store.write(this.#model, name, withChecksums(name, bytes)).then(() => true),
    );
    return written ?? false;
  }

  writeJson(entry: string, value: unknown): Promise<boolean> {
    return this.write(entry, new TextEncoder().encode(JSON.stringify(value)));
  }

  /** A copy of `file` in the store, which is made unless it is there. It has no checksums, as it is compared with `file`. */
  async copyOf(entry: string, file: OpenFile): Promise<OpenFile | undefined> {
    const name = await this.#fileName(entry);
    const open = () => this.#store.open(this.#model, name);
    const found = await attempt(open);
    if (found && (await attempt(() => sameFile(file, found)))) return found;
    found?.close();
    if (!(await this.reserve(file.size))) return undefined;
    await this.touch();
    return attempt(() => this.#store.write(this.#model, name, copiedPieces(file)).then(open));
  }
}
