import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import { elementCount } from "../../runtime/arrays.ts";
import { TensorProto_DataType as DataType } from "../schemas/onnx/onnx_pb.ts";

// ONNX's 2-bit and 4-bit integers. There is no such dtype, so such a constant is a uint8 tensor with a `PackedLayout`.

export interface PackedType {
  readonly bits: number;
  readonly signed: boolean;
}

export const PACKED_TYPES: Readonly<Record<number, PackedType | undefined>> = {
  [DataType.INT4]: { bits: 4, signed: true },
  [DataType.UINT4]: { bits: 4, signed: false },
  [DataType.INT2]: { bits: 2, signed: true },
  [DataType.UINT2]: { bits: 2, signed: false },
};

/**
 * The layout of integers of `shape` in a uint8 tensor: the lowest bits come first, and each row of the last axis starts
 * on a new byte. Signed integers are stored with `biasOf` added, so they share the encodings and kernels of unsigned ones.
 */
export interface PackedLayout extends PackedType {
  readonly shape: readonly number[];
}

/** The stored value that stands for 0. */
export const biasOf = ({ bits, signed }: PackedType): number => (signed ? 2 ** (bits - 1) : 0);

const packings = new WeakMap<Tensor, PackedLayout>();

/** The packing of `x`, if it is a constant of under 8 bits. */
export const packingOf = (x: Tensor | undefined): PackedLayout | undefined => x && packings.get(x);

/** Copies the integer at position `from` of `source` to position `to` of `target`, where the bits must still be 0. */
export function copyField(bits: number, source: Uint8Array, from: number, target: Uint8Array, to: number): void {
  const fields = 8 / bits;
  const value = (source[Math.floor(from / fields)] >> ((from % fields) * bits)) & ((1 << bits) - 1);
  target[Math.floor(to / fields)] |= value << ((to % fields) * bits);
}

/** Makes a packed constant from a file's `bytes`, which have no padding between rows. It modifies and keeps `bytes`. */
export function packedTensor(bytes: Uint8Array, packing: PackedLayout): Tensor {
  const { bits, signed, shape } = packing;
  const fields = 8 / bits;
  // Flipping the sign bit of a two's complement number adds the bias.
  const signBits = bits === 4 ? 0x88 : 0xaa;
  if (signed) for (let i = 0; i < bytes.length; i++) bytes[i] ^= signBits;
  const length = shape.at(-1) ?? 1;
  const rowBytes = Math.ceil(length / fields);
  const storedShape = [...shape.slice(0, -1), rowBytes];
  let data = bytes;
  if (length % fields !== 0) {
    data = new Uint8Array(elementCount(storedShape));
    const count = elementCount(shape);
    for (let i = 0; i < count; i++) {
      copyField(bits, bytes, i, data, Math.floor(i / length) * rowBytes * fields + (i % length));
    }
  }
  const tensor = tensorOf({ dtype: "uint8", shape: storedShape, data });
  packings.set(tensor, packing);
  return tensor;
}
