import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";

// Reads the inputs and expected outputs of ONNX's tests without the importer, so that a bug there cannot cancel out.

const FIELDS = { dims: 1, dataType: 2, floatData: 4, int32Data: 5, int64Data: 7, rawData: 9, doubleData: 10 };

const LISTS = new Map([
  [FIELDS.dims, "int64"],
  [FIELDS.floatData, "float"],
  [FIELDS.int32Data, "int32"],
  [FIELDS.int64Data, "int64"],
  [FIELDS.doubleData, "double"],
]);

export function fromFloat16(bits) {
  const sign = bits >> 15 ? -1 : 1;
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  if (exponent === 31) return fraction ? Number.NaN : sign * Infinity;
  return sign * (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14);
}

let float16Bits;

/** The bits of a value that a float16 can hold exactly. */
export function toFloat16(value) {
  float16Bits ??= new Map(Array.from({ length: 2 ** 15 }, (_, bits) => [fromFloat16(bits), bits]));
  return float16Bits.get(Math.abs(value)) + (value < 0 || Object.is(value, -0) ? 2 ** 15 : 0);
}

const fromBfloat16 = (bits) => new Float32Array(Uint32Array.of(bits << 16).buffer)[0];

/** By the number of a data type: its dtype, how it is stored, and how a stored element is widened. */
const TYPES = {
  1: ["float32", Float32Array],
  2: ["uint8", Uint8Array],
  3: ["int8", Int8Array],
  4: ["uint16", Uint16Array],
  5: ["int16", Int16Array],
  6: ["int32", Int32Array],
  7: ["int64", BigInt64Array],
  9: ["bool", Uint8Array],
  10: ["float16", Uint16Array, fromFloat16],
  11: ["float64", Float64Array],
  12: ["uint32", Uint32Array],
  14: ["complex64", Float32Array],
  16: ["bfloat16", Uint16Array, fromBfloat16],
};

function readList(reader, wireType, kind) {
  if (wireType !== WireType.LengthDelimited) return [reader[kind]()];
  const packed = new BinaryReader(reader.bytes());
  const list = [];
  while (packed.pos < packed.len) list.push(packed[kind]());
  return list;
}

/** A TensorProto as a recorded tensor. */
export function readTensorProto(bytes) {
  const reader = new BinaryReader(bytes);
  const shape = [];
  const listed = [];
  let type, raw;
  while (reader.pos < reader.len) {
    const [field, wireType] = reader.tag();
    if (LISTS.has(field)) (field === FIELDS.dims ? shape : listed).push(readList(reader, wireType, LISTS.get(field)));
    else if (field === FIELDS.dataType) type = reader.int32();
    else if (field === FIELDS.rawData) raw = Uint8Array.from(reader.bytes());
    else reader.skip(wireType);
  }
  if (!TYPES[type]) throw new Error(`The model was accepted, but its data type ${type} has no dtype.`);
  const [dtype, Stored, widen] = TYPES[type];
  return {
    dtype,
    shape: shape.flat().map(Number),
    data: Array.from(raw ? new Stored(raw.buffer) : listed.flat(), widen),
  };
}
