import type { OpenFile } from "../open-file.ts";
import { mapFewAtOnce, piecesOf } from "../pieces.ts";

/** The SHA-256 of `data`, in hexadecimal. */
export async function sha256(data: Uint8Array | string): Promise<string> {
  const bytes = typeof data === "string" ? new TextEncoder().encode(data) : data;
  // Web Crypto refuses memory that is shared or can be resized.
  const { resizable } = bytes.buffer as { resizable?: boolean };
  const plain = bytes.buffer instanceof ArrayBuffer && !resizable ? bytes : new Uint8Array(bytes);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", plain as Uint8Array<ArrayBuffer>));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** A hash of the hashes of the pieces of `file`. Web Crypto can take a message only whole, and copies it. */
export async function hashFile(file: OpenFile): Promise<string> {
  const hashes = await mapFewAtOnce(piecesOf(file.size), ([begin, end]) => file.read(begin, end, sha256));
  return sha256(hashes.join());
}
