// CRC-32C (Castagnoli), eight bytes at a step. Node's own `crc32` has another polynomial.

const POLYNOMIAL = 0x82f63b78;

/** Row `n` holds the remainder of each byte when `n` zero bytes follow it. */
const TABLE = new Int32Array(8 * 256).map((_, index) => {
  let remainder = index & 255;
  for (let bits = 8 * ((index >> 8) + 1); bits > 0; bits--) {
    remainder = (remainder >>> 1) ^ (remainder & 1 && POLYNOMIAL);
  }
  return remainder;
});

const fold = (word: number, row: number): number =>
  TABLE[(row + 3) * 256 + (word & 255)] ^
  TABLE[(row + 2) * 256 + ((word >>> 8) & 255)] ^
  TABLE[(row + 1) * 256 + ((word >>> 16) & 255)] ^
  TABLE[row * 256 + (word >>> 24)];

/** The checksum of `bytes`, continued from that of the bytes before them. */
export function crc32c(bytes: Uint8Array, before = 0): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let crc = ~before;
  let at = 0;
  for (; at + 8 <= bytes.length; at += 8) {
    crc = fold(crc ^ view.getInt32(at, true), 4) ^ fold(view.getInt32(at + 4, true), 0);
  }
  for (; at < bytes.length; at++) crc = TABLE[(crc ^ bytes[at]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}

/** LevelDB stores a checksum rotated and offset, because the CRC of data that contains its own CRCs is weak. */
export const masked = (crc: number): number => (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
