import type { DescField } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { type FileDType, widthOf } from "../bytes/elements.ts";
import { TensorProtoSchema } from "../schemas/tensorflow/core/framework/tensor_pb.ts";
import { SavedSliceSchema, SavedTensorSlicesSchema } from "../schemas/tensorflow/core/util/saved_tensor_slice_pb.ts";
import { countOf, type VariableData, type VariableType } from "./variables.ts";

// V1 keeps elements in the repeated fields of a TensorProto. They are read from the wire, since decoding the message
// would make a JavaScript array of each, and a large variable would exhaust the heap.

const { field } = TensorProtoSchema;

/** Fields whose packed form is the elements' own bytes. */
const FIXED: Partial<Record<FileDType, DescField>> = {
  float32: field.floatVal,
  float64: field.doubleVal,
  complex64: field.scomplexVal,
};

/** Fields of varints. The other integers are in `intVal`. */
const VARINTS: Partial<Record<FileDType, DescField>> = {
  bool: field.boolVal,
  float16: field.halfVal,
  bfloat16: field.halfVal,
  uint32: field.uint32Val,
  int64: field.int64Val,
  uint64: field.uint64Val,
};

/** The bytes of each occurrence of a message, string or packed field. */
function occurrences(message: Uint8Array, { number }: DescField): Uint8Array[] {
  const reader = new BinaryReader(message);
  const found: Uint8Array[] = [];
  while (reader.pos < reader.len) {
    const [tag, wireType] = reader.tag();
    if (tag === number && wireType === WireType.LengthDelimited) found.push(reader.bytes());
    else reader.skip(wireType, tag);
  }
  return found;
}

/** Protobuf merges the occurrences of a message or a packed field as if they were joined. */
function merged(message: Uint8Array, wanted: DescField): Uint8Array {
  const parts = occurrences(message, wanted);
  return parts.length === 1 ? parts[0] : Buffer.concat(parts);
}

function unpack(packed: Uint8Array, count: number, width: number): Uint8Array {
  const reader = new BinaryReader(packed);
  const bytes = Buffer.alloc(count * width);
  for (let at = 0; at < bytes.length; at += width) {
    if (width === 8) bytes.writeBigUInt64LE(BigInt(reader.uint64()), at);
    else bytes.writeUIntLE(reader.uint32() % 256 ** width, at, width);
  }
  return bytes;
}

/** The elements in a `SavedTensorSlices` message. Throws a plain error if they are not those of `type`. */
export function sliceValues(message: Uint8Array, { element = "uint8", shape }: VariableType): VariableData {
  const tensor = merged(merged(message, SavedTensorSlicesSchema.field.data), SavedSliceSchema.field.data);
  const count = countOf(shape);
  const expectCount = (held: number): void => {
    if (held !== count) throw new Error(`its shape claims ${count} elements, but it holds ${held}`);
  };
  if (element === "string") {
    const strings = occurrences(tensor, field.stringVal);
    expectCount(strings.length);
    return strings.map((bytes) => new Uint8Array(bytes));
  }
  const fixed = FIXED[element];
  const packed = merged(tensor, fixed ?? VARINTS[element] ?? field.intVal);
  // Only the last byte of a varint is below 128.
  expectCount(fixed ? packed.length / widthOf(element) : packed.reduce((ends, byte) => ends + Number(byte < 128), 0));
  return fixed ? new Uint8Array(packed) : unpack(packed, count, widthOf(element));
}
