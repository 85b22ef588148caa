import { fail } from "../compiler/ir/location.ts";
import { formatShape } from "../compiler/ir/types.ts";
import { elementCount, type TensorData, type TypedArray } from "../runtime/arrays.ts";
import { formatHeader, parseHeader } from "./npy-header.ts";

/** Each element type: its code in a header, and the array that holds its bits. */
const ELEMENTS = {
  bool: ["b1", Uint8Array],
  int8: ["i1", Int8Array],
  uint8: ["u1", Uint8Array],
  int16: ["i2", Int16Array],
  uint16: ["u2", Uint16Array],
  int32: ["i4", Int32Array],
  uint32: ["u4", Uint32Array],
  int64: ["i8", BigInt64Array],
  uint64: ["u8", BigUint64Array],
  float16: ["f2", Uint16Array],
  // NumPy has no code for bfloat16, so JAX saves it as two opaque bytes.
  bfloat16: ["V2", Uint16Array],
  float32: ["f4", Float32Array],
  float64: ["f8", Float64Array],
} as const;

export type NpyDType = keyof typeof ELEMENTS;

/** The contents of a .npy file in row-major order. The 16-bit floats are widened to a `Float32Array`. */
export interface NpyArray {
  readonly dtype: NpyDType;
  readonly shape: readonly number[];
  readonly data: TypedArray | BigInt64Array | BigUint64Array;
}

const OTHER_KINDS: Readonly<Record<string, string>> = {
  O: "an object array",
  U: "a string array",
  S: "a string array",
  V: "a structured array",
  c: "complex numbers",
  M: "dates",
  m: "durations",
};

function dtypeOf(descriptor: string, name: string): NpyDType {
  const code = descriptor.replace(/^[<>|=]/, "");
  const dtype = (Object.keys(ELEMENTS) as NpyDType[]).find((known) => ELEMENTS[known][0] === code);
  if (dtype) return dtype;
  const holds = `${OTHER_KINDS[code[0]] ?? "elements of an unknown type"} (dtype ${descriptor})`;
  return fail("unsupported-dtype", `${name} holds ${holds}. Save it as booleans, integers or floats.`);
}

/** A row-major, little-endian copy of elements that are `width` bytes each. */
function rearranged(body: Uint8Array, shape: readonly number[], width: number, fortran: boolean, swap: boolean) {
  if (!fortran && !swap) return new Uint8Array(body);
  const strides = shape.map((_, axis) => width * elementCount(fortran ? shape.slice(0, axis) : shape.slice(axis + 1)));
  const index = shape.map(() => 0);
  const copy = new Uint8Array(body.length);
  for (let from = 0, to = 0; to < copy.length; to += width) {
    for (let byte = 0; byte < width; byte++) copy[to + byte] = body[from + (swap ? width - 1 - byte : byte)];
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return copy;
}

function float16Value(bits: number): number {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 0x1f, bits & 0x3ff];
  if (exponent === 0x1f) return fraction ? NaN : sign * Infinity;
  return exponent === 0 ? sign * fraction * 2 ** -24 : sign * (0x400 + fraction) * 2 ** (exponent - 25);
}

function decode(dtype: NpyDType, bytes: Uint8Array<ArrayBuffer>): NpyArray["data"] {
  if (dtype === "bool") return bytes.map((byte) => +(byte !== 0));
  if (dtype === "float16") return new Float32Array(new Uint16Array(bytes.buffer)).map(float16Value);
  if (dtype !== "bfloat16") return new ELEMENTS[dtype][1](bytes.buffer);
  return new Float32Array(new Uint32Array(new Uint16Array(bytes.buffer)).map((bits) => bits << 16).buffer);
}

/** Reads a .npy file. `name` is what errors call it. Nothing is allocated until the header matches the length. */
export function parseNpy(bytes: Uint8Array, name: string): NpyArray {
  const { descriptor, fortranOrder, shape, body } = parseHeader(bytes, name);
  const dtype = dtypeOf(descriptor, name);
  const width = ELEMENTS[dtype][1].BYTES_PER_ELEMENT;
  const promised = shape.includes(0) ? 0 : elementCount(shape) * width;
  if (promised !== body.length) {
    const fault = promised > body.length ? "is cut off" : "is longer than it should be";
    const header = `its header promises ${dtype}${formatShape(shape)}, which takes ${promised} bytes`;
    fail("invalid-file", `${name} ${fault}: ${header}, but ${body.length} follow.`);
  }
  return { dtype, shape, data: decode(dtype, rearranged(body, shape, width, fortranOrder, descriptor[0] === ">")) };
}

/** The bytes of a .npy file, as `numpy.save` writes them. */
export function formatNpy({ dtype, shape, data }: TensorData): Uint8Array {
  const header = formatHeader((data.BYTES_PER_ELEMENT === 1 ? "|" : "<") + ELEMENTS[dtype][0], shape);
  const bytes = new Uint8Array(header.length + data.byteLength);
  bytes.set(header);
  bytes.set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength), header.length);
  return bytes;
}
