import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { DataType } from "../schemas/tensorflow/core/framework/types_pb.ts";

/** The types that TensorFlow and tracefuse both have. */
export const COMMON_DTYPES: Partial<Record<DataType, DType>> = {
  [DataType.DT_BOOL]: "bool",
  [DataType.DT_INT8]: "int8",
  [DataType.DT_UINT8]: "uint8",
  [DataType.DT_INT16]: "int16",
  [DataType.DT_UINT16]: "uint16",
  [DataType.DT_INT32]: "int32",
  [DataType.DT_UINT32]: "uint32",
  [DataType.DT_INT64]: "int64",
  [DataType.DT_HALF]: "float16",
  [DataType.DT_BFLOAT16]: "bfloat16",
  [DataType.DT_FLOAT]: "float32",
  [DataType.DT_DOUBLE]: "float64",
  [DataType.DT_COMPLEX64]: "complex64",
};

/** In a graph, the quantized 8-bit types are read as plain integers. */
const DTYPES: typeof COMMON_DTYPES = { ...COMMON_DTYPES, [DataType.DT_QINT8]: "int8", [DataType.DT_QUINT8]: "uint8" };

/** The dtype of a tensor of TensorFlow's `type`, if there is one. */
export const tensorDType = (type: DataType): DType | undefined => DTYPES[type];

/** `tensorDType`, or an error about `subject`. */
export const requireDType = (type: DataType, subject: string): DType =>
  DTYPES[type] ??
  fail("unsupported-dtype", `${subject} has the type ${DataType[type] ?? type}, which no tensor can have.`);
