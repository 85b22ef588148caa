import { ceilDivDims, type Dim, mulDims } from "../../../../compiler/ir/dim.ts";
import { isInteger } from "../../../../compiler/ir/dtype.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { formatShape } from "../../../../compiler/ir/types.ts";
import { sizesFromData } from "../../../../library/core/data-sizes.ts";
import { toIndex } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { wrapPositions } from "../../../../library/indexing/positions.ts";
import { lax, nn, np } from "../../../../library/namespaces.ts";
import { knownDifference } from "../../../imported/differences.ts";
import { assertAt } from "../../../imported/indices.ts";
import { scalarNumberOf, scalarSizeOf, sizesOf, tryKnown, valuesAreVisible } from "../../../imported/known.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import { maxSize } from "../../../imported/size-algebra.ts";
import { packingOf } from "../../packed.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { scalar } from "../operands.ts";

function stepOf(delta: Tensor): number {
  const step = scalarNumberOf(delta, "the step");
  return step || fail("invalid-argument", `The step of a range cannot be ${step}.`);
}

/** The length of a range of floats: how many steps of `delta` cover `span`. */
function floatRangeLength(span: Tensor, delta: Tensor): Dim {
  const [length] = tryKnown(span) ?? [];
  const step = stepOf(delta);
  if (typeof length === "number") return Math.max(Math.ceil(length / step), 0);
  return maxSize(sizesOf(span.div(delta).ceil(), "the length of a range")[0], 0);
}

function integerRangeLength(start: Tensor, limit: Tensor, delta: Tensor): Dim {
  const gap = tryKnown(start) ? undefined : knownDifference(start, limit);
  const span = gap ?? sizesOf(limit.sub(start), "the length of a range")[0];
  const step = stepOf(delta);
  return ceilDivDims(maxSize(mulDims(span, Math.sign(step)), 0), Math.abs(step));
}

/** The length of a range that depends on data. */
function rangeLengthFromData(node: OnnxNode, span: Tensor, delta: Tensor): Dim {
  if (tryKnown(delta)) stepOf(delta);
  else assertAt(node, delta.notEqual(0), "The step of a range cannot be 0.");
  const isIntegerRange = isInteger(span.dtype);
  const steps = isIntegerRange ? np.floorDivide(span.neg(), delta).neg() : np.minimum(span.div(delta).ceil(), 2 ** 32);
  const count = np.where(delta.equal(0), 0, np.maximum(steps, 0)).astype("int64");
  return sizesFromData([toIndex(node.op, count)], "the length of a range")[0];
}

function lengthOfRange(node: OnnxNode, start: Tensor, limit: Tensor, delta: Tensor): Dim {
  const span = limit.sub(start);
  const isIntegerRange = isInteger(span.dtype);
  const isKnown = (): boolean => {
    if (typeof tryKnown(delta)?.[0] !== "number") return false;
    if (tryKnown(span)) return true;
    return (isIntegerRange ? knownDifference(start, limit) : tryKnown(span.div(delta).ceil())) !== undefined;
  };
  if (!valuesAreVisible() && !isKnown()) return rangeLengthFromData(node, span, delta);
  return isIntegerRange ? integerRangeLength(start, limit, delta) : floatRangeLength(span, delta);
}

const range: OnnxOp = (inputs, node) => {
  const { dtype } = inputs[0];
  const wide = isInteger(dtype) || dtype === "float64" ? dtype : "float32";
  const [start, limit, delta] = inputs.map((x) => scalar(x).astype(wide));
  const count = lengthOfRange(node, start, limit, delta);
  return lax.iota(wide, count).mul(delta).add(start).astype(dtype);
};

const eyeLike: OnnxOp = ([x], node) => {
  if (x.ndim !== 2) fail("shape-mismatch", `EyeLike needs a matrix, but got ${formatShape(x.shape)}.`);
  return np.eye(x.shape[0], { M: x.shape[1], k: node.int("k", 0), dtype: node.dtype("dtype", x.dtype) });
};

const trilu: OnnxOp = ([x, k], node) => {
  requireRank("input", x, 2, Infinity);
  const rows = lax.iota("int32", x.shape[x.ndim - 2]);
  const columns = lax.iota("int32", x.shape[x.ndim - 1]);
  const diagonals = columns.sub(rows.get(":", null));
  const limit = k ? toIndex(node.op, scalar(k)) : 0;
  const kept = node.int("upper", 1) ? diagonals.greaterEqual(limit) : diagonals.lessEqual(limit);
  return np.where(kept, x, np.zeros([], { dtype: x.dtype }));
};

const oneHot: OnnxOp = ([indices, depth, values], node) => {
  const classes = scalarSizeOf(depth.astype("int64"), "the depth");
  const given = toIndex(node.op, indices.astype("int64"));
  const positions = node.opset < 11 ? given : wrapPositions(given, classes);
  const hot = nn.oneHot(positions, classes, { axis: node.int("axis", -1), dtype: "bool" });
  return np.where(hot, values.get(1), values.get(0));
};

export const CREATION: OnnxOps = {
  ConstantOfShape: {
    opsets: [9, 29],
    attributes: ["value"],
    shapeInputs: [0],
    run([shape], node) {
      const value = node.has("value") ? node.tensor("value") : np.zeros([]);
      if (packingOf(value)) node.refuse("Its value has a type of under 8 bits.");
      return np.broadcastTo(scalar(value), sizesOf(shape, "the shape"));
    },
  },
  EyeLike: { opsets: [9, 29], attributes: ["dtype", "k"], unwidenedInputs: [0], dtypesFrom: [], run: eyeLike },
  OneHot: {
    opsets: [9, 27],
    attributes: ["axis"],
    requiredInputs: [0, 1, 2],
    shapeInputs: [1],
    dtypesFrom: [2],
    run: oneHot,
  },
  Range: {
    opsets: [11, 29],
    // Intermediate values always have at least the precision of float32.
    ignoredAttributes: ["stash_type"],
    requiredInputs: [0, 1, 2],
    shapeInputs: [0, 1, 2],
    run: range,
  },
  Trilu: { opsets: [14, 29], attributes: ["upper"], run: trilu },
};
