import { TracefuseError } from "../errors.ts";
import { decodeBase64 } from "./base64.ts";
import { type BundledImport, fromBundle } from "./esbuild.ts";

// The files of an artefact. Nothing on the synchronous path uses fetch, URL, atob or TextDecoder: an AudioWorklet has none.

/** A weights file is "TFW2", a 32-bit hash of the weights (both little-endian words), and then the weights. */
export const WEIGHTS_MAGIC = 0x32574654;
export const WEIGHTS_HEADER_BYTES = 8;

/** `import()`. The caller supplies it, with the comments that keep bundlers away, which minifying would remove from here. */
export type Importer = (name: string) => Promise<unknown>;

export interface Asset {
  readonly file: string;
  /** Its text, when the module carries that. */
  readonly inline?: string;
  /** Its bytes, when the module carries those. */
  readonly base64?: string;
  /** Where the file is. It throws where there is no `import.meta.url`. */
  readonly url?: () => URL;
  readonly bundled?: BundledImport;
}

/** What tells the files of one build from those of another. */
export interface Stamps {
  /** The length of the weights file, and its hash. */
  readonly weightBytes: number;
  readonly weightsStamp: number;
  /** A name that only this build's code holds. */
  readonly moduleStamp: string;
}

/** What the generated module hands to its loader, beside the asset for its code. */
export interface Artefact<Manifest> {
  readonly manifest: Manifest & Stamps;
  readonly weights: Asset;
  readonly importer: Importer;
}

export function checkOptionNames(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown)
    throw new TracefuseError("invalid-option", `There is no option "${unknown}". The options are ${known.join(", ")}.`);
}

export const loadFailure = (reason: string): TracefuseError => new TracefuseError("load-failed", reason);

/** What is wrong with `content`, which is not what was written as `file`, and what to do. */
export function faultOf({ file }: Asset, content: Uint8Array | string = ""): string {
  const start = typeof content === "string" ? content : String.fromCharCode(...content.subarray(0, 64));
  if (/^\W*</.test(start)) return `${file} is a web page: the server does not have it. Keep it beside the .js file.`;
  if (/^version http/.test(start)) return `${file} is a Git LFS pointer. Run git lfs pull.`;
  return `${file} is cut off, damaged or from another build. Use the file that was written with the .js file.`;
}

/** The bytes of `asset`: those that the caller supplied under `option`, or the inline ones. */
export function bytesOf({ file, base64 }: Asset, option: string, supplied: unknown): Uint8Array {
  const given = supplied ?? (base64 && decodeBase64(base64));
  if (ArrayBuffer.isView(given)) return new Uint8Array(given.buffer, given.byteOffset, given.byteLength);
  if ((given as ArrayBuffer | undefined)?.byteLength !== undefined) return new Uint8Array(given as ArrayBuffer);
  throw loadFailure(`The option "${option}" must be the bytes of ${file}.`);
}

/** What is used of Node's `fs/promises`. */
interface NodeFiles {
  readFile(url: URL): Promise<Uint8Array>;
  open(url: URL): Promise<{
    read(buffer: Uint8Array, offset: number, length: number): Promise<{ bytesRead: number }>;
    close(): Promise<void>;
  }>;
}

/** Takes the next chunk of a file, which is good only until it has answered. */
type TakeChunk = (chunk: Uint8Array) => unknown;

const CHUNK_BYTES = 2 ** 20;

async function streamFile(files: NodeFiles, url: URL, take: TakeChunk): Promise<void> {
  const file = await files.open(url);
  try {
    for (const buffer = new Uint8Array(CHUNK_BYTES); ; ) {
      const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES);
      if (bytesRead === 0) return;
      await take(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}

async function streamBody(body: ReadableStream<Uint8Array>, take: TakeChunk): Promise<void> {
  const reader = body.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) await take(next.value);
  } catch (error) {
    reader.cancel().catch(() => {});
    throw error;
  }
}

const STREAMED = new Uint8Array();

/**
 * Reads `asset` from the bundle or from beside the module, unless it is inline or the caller supplied more than its
 * address. With `take`, a file or a response goes there in chunks, and the result is empty.
 */
export async function fetchAsset(
  asset: Asset,
  option: string,
  supplied: unknown,
  importer: Importer,
  take?: TakeChunk,
): Promise<unknown> {
  const source = supplied ?? (await fromBundle(asset.bundled));
  let address = typeof source === "string" ? source : (source as URL | undefined)?.href;
  try {
    address ??= source ? undefined : asset.url?.().href;
    if (!address) return source;
    // Vite makes such an address of a small file, and a content security policy may forbid fetching it.
    const base64 = /^data:[^,]*;base64,(.*)/.exec(address);
    if (base64) return decodeBase64(base64[1]);
    if (/^file:/.test(address)) {
      const files = (await importer("node:fs/promises")) as NodeFiles;
      if (!take) return await files.readFile(new URL(address));
      await streamFile(files, new URL(address), take);
    } else {
      const response = await fetch(address);
      if (!response.ok) throw new Error(`HTTP ${response.status}`);
      if (!take || !response.body) return await response.arrayBuffer();
      await streamBody(response.body, take);
    }
    return STREAMED;
  } catch (cause) {
    if (cause instanceof TracefuseError) throw cause;
    throw loadFailure(
      `Cannot read ${address ?? asset.file} (${(cause as Error).message}). Keep it beside the .js file or its bundle, or pass its bytes as load({ ${option} }).`,
    );
  }
}

/** Hands `asset` to `take` in chunks, wherever it comes from. */
export async function streamAsset(
  asset: Asset,
  option: string,
  supplied: unknown,
  importer: Importer,
  take: TakeChunk,
): Promise<void> {
  await take(bytesOf(asset, option, await fetchAsset(asset, option, supplied, importer, take)));
}
