import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { widthOf } from "../bytes/elements.ts";
import {
  type BundleEntryProto,
  BundleEntryProtoSchema,
  BundleHeaderProto_Endianness,
  BundleHeaderProtoSchema,
} from "../schemas/tensorflow/core/protobuf/tensor_bundle_pb.ts";
import { crc32c, masked } from "./crc32c.ts";
import { damaged, decoding, readRange, refuseImpostorFile, shardFile, sizeOf } from "./files.ts";
import { assemble, boxOf, sliceKey } from "./slices.ts";
import { openTable } from "./table.ts";
import {
  byteLengthOf,
  type CheckpointVariable,
  checkVersion,
  countOf,
  quote,
  typeOf,
  type VariableData,
  type VariableType,
} from "./variables.ts";

// A V2 checkpoint, or tensor bundle: the table PREFIX.index says where in PREFIX.data-N-of-M each tensor's bytes lie.

/** Reverses the bytes of each number of `width` bytes, in place. */
function swap(bytes: Buffer, width: number): Buffer {
  return width === 1 ? bytes : bytes[`swap${(8 * width) as 16 | 32 | 64}`]();
}

/** Strings are stored as varint lengths, a checksum of those, and the bytes. The CRC reads each length as a uint32. */
function splitStrings(bytes: Buffer, count: number, isBigEndian: boolean): { crc: number; strings: Uint8Array[] } {
  const reader = new BinaryReader(bytes);
  const lengths = Uint32Array.from({ length: count }, () => reader.uint32());
  const summed = swap(Buffer.from(lengths.slice().buffer), isBigEndian ? 4 : 1);
  let at = reader.pos + 4;
  if (lengths.reduce((sum, length) => sum + length, at) !== bytes.length) throw new Error("wrong string lengths");
  const strings = Array.from(lengths, (length) => {
    at += length;
    return new Uint8Array(bytes.subarray(at - length, at));
  });
  return { crc: crc32c(bytes.subarray(reader.pos), crc32c(summed)), strings };
}

function readEntry(
  file: string,
  name: string,
  type: VariableType,
  entry: BundleEntryProto,
  isBigEndian: boolean,
): VariableData {
  const bytes = readRange(file, Number(entry.offset), Number(entry.size));
  const verify = (crc: number): void => {
    if (masked(crc) !== entry.crc32c) damaged(file, `is corrupted: ${quote(name)} does not match its checksum`);
  };
  const { element = "uint8", shape } = type;
  if (element === "string") {
    const { crc, strings } = decoding(file, quote(name), () => splitStrings(bytes, countOf(shape), isBigEndian));
    verify(crc);
    return strings;
  }
  verify(crc32c(bytes));
  return isBigEndian ? swap(bytes, widthOf(element === "complex64" ? "float32" : element)) : bytes;
}

/** The file of each shard that holds a tensor. Throws if one is missing or too short. */
function findShards(prefix: string, count: number, entries: Iterable<BundleEntryProto>): Map<number, string> {
  const ends = new Map<number, number>();
  for (const { shardId, offset, size, slices } of entries) {
    if (shardId < 0 || shardId >= count || offset < 0 || size < 0) {
      damaged(
        `${prefix}.index`,
        `is corrupted: it places ${size} bytes at byte ${offset} of shard ${shardId} of ${count}`,
      );
    }
    if (slices.length === 0) ends.set(shardId, Math.max(ends.get(shardId) ?? 0, Number(offset + size)));
  }
  const files = new Map<number, string>();
  for (const [shard, end] of ends) {
    const file = shardFile(`${prefix}.data`, shard, count);
    const size = sizeOf(file);
    if (size !== end) refuseImpostorFile(file);
    if (size < end) damaged(file, `is cut off: its index claims ${end} bytes, but it holds ${size}`);
    files.set(shard, file);
  }
  return files;
}

/** The variables of the bundle at `prefix`. This reads its index alone. */
export function openV2(prefix: string): Map<string, CheckpointVariable> {
  const index = `${prefix}.index`;
  const table = openTable(index);
  const headerBytes = table.get("") ?? damaged(index, "is not the index of a checkpoint: it has no header");
  const header = decoding(index, "its header", () => fromBinary(BundleHeaderProtoSchema, headerBytes));
  checkVersion(index, header.version);
  const isBigEndian = header.endianness === BundleHeaderProto_Endianness.BIG;
  const entries = new Map<string, BundleEntryProto>();
  for (const { key, value } of table.entries()) {
    if (key === "") continue;
    const entry = decoding(index, "an entry", () => fromBinary(BundleEntryProtoSchema, value()));
    entries.set(key, entry);
  }
  const shards = findShards(prefix, header.numShards, entries.values());

  const loader = (name: string, type: VariableType, entry: BundleEntryProto): (() => VariableData) => {
    const size = Number(entry.size);
    if (type.element === "string" ? size < countOf(type.shape) : size !== (byteLengthOf(type) ?? size)) {
      damaged(
        index,
        `is corrupted: it claims ${type.dtype}[${type.shape.join(", ")}] for ${quote(name)} in ${size} bytes`,
      );
    }
    return () => readEntry(shards.get(entry.shardId) as string, name, type, entry, isBigEndian);
  };
  const variables = new Map<string, CheckpointVariable>();
  for (const [key, entry] of entries) {
    if (key.startsWith("\x00")) continue; // A slice, which is reached through its variable.
    const name = Buffer.from(key, "latin1").toString();
    const type = typeOf(index, name, entry.dtype, entry.shape);
    const slices = entry.slices.map((slice) => {
      const box = boxOf(index, name, type.shape, slice);
      const part = entries.get(sliceKey(name, slice));
      if (!part || part.slices.length > 0) return damaged(index, `is incomplete: it lacks a slice of ${quote(name)}`);
      return { ...box, load: loader(name, { ...type, shape: box.shape }, part) };
    });
    const load = slices.length > 0 ? () => assemble(index, name, type, slices) : loader(name, type, entry);
    variables.set(name, { ...type, load });
  }
  return variables;
}
