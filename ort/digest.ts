// A fast hash, for the names of weights and the checksums of the cache. It is not cryptographic.
// `hashBytes` cannot serve: weights with one name are taken to be equal, for which its 32 bits are too few. Nor can this
// replace that, whose values are in weights files.

const rotate = (word: number, bits: number): number => (word << bits) | (word >>> (32 - bits));

const mix = (state: number, word: number): number =>
  Math.imul(rotate((state + Math.imul(word, 0x85ebca77)) | 0, 13), 0x9e3779b1);

const hex = (word: number): string => (word >>> 0).toString(16).padStart(8, "0");

/**
 * 128 bits of hash, and the length. Each of four lanes takes every fourth word, with xxHash's round, and adds the lane
 * before it, so that a change in any word soon reaches them all.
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
