import { BinaryReader } from "@bufbuild/protobuf/wire";
import { type DType, isHalf } from "../../compiler/ir/dtype.ts";
import { asBigInt64, type Scalar } from "../../compiler/ir/elements.ts";
import { checkTensorSize } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { dataOf, type Tensor, tensorOf } from "../../library/core/tensor.ts";
import { ARRAY_TYPES, elementCount, type TypedArray } from "../../runtime/arrays.ts";
import { halfValue } from "../../runtime/half.ts";
import { decodeElements, widthOf } from "../bytes/elements.ts";
import {
  TensorProto_DataType as DataType,
  type SparseTensorProto,
  type TensorProto,
  TensorProto_DataLocation,
} from "../schemas/onnx/onnx_pb.ts";
import { requireDType } from "./dtypes.ts";
import { type ExternalFiles, externalBytes, noExternalFiles } from "./external.ts";
import { PACKED_TYPES, type PackedType, packedTensor } from "./packed.ts";
import { encodedLists } from "./wire.ts";

type List = "floatData" | "doubleData" | "int32Data" | "int64Data" | "uint64Data";

const LISTS: Partial<Record<DType, List>> = {
  float32: "floatData",
  complex64: "floatData",
  float64: "doubleData",
  int64: "int64Data",
  uint32: "uint64Data",
};

const partsOf = (dtype: DType): number => (dtype === "complex64" ? 2 : 1);

function shapeOf(dims: readonly bigint[], subject: string): number[] {
  const shape = dims.map(Number);
  if (shape.every((size) => size >= 0 && size < 2 ** 31)) return shape;
  return fail("invalid-file", `${subject} has the shape [${dims.join(", ")}], which no tensor can have.`);
}

/** Concatenates `chunks`. A single chunk that spans its whole buffer is a private copy already, so it is reused. */
function joined(chunks: readonly Uint8Array[], length: number): ArrayBuffer {
  if (chunks.length === 1 && chunks[0].buffer.byteLength === length) return chunks[0].buffer as ArrayBuffer;
  const bytes = new Uint8Array(length);
  let at = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, at);
    at += chunk.length;
  }
  return bytes.buffer;
}

function* varints(chunks: readonly Uint8Array[], wide: boolean): Iterable<Scalar> {
  for (const chunk of chunks) {
    const reader = new BinaryReader(chunk);
    while (reader.pos < reader.len) yield wide ? BigInt(reader.int64()) : reader.int32();
  }
}

function countVarints(chunks: readonly Uint8Array[]): number {
  let count = 0;
  for (const chunk of chunks) for (let i = 0; i < chunk.length; i++) if (chunk[i] < 0x80) count++;
  return count;
}

/** Converts the values of a typed list field. Such a list holds the bit patterns of 16-bit floats. */
function fromList(dtype: DType, length: number, values: Iterable<Scalar>): TypedArray {
  const data = new ARRAY_TYPES[dtype](length);
  let i = 0;
  for (const value of values) {
    if (dtype === "int64") asBigInt64(data)[i++] = BigInt(value);
    else if (isHalf(dtype)) data[i++] = halfValue(dtype, Number(value) & 0xffff);
    else data[i++] = dtype === "bool" ? +(value !== 0) : Number(value);
  }
  return data;
}

function elementsIn(proto: TensorProto, dtype: DType, shape: number[], subject: string, files: ExternalFiles) {
  const size = elementCount(shape);
  const check = (found: number, needed: number, unit: string): void => {
    const type = `${dtype}[${shape.join(", ")}]`;
    if (found !== needed) {
      fail("invalid-file", `${subject} is ${type}, which takes ${needed} ${unit}, but has ${found}.`);
    }
    checkTensorSize(dtype, shape);
  };
  const fromBytes = (chunks: readonly Uint8Array[]): TypedArray => {
    const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
    check(length, size * widthOf(dtype), "bytes");
    return decodeElements(dtype, joined(chunks, length)) as TypedArray;
  };
  if (proto.dataLocation === TensorProto_DataLocation.EXTERNAL) {
    return fromBytes([externalBytes(proto, size * widthOf(dtype), subject, files)]);
  }
  if (proto.rawData.length > 0) return fromBytes([proto.rawData]);
  const list = proto.dataType === DataType.UINT64 ? "uint64Data" : (LISTS[dtype] ?? "int32Data");
  const chunks = encodedLists.get(proto)?.[list];
  if (chunks && (list === "floatData" || list === "doubleData")) return fromBytes(chunks);
  const length = size * partsOf(dtype);
  check(chunks ? countVarints(chunks) : proto[list].length, length, "values");
  try {
    return fromList(dtype, length, chunks ? varints(chunks, dtype === "int64") : proto[list]);
  } catch (error) {
    return fail("invalid-file", `${subject} has values that cannot be read (${(error as Error).message}).`);
  }
}

