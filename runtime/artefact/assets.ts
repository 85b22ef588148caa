import { TracefuseError } from "../errors.ts";
import { decodeBase64 } from "./base64.ts";
import { type BundledImport, fromBundle } from "./esbuild.ts";

// Reads the files of an artefact. The synchronous path must not use fetch, URL, atob or TextDecoder, since an
// AudioWorklet has none of them.

/** A weights file is "TFW2", a 32-bit hash of the weights (both little-endian words), and then the weights. */
export const WEIGHTS_MAGIC = 0x32574654;
export const WEIGHTS_HEADER_BYTES = 8;

/**
 * Calls `import()`. The generated module supplies it, because the call needs comments that tell bundlers to ignore it,
 * and minifying this runtime would strip them.
 */
export type Importer = (name: string) => Promise<unknown>;

/** One file of an artefact: its code or its weights. */
export interface Asset {
  readonly file: string;
  /** The file's text, if it is embedded in the .js file. */
  readonly inline?: string;
  /** The file's bytes, if they are embedded in the .js file. */
  readonly base64?: string;
  /** Where the file is. It throws where there is no `import.meta.url`. */
  readonly url?: () => URL;
  readonly bundled?: BundledImport;
}

/** Fingerprints with which the loader detects a file from another build. */
export interface BuildStamps {
  /** The length of the weights file, and its hash. */
  readonly weightBytes: number;
  readonly weightsStamp: number;
  /** A string that appears only in this build's code. */
  readonly moduleStamp: string;
}

/** What the generated .js file passes to its loader. Each target adds an asset for its code. */
export interface Artefact<Manifest> {
  readonly manifest: Manifest & BuildStamps;
  readonly weights: Asset;
  readonly importer: Importer;
}

export function checkOptionNames(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown)
    throw new TracefuseError("invalid-option", `There is no option "${unknown}". The options are ${known.join(", ")}.`);
}

export const loadFailure = (reason: string): TracefuseError => new TracefuseError("load-failed", reason);

/** Returns the error message for an asset whose `content` is not what the compiler wrote, with the likely cause. */
export function diagnoseAsset({ file }: Asset, content: Uint8Array | string = ""): string {
  const start = typeof content === "string" ? content : String.fromCharCode(...content.subarray(0, 64));
  if (/^\W*</.test(start)) return `${file} is a web page: the server does not have it. Keep it beside the .js file.`;
  if (/^version http/.test(start)) return `${file} is a Git LFS pointer. Run git lfs pull.`;
  return `${file} is cut off, damaged or from another build. Use the file that was written with the .js file.`;
}

/** Returns the bytes that the caller `supplied` for the option of `load` named `option`, or else the embedded ones. */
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

/** Receives the next chunk of a file. The chunk is valid until the callback returns, or its promise resolves. */
type ChunkCallback = (chunk: Uint8Array) => unknown;

const CHUNK_BYTES = 2 ** 20;

async function streamFile(files: NodeFiles, url: URL, onChunk: ChunkCallback): Promise<void> {
  const file = await files.open(url);
  try {
    for (const buffer = new Uint8Array(CHUNK_BYTES); ; ) {
      const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES);
      if (bytesRead === 0) return;
      await onChunk(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}

async function streamBody(body: ReadableStream<Uint8Array>, onChunk: ChunkCallback): Promise<void> {
  const reader = body.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) await onChunk(next.value);
  } catch (error) {
    reader.cancel().catch(() => {});
    throw error;
  }
}

/** What `fetchAsset` returns when the contents have gone to its callback. */
const STREAMED = new Uint8Array();

/**
 * Reads `asset` from the URL that the caller `supplied`, from the bundle, or from beside the module. If the caller
 * supplied the contents, it returns those. With `onChunk`, a file or a response is streamed, and the result is empty.
 */
export async function fetchAsset(
  asset: Asset,
  option: string,
  supplied: unknown,
  importer: Importer,
  onChunk?: ChunkCallback,
): Promise<unknown> {
  const source = supplied ?? (await fromBundle(asset.bundled));
  let address = typeof source === "string" ? source : (source as URL | undefined)?.href;
  try {
    address ??= source ? undefined : asset.url?.().href;
    if (!address) return source;
    // Vite turns a small file into a data: URL, and a content security policy may forbid fetching that.
    const base64 = /^data:[^,]*;base64,(.*)/.exec(address);
    if (base64) return decodeBase64(base64[1]);
    if (/^file:/.test(address)) {
      const files = (await importer("node:fs/promises")) as NodeFiles;
      if (!onChunk) return await files.readFile(new URL(address));
      await streamFile(files, new URL(address), onChunk);
    } else {
      const response = await fetch(address);
      if (!response.ok) throw new Error(`HTTP ${response.status}`);
      if (!onChunk || !response.body) return await response.arrayBuffer();
      await streamBody(response.body, onChunk);
    }
    return STREAMED;
  } catch (cause) {
    if (cause instanceof TracefuseError) throw cause;
    throw loadFailure(
      `Cannot read ${address ?? asset.file} (${(cause as Error).message}). Keep it beside the .js file or its bundle, or pass its bytes as load({ ${option} }).`,
    );
  }
}

/** Passes the contents of `asset` to `onChunk`, wherever they come from. */
export async function streamAsset(
  asset: Asset,
  option: string,
  supplied: unknown,
  importer: Importer,
  onChunk: ChunkCallback,
): Promise<void> {
  await onChunk(bytesOf(asset, option, await fetchAsset(asset, option, supplied, importer, onChunk)));
}
