import { type Dim, subDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { range } from "../../../compiler/ir/types.ts";
import { checkAxis, checkInteger } from "../../../library/core/arguments.ts";
import { toIndex } from "../../../library/core/operands.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { gather } from "../../../library/indexing/gather.ts";
import { inRange } from "../../../library/indexing/positions.ts";
import { nn, np } from "../../../library/namespaces.ts";
import { iota, unifyAxes } from "../../../library/primitives/views.ts";
import { assertAt, checkedBetween, checkedIndices } from "../../imported/indices.ts";
import { scalarNumberOf, scalarSizeOf, sizesOf } from "../../imported/known.ts";
import { reversePrefixes } from "../../imported/rearranging.ts";
import { requireRank } from "../../imported/required-inputs.ts";
import type { TfNode, TfOp, TfOps } from "./node.ts";

// As in TensorFlow on a CPU, an index out of range is an error, and a negative one is out of range. Only a node whose
// `bad_indices_policy` is IGNORE reads zero there, and writes nothing.
const ignoresBadIndices = (node: TfNode): boolean => node.string("bad_indices_policy", "") === "IGNORE";
const DROP_BAD_INDICES = { mode: "drop", wrapNegativeIndices: false } as const;

const positionsOf = (node: TfNode, indices: Tensor, size: Dim): Tensor =>
  ignoresBadIndices(node) ? toIndex(node.op, indices) : checkedIndices(node, indices, size);

/** Gathers from `x` at `positions` along `axes`. In the result, the index axes come after `place` of the other axes. */
function read(node: TfNode, x: Tensor, axes: number[], positions: Tensor[], place: number): Tensor {
  const taken = gather(node.op, x, axes, positions, place);
  if (!ignoresBadIndices(node)) return taken;
  const valid = positions.map((along, i) => inRange(along, x.shape[axes[i]])).reduce((a, b) => np.logicalAnd(a, b));
  const after = Array(x.ndim - axes.length - place).fill(1);
  return np.where(valid.reshape([...valid.shape, ...after]), taken, np.zeros([], { dtype: x.dtype }));
}

const gatherAlong: TfOp = ([params, indices, given], node) => {
  const asked = node.int("batch_dims", 0);
  const shared = asked < 0 ? asked + indices.ndim : asked;
  const axis = checkAxis(node.op, given ? scalarNumberOf(given, "the axis") : shared, params.ndim);
  if (shared < 0 || shared > Math.min(axis, indices.ndim)) {
    fail(
      "invalid-axis",
      `The batch_dims of ${node.op} must be at most its axis, ${axis}, and the rank of its indices, but is ${asked}.`,
    );
  }
  const batch = range(0, shared);
  const [x, positions] = unifyAxes(params, batch, positionsOf(node, indices, params.shape[axis]), batch);
  const between = axis - shared;
  const taken = read(node, x, [...batch, axis], [...batch.map((i) => iota(positions.shape, i)), positions], between);
  return np.moveaxis(taken, range(between, axis), batch);
};

/** The positions along the leading axes of `x`, from rows of coordinates. */
function coordinates(node: TfNode, x: Tensor, indices: Tensor): Tensor[] {
  const columns = np.unstack(indices, { axis: -1 });
  requireRank("params", x, columns.length, Infinity);
  return columns.map((column, axis) => positionsOf(node, column, x.shape[axis]));
}

const gatherNd: TfOp = ([x, indices], node) => {
  requireRank("indices", indices, 1, Infinity);
  const depth = checkInteger(node.op, "number of coordinates", indices.shape.at(-1));
  if (depth === 0) return np.broadcastTo(x, [...indices.shape.slice(0, -1), ...x.shape]);
  return read(node, x, range(0, depth), coordinates(node, x, indices), 0);
};

const scatter =
  (kind: "set" | "add" | "max" | "min"): TfOp =>
  ([x, indices, updates], node) =>
    x.at(...coordinates(node, x, indices))[kind](updates, DROP_BAD_INDICES);

const invertPermutation: TfOp = ([x], node) => {
  const inverse = np.argsort(checkedIndices(node, x, x.size));
  assertAt(node, x.get(inverse).equal(iota([x.size], 0)), "An index occurs twice, so this is no permutation.");
  return inverse.astype(x.dtype);
};

const unsortedSegmentSum: TfOp = ([x, segments, given], node) => {
  const count = scalarSizeOf(given, "num_segments");
  // A negative id is allowed, and leaves its entry out.
  const ids = checkedBetween(node, "segment id", np.maximum(segments, -1), -1, subDims(count, 1));
  return np
    .zeros([count, ...x.shape.slice(segments.ndim)], { dtype: x.dtype })
    .at(ids)
    .add(x, DROP_BAD_INDICES);
};

export const GATHERING: TfOps = {
  Gather: gatherAlong,
  GatherNd: gatherNd,
  GatherV2: gatherAlong,
  InvertPermutation: invertPermutation,
  OneHot: ([indices, depth, on, off], node) => {
    const hot = nn.oneHot(indices, scalarSizeOf(depth, "the depth"), { axis: node.int("axis", -1), dtype: "bool" });
    return np.where(hot, on, off);
  },
  ResourceGather: gatherAlong,
  ResourceGatherNd: gatherNd,
  ReverseSequence: ([x, lengths], node) =>
    reversePrefixes(node, x, lengths, [node.int("batch_dim", 0), node.int("seq_dim")]),
  ScatterNd: ([indices, updates, shape], node) =>
    scatter("add")([np.zeros(sizesOf(shape), { dtype: updates.dtype }), indices, updates], node),
  TensorScatterAdd: scatter("add"),
  TensorScatterMax: scatter("max"),
  TensorScatterMin: scatter("min"),
  TensorScatterUpdate: scatter("set"),
  UnsortedSegmentSum: unsortedSegmentSum,
};
