import { ceilDivDims, type Dim, mulDims } from "../../../../compiler/ir/dim.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { formatShape, type Shape } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { dequantize, type EncodingName } from "../../../../library/primitives/dequantize.ts";
import { broadcast, mayMatch, narrow, reshape } from "../../../../library/primitives/views.ts";
import { biasOf, packingOf } from "../../packed.ts";

// Block quantization: integers of a few bits, with one scale and zero point for each block along an axis.

export const ENCODING_OF_BITS: Record<number, EncodingName | undefined> = { 2: "uint2", 4: "uint4", 8: "integer" };

/** Unsigned integers of `shape`, packed into `bytes` along the last axis. */
export interface PackedIntegers {
  readonly bytes: Tensor;
  readonly bits: number;
  readonly shape: Shape;
}

export const byteScalar = (value: number): Tensor => np.full([], value, { dtype: "uint8" });

const encodingOf = ({ bits }: PackedIntegers): EncodingName => ENCODING_OF_BITS[bits] as EncodingName;

/** The integers as float32, minus `bias`. */
export function unpack(x: PackedIntegers, bias = 0): Tensor {
  const padded = dequantize(x.bytes, encodingOf(x), byteScalar(bias));
  return reshape(narrow(padded, padded.ndim - 1, 0, x.shape.at(-1) ?? 1), x.shape);
}

/** Unpacks a constant of under 8 bits to int8 or uint8, and returns any other tensor unchanged. */
export function widenPacked<T extends Tensor | undefined>(x: T): T | Tensor {
  const packing = packingOf(x);
  if (!x || !packing) return x;
  return unpack({ bytes: x, ...packing }, biasOf(packing)).astype(packing.signed ? "int8" : "uint8");
}

/** Fails unless a scale or zero point for values of `shape` has the shape `needed`. */
export function checkParameterShape(given: Shape, needed: Shape, shape: Shape): void {
  if (mayMatch(given, needed)) return;
  const sizes = `${formatShape(needed)}, but it has ${formatShape(given)}`;
  fail("shape-mismatch", `A scale or zero point for ${formatShape(shape)} must have the shape ${sizes}.`);
}

/** The shape of a parameter with one element for each block along `axis`. */
export const blockedShape = (shape: Shape, axis: number, block: number): Shape =>
  shape.with(axis, ceilDivDims(shape[axis], block));

/** A parameter of `blockedShape`, with each element repeated over its block. */
export function repeatOverBlocks(parameter: Tensor, shape: Shape, axis: number, block: number): Tensor {
  const blocked = blockedShape(shape, axis, block);
  const repeated = broadcast(np.expandDims(parameter, axis + 1), blocked.toSpliced(axis + 1, 0, block));
  return narrow(reshape(repeated, shape.with(axis, mulDims(blocked[axis], block))), axis, 0, shape[axis]);
}

/** `(x - zero) * scale`, for parameters that broadcast to the shape of `x`. */
export function dequantizePacked(x: PackedIntegers, zero: Tensor, scale: Tensor): Tensor {
  const fillsBytes = (((x.shape.at(-1) ?? 1) as number) * x.bits) % 8 === 0;
  if (fillsBytes) return dequantize(x.bytes, encodingOf(x), zero, scale);
  return unpack(x).sub(zero.astype("float32")).mul(scale.astype("float32"));
}

/** `(x - zero) * scale`, for parameters that are scalars or have the `blockedShape`. */
export function dequantizeBlocks(x: PackedIntegers, zero: Tensor, scale: Tensor, axis: number, block: number): Tensor {
  const { bytes, bits, shape } = x;
  const storedBlock = axis === shape.length - 1 ? (block * bits) / 8 : block;
  const placed = (place: (parameter: Tensor) => Tensor) =>
    [zero, scale].map((parameter) => (parameter.ndim === 0 ? parameter : place(parameter))) as [Tensor, Tensor];
  if ((shape[axis] as number) % block !== 0 || !Number.isInteger(storedBlock)) {
    return dequantizePacked(x, ...placed((parameter) => repeatOverBlocks(parameter, shape, axis, block)));
  }
  // Whole blocks get an axis of their own, along which the parameters broadcast.
  const blocks: Dim = (shape[axis] as number) / block;
  const split = {
    bytes: reshape(bytes, bytes.shape.toSpliced(axis, 1, blocks, storedBlock)),
    bits,
    shape: shape.toSpliced(axis, 1, blocks, block),
  };
  return reshape(dequantizePacked(split, ...placed((parameter) => np.expandDims(parameter, axis + 1))), shape);
}
