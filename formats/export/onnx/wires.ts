import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Dim } from "../../../compiler/ir/dim.ts";
import { type DType, NUMBER_DTYPE } from "../../../compiler/ir/dtype.ts";
import type { Shape } from "../../../compiler/ir/types.ts";
import type { FileDType } from "../../bytes/elements.ts";
import { ONNX_TYPES } from "../../onnx/dtypes.ts";
import { TensorProto_DataType as DataType, type ValueInfoProtoSchema } from "../../schemas/onnx/onnx_pb.ts";

/** A value of the ONNX graph. */
export interface Wire {
  readonly name: string;
  readonly dtype: FileDType;
}

export const DATA_TYPES: Readonly<Record<FileDType, DataType>> = { ...ONNX_TYPES, uint64: DataType.UINT64 };

const CARRIERS: Partial<Record<DType, DType>> = {
  int8: "int32",
  uint8: "int32",
  int16: "int32",
  uint16: "int32",
  uint32: "int64",
  float16: "float32",
  bfloat16: "float32",
};

/** The dtype that an input or output has in the file. A JavaScript number is a float64. */
export const storedAs = (dtype: DType): DType => (dtype === NUMBER_DTYPE ? "float64" : dtype);

/** The dtype that holds values of `dtype` inside the graph. ONNX Runtime has most kernels for just these five carriers. */
export const carrierOf = (dtype: DType): DType => CARRIERS[dtype] ?? storedAs(dtype);

export const isFloating = ({ dtype }: Wire): boolean => dtype === "float32" || dtype === "float64";

const dimension = (size: Dim) => ({
  value:
    typeof size === "number"
      ? ({ case: "dimValue", value: BigInt(size) } as const)
      : ({ case: "dimParam", value: String(size).replace(/^\$"([^"\\]*)"$/, "$1") } as const),
});

export const valueInfo = ({ name, dtype }: Wire, shape: Shape): MessageInitShape<typeof ValueInfoProtoSchema> => ({
  name,
  type: { value: { case: "tensorType", value: { elemType: DATA_TYPES[dtype], shape: { dim: shape.map(dimension) } } } },
});
