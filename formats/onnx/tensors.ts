import { type DType, isHalf } from "../../compiler/ir/dtype.ts";
import { elementsOf, type Scalar } from "../../compiler/ir/elements.ts";
import { halfValue } from "../../compiler/ir/half.ts";
import { fail } from "../../compiler/ir/location.ts";
import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import { decodeElements, widthOf } from "../elements.ts";
import type { TensorProto } from "../schemas/onnx/onnx_pb.ts";
import { requireDType } from "./dtypes.ts";

function listedValues(proto: TensorProto, dtype: DType): TypedArray {
  if (dtype === "complex64" || dtype === "float32") return Float32Array.from(proto.floatData);
  if (isHalf(dtype)) return Float32Array.from(proto.int32Data, (bits) => halfValue(dtype, bits & 0xffff));
  const lists: Partial<Record<DType, readonly Scalar[]>> = {
    uint32: proto.uint64Data,
    int64: proto.int64Data,
    float64: proto.doubleData,
  };
  return elementsOf(dtype, lists[dtype] ?? proto.int32Data);
}

/** The tensor that `proto` stores. */
export function decodeTensor(proto: TensorProto): Tensor {
  const subject = `The tensor "${proto.name}"`;
  const dtype = requireDType(proto.dataType, subject);
  const shape = proto.dims.map(Number);
  const size = shape.reduce((a, b) => a * b, 1);
  const refuse = (found: string): never =>
    fail("invalid-file", `${subject} is ${dtype}[${shape.join(", ")}], but the file holds ${found} for it.`);
  if (proto.rawData.length > 0) {
    if (proto.rawData.length !== size * widthOf(dtype)) refuse(`${proto.rawData.length} bytes`);
    return tensorOf({ dtype, shape, data: decodeElements(dtype, new Uint8Array(proto.rawData).buffer) as TypedArray });
  }
  const data = listedValues(proto, dtype);
  if (data.length !== size * (dtype === "complex64" ? 2 : 1)) refuse(`${data.length} values`);
  return tensorOf({ dtype, shape, data });
}
