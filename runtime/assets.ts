import { TracefuseError } from "./errors.ts";

// The files of an artefact. Nothing on the synchronous path uses fetch, URL, atob or TextDecoder: an AudioWorklet has none.

/** A weights file is "TFW1", the build's 32-bit stamp (both little-endian words), and then the weights. */
export const WEIGHTS_MAGIC = 0x31574654;
export const WEIGHTS_HEADER_BYTES = 8;

export interface Asset {
  readonly file: string;
  /** Its bytes as base64, or its text, when the module carries it. */
  readonly inline?: string;
  /** Where the file is. It is a function because some hosts have no `import.meta.url`. */
  url?(): URL;
}

/** What tells the files of one build from those of another. */
export interface Stamps {
  /** A hash of the weights. */
  readonly weightsStamp: number;
  readonly weightBytes: number;
  /** A name that only this build's code holds. */
  readonly moduleStamp: string;
  /** Set when the file is quantized. */
  expand?(stored: Uint8Array): Uint8Array;
}

/** What the generated module hands to its loader, beside the asset for its code. */
export interface Artefact<Manifest> {
  readonly manifest: Manifest & Stamps;
  readonly weights: Asset;
  readFile(url: URL): Promise<Uint8Array>;
}

export function checkLoadOptions(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown)
    throw new TracefuseError("invalid-option", `There is no option "${unknown}". The options are ${known.join(", ")}.`);
}

export const fromAnotherBuild = (subject: string): TracefuseError =>
  loadFailure(`${subject} from another build. Use the file that was written together with the .js file.`);

export function loadFailure(reason: string, cause?: unknown): TracefuseError {
  return new TracefuseError("load-failed", cause ? `${reason} (${(cause as Error).message ?? cause})` : reason);
}

export function decodeBase64(text: string): Uint8Array {
  const bytes = new Uint8Array(Math.floor((text.length * 3) / 4));
  for (let i = 0, bits = 0, filled = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    bits = (bits << 6) | (code > 96 ? code - 71 : code > 64 ? code - 65 : code > 47 ? code + 4 : code === 43 ? 62 : 63);
    if (i % 4 > 0) bytes[filled++] = bits >> (6 - 2 * (i % 4));
  }
  return bytes;
}

/** The bytes of `asset`: those that the caller supplied under `option`, or the inline ones. */
export function bytesOf({ file, inline }: Asset, option: string, supplied: unknown): Uint8Array {
  if (ArrayBuffer.isView(supplied)) return new Uint8Array(supplied.buffer, supplied.byteOffset, supplied.byteLength);
  if ((supplied as ArrayBuffer | undefined)?.byteLength !== undefined) return new Uint8Array(supplied as ArrayBuffer);
  if (supplied === undefined && inline !== undefined) return decodeBase64(inline);
  throw loadFailure(`The option "${option}" must be the bytes of ${file}.`);
}

/** Reads `asset` from beside the module, unless it is inline or the caller supplied more than its address. */
export async function fetchAsset(
  asset: Asset,
  option: string,
  supplied: unknown,
  readFile: (url: URL) => Promise<Uint8Array>,
): Promise<unknown> {
  const isAddress = typeof supplied === "string" || (supplied as URL | undefined)?.href !== undefined;
  if (!isAddress && (supplied !== undefined || !asset.url)) return supplied;
  try {
    const url = (supplied ?? asset.url?.()) as URL;
    if (url.protocol === "file:") return await readFile(url);
    const response = await fetch(url);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return await response.arrayBuffer();
  } catch (cause) {
    throw loadFailure(
      `Cannot read ${asset.file}. Keep it beside the .js file, or pass its bytes as load({ ${option} }).`,
      cause,
    );
  }
}

/** The weights in the weights file, which must be of this build. */
export function unwrapWeights(
  asset: Asset,
  supplied: unknown,
  { weightsStamp: stamp, weightBytes: length, expand = (plain) => plain }: Stamps,
): Uint8Array {
  const bytes = bytesOf(asset, "weights", supplied);
  const header = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const whole = bytes.length === WEIGHTS_HEADER_BYTES + length;
  if (whole && header.getUint32(0, true) === WEIGHTS_MAGIC && header.getUint32(4, true) === stamp) {
    return expand(bytes.subarray(WEIGHTS_HEADER_BYTES));
  }
  const fault = whole ? "is" : `has ${bytes.length} bytes, not ${WEIGHTS_HEADER_BYTES + length}: it is cut off, or`;
  throw fromAnotherBuild(`${asset.file} ${fault}`);
}
