import { DTYPES, type DType, type DTypeKind, NUMBER_DTYPE } from "../../../compiler/ir/dtype.ts";
import { elementsOf, type Scalar } from "../../../compiler/ir/elements.ts";
import { encodeElements } from "../../bytes/elements.ts";

// MLIR's syntax for types, strings and numbers.

/** complex128 occurs only inside a Fourier transform of float64. */
export type HloElementType = DType | "complex128";

export interface Type {
  readonly dtype: HloElementType;
  readonly shape: readonly number[];
}

const ELEMENT_NAMES: Readonly<Record<HloElementType, string>> = {
  bool: "i1",
  int8: "i8",
  uint8: "ui8",
  int16: "i16",
  uint16: "ui16",
  int32: "i32",
  uint32: "ui32",
  int64: "i64",
  float16: "f16",
  bfloat16: "bf16",
  float32: "f32",
  float64: "f64",
  complex64: "complex<f32>",
  complex128: "complex<f64>",
  [NUMBER_DTYPE]: "f64",
};

export const infoOf = (dtype: HloElementType): { kind: DTypeKind; bits: number } =>
  DTYPES[dtype === "complex128" ? "complex64" : dtype];

export const typeText = ({ dtype, shape }: Type): string => `tensor<${[...shape, ELEMENT_NAMES[dtype]].join("x")}>`;

export const i64 = (value: number): string => `${value} : i64`;
export const i64s = (values: readonly number[]): string => `array<i64${values.length ? ": " : ""}${values.join(", ")}>`;
export const list = (values: readonly unknown[]): string => `[${values.join(", ")}]`;

/** The named fields of an attribute such as `#stablehlo.gather<…>`. */
export function record(name: string, fields: Readonly<Record<string, number | readonly number[]>>): string {
  const entries: string[] = [];
  for (const [field, value] of Object.entries(fields)) {
    if (typeof value === "number") entries.push(`${field} = ${value}`);
    else if (value.length > 0) entries.push(`${field} = ${list(value)}`);
  }
  return `#stablehlo.${name}<${entries.join(", ")}>`;
}

const hexOf = (byte: number): string => byte.toString(16).toUpperCase().padStart(2, "0");

/** A string literal in which all but plain ASCII is escaped, byte by byte. */
export function quoted(text: string): string {
  const isPlain = (byte: number): boolean => byte >= 0x20 && byte < 0x7f && byte !== 0x22 && byte !== 0x5c;
  const bytes = Array.from(new TextEncoder().encode(text));
  return `"${bytes.map((byte) => (isPlain(byte) ? String.fromCharCode(byte) : `\\${hexOf(byte)}`)).join("")}"`;
}

/** The literal for one element. For an integer dtype, an infinity means the lowest or highest value. */
export function literal(dtype: HloElementType, value: Scalar): string {
  if (dtype === "complex64" || dtype === "complex128") return `(${literal("float32", value)}, 0.0)`;
  if (dtype === "bool") return String(value > 0);
  const { kind, lowest, highest } = DTYPES[dtype];
  if (dtype === "int64") return String(elementsOf(dtype, [value])[0]);
  if (kind !== "float") return String(Math.min(Math.max(Number(value), lowest), highest));
  if (!Number.isFinite(value)) {
    const bytes = encodeElements({ dtype, shape: [], data: elementsOf(dtype, [value]) });
    return `0x${Array.from(bytes, hexOf).reverse().join("")}`;
  }
  // MLIR requires a decimal point in a float.
  return Object.is(value, -0) ? "-0.0" : String(value).replace(/^(-?\d+)(?=e|$)/, "$1.0");
}

/** Text, or bytes that are to be written in hexadecimal. */
export type TextChunk = string | Uint8Array;

/** Concatenates ASCII pieces into bytes, since a model's weights may exceed the maximum length of a string. */
export function joinPieces(pieces: readonly TextChunk[]): Uint8Array {
  const encoder = new TextEncoder();
  const digits = encoder.encode("0123456789ABCDEF");
  const text = new Uint8Array(
    pieces.reduce((sum, piece) => sum + piece.length * (typeof piece === "string" ? 1 : 2), 0),
  );
  let end = 0;
  for (const piece of pieces) {
    if (typeof piece === "string") end += encoder.encodeInto(piece, text.subarray(end, end + piece.length)).written;
    else {
      for (let i = 0; i < piece.length; i++) {
        text[end++] = digits[piece[i] >> 4];
        text[end++] = digits[piece[i] & 15];
      }
    }
  }
  return text;
}
