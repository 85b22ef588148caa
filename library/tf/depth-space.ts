import { floorDivDims, mulDims } from "../../compiler/ir/dim.ts";
import { checkChoice, checkOptions } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { mayDivide, reshape, transpose } from "../primitives/views.ts";
import { checkBlockSize, reject, shapeText } from "./inputs.ts";

export interface DepthSpaceOptions {
  /** The side of a block, at least 2. */
  readonly blockSize: number;
  /** The default is "NHWC". "NCHW_VECT_C" is [batch, channels / 4, height, width, 4]. */
  readonly dataFormat?: "NHWC" | "NCHW" | "NCHW_VECT_C";
}

const LANES = 4;
const SWAP_BLOCK_AXES = [0, 1, 3, 2, 4, 5];

/** Calls `rearrange` on a view of `input` with its channels last, and returns the result in the format of `input`. */
function inChannelsLast(
  caller: string,
  input: TensorLike,
  options: DepthSpaceOptions,
  rearrange: (x: Tensor, side: number) => Tensor,
): Tensor {
  const { blockSize, dataFormat = "NHWC" } = checkOptions(caller, options, ["blockSize", "dataFormat"]);
  const side = checkBlockSize(caller, blockSize);
  const format = checkChoice(caller, "dataFormat", dataFormat, ["NHWC", "NCHW", "NCHW_VECT_C"]);
  const x = toTensor(caller, input);
  const rank = format === "NCHW_VECT_C" ? 5 : 4;
  if (x.ndim !== rank) reject(caller, "shape-mismatch", `Input rank should be: ${rank} instead of: ${x.ndim}`);
  if (format === "NHWC") return rearrange(x, side);
  if (format === "NCHW") return transpose(rearrange(transpose(x, [0, 2, 3, 1]), side), [0, 3, 1, 2]);

  const [batch, groups, height, width, lanes] = x.type.shape;
  const y = rearrange(reshape(transpose(x, [0, 2, 3, 1, 4]), [batch, height, width, mulDims(groups, lanes)]), side);
  const depth = y.type.shape[3];
  if (lanes !== LANES || !mayDivide(depth, LANES)) {
    const found = `the input is ${shapeText(x.shape)} and the result has ${depth} channels`;
    reject(caller, "shape-mismatch", `NCHW_VECT_C keeps channels in fours along the last axis, but ${found}`);
  }
  return transpose(reshape(y, [...y.type.shape.slice(0, 3), floorDivDims(depth, LANES), LANES]), [0, 3, 1, 2, 4]);
}

/** Spreads the channels of each pixel over a square block of pixels. It undoes `SpaceToDepth`. */
export function DepthToSpace(input: TensorLike, options: DepthSpaceOptions): Tensor {
  const caller = "tf.DepthToSpace";
  return inChannelsLast(caller, input, options, (x, side) => {
    const [batch, height, width, given] = x.type.shape;
    if (!mayDivide(given, side * side))
      reject(caller, "shape-mismatch", `Input depth dimension ${given} should be divisible by: ${side * side}`);
    const depth = floorDivDims(given, side * side);
    const blocks = transpose(reshape(x, [batch, height, width, side, side, depth]), SWAP_BLOCK_AXES);
    return reshape(blocks, [batch, mulDims(height, side), mulDims(width, side), depth]);
  });
}

/** Gathers each square block of pixels into the channels of one pixel. */
export function SpaceToDepth(input: TensorLike, options: DepthSpaceOptions): Tensor {
  const caller = "tf.SpaceToDepth";
  return inChannelsLast(caller, input, options, (x, side) => {
    const [batch, height, width, depth] = x.type.shape;
    if (!mayDivide(height, side) || !mayDivide(width, side)) {
      const reason = `Image width ${width} and height ${height} should be divisible by block_size: ${side}`;
      reject(caller, "shape-mismatch", reason);
    }
    const rows = floorDivDims(height, side);
    const columns = floorDivDims(width, side);
    const blocks = transpose(reshape(x, [batch, rows, side, columns, side, depth]), SWAP_BLOCK_AXES);
    return reshape(blocks, [batch, rows, columns, mulDims(depth, side * side)]);
  });
}
