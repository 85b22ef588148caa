import { provablyAtMost } from "../../../../compiler/ir/dim.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { getOrCompute, memoized } from "../../../../compiler/ir/maps.ts";
import { currentTrace, withTrace } from "../../../../library/core/dispatch.ts";
import { toIndex } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import type { Trace } from "../../../../library/core/trace.ts";
import { gather } from "../../../../library/indexing/gather.ts";
import { np } from "../../../../library/namespaces.ts";
import { checkedIndices } from "../../../imported/indices.ts";
import { tryKnown, valuesAreVisible } from "../../../imported/known.ts";
import type { OnnxOp, OnnxOps } from "../node.ts";
import { axisOf } from "../operands.ts";

// Ops whose shapes depend on data.

/** Exporters write a NonZero for each `x[mask]`. Sharing one result per mask gives them all the same data size. */
const nonZeroCache = memoized((_: Trace) => new WeakMap<Tensor, Tensor>());

function positionsOfNonzero(x: Tensor): Tensor {
  const known = valuesAreVisible() ? undefined : tryKnown(x);
  // For a constant, the result has a static length.
  const size = known?.every((value) => typeof value === "number") ? known.filter(Boolean).length : undefined;
  return np.argwhere(x, { size }).transpose([1, 0]).astype("int64");
}

const nonZero: OnnxOp = ([x]) => {
  const trace = currentTrace();
  return trace ? getOrCompute(nonZeroCache(trace), x, positionsOfNonzero) : positionsOfNonzero(x);
};

const compress: OnnxOp = ([given, condition], node) => {
  const [x, axis] = node.has("axis") ? [given, axisOf(node, given.ndim)] : [given.ravel(), 0];
  const places = positionsOfNonzero(condition.ravel()).get(0);
  const size = x.type.shape[axis];
  if (provablyAtMost(condition.size, size)) return gather(node.op, x, [axis], [toIndex(node.op, places)], axis);
  const last = tryKnown(places)?.at(-1);
  if (typeof size === "number" && typeof last === "number" && last >= size) {
    fail("invalid-index", `Its condition keeps entry ${last} of an axis of size ${size}.`);
  }
  return gather(node.op, x, [axis], [checkedIndices(node, places, size)], axis);
};

const unique: OnnxOp = ([given], node) => {
  const [x, axis] = node.has("axis") ? [given, axisOf(node, given.ndim)] : [given.ravel(), 0];
  // For a constant, the result has a static length.
  const known = valuesAreVisible() ? undefined : tryKnown(x);
  const size = known?.every((value) => typeof value === "number")
    ? withTrace(undefined, () => np.unique(np.array(known, { dtype: x.dtype, shape: x.shape }), { axis }).shape[axis])
    : undefined;
  const options = { axis, size, returnIndex: true, returnInverse: true, returnCounts: true } as const;
  const [values, firsts, inverse, counts] = np.unique(x, options) as Tensor[];
  const order = node.int("sorted", 1) ? np.arange(firsts.size) : np.argsort(firsts);
  const places = [firsts.get(order), np.argsort(order).get(inverse.ravel()), counts.get(order)];
  return [gather(node.op, values, [axis], [order], axis), ...places.map((list) => list.astype("int64"))];
};

export const SELECTING: OnnxOps = {
  Compress: { opsets: [9, 27], attributes: ["axis"], requiredInputs: [0, 1], shapeInputs: [1], run: compress },
  NonZero: { opsets: [9, 29], run: nonZero },
  Unique: { opsets: [11, 27], attributes: ["axis", "sorted"], run: unique },
};
