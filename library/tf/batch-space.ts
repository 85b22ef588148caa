import { addDims, type Dim, floorDivDims, mulDims, productOf, subDims } from "../../compiler/ir/dim.ts";
import { range } from "../../compiler/ir/types.ts";
import { checkOptions, checkPositives } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { mayEqual, padWithZeros, reshape, slice, transpose } from "../primitives/views.ts";
import { checkBlockSize, isNegative, readPairs, readSizes, reject, type Sizes, shapeText } from "./inputs.ts";

export interface BatchToSpaceOptions {
  /** The side of a block, at least 2. */
  readonly blockSize: number;
}

function readBlock(caller: string, x: Tensor, blockShape: Sizes): number[] {
  const block = checkPositives(caller, "blockShape", readSizes(caller, "blockShape", blockShape));
  if (x.ndim > block.length) return block;
  return reject(caller, "shape-mismatch", `input rank should be >= ${block.length + 1} instead of ${x.ndim}`);
}

/** Returns the margins before and after every axis of `x`. Only the `count` spatial axes have any. */
function readMargins(caller: string, what: "Crops" | "Paddings", x: Tensor, margins: Sizes, count: number): Dim[][] {
  const pairs = readPairs(caller, what.toLowerCase(), margins, count);
  if (pairs.flat().some(isNegative))
    reject(caller, "invalid-argument", `${what} must be non-negative, but got ${shapeText(pairs.map(shapeText))}`);
  return [0, 1].map((side) => x.shape.map((_, axis) => pairs[axis - 1]?.[side] ?? 0));
}

/**
 * Returns the order that takes [batch, size₀, block₀, size₁, block₁…, rest…] to [block₀, block₁…, batch, size₀, size₁…,
 * rest…].
 */
function blocksFirst(count: number, rank: number): number[] {
  const sizes = range(0, count).map((i) => 1 + 2 * i);
  return [...sizes.map((axis) => axis + 1), 0, ...sizes, ...range(1 + 2 * count, rank + count)];
}

function batchToSpace(caller: string, x: Tensor, block: readonly number[], crops: Sizes): Tensor {
  const [low, high] = readMargins(caller, "Crops", x, crops, block.length);
  const [given, ...sizes] = x.type.shape;
  const blocks = productOf(block);
  const batch = floorDivDims(given, blocks);
  if (!mayEqual(mulDims(batch, blocks), given)) {
    const reason = `Input batch dimension (${given}) is not divisible by product of block sizes (${blocks})`;
    reject(caller, "shape-mismatch", reason);
  }
  const whole = [batch, ...sizes.map((size, i) => mulDims(size, block[i] ?? 1))];
  const cropped = whole.map((size, axis) => subDims(size, addDims(low[axis], high[axis])));
  if (cropped.some(isNegative))
    reject(caller, "shape-mismatch", `crops cut off more than there is of the shape ${shapeText(whole)}`);
  const order = blocksFirst(block.length, x.ndim);
  const back = order.map((_, axis) => order.indexOf(axis));
  return slice(reshape(transpose(reshape(x, [...block, batch, ...sizes]), back), whole), low, cropped);
}

/** Interleaves parts of the batch into blocks along the next axes, then crops those. It undoes `SpaceToBatchND`. */
export function BatchToSpaceND(input: TensorLike, blockShape: Sizes, crops: Sizes): Tensor {
  const caller = "tf.BatchToSpaceND";
  const x = toTensor(caller, input);
  return batchToSpace(caller, x, readBlock(caller, x, blockShape), crops);
}

/** Like `BatchToSpaceND`, for images of [batch, height, width, depth] with square blocks. */
export function BatchToSpace(input: TensorLike, crops: Sizes, options: BatchToSpaceOptions): Tensor {
  const caller = "tf.BatchToSpace";
  const size = checkBlockSize(caller, checkOptions(caller, options, ["blockSize"]).blockSize);
  const x = toTensor(caller, input);
  if (x.ndim !== 4) reject(caller, "shape-mismatch", `Input rank should be: 4 instead of: ${x.ndim}`);
  return batchToSpace(caller, x, [size, size], crops);
}

/**
 * Pads the axes after the batch with zeros, cuts them into blocks, and moves the position within a block into the
 * batch.
 */
export function SpaceToBatchND(input: TensorLike, blockShape: Sizes, paddings: Sizes): Tensor {
  const caller = "tf.SpaceToBatchND";
  const x = toTensor(caller, input);
  const block = readBlock(caller, x, blockShape);
  const [low, high] = readMargins(caller, "Paddings", x, paddings, block.length);
  const padded = padWithZeros(caller, x, low, high);
  const [batch, ...sizes] = padded.type.shape;
  const counts = block.map((side, i) => {
    const count = floorDivDims(sizes[i], side);
    if (mayEqual(mulDims(count, side), sizes[i])) return count;
    const reason = `padded_shape[${i}]=${sizes[i]} is not divisible by block_shape[${i}]=${side}`;
    return reject(caller, "shape-mismatch", reason);
  });
  const rest = sizes.slice(block.length);
  const cut = reshape(padded, [batch, ...counts.flatMap((count, i) => [count, block[i]]), ...rest]);
  return reshape(transpose(cut, blocksFirst(block.length, x.ndim)), [productOf([batch, ...block]), ...counts, ...rest]);
}
