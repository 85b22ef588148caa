import type { TensorData } from "../../../runtime/arrays.ts";
import { attribute } from "../../ir/attributes.ts";
import type { Value } from "../../ir/graph.ts";
import { fail } from "../../ir/location.ts";
import { axesOf, type TensorType } from "../../ir/types.ts";
import type { Emitter } from "../emitter.ts";
import { multiPrimitive, NO_TRANSFORMS, primitive } from "../primitive.ts";
import { allBatched } from "../rules/batching.ts";
import { checkAxes, shapeMismatch } from "../rules/operands.ts";
import { offsetsOf, stridesOf, take } from "../rules/strided.ts";

/** `x` with each line along `axis` rearranged: `order` says where in its line each element comes from. */
export function permuted(b: Emitter, x: Value, order: Value, axis: number): Value {
  const { shape } = order.type;
  const axes = axesOf(shape);
  return b.op("gather", [x, ...axes.map((i) => (i === axis ? order : b.iota(shape, i)))], { axes });
}

/** Ascending order, with NaN last. */
function compare(x: number, y: number): number {
  if (x < y) return -1;
  if (x > y) return 1;
  return Number(Number.isNaN(x)) - Number(Number.isNaN(y));
}

/** For each element of the sorted `keys`, the offset that it had before. */
export function sortedOffsets({ data, shape }: TensorData, axis: number): Int32Array {
  const strides = stridesOf(shape);
  const offsets = new Int32Array(data.length);
  for (const start of offsetsOf(shape.with(axis, 1), strides)) {
    const line = Array.from({ length: shape[axis] }, (_, i) => start + i * strides[axis]);
    line.sort((p, q) => compare(data[p], data[q]));
    for (let i = 0; i < line.length; i++) offsets[start + i * strides[axis]] = line[i];
  }
  return offsets;
}

/**
 * Sorts the first operand along `axis`, and moves the others with it. It is stable; NaN comes last, and -0 equals 0.
 */
export const sort = multiPrimitive<{ axis: number }>({
  name: "sort",
  nonFinite: "keeps",
  arity: { atLeast: 1 },
  attributes: { axis: attribute.natural },
  infer: (inputs, { axis }, { sizes }) => {
    const { shape } = inputs[0];
    checkAxes("sort", [axis], shape);
    const other = inputs.find((input) => !sizes.sameShape(input.shape, shape));
    if (other) shapeMismatch("sort", "operands of one shape", [shape, other.shape]);
    return inputs.map(({ dtype }) => ({ dtype, shape }));
  },
  evaluate: (inputs, { axis }) => {
    const offsets = sortedOffsets(inputs[0], axis);
    return inputs.map((input) => take(input, offsets));
  },
  jvp: (b, { inputs, tangents, attributes: { axis } }) => {
    const sorted = b.emit("sort", [...inputs, b.iota(inputs[0].type.shape, axis)], { axis });
    const order = sorted[inputs.length];
    return {
      outputs: sorted.slice(0, -1),
      tangents: tangents.map((tangent) => tangent && permuted(b, tangent, order, axis)),
    };
  },
  transpose: null,
  batch: (b, op) => ({
    outputs: b.emit("sort", allBatched(b, op), { axis: op.attributes.axis + 1 }),
    batched: op.inputs.map(() => true),
  }),
  lower: null,
});

/** Throws unless `keys` are a matrix of int32 or int64. */
export function checkIntegerRows(op: string, { dtype, shape }: TensorType): void {
  if (dtype !== "int32" && dtype !== "int64")
    fail("dtype-mismatch", `${op} needs int32 or int64 keys, but got ${dtype}.`);
  if (shape.length !== 2) shapeMismatch(op, "a matrix of keys", [shape]);
}

/**
 * The lowered form of a long sort on wasm. It reorders each row of the second operand by a stable sort of that row of
 * the keys.
 */
export const radixSort = primitive({
  name: "radix_sort",
  lowered: true,
  handwritten: true,
  arity: 2,
  attributes: {},
  infer: ([keys, values], _, sizes) => {
    checkIntegerRows("radix_sort", keys);
    if (!sizes.sameShape(keys.shape, values.shape)) {
      shapeMismatch("radix_sort", "two matrices of one shape", [keys.shape, values.shape]);
    }
    return values;
  },
  evaluate: ([keys, values]) => take(values, sortedOffsets(keys, 1)),
  ...NO_TRANSFORMS,
  lower: null,
});
