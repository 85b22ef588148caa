import { fail } from "../../compiler/ir/location.ts";
import { elementCount } from "../../runtime/arrays.ts";
import { type FileDType, widthOf } from "../bytes/elements.ts";
import type { TensorShapeProto } from "../schemas/tensorflow/core/framework/tensor_shape_pb.ts";
import { DataType } from "../schemas/tensorflow/core/framework/types_pb.ts";
import type { VersionDef } from "../schemas/tensorflow/core/framework/versions_pb.ts";
import { COMMON_DTYPES } from "../tensorflow/dtypes.ts";
import { damaged } from "./files.ts";

/** A variable's elements in row-major order: little-endian bytes in a buffer of their own, or strings. */
export type VariableData = Uint8Array | Uint8Array[];

export interface VariableType {
  /** TensorFlow's name for the dtype, as Python spells it. */
  readonly dtype: string;
  /** The type that its elements are read as, or `undefined` if they cannot be read. */
  readonly element: FileDType | "string" | undefined;
  readonly shape: readonly number[];
}

export interface CheckpointVariable extends VariableType {
  load(): VariableData;
}

const ELEMENTS: Partial<Record<DataType, FileDType | "string">> = {
  ...COMMON_DTYPES,
  [DataType.DT_UINT64]: "uint64",
  [DataType.DT_STRING]: "string",
};

const QUANTIZED: Partial<Record<DataType, FileDType>> = {
  [DataType.DT_QINT8]: "int8",
  [DataType.DT_QUINT8]: "uint8",
  [DataType.DT_QINT16]: "int16",
  [DataType.DT_QUINT16]: "uint16",
  [DataType.DT_QINT32]: "int32",
};

/** The version of both formats that is read here. */
const VERSION = 1;

export const quote = (name: string): string => JSON.stringify(name);

/** The number of elements. It is 0 if any size is 0, even if the product of the others overflows. */
export const countOf = (shape: readonly number[]): number => (shape.includes(0) ? 0 : elementCount(shape));

/** The size of the elements in bytes, or `undefined` for strings and unreadable dtypes. */
export const byteLengthOf = ({ element, shape }: VariableType): number | undefined =>
  element && element !== "string" ? countOf(shape) * widthOf(element) : undefined;

export function typeOf(file: string, name: string, code: DataType, proto: TensorShapeProto | undefined): VariableType {
  const shape = proto?.dim.map(({ size }) => Number(size)) ?? [];
  if (proto?.unknownRank || ![...shape, countOf(shape)].every((size) => Number.isSafeInteger(size) && size >= 0)) {
    damaged(file, `is corrupted: it gives ${quote(name)} the impossible shape [${shape.join(", ")}]`);
  }
  const dtype = ELEMENTS[code] ?? DataType[code]?.slice("DT_".length).toLowerCase() ?? `dtype ${code}`;
  return { dtype, element: ELEMENTS[code] ?? QUANTIZED[code], shape };
}

export function checkVersion(file: string, version: VersionDef | undefined): void {
  if (!version || (version.minConsumer <= VERSION && !version.badConsumers.includes(VERSION))) return;
  fail("unsupported", `${file} is in version ${version.producer} of its format, but only ${VERSION} can be read.`);
}
