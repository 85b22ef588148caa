import { type OpenFile, readPieces } from "../open-file.ts";

/** The SHA-256 of `data`, in hexadecimal. */
export async function sha256(data: Uint8Array | string): Promise<string> {
  const bytes = typeof data === "string" ? new TextEncoder().encode(data) : data;
  // Web Crypto refuses memory that is shared or can be resized.
  const { resizable } = bytes.buffer as { resizable?: boolean };
  const plain = bytes.buffer instanceof ArrayBuffer && !resizable ? bytes : new Uint8Array(bytes);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", plain as Uint8Array<ArrayBuffer>));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

// The platform may hash on other threads, each with a copy of its piece.
const MOST_UNFINISHED = 4;

/** A hash of the hashes of the pieces of `file`. Web Crypto can take a message only whole, and copies it. */
export async function hashFile(file: OpenFile): Promise<string> {
  const hashes: Promise<string>[] = [];
  for await (const piece of readPieces(file)) {
    const hash = sha256(piece);
    // It is reported at the end.
    hash.catch(() => {});
    hashes.push(hash);
    await hashes.at(-MOST_UNFINISHED);
  }
  return sha256((await Promise.all(hashes)).join());
}
