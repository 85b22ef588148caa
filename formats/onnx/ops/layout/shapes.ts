import type { Condition } from "../../../../compiler/ir/conditions.ts";
import { dependsOnData, isDataCondition } from "../../../../compiler/ir/data-sizes.ts";
import {
  addDims,
  type Dim,
  exactQuotient,
  floorDivDims,
  maxDim,
  minDim,
  mulDims,
  productOf,
  subDims,
} from "../../../../compiler/ir/dim.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { formatShape, isStatic, omit, range, sizeOf } from "../../../../compiler/ir/types.ts";
import { decide, typicalValue } from "../../../../compiler/tracing/guards.ts";
import { checkPositives } from "../../../../library/core/arguments.ts";
import { sizesFromData } from "../../../../library/core/data-sizes.ts";
import { currentTrace } from "../../../../library/core/dispatch.ts";
import { toIndex } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { reshape, transpose } from "../../../../library/primitives/views.ts";
import { expand } from "../../../imported/broadcasting.ts";
import { knownAt, needsBinding, sizesOf, sizeTensor, specializeOn } from "../../../imported/known.ts";
import { squeezed, unitAxes } from "../../../imported/rearranging.ts";
import { isNonNegative, markNonNegative } from "../../../imported/size-algebra.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axesIn, axisOf, checkSameDType, choiceOf, listedAxes } from "../operands.ts";

// Reshape gives two entries of its shape a special meaning: -1 is inferred, and 0 copies the input's size. A symbolic
// entry may turn out to be either, and most of this file deals with that.

/** Replaces a symbolic size by a literal -1 if it is negative in this variant. */
function markInferred(asked: Dim): Dim {
  if (typeof asked === "number" || isNonNegative(asked)) return asked;
  if (specializeOn({ left: asked, relation: ">=", right: 0 }, typicalValue(asked) >= 0)) return asked;
  if (specializeOn({ left: asked, relation: "==", right: -1 }, true)) return -1;
  return fail("invalid-argument", `The size ${asked} in its shape is less than -1.`);
}

/** `copyIfZero` for a data size, which cannot have variants. The result is right whether the size is 0 or not. */
function copyIfZeroAtRunTime(x: Tensor, shape: readonly Dim[], axis: number): Dim {
  const asked = shape[axis];
  const own = x.type.shape.at(axis);
  if (own === undefined) return asked;
  const isZero = (size: Dim): Dim => subDims(1, minDim(size, 1));
  if (shape.includes(-1) || exactQuotient(sizeOf(x.type), asked) === undefined) {
    return markNonNegative(addDims(asked, mulDims(isZero(asked), own)));
  }
  // `asked` divides the size of `x`, so if it is 0 then `x` is empty. Copying a nonzero size would then be valid only if
  // another size is 0 too. Keep `asked`, and reject that rare call.
  const copied = shape.map((size, i) => (size === 0 ? (x.type.shape[i] ?? 0) : size));
  const others = productOf(omit(copied, [axis]));
  currentTrace()?.require({ left: [asked, others, isZero(own)].reduce(addDims), relation: ">=", right: 1 });
  return asked;
}

/** The size of `axis` in the result, where a 0 in `shape` means the size of that axis of `x`. */
function copyIfZero(x: Tensor, shape: readonly Dim[], axis: number): Dim {
  const asked = shape[axis];
  const own: Dim | undefined = x.type.shape[axis];
  // If `asked` divides the input's size, then it is 0 only when that is 0 too, and copying changes nothing.
  const isSafe =
    asked !== 0 && (typeof asked === "number" || (own !== undefined && exactQuotient(own, asked) !== undefined));
  if (!isSafe && dependsOnData(asked)) return copyIfZeroAtRunTime(x, shape, axis);
  if (isSafe || decide({ left: asked, relation: ">=", right: 1 }, true)) return asked;
  return own ?? fail("shape-mismatch", `Its shape copies axis ${axis}, which ${formatShape(x.shape)} does not have.`);
}

/**
 * The size that a -1 stands for if one of the `others` may be 0, which ONNX leaves undefined. Here zeros on both sides
 * cancel like any other size: reshaping `[0, 3, 4]` to `[0, -1]` infers 12, and reshaping `[0, 0, 4]` infers 0.
 */
function inferredBesideEmpty(x: Tensor, others: readonly Dim[]): Dim | undefined {
  const remaining: Dim[] = [...x.type.shape];
  const unmatched: Dim[] = [];
  for (const size of others) {
    if (size !== 0 && remaining.includes(size)) remaining.splice(remaining.indexOf(size), 1);
    else unmatched.push(size);
  }
  const isPlain = !isStatic(others) && isStatic(unmatched) && !unmatched.includes(0);
  if (isPlain) return floorDivDims(productOf(remaining), productOf(unmatched));
  const isFilled: Condition = { left: productOf(others), relation: ">=", right: 1 };
  if (decide(isFilled, !isDataCondition(isFilled))) return undefined;
  const zerosIn = (sizes: readonly Dim[]): Dim => sizes.map((size) => subDims(1, minDim(size, 1))).reduce(addDims, 0);
  const hasSpareZero = minDim(maxDim(subDims(zerosIn(x.shape), zerosIn(others)), 0), 1);
  const nonZeroProduct = (sizes: readonly Dim[]): Dim => productOf(sizes.map((size) => maxDim(size, 1)));
  return mulDims(subDims(1, hasSpareZero), floorDivDims(nonZeroProduct(x.shape), nonZeroProduct(others)));
}

