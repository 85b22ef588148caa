import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { TensorProto_DataType as DataType } from "../schemas/onnx/onnx_pb.ts";

/** ONNX's enum value for each dtype. */
export const ONNX_TYPES: Readonly<Record<DType, DataType>> = {
  bool: DataType.BOOL,
  int8: DataType.INT8,
  uint8: DataType.UINT8,
  int16: DataType.INT16,
  uint16: DataType.UINT16,
  int32: DataType.INT32,
  uint32: DataType.UINT32,
  int64: DataType.INT64,
  float16: DataType.FLOAT16,
  bfloat16: DataType.BFLOAT16,
  float32: DataType.FLOAT,
  float64: DataType.DOUBLE,
  complex64: DataType.COMPLEX64,
};

const DTYPES = new Map(Object.entries(ONNX_TYPES).map(([dtype, type]) => [type as number, dtype as DType]));

/** The dtype of ONNX's `type`, or an error about `subject`. */
export const requireDType = (type: number, subject: string): DType =>
  DTYPES.get(type) ??
  fail("unsupported-dtype", `${subject} has the type ${DataType[type] ?? type}, which no tensor can have.`);
