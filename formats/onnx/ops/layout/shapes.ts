import { type Dim, floorDivDims, lowerBound, mulDims, productOf } from "../../../../compiler/ir/dim.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { axesOf, formatShape, omit } from "../../../../compiler/ir/types.ts";
import { checkPositives } from "../../../../library/core/arguments.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { debug, np } from "../../../../library/namespaces.ts";
import { commonShape, mayEqual, reshape, transpose } from "../../../../library/primitives/views.ts";
import { sizesOf, sizeTensor } from "../../../imported/known.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axesIn, axisOf, choiceOf, listedAxes, ofOneType } from "../operands.ts";

const reshaped: OnnxOp = ([x, given], node) => {
  const asked = sizesOf(given, "the shape");
  const copies = (size: Dim): boolean => size === 0 && !node.int("allowzero", 0);
  if (asked.slice(x.ndim).some(copies)) {
    fail("shape-mismatch", `The shape ${formatShape(asked)} copies a size that ${formatShape(x.shape)} does not have.`);
  }
  const sizes = asked.map((size, axis) => (copies(size) ? x.shape[axis] : size));
  if (!sizes.includes(0) || !sizes.includes(-1)) return np.reshape(x, sizes);
  // Beside an empty axis, the -1 is worked out from the other sizes.
  const counted = (all: readonly Dim[]): Dim => productOf(all.filter((size) => size !== 0 && size !== -1));
  return np.reshape(x, sizes.with(sizes.indexOf(-1), floorDivDims(counted(x.shape), counted(sizes))));
};

/** The axes of size 1. No graph can change its rank, so a symbolic size is checked at each call not to be 1. */
function singleAxes(node: OnnxNode, x: Tensor): number[] {
  for (const size of x.type.shape) {
    if (typeof size === "number" || lowerBound(size) > 1) continue;
    const reason = `Squeeze has no axes, so its rank changes when ${size} is 1. Fix that size, with --dim or in the specs.`;
    debug.assert(sizeTensor(size).notEqual(1), `In the node "${node.name}": ${reason}`);
  }
  return axesOf(x.shape).filter((axis) => x.shape[axis] === 1);
}

const squeeze: OnnxOp = ([x, given], node) => {
  const listed = axesIn(node, given, x.ndim);
  const axes = listed?.length ? listed : singleAxes(node, x);
  const wide = axes.find((axis) => !mayEqual(x.shape[axis], 1));
  if (wide !== undefined) fail("shape-mismatch", `Axis ${wide} of ${formatShape(x.shape)} is not of size 1.`);
  return reshape(x, omit(x.shape, axes));
};

const unsqueeze: OnnxOp = ([x, given], node) =>
  np.expandDims(x, listedAxes(node, given) ?? fail("invalid-model", "It has no axes."));

const flatten: OnnxOp = ([x], node) => {
  const axis = node.int("axis", 1) === x.ndim ? x.ndim : axisOf(node, x.ndim, 1);
  return reshape(x, [productOf(x.shape.slice(0, axis)), productOf(x.shape.slice(axis))]);
};

const concat: OnnxOp = (inputs, node) => {
  // Exporters write an empty vector where a part of any rank is missing.
  const parts = ofOneType(node, inputs).filter((x) => x.ndim !== 1 || x.size !== 0);
  return parts.length === 0 ? inputs[0] : np.concatenate(parts, { axis: axisOf(node, parts[0].ndim) });
};

const tile: OnnxOp = ([x, given]) => {
  const repeats = sizesOf(given, "the repeats");
  if (repeats.length !== x.ndim) fail("shape-mismatch", `It has ${repeats.length} repeats for ${x.ndim} axes.`);
  return np.tile(x, repeats);
};

function blockSide(node: OnnxNode, x: Tensor): number {
  if (x.ndim !== 4) fail("shape-mismatch", `${node.op} needs four axes, but got ${formatShape(x.shape)}.`);
  return checkPositives(node.op, "blocksize", [node.int("blocksize")], 1)[0];
}

const depthToSpace: OnnxOp = ([x], node) => {
  const side = blockSide(node, x);
  const [batch, channels, height, width] = x.shape;
  const depth = floorDivDims(channels, side * side);
  const blocks =
    choiceOf(node, "mode", ["DCR", "CRD"]) === "DCR"
      ? transpose(reshape(x, [batch, side, side, depth, height, width]), [0, 3, 4, 1, 5, 2])
      : transpose(reshape(x, [batch, depth, side, side, height, width]), [0, 1, 4, 2, 5, 3]);
  return reshape(blocks, [batch, depth, mulDims(height, side), mulDims(width, side)]);
};

const spaceToDepth: OnnxOp = ([x], node) => {
  const side = blockSide(node, x);
  const [batch, channels, height, width] = x.shape;
  const [rows, columns] = [floorDivDims(height, side), floorDivDims(width, side)];
  const blocks = transpose(reshape(x, [batch, channels, rows, side, columns, side]), [0, 3, 5, 1, 2, 4]);
  return reshape(blocks, [batch, mulDims(channels, side * side), rows, columns]);
};

export const SHAPES: OnnxOps = {
  Concat: concat,
  DepthToSpace: depthToSpace,
  Expand: ([x, shape], node) => np.broadcastTo(x, commonShape(node.op, [x.shape, sizesOf(shape, "the shape")])),
  Flatten: flatten,
  Reshape: reshaped,
  Shape: ([x], node) => sizeTensor(x.shape.slice(node.int("start", 0), node.int("end", x.ndim)), "int64"),
  Size: ([x]) => sizeTensor(productOf(x.shape), "int64"),
  SpaceToDepth: spaceToDepth,
  Squeeze: squeeze,
  Tile: tile,
  Transpose: ([x], node) => np.transpose(x, node.has("perm") ? node.ints("perm") : null),
  Unsqueeze: unsqueeze,
};
