import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { elementCount } from "../../runtime/arrays.ts";
import { decodeElements, encodeElements, type FileArray, widthOf } from "../bytes/elements.ts";
import { formatHeader, type NpyHeader, openingOf, parseHeader } from "./npy-header.ts";

/** The code in a header for each element type. */
const CODES = {
  bool: "b1",
  int8: "i1",
  uint8: "u1",
  int16: "i2",
  uint16: "u2",
  int32: "i4",
  uint32: "u4",
  int64: "i8",
  uint64: "u8",
  float16: "f2",
  // NumPy has no code for bfloat16, so JAX saves it as two opaque bytes.
  bfloat16: "V2",
  float32: "f4",
  float64: "f8",
  complex64: "c8",
} as const;

type NpyDType = keyof typeof CODES;

const OTHER_KINDS: Readonly<Record<string, string>> = {
  O: "an object array",
  U: "a string array",
  S: "a string array",
  V: "a structured array",
  c: "complex numbers of more than 64 bits",
  M: "dates",
  m: "durations",
};

function dtypeOf(descriptor: string, name: string): NpyDType {
  const code = descriptor.replace(/^[<>|=]/, "");
  const dtype = (Object.keys(CODES) as NpyDType[]).find((known) => CODES[known] === code);
  if (dtype) return dtype;
  const holds = `${OTHER_KINDS[code[0]] ?? "elements of an unknown type"} (dtype ${descriptor})`;
  return fail("unsupported-dtype", `${name} holds ${holds}. Save it as booleans, integers or floats.`);
}

/** Copies elements of `width` bytes into row-major order, and reverses each group of `swapped` bytes for endianness. */
function toRowMajor(body: Uint8Array, shape: readonly number[], width: number, fortran: boolean, swapped: number) {
  if (!fortran && swapped === 1) return new Uint8Array(body);
  const strides = shape.map((_, axis) => width * elementCount(fortran ? shape.slice(0, axis) : shape.slice(axis + 1)));
  const index = shape.map(() => 0);
  const copy = new Uint8Array(body.length);
  for (let from = 0, to = 0; to < copy.length; to += width) {
    for (let byte = 0; byte < width; byte++) copy[to + byte] = body[from + (byte ^ (swapped - 1))];
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return copy;
}

/** The dtype in `header`, after checking that its elements take exactly `actualBytes` bytes. */
function checkedDType({ descriptor, shape }: NpyHeader, actualBytes: number, name: string): NpyDType {
  const dtype = dtypeOf(descriptor, name);
  const expectedBytes = shape.includes(0) ? 0 : elementCount(shape) * widthOf(dtype);
  if (expectedBytes !== actualBytes) {
    const fault = expectedBytes > actualBytes ? "is cut off" : "is longer than it should be";
    const header = `its header promises ${dtype}${formatShape(shape)}, which takes ${expectedBytes} bytes`;
    fail("invalid-file", `${name} ${fault}: ${header}, but ${actualBytes} follow.`);
  }
  return dtype;
}

/** Reads only the dtype and shape of a .npy file of `length` bytes. `head(n)` returns up to `n` bytes from the start. */
export function describeNpy(head: (length: number) => Uint8Array, length: number, name: string) {
  const opening = openingOf(head);
  const header = parseHeader(opening, name);
  return { dtype: checkedDType(header, length - opening.length + header.body.length, name), shape: header.shape };
}

/** Reads a .npy file. `name` names it in errors. Nothing is allocated until the header matches the length. */
export function parseNpy(bytes: Uint8Array, name: string): FileArray {
  const header = parseHeader(bytes, name);
  const { descriptor, fortranOrder, shape, body } = header;
  const dtype = checkedDType(header, body.length, name);
  const width = widthOf(dtype);
  // The real and imaginary parts of a complex number are byte-swapped separately.
  const partWidth = dtype === "complex64" ? 4 : width;
  const swapped = descriptor[0] === ">" ? partWidth : 1;
  const { buffer } = toRowMajor(body, shape, width, fortranOrder, swapped);
  return { dtype, shape, data: decodeElements(dtype, buffer) };
}

/** The bytes of a .npy file, as `numpy.save` writes them. The header ends in at least `spaces` spaces. */
export function formatNpy({ dtype, shape, data }: FileArray, spaces = 0): Uint8Array {
  const header = formatHeader((widthOf(dtype) === 1 ? "|" : "<") + CODES[dtype], shape, spaces);
  const body = encodeElements({ dtype, shape, data });
  const bytes = new Uint8Array(header.length + body.length);
  bytes.set(header);
  bytes.set(body, header.length);
  return bytes;
}