/** The result shape if entries of `given` depend on data. The program resolves 0 and -1 before it binds the sizes. */
function shapeFromData(x: Tensor, given: Tensor, copiesZeros: boolean): Dim[] {
  const entries = toIndex("Reshape", given).ravel();
  const known = range(0, entries.size).map((axis) => knownAt(given, axis));
  const sizes = known.map((_, axis) => {
    const entry = entries.get(axis);
    return copiesZeros && axis < x.ndim ? np.where(entry.equal(0), sizeTensor(x.shape[axis]), entry) : entry;
  });
  // As in `inferredBesideEmpty`, zeros on both sides cancel.
  const zerosIn = (all: readonly Tensor[]) =>
    all.reduce((sum, size) => sum.add(size.equal(0).astype("int32")), sizeTensor(0));
  const nonZeroProduct = (all: readonly Tensor[]) =>
    all.reduce((product, size) => product.mul(np.maximum(size, 1)), sizeTensor(1));
  const own = x.shape.map((size) => sizeTensor(size));
  const inferred = np.where(
    zerosIn(own).greater(zerosIn(sizes)),
    0,
    np.floorDivide(nonZeroProduct(own), nonZeroProduct(sizes)),
  );
  const isFixed = (size: Dim | undefined, axis: number): size is Dim =>
    size !== undefined && (typeof size === "number" ? size > 0 : size === x.type.shape[axis]);
  const open = sizes.filter((_, axis) => !isFixed(known[axis], axis));
  const resolved = open.map((size) => np.where(size.equal(-1), inferred, size));
  const bound = sizesFromData(resolved, "the shape");
  return known.map((size, axis) => (isFixed(size, axis) ? size : (bound.shift() as Dim)));
}

const reshapeOp: OnnxOp = ([x, given], node) => {
  if (needsBinding(given)) return reshape(x, shapeFromData(x, given, !node.int("allowzero", 0)));
  const asked = sizesOf(given, "the shape").map(markInferred);
  const sizes = node.int("allowzero", 0) ? asked : asked.map((_, axis) => copyIfZero(x, asked, axis));
  const open = sizes.indexOf(-1);
  const inferred =
    open >= 0 && open === sizes.lastIndexOf(-1) ? inferredBesideEmpty(x, omit(sizes, [open])) : undefined;
  return np.reshape(x, inferred === undefined ? sizes : sizes.with(open, inferred));
};

const squeeze: OnnxOp = ([x, given], node) => {
  const listed = axesIn(node, given, x.ndim);
  return squeezed(x, listed?.length ? listed : unitAxes(x));
};

const unsqueeze: OnnxOp = ([x, given], node) =>
  np.expandDims(x, listedAxes(node, given) ?? fail("invalid-model", "It has no axes."));

const flatten: OnnxOp = ([x], node) => {
  const axis = node.int("axis", 1) === x.ndim ? x.ndim : axisOf(node, x.ndim, 1);
  return reshape(x, [productOf(x.shape.slice(0, axis)), productOf(x.shape.slice(axis))]);
};

const concat: OnnxOp = (inputs, node) => {
  // Exporters write an empty vector where a part of any rank is missing.
  const joinsMatrices = inputs.some((x) => x?.ndim > 1) || ![0, -1].includes(node.int("axis", 0));
  const isMissing = ({ shape }: Tensor): boolean =>
    shape.length === 1 &&
    (joinsMatrices ? specializeOn({ left: shape[0], relation: "==", right: 0 }, true) : shape[0] === 0);
  const parts = checkSameDType(node, inputs).filter((x) => !isMissing(x));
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
  const rows = floorDivDims(height, side);
  const columns = floorDivDims(width, side);
  const blocks = transpose(reshape(x, [batch, channels, rows, side, columns, side]), [0, 3, 5, 1, 2, 4]);
  return reshape(blocks, [batch, mulDims(channels, side * side), rows, columns]);
};

export const SHAPES: OnnxOps = {
  Concat: { opsets: [1, 29], attributes: ["axis"], requiredInputs: "all", run: concat },
  DepthToSpace: { opsets: [1, 27], attributes: ["blocksize", "mode"], run: depthToSpace },
  Expand: {
    opsets: [8, 29],
    requiredInputs: [0, 1],
    shapeInputs: [1],
    run: ([x, shape], node) => expand(node.op, x, sizesOf(shape, "the shape")),
  },
  Flatten: { opsets: [1, 29], attributes: ["axis"], run: flatten },
  Reshape: {
    opsets: [1, 29],
    attributes: ["allowzero"],
    requiredInputs: ({ opset }) => (opset < 5 ? [0] : [0, 1]),
    shapeInputs: [1],
    run: reshapeOp,
  },
  Shape: {
    opsets: [1, 29],
    attributes: ["end", "start"],
    readsOnlyShape: true,
    run: ([x], node) => sizeTensor(x.shape.slice(node.int("start", 0), node.int("end", x.ndim)), "int64"),
  },
  Size: { opsets: [1, 29], readsOnlyShape: true, run: ([x]) => sizeTensor(productOf(x.shape), "int64") },
  SpaceToDepth: { opsets: [1, 27], attributes: ["blocksize"], run: spaceToDepth },
  Squeeze: { opsets: [1, 29], attributes: ["axes"], shapeInputs: [1], run: squeeze },
  Tile: { opsets: [1, 29], requiredInputs: [0, 1], shapeInputs: [1], run: tile },
  Transpose: {
    opsets: [1, 29],
    attributes: ["perm"],
    run: ([x], node) => np.transpose(x, node.has("perm") ? node.ints("perm") : null),
  },
  Unsqueeze: {
    opsets: [1, 29],
    attributes: ["axes"],
    requiredInputs: ({ opset }) => (opset < 13 ? [0] : [0, 1]),
    shapeInputs: [1],
    run: unsqueeze,
  },
};
