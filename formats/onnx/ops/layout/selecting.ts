import { fail } from "../../../../compiler/ir/location.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { gather } from "../../../../library/indexing/gather.ts";
import { np } from "../../../../library/namespaces.ts";
import { numbersOf } from "../../../imported/known.ts";
import type { OnnxOp, OnnxOps } from "../node.ts";
import { axisOf } from "../operands.ts";

// Ops whose shapes depend on data. They run eagerly, or on constants.

const DECIDES = "the operand that decides the size of its result";

const nonzeroPlaces = (x: Tensor): number[] => numbersOf(x, DECIDES).flatMap((value, i) => (value === 0 ? [] : i));

const nonZero: OnnxOp = ([x]) => {
  const places = nonzeroPlaces(x);
  const rows = x.shape.flatMap((size, axis) => {
    const stride = x.shape.slice(axis + 1).reduce((a, b) => a * b, 1);
    return places.map((place) => Math.floor(place / stride) % size);
  });
  return np.array(BigInt64Array.from(rows, BigInt), { shape: [x.ndim, places.length] });
};

const compress: OnnxOp = ([given, condition], node) => {
  const [x, axis] = node.has("axis") ? [given, axisOf(node, given.ndim)] : [given.ravel(), 0];
  const places = nonzeroPlaces(condition);
  const [last = -1, size] = [places.at(-1), x.type.shape[axis]];
  if (typeof size === "number" && last >= size) {
    fail("invalid-index", `Its condition keeps entry ${last} of an axis of size ${size}.`);
  }
  return gather(node.op, x, [axis], [np.array(Int32Array.from(places))], axis);
};

const unique: OnnxOp = ([given], node) => {
  numbersOf(given, DECIDES);
  const [x, axis] = node.has("axis") ? [given, axisOf(node, given.ndim)] : [given.ravel(), 0];
  const wanted = { axis, returnIndex: true, returnInverse: true, returnCounts: true } as const;
  const [values, firsts, inverse, counts] = np.unique(x, wanted) as Tensor[];
  const order = node.int("sorted", 1) ? np.arange(firsts.size) : np.argsort(firsts);
  const places = [firsts.get(order), np.argsort(order).get(inverse.ravel()), counts.get(order)];
  return [gather(node.op, values, [axis], [order], axis), ...places.map((list) => list.astype("int64"))];
};

export const SELECTING: OnnxOps = {
  Compress: { opsets: [9, 27], attributes: ["axis"], requiredInputs: [0, 1], shapeInputs: [1], run: compress },
  NonZero: { opsets: [9, 29], run: nonZero },
  Unique: { opsets: [11, 27], attributes: ["axis", "sorted"], run: unique },
};
