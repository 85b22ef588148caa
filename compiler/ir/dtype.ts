import type { DType } from "../../runtime/arrays.ts";
import type { HalfDType } from "../../runtime/half.ts";

export type { DType };

export type DTypeKind = "bool" | "signed" | "unsigned" | "float" | "complex";

interface DTypeInfo {
  /** The name in IR text. */
  readonly short: string;
  readonly kind: DTypeKind;
  readonly bits: number;
  readonly lowest: number;
  readonly highest: number;
}

const signed = (bits: number): DTypeInfo => ({
  short: `i${bits}`,
  kind: "signed",
  bits,
  lowest: -(2 ** (bits - 1)),
  highest: 2 ** (bits - 1) - 1,
});
const unsigned = (bits: number): DTypeInfo => ({
  short: `u${bits}`,
  kind: "unsigned",
  bits,
  lowest: 0,
  highest: 2 ** bits - 1,
});
const float = (bits: number): DTypeInfo => ({
  short: `f${bits}`,
  kind: "float",
  bits,
  lowest: -Infinity,
  highest: Infinity,
});

const TENSOR_DTYPES: Readonly<Record<DType, DTypeInfo>> = {
  bool: { short: "bool", kind: "bool", bits: 8, lowest: 0, highest: 1 },
  int8: signed(8),
  uint8: unsigned(8),
  int16: signed(16),
  uint16: unsigned(16),
  int32: signed(32),
  uint32: unsigned(32),
  int64: signed(64),
  float16: float(16),
  bfloat16: { ...float(16), short: "bf16" },
  float32: float(32),
  float64: float(64),
  complex64: { ...float(64), short: "c64", kind: "complex" },
};

export const DTYPE_NAMES = Object.keys(TENSOR_DTYPES) as readonly DType[];

/** The dtype of a JavaScript number that is being traced. No tensor has it, and only `convert` accepts it. */
export const NUMBER_DTYPE = "number" as DType;

export const DTYPES: Readonly<Record<DType, DTypeInfo>> = { ...TENSOR_DTYPES, [NUMBER_DTYPE]: float(64) };

export const isDType = (name: unknown): name is DType => typeof name === "string" && Object.hasOwn(TENSOR_DTYPES, name);
/** Whether `dtype` is a real float. */
export const isFloat = (dtype: DType): boolean => DTYPES[dtype].kind === "float";
export const isHalf = (dtype: DType): dtype is HalfDType => dtype === "float16" || dtype === "bfloat16";

/** The dtype to compute in. A function of 16-bit floats is computed in float32, and its result is rounded once. */
export const workingDType = (dtype: DType): DType => (isHalf(dtype) ? "float32" : dtype);
/** Whether `dtype` is a float, real or complex: one that has derivatives. */
export const isInexact = (dtype: DType): boolean => isFloat(dtype) || dtype === "complex64";
export const isInteger = (dtype: DType): boolean =>
  DTYPES[dtype].kind === "signed" || DTYPES[dtype].kind === "unsigned";
