import { TracefuseError } from "../errors.ts";
import { hashBytes } from "../weights.ts";

// The files of an artefact. Nothing on the synchronous path uses fetch, URL, atob or TextDecoder: an AudioWorklet has none.

/** A weights file is "TFW2", a 32-bit hash of the weights (both little-endian words), and then the weights. */
export const WEIGHTS_MAGIC = 0x32574654;
export const WEIGHTS_HEADER_BYTES = 8;

/** `import()`. The caller supplies it, with the comments that keep bundlers away, which minifying would remove from here. */
export type Importer = (name: string) => Promise<unknown>;

export interface Asset {
  readonly file: string;
  /** Gives its bytes or its text, when the module carries it. */
  readonly inline?: () => Uint8Array | string;
  /** Where the file is. It throws where there is no `import.meta.url`. */
  readonly url?: () => URL;
  /** An `import()` of the file's path plus `end`, in whose place esbuild puts the file. */
  readonly bundled?: (end: "") => Promise<{ default: Uint8Array }>;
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

export function checkLoadOptions(options: object, known: readonly string[]): void {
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
export function bytesOf({ file, inline }: Asset, option: string, supplied: unknown): Uint8Array {
  const given = supplied ?? inline?.();
  if (ArrayBuffer.isView(given)) return new Uint8Array(given.buffer, given.byteOffset, given.byteLength);
  if ((given as ArrayBuffer | undefined)?.byteLength !== undefined) return new Uint8Array(given as ArrayBuffer);
  throw loadFailure(`The option "${option}" must be the bytes of ${file}.`);
}

function fromBase64(text: string): Uint8Array {
  const letters = atob(text);
  return new Uint8Array(letters.length).map((_, i) => letters.charCodeAt(i));
}

/** The file, if esbuild has put it in the place of the import. An import that is left would cost a failing request. */
async function fromBundle({ bundled }: Asset): Promise<Uint8Array | undefined> {
  if (!bundled || /import_*\(/.test(`${bundled}`)) return;
  // Its code calls Uint8Array.fromBase64, which Node 20 and 22 lack. One is lent for as long as any artefact waits for it.
  const host = Uint8Array as { fromBase64?: { borrowers?: number } };
  host.fromBase64 ??= Object.assign(fromBase64, { borrowers: 0 });
  const lent = host.fromBase64.borrowers === undefined ? { borrowers: 1 } : (host.fromBase64 as { borrowers: number });
  lent.borrowers++;
  try {
    return (await bundled("")).default;
  } catch {
    // The file was missing when the bundle was made.
  } finally {
    if (--lent.borrowers === 0) delete host.fromBase64;
  }
}

/** Reads `asset` from the bundle or from beside the module, unless it is inline or the caller supplied more than its address. */
export async function fetchAsset(
  asset: Asset,
  option: string,
  supplied: unknown,
  importer: Importer,
): Promise<unknown> {
  const source = supplied ?? (await fromBundle(asset));
  let address = typeof source === "string" ? source : (source as URL | undefined)?.href;
  try {
    address ??= source ? undefined : asset.url?.().href;
    if (!address) return source;
    // Vite makes such an address of a small file, and a content security policy may forbid fetching it.
    const base64 = /^data:[^,]*;base64,(.*)/.exec(address);
    if (base64) return fromBase64(base64[1]);
    if (/^file:/.test(address)) {
      const files = (await importer("node:fs/promises")) as { readFile(url: URL): Promise<Uint8Array> };
      return await files.readFile(new URL(address));
    }
    const response = await fetch(address);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return await response.arrayBuffer();
  } catch (cause) {
    throw loadFailure(
      `Cannot read ${address ?? asset.file} (${(cause as Error).message}). Keep it beside the .js file or its bundle, or pass its bytes as load({ ${option} }).`,
    );
  }
}

/** The weights in the weights file, which must be of this build. */
export function unwrapWeights(asset: Asset, supplied: unknown, { weightsStamp, weightBytes }: Stamps): Uint8Array {
  const bytes = bytesOf(asset, "weights", supplied);
  if (bytes.length !== weightBytes || hashBytes(bytes) !== weightsStamp) throw loadFailure(faultOf(asset, bytes));
  return bytes.subarray(WEIGHTS_HEADER_BYTES);
}
