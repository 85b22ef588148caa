import type { DType } from "../../runtime/arrays.ts";

export type { DType };

export type DTypeKind = "bool" | "signed" | "unsigned" | "float";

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

export const DTYPES: Readonly<Record<DType, DTypeInfo>> = {
  bool: { short: "bool", kind: "bool", bits: 8, lowest: 0, highest: 1 },
  int8: signed(8),
  uint8: unsigned(8),
  int16: signed(16),
  uint16: unsigned(16),
  int32: signed(32),
  uint32: unsigned(32),
  float32: float(32),
  float64: float(64),
};

/** The dtype of a JavaScript number that is being traced. Only `convert` accepts it. */
export const NUMBER_DTYPE = "float64";

export const isDType = (name: unknown): name is DType => typeof name === "string" && Object.hasOwn(DTYPES, name);
export const isFloat = (dtype: DType): boolean => DTYPES[dtype].kind === "float";
export const isInteger = (dtype: DType): boolean =>
  DTYPES[dtype].kind === "signed" || DTYPES[dtype].kind === "unsigned";
