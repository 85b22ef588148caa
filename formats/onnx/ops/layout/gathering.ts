import { addDims, type Dim } from "../../../../compiler/ir/dim.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { axesOf, formatShape, range } from "../../../../compiler/ir/types.ts";
import { checkInteger } from "../../../../library/core/arguments.ts";
import { toIndex } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { gather } from "../../../../library/indexing/gather.ts";
import { inRange, wrapPositions } from "../../../../library/indexing/positions.ts";
import { debug, np } from "../../../../library/namespaces.ts";
import { broadcast, iota, narrow, reshape, slice, unifyAxes } from "../../../../library/primitives/views.ts";
import { tryKnown } from "../../../imported/known.ts";
import { reversePrefixes } from "../../../imported/rearranging.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axisOf, checkSameDType, choiceOf } from "../operands.ts";

/** `indices` as numbers, if they are known. Throws if one is out of range for an axis of `size`. */
function knownIndices(indices: Tensor, size: Dim): number[] | undefined {
  const known = tryKnown(indices);
  if (!known?.every((index) => typeof index === "number")) return undefined;
  const outOfRange = typeof size === "number" ? known.find((index) => index < -size || index >= size) : undefined;
  if (outOfRange !== undefined) {
    fail("invalid-index", `The index ${outOfRange} is out of range for an axis of size ${size}.`);
  }
  return known;
}

/** Makes `indices` non-negative. In ONNX an index out of range is an error, so unknown indices get a run-time check. */
export function positionsOf(node: OnnxNode, indices: Tensor, size: Dim): Tensor {
  const known = knownIndices(indices, size);
  const given = toIndex(node.op, indices);
  const positions = known?.every((index) => index >= 0) ? given : wrapPositions(given, size);
  if (!known || typeof size !== "number") {
    const message = `In the node "${node.name}" (${node.op}): An index is out of range for an axis of size ${size}.`;
    debug.assert(inRange(positions, size), message);
  }
  return positions;
}

const gatherAlong: OnnxOp = ([x, indices], node) => {
  const axis = axisOf(node, x.ndim, 0);
  const size = x.type.shape[axis];
  const known = knownIndices(indices, size);
  // Consecutive indices become a slice, which is a view.
  if (known?.length && known.every((index, i) => index === known[0] + i && index < 0 === known[0] < 0)) {
    const run = narrow(x, axis, known[0] < 0 ? addDims(size, known[0]) : known[0], known.length);
    return reshape(run, x.shape.toSpliced(axis, 1, ...indices.shape));
  }
  return gather(node.op, x, [axis], [positionsOf(node, indices, size)], axis);
};

/** The index along every axis of `x` for an Elements op: `indices` along the op's axis, and an iota along the others. */
function elementIndices(node: OnnxNode, x: Tensor, indices: Tensor): Tensor[] {
  const axis = axisOf(node, x.ndim, 0);
  if (indices.ndim !== x.ndim) {
    fail("shape-mismatch", `The indices ${formatShape(indices.shape)} must have the rank of ${formatShape(x.shape)}.`);
  }
  // The slice is unused, but making it checks that the other coordinates are in range.
  const origin = x.shape.map(() => 0);
  slice(x, origin, indices.shape.with(axis, x.shape[axis]));
  return x.shape.map((size, i) => (i === axis ? positionsOf(node, indices, size) : iota(indices.shape, i)));
}

/** Splits the last axis of `indices` into one index tensor for each axis of `x`, starting at the axis `first`. */
function coordinates(node: OnnxNode, x: Tensor, indices: Tensor, first = 0): Tensor[] {
  requireRank("indices", indices, 1, Infinity);
  const depth = checkInteger(node.op, "number of coordinates", indices.shape.at(-1));
  if (first + depth > x.ndim) fail("shape-mismatch", `It has ${depth} coordinates for ${x.ndim - first} axes.`);
  return range(0, depth).map((i) => positionsOf(node, indices.get("...", i), x.shape[first + i]));
}

