import { fail } from "../../../compiler/ir/location.ts";
import { range } from "../../../compiler/ir/types.ts";
import { checkAxis, checkInteger } from "../../../library/core/arguments.ts";
import { toIndex } from "../../../library/core/operands.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { gather } from "../../../library/indexing/gather.ts";
import { inRange } from "../../../library/indexing/positions.ts";
import { nn, np } from "../../../library/namespaces.ts";
import { agree, iota } from "../../../library/primitives/views.ts";
import { loneNumber, loneSize, sizesOf } from "../../imported/known.ts";
import { reversePrefixes } from "../../imported/rearranging.ts";
import { requireRank } from "../../imported/required-inputs.ts";
import type { TfNode, TfOp, TfOps } from "./node.ts";

// As in TensorFlow on a GPU, a position out of range, which a negative one is, reads zero and writes nothing.
const OUT_OF_RANGE = { mode: "drop", wrapNegativeIndices: false } as const;

/** The entries of `x` at `positions` along `axes`. Their shape follows `place` of the other axes. */
function read(node: TfNode, x: Tensor, axes: number[], positions: Tensor[], place: number): Tensor {
  const valid = positions.map((along, i) => inRange(along, x.shape[axes[i]])).reduce((a, b) => np.logicalAnd(a, b));
  const taken = gather(node.op, x, axes, positions, place);
  const after = Array(x.ndim - axes.length - place).fill(1);
  return np.where(valid.reshape([...valid.shape, ...after]), taken, np.zeros([], { dtype: x.dtype }));
}

const gatherAlong: TfOp = ([params, indices, given], node) => {
  const asked = node.int("batch_dims", 0);
  const shared = asked < 0 ? asked + indices.ndim : asked;
  const axis = checkAxis(node.op, given ? loneNumber(given, "the axis") : shared, params.ndim);
  if (shared < 0 || shared > Math.min(axis, indices.ndim)) {
    fail(
      "invalid-axis",
      `The batch_dims of ${node.op} must be at most its axis, ${axis}, and the rank of its indices, but is ${asked}.`,
    );
  }
  const batch = range(0, shared);
  const [x, positions] = agree(params, batch, toIndex(node.op, indices), batch);
  const between = axis - shared;
  const taken = read(node, x, [...batch, axis], [...batch.map((i) => iota(positions.shape, i)), positions], between);
  return np.moveaxis(taken, range(between, axis), batch);
};

/** The positions along each leading axis, from rows of coordinates. */
const coordinates = (node: TfNode, indices: Tensor): Tensor[] => np.unstack(toIndex(node.op, indices), { axis: -1 });

const gatherNd: TfOp = ([x, indices], node) => {
  const depth = checkInteger(
    node.op,
    "number of coordinates",
    requireRank("indices", indices, 1, Infinity).shape.at(-1),
  );
  requireRank("params", x, depth, Infinity);
  if (depth === 0) return np.broadcastTo(x, [...indices.shape.slice(0, -1), ...x.shape]);
  return read(node, x, range(0, depth), coordinates(node, indices), 0);
};

const scatter =
  (kind: "set" | "add" | "max" | "min"): TfOp =>
  ([x, indices, updates], node) =>
    x.at(...coordinates(node, indices))[kind](updates, OUT_OF_RANGE);

export const GATHERING: TfOps = {
  Gather: gatherAlong,
  GatherNd: gatherNd,
  GatherV2: gatherAlong,
  InvertPermutation: ([x]) => np.argsort(x).astype(x.dtype),
  OneHot: ([indices, depth, on, off], node) =>
    np.where(nn.oneHot(indices, loneSize(depth, "the depth"), { axis: node.int("axis", -1), dtype: "bool" }), on, off),
  ResourceGather: gatherAlong,
  ResourceGatherNd: gatherNd,
  ReverseSequence: ([x, lengths], node) => reversePrefixes(x, lengths, [node.int("batch_dim", 0), node.int("seq_dim")]),
  ScatterNd: ([indices, updates, shape], node) =>
    scatter("add")([np.zeros(sizesOf(shape), { dtype: updates.dtype }), indices, updates], node),
  TensorScatterAdd: scatter("add"),
  TensorScatterMax: scatter("max"),
  TensorScatterMin: scatter("min"),
  TensorScatterUpdate: scatter("set"),
  UnsortedSegmentSum: ([x, segments, count]) =>
    np
      .zeros([...sizesOf(count), ...x.shape.slice(segments.ndim)], { dtype: x.dtype })
      .at(segments)
      .add(x, OUT_OF_RANGE),
};
