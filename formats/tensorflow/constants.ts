import { type DType, isHalf } from "../../compiler/ir/dtype.ts";
import { elementsOf, type Scalar } from "../../compiler/ir/elements.ts";
import { checkTensorSize } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { apply } from "../../library/core/dispatch.ts";
import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import { elementCount, type TypedArray } from "../../runtime/arrays.ts";
import { halfValue } from "../../runtime/half.ts";
import { decodeElements, widthOf } from "../bytes/elements.ts";
import type { TensorProto } from "../schemas/tensorflow/core/framework/tensor_pb.ts";
import type { TensorShapeProto } from "../schemas/tensorflow/core/framework/tensor_shape_pb.ts";
import { requireDType } from "./dtypes.ts";

/** An unknown size is `null`, and an unknown rank `undefined`. */
export const partialShape = (shape: TensorShapeProto | undefined): (number | null)[] | undefined =>
  !shape || shape.unknownRank ? undefined : shape.dim.map(({ size }) => (size < 0n ? null : Number(size)));

function listedValues(proto: TensorProto, dtype: DType): TypedArray {
  if (dtype === "complex64") return Float32Array.from(proto.scomplexVal);
  if (isHalf(dtype)) return Float32Array.from(proto.halfVal, (bits) => halfValue(dtype, bits));
  const lists: Partial<Record<DType, readonly Scalar[]>> = {
    bool: proto.boolVal.map(Number),
    uint32: proto.uint32Val,
    int64: proto.int64Val,
    float32: proto.floatVal,
    float64: proto.doubleVal,
  };
  return elementsOf(dtype, lists[dtype] ?? proto.intVal);
}

// A constant that repeats one value more often than this stays a scalar, so a tiny file cannot allocate gigabytes.
const MAX_REPEATS = 2 ** 20;

function decode(proto: TensorProto, shape: readonly number[]): Tensor {
  const dtype = requireDType(proto.dtype, "The constant");
  const size = elementCount(shape);
  const refuse = (found: string): never =>
    fail("invalid-file", `The constant is ${dtype}[${shape.join(", ")}], but the file holds ${found} for it.`);
  const content = proto.tensorContent;
  if (content.length > 0) {
    if (content.length !== size * widthOf(dtype)) refuse(`${content.length} bytes`);
    return tensorOf({ dtype, shape, data: decodeElements(dtype, new Uint8Array(content).buffer) as TypedArray });
  }
  const listed = listedValues(proto, dtype);
  const parts = dtype === "complex64" ? 2 : 1;
  const count = listed.length / parts;
  const isFill = size - count > MAX_REPEATS;
  if (count > size || !Number.isInteger(count) || (isFill && count > 1)) refuse(`${count} values`);
  checkTensorSize(dtype, shape);
  // TensorFlow repeats the last listed value to fill the tensor. An empty list means zeros.
  const data = new (listed.constructor as new (length: number) => TypedArray)(parts * (isFill ? 1 : size));
  data.set(listed);
  if (count > 0) for (let i = listed.length; i < data.length; i++) data[i] = data[i - parts];
  return tensorOf({ dtype, shape: isFill ? [] : shape, data });
}

const decoded = new WeakMap<TensorProto, Tensor>();

/** The elements that `proto` stores: the whole constant, or the scalar that fills a very large one. */
export function storedConstant(proto: TensorProto): Tensor {
  const shape = partialShape(proto.tensorShape) ?? [];
  if (shape.includes(null)) fail("invalid-file", "The constant has a negative size.");
  const tensor = decoded.get(proto) ?? decode(proto, shape as number[]);
  decoded.set(proto, tensor);
  // The bytes are a view of the whole file, which would otherwise stay in memory beside the weights.
  proto.tensorContent = new Uint8Array(0);
  return tensor;
}

export function constantOf(proto: TensorProto): Tensor {
  const stored = storedConstant(proto);
  const shape = partialShape(proto.tensorShape) ?? [];
  return stored.ndim === shape.length ? stored : apply("broadcast", [stored], { shape: shape as number[] });
}
