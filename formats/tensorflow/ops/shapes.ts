import { type Dim, productOf } from "../../../compiler/ir/dim.ts";
import { isInteger } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { checkAxes } from "../../../library/core/arguments.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { lax, np, tf } from "../../../library/namespaces.ts";
import { broadcastInto, expand } from "../../imported/broadcasting.ts";
import { numbersOf, scalarNumberOf, signedSizesOf, sizesOf, sizeTensor } from "../../imported/known.ts";
import { squeezed, unitAxes } from "../../imported/rearranging.ts";
import type { TfNode, TfOp, TfOps } from "./node.ts";

const shapeOf = (x: Tensor, node: TfNode): Tensor => sizeTensor(x.shape, node.dtype("out_type", "int32"));

function pairsOf(matrix: Tensor): Dim[][] {
  const flat = sizesOf(matrix);
  if (flat.length % 2) fail("shape-mismatch", `It needs pairs of margins, but has ${flat.length} values.`);
  return flat.flatMap((first, i) => (i % 2 === 0 ? [[first, flat[i + 1]]] : []));
}

const range: TfOp = ([start, limit, delta]) => {
  const { dtype } = start;
  if (isInteger(dtype)) {
    const [first] = signedSizesOf(start, "the start");
    const [end] = signedSizesOf(limit, "the limit");
    return np.arange(first, end, scalarNumberOf(delta, "the step"), { dtype });
  }
  const count = scalarNumberOf(limit.sub(start).div(delta).ceil());
  return lax.iota(dtype, count).mul(delta).add(start);
};

const squeeze: TfOp = ([x], node) => {
  const axes = checkAxes(node.op, node.ints("squeeze_dims", []), x.ndim);
  return squeezed(x, axes.length > 0 ? axes : unitAxes(x));
};

const broadcastTo: TfOp = ([x, given]) => {
  const shape = sizesOf(given);
  return tf.BroadcastTo(broadcastInto(x, shape), shape);
};

const blocks =
  (f: typeof tf.DepthToSpace): TfOp =>
  ([x], node) =>
    f(x, { blockSize: node.int("block_size"), dataFormat: node.string("data_format", "NHWC") as "NHWC" });

export const SHAPES: TfOps = {
  BatchToSpace: ([x, crops], node) => tf.BatchToSpace(x, pairsOf(crops), { blockSize: node.int("block_size") }),
  BatchToSpaceND: ([x, block, crops]) => tf.BatchToSpaceND(x, sizesOf(block), pairsOf(crops)),
  BroadcastArgs: ([a, b]) => sizeTensor(expand("BroadcastArgs", np.zeros(sizesOf(a)), sizesOf(b)).shape, a.dtype),
  BroadcastTo: broadcastTo,
  Concat: ([axis, ...parts]) => tf.ConcatV2(parts, scalarNumberOf(axis, "the axis")),
  ConcatV2: (inputs) => tf.ConcatV2(inputs.slice(0, -1), scalarNumberOf(inputs[inputs.length - 1], "the axis")),
  ConjugateTranspose: ([x, order]) => tf.ConjugateTranspose(x, numbersOf(order)),
  DepthToSpace: blocks(tf.DepthToSpace),
  Empty: ([shape], node) => np.zeros(sizesOf(shape), { dtype: node.dtype("dtype") }),
  ExpandDims: ([x, axis]) => tf.ExpandDims(x, scalarNumberOf(axis, "the axis")),
  Fill: ([shape, value]) => np.broadcastTo(value, sizesOf(shape)),
  OnesLike: ([x]) => np.onesLike(x),
  Pack: (parts, node) => np.stack(parts, { axis: node.int("axis", 0) }),
  Range: range,
  Rank: ([x]) => np.array(x.ndim, { dtype: "int32" }),
  Reshape: ([x, shape]) => tf.Reshape(x, sizesOf(shape)),
  ReverseV2: ([x, axes]) => lax.rev(x, numbersOf(axes)),
  Roll: ([x, shifts, axes]) => np.roll(x, signedSizesOf(shifts), { axis: numbersOf(axes) }),
  Shape: ([x], node) => shapeOf(x, node),
  ShapeN: (inputs, node) => inputs.map((x) => shapeOf(x, node)),
  Size: ([x], node) => sizeTensor(productOf(x.shape), node.dtype("out_type", "int32")),
  SpaceToBatch: ([x, widths], node) => tf.SpaceToBatchND(x, Array(2).fill(node.int("block_size")), pairsOf(widths)),
  SpaceToBatchND: ([x, block, widths]) => tf.SpaceToBatchND(x, sizesOf(block), pairsOf(widths)),
  SpaceToDepth: blocks(tf.SpaceToDepth),
  Squeeze: squeeze,
  Tile: ([x, multiples]) => np.tile(x, sizesOf(multiples)),
  Transpose: ([x, order]) => x.transpose(numbersOf(order)),
  ZerosLike: ([x]) => np.zerosLike(x),
};
