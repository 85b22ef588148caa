import { checkAxis } from "../../../../library/core/arguments.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { gather } from "../../../../library/indexing/gather.ts";
import { biasOf, packingOf } from "../../packed.ts";
import { positionsOf } from "../layout/gathering.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import {
  blockedShape,
  byteScalar,
  checkParameterShape,
  dequantizeBlocks,
  ENCODING_OF_BITS,
  type PackedIntegers,
  unpack,
} from "./blocks.ts";

/** Describes `x`, which is either a constant of under 8 bits or a uint8 tensor with several integers in each byte. */
function integersIn(node: OnnxNode, x: Tensor): PackedIntegers {
  const packing = packingOf(x);
  if (packing) return { bytes: x, ...packing };
  const bits = node.int("bits", 4);
  if (!ENCODING_OF_BITS[bits]) node.refuse(`Weights of ${bits} bits are not supported.`);
  if (x.dtype !== "uint8" || x.ndim === 0) node.refuse("Its data must be uint8, or a constant of int4 or uint4.");
  return { bytes: x, bits, shape: x.shape.with(-1, (x.shape[x.ndim - 1] * 8) / bits) };
}

/** Gathers the bytes, scales and zero points of a table, and decodes only those. */
const gatherBlockQuantized: OnnxOp = ([data, indices, scales, zeros], node) => {
  const table = integersIn(node, data);
  const { bits, shape } = table;
  const last = shape.length - 1;
  const gatherAxis = checkAxis(node.op, node.int("gather_axis", 0), shape.length);
  const blockAxis = checkAxis(node.op, node.int("quantize_axis", 1), shape.length);
  const block = node.int("block_size", 128);
  if (block < 1) node.refuse(`Its block_size is ${block}.`);
  const blocked = blockedShape(shape, blockAxis, block);
  checkParameterShape(scales.shape, blocked, shape);
  const packing = packingOf(data);
  if (zeros) {
    const hasSameSign = packingOf(zeros)?.signed === packing?.signed;
    if (zeros.dtype !== "uint8" || !hasSameSign || integersIn(node, zeros).bits !== bits) {
      node.refuse("Its data and its zero points must have one type.");
    }
    const inBytes = blocked.with(last, Math.ceil(((blocked[last] as number) * bits) / 8));
    checkParameterShape(zeros.shape, inBytes, shape);
  }
  const defaultZero = byteScalar(packing ? biasOf(packing) : 2 ** (bits - 1));
  const positions = positionsOf(node, indices, shape[gatherAxis]);
  const take = (x: Tensor): Tensor => gather(node.op, x, [gatherAxis], [positions], gatherAxis);

  // Along these axes, neighbours share a scale or a byte, so decode first. After fusion, only what is gathered is decoded.
  if (gatherAxis === blockAxis || gatherAxis === last) {
    const zero = zeros ? unpack({ bytes: zeros, bits, shape: blocked }) : defaultZero;
    return take(dequantizeBlocks(table, zero, scales, blockAxis, block));
  }
  const rows = { bytes: take(data), bits, shape: shape.toSpliced(gatherAxis, 1, ...indices.shape) };
  const scale = take(scales);
  const zero = zeros ? unpack({ bytes: take(zeros), bits, shape: scale.shape }) : defaultZero;
  return dequantizeBlocks(rows, zero, scale, blockAxis < gatherAxis ? blockAxis : blockAxis + indices.ndim - 1, block);
};

export const GATHER_BLOCKS: OnnxOps = {
  "com.microsoft.GatherBlockQuantized": {
    opsets: [1, 1],
    attributes: ["bits", "block_size", "gather_axis", "quantize_axis"],
    requiredInputs: [0, 1, 2],
    packedInputs: [0, 3],
    run: gatherBlockQuantized,
  },
};
