import { compress } from "snappyjs";

// Writes the checkpoints that TensorFlow will not: compressed, big-endian, sparse, or with false claims.

/** CRC-32C a bit at a time, masked as the files store it. */
export function checksum(bytes) {
  let crc = -1;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return (((~crc >>> 15) | (~crc << 17)) + 0xa282ead8) >>> 0;
}

const varint = (n) => (n < 128 ? [n] : [128 + (n % 128), ...varint(Math.floor(n / 128))]);
const uint32 = (n) => new Uint8Array(Uint32Array.of(n).buffer);
const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part, "latin1")));

/** A table of sorted `[key, bytes]`, `perBlock` to a block. `tamper` may change a block before it is summed. */
export function writeTable(entries, { snappy = false, perBlock = 3, tamper = (block) => block } = {}) {
  let file = Buffer.alloc(0);
  const append = (items) => {
    const rows = items.map(([key, value]) => join([0], varint(key.length), varint(value.length), key, value));
    const plain = join(...rows, uint32(0), uint32(1));
    const block = join(tamper(snappy ? compress(plain) : plain), [Number(snappy)]);
    const handle = [...varint(file.length), ...varint(block.length - 1)];
    file = join(file, block, uint32(checksum(block)));
    return handle;
  };
  const index = [];
  for (let at = 0; at < entries.length; at += perBlock) {
    const items = entries.slice(at, at + perBlock);
    index.push([items.at(-1)[0], append(items)]);
  }
  const handles = [...append([]), ...append(index)];
  return join(file, handles, Buffer.alloc(40 - handles.length), Buffer.from("57fb808b247547db", "hex"));
}

/** A protobuf field that holds a number, or bytes. */
export const field = (number, ...parts) =>
  typeof parts[0] === "number"
    ? join(varint(number * 8), varint(parts[0]))
    : join(varint(number * 8 + 2), varint(join(...parts).length), ...parts);

export const shapeField = (shape) => field(2, ...shape.map((size) => field(2, field(1, size))));

/** The index of a bundle of one shard, from float32 tensors by name. */
export function writeIndex(tensors, { bigEndian = false } = {}) {
  const entries = Object.entries(tensors).map(([name, { shape, offset = 0, size, crc = 0 }]) => [
    name,
    join(field(1, 1), shapeField(shape), field(4, offset), field(5, size), [6 * 8 + 5], uint32(crc)),
  ]);
  return writeTable([["", join(field(1, 1), field(2, Number(bigEndian)))], ...entries]);
}