const gatherNd: OnnxOp = ([data, given], node) => {
  const shared = node.int("batch_dims", 0);
  if (shared < 0 || shared >= Math.min(data.ndim, given.ndim)) {
    fail("invalid-axis", `Its batch_dims, ${shared}, must be less than the ranks of its operands.`);
  }
  const batch = range(0, shared);
  const [x, indices] = unifyAxes(data, batch, given, batch);
  const rows = indices.shape.slice(0, -1);
  const places = [...batch.map((axis) => iota(rows, axis)), ...coordinates(node, x, indices, shared)];
  return places.length === 0
    ? broadcast(x, [...rows, ...x.shape])
    : gather(node.op, x, range(0, places.length), places, 0);
};

const scatter =
  (indicesOf: (node: OnnxNode, x: Tensor, indices: Tensor) => Tensor[]): OnnxOp =>
  ([x, indices, updates], node) => {
    checkSameDType(node, [x, updates]);
    const reduction = choiceOf(node, "reduction", ["none", "add", "mul", "max", "min"]);
    const places = x.at(...indicesOf(node, x, indices));
    return places[reduction === "none" ? "set" : reduction](updates, { wrapNegativeIndices: false });
  };

const tensorScatter: OnnxOp = ([past, update, starts], node) => {
  const axis = axisOf(node, past.ndim, -2);
  if (axis === 0) fail("invalid-axis", "Its axis cannot be 0, which is the batch.");
  requireRank("update", update, past.ndim);
  const others = axesOf(past.shape).toSpliced(axis, 1);
  const [cache, given] = unifyAxes(past, others, update, others);
  const fresh = np.moveaxis(given, axis, 1);
  const rows = iota(fresh.shape.slice(0, 2), 0);
  const steps = iota(fresh.shape.slice(0, 2), 1);
  const moved = starts ? steps.add(toIndex(node.op, starts).get(":", null)) : steps;
  const circular = choiceOf(node, "mode", ["linear", "circular"]) === "circular";
  const length = cache.shape[axis];
  const places = circular ? np.remainder(moved, length) : positionsOf(node, moved, length);
  // The cache keeps the order of its axes, so that it can be updated in place.
  const between = range(1, axis).map(() => ":");
  return cache.at(rows, ...between, places).set(fresh, { wrapNegativeIndices: false });
};

export const GATHERING: OnnxOps = {
  Gather: { opsets: [1, 29], attributes: ["axis"], requiredInputs: [0, 1], run: gatherAlong },
  GatherElements: {
    opsets: [11, 29],
    attributes: ["axis"],
    requiredInputs: [0, 1],
    run: ([x, indices], node) => gather(node.op, x, axesOf(x.shape), elementIndices(node, x, indices), 0),
  },
  GatherND: { opsets: [11, 28], attributes: ["batch_dims"], requiredInputs: [0, 1], run: gatherNd },
  ReverseSequence: {
    opsets: [10, 27],
    attributes: ["batch_axis", "time_axis"],
    requiredInputs: [0, 1],
    run: ([x, lengths], node) =>
      reversePrefixes(node, x, lengths, [node.int("batch_axis", 1), node.int("time_axis", 0)]),
  },
  Scatter: {
    opsets: [9, 29],
    attributes: ["axis", "reduction"],
    requiredInputs: [0, 1, 2],
    run: scatter(elementIndices),
  },
  ScatterElements: {
    opsets: [11, 28],
    attributes: ["axis", "reduction"],
    requiredInputs: [0, 1, 2],
    run: scatter(elementIndices),
  },
  ScatterND: { opsets: [11, 28], attributes: ["reduction"], requiredInputs: [0, 1, 2], run: scatter(coordinates) },
  TensorScatter: { opsets: [24, 29], attributes: ["axis", "mode"], requiredInputs: [0, 1], run: tensorScatter },
};
