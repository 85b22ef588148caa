import { type OpenFile, readPieces } from "./open-file.ts";

// `sha256` and `hashFile` make the keys of the cache. `digest` is synchronous and not cryptographic: it names weights and
// checks cache entries. The runtime's `hashBytes` would not do for that, since weights with the same name are taken to be
// equal, and 32 bits are too few.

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
const MAX_UNFINISHED = 4;

/** Hashes the pieces of `file`, and then their hashes. Web Crypto cannot hash a stream, and copies what it is given. */
export async function hashFile(file: OpenFile): Promise<string> {
  const hashes: Promise<string>[] = [];
  for await (const piece of readPieces(file)) {
    const hash = sha256(piece);
    // A failure is reported by `Promise.all` below.
    hash.catch(() => {});
    hashes.push(hash);
    await hashes.at(-MAX_UNFINISHED);
  }
  return sha256((await Promise.all(hashes)).join());
}

const rotate = (word: number, bits: number): number => (word << bits) | (word >>> (32 - bits));

const mix = (state: number, word: number): number =>
  Math.imul(rotate((state + Math.imul(word, 0x85ebca77)) | 0, 13), 0x9e3779b1);

const hex = (word: number): string => (word >>> 0).toString(16).padStart(8, "0");

/**
 * Returns a 128-bit hash and the length, in hexadecimal. Each of four lanes takes every fourth word, with xxHash's
 * round. It then adds the previous lane, so that a change in any word soon reaches them all.
 */
export function digest(bytes: Uint8Array): string {
  const whole = bytes.length - (bytes.length % 16);
  const tail = new Uint8Array(16);
  tail.set(bytes.subarray(whole));
  let a = 1;
  let b = 2;
  let c = 3;
  let d = 4;
  for (const part of [bytes.subarray(0, whole), tail]) {
    const words = new DataView(part.buffer, part.byteOffset, part.length);
    for (let i = 0, { length } = part; i < length; i += 16) {
      a = mix(a, words.getInt32(i, true));
      b = mix(b, words.getInt32(i + 4, true));
      c = mix(c, words.getInt32(i + 8, true));
      d = mix(d, words.getInt32(i + 12, true));
      a = (a + d) | 0;
      b = (b + a) | 0;
      c = (c + b) | 0;
      d = (d + c) | 0;
    }
  }
  return [a, b, c, d, bytes.length].map(hex).join("");
}