/** Integers of under 8 bits are packed into bytes, both in raw data and in a list. */
function packedIn(proto: TensorProto, type: PackedType, shape: number[], subject: string, files: ExternalFiles) {
  const length = Math.ceil((elementCount(shape) * type.bits) / 8);
  const bytes = elementsIn(proto, "uint8", [length], `${subject}, of ${type.bits} bits an element,`, files);
  return packedTensor(bytes as Uint8Array, { ...type, shape });
}

const storedAsUint64 = new WeakSet<Tensor>();

/** Whether `x` is a constant that is uint64 in its file. The tensor itself is int64. */
export const isStoredAsUint64 = (x: Tensor): boolean => storedAsUint64.has(x);

function uint64In(proto: TensorProto, shape: number[], subject: string, files: ExternalFiles): Tensor {
  const data = elementsIn(proto, "int64", shape, subject, files);
  if (asBigInt64(data).some((value) => value < 0n)) {
    fail("unsupported-dtype", `${subject} has a uint64 of 2^63 or more, which is not supported.`);
  }
  const tensor = tensorOf({ dtype: "int64", shape, data });
  storedAsUint64.add(tensor);
  return tensor;
}

function tensorIn(proto: TensorProto, subject: string, files: ExternalFiles): Tensor {
  const shape = shapeOf(proto.dims, subject);
  const packedType = PACKED_TYPES[proto.dataType];
  if (packedType) return packedIn(proto, packedType, shape, subject, files);
  if (proto.dataType === DataType.UINT64) return uint64In(proto, shape, subject, files);
  const dtype = requireDType(proto.dataType, subject);
  return tensorOf({ dtype, shape, data: elementsIn(proto, dtype, shape, subject, files) });
}

const decoded = new WeakMap<TensorProto, Tensor>();

/** Decodes `proto` once, and then drops its bytes so that no weight is in memory twice. */
export function decodeTensor(proto: TensorProto, files = noExternalFiles, name = proto.name): Tensor {
  const known = decoded.get(proto);
  if (known) return known;
  const tensor = tensorIn(proto, name ? `The tensor "${name}"` : "Its tensor", files);
  decoded.set(proto, tensor);
  proto.rawData = new Uint8Array(0);
  encodedLists.delete(proto);
  return tensor;
}

/** Decodes a sparse tensor into a dense one. Its indices are either row-major offsets or rows of coordinates. */
export function decodeSparse(proto: SparseTensorProto, files: ExternalFiles): Tensor {
  const subject = `The sparse tensor "${proto.values?.name ?? ""}"`;
  const refuse = (fault: string): never => fail("invalid-file", `${subject} ${fault}.`);
  const shape = shapeOf(proto.dims, subject);
  const listed = proto.values ?? refuse("has no values");
  requireDType(listed.dataType, subject);
  const values = dataOf(decodeTensor(listed, files));
  const indices = proto.indices && dataOf(decodeTensor(proto.indices, files));
  const { dtype } = values;
  const parts = partsOf(dtype);
  const count = elementCount(values.shape);
  const bounds = indices?.shape.length === 2 ? shape : [elementCount(shape)];
  const positions = Array.from((indices?.data ?? []) as ArrayLike<Scalar>, Number);
  if (positions.length !== count * bounds.length) refuse(`has ${count} values, but not as many positions`);
  checkTensorSize(dtype, shape);
  const data = new ARRAY_TYPES[dtype](elementCount(shape) * parts);
  for (let i = 0; i < count; i++) {
    const offset = bounds.reduce((sum, bound, axis) => {
      const position = positions[i * bounds.length + axis];
      return position >= 0 && position < bound ? sum * bound + position : refuse("has a position outside its shape");
    }, 0);
    for (let part = 0; part < parts; part++) data[offset * parts + part] = values.data[i * parts + part];
  }
  return tensorOf({ dtype, shape, data });
}
