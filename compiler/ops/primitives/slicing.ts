import { attribute } from "../../ir/attributes.ts";
import { addDims, type Dim, maxDim, mulDims, subDims } from "../../ir/dim.ts";
import { fail } from "../../ir/location.ts";
import { formatShape, type TensorType } from "../../ir/types.ts";
import { scalarTypeOf } from "../../loops/expr.ts";
import { divideIndex, scaleIndex, shiftIndex, subIndex } from "../../loops/index-math.ts";
import type { ElementLowering } from "../lowering.ts";
import { byParts, primitive } from "../primitive.ts";
import { allBatched, withExampleRank } from "../rules/batching.ts";
import { checkAxes, checkLengths, commonDType, shapeMismatch } from "../rules/operands.ts";
import { allocate, dot, offsetsOf, place, stridesOf, take } from "../rules/strided.ts";

/** The length from the first to the last of `count` elements that lie `step` apart. */
export const spanOf = (count: Dim, step: number): Dim =>
  step === 1 ? count : maxDim(subDims(mulDims(count, step), step - 1), 0);

/** Where the elements of a `part` lie in a `whole`, when they begin at `start` and are `step` apart. */
function partOffsets(
  whole: readonly number[],
  part: readonly number[],
  start: readonly Dim[],
  step: readonly number[],
): Int32Array {
  const strides = stridesOf(whole);
  const stepped = strides.map((stride, axis) => stride * step[axis]);
  return offsetsOf(part, stepped, dot(strides, start as number[]));
}

export const slice = primitive({
  name: "slice",
  view: true,
  layout: true,
  moves: 1,
  selects: true,
  complex: byParts,
  arity: 1,
  attributes: { start: attribute.sizes, shape: attribute.sizes, step: attribute.positives },
  infer: ([x], { start, shape, step }, sizes) => {
    checkLengths("slice", x.shape.length, { start, shape, step });
    const fits = (size: Dim, axis: number): boolean =>
      [start[axis], shape[axis]].every((dim) => sizes.atLeast(dim, 0)) &&
      sizes.atLeast(size, addDims(start[axis], spanOf(shape[axis], step[axis])));
    if (!x.shape.every(fits)) {
      const wanted = `${formatShape(shape)} from ${formatShape(start)}`;
      fail("invalid-index", `A slice of ${wanted} does not fit in ${formatShape(x.shape)}.`);
    }
    return { dtype: x.dtype, shape };
  },
  evaluate: ([x], { start, step }, { shape }) => take(x, partOffsets(x.shape, shape, start, step)),
  jvp: "linear",
  transpose: (b, { types: [x], attributes: { start, shape, step }, cotangent }) => [
    b.pad(cotangent, {
      low: start,
      high: x.shape.map((size, axis) => subDims(size, addDims(start[axis], spanOf(shape[axis], step[axis])))),
      interior: step.map((gap) => gap - 1),
    }),
  ],
  batch: (b, { inputs: [x], size, attributes: { start, shape, step } }) =>
    b.slice(x, [0, ...start], [size, ...shape], [1, ...step]),
  lower: ({ attributes: { start, step } }) => ({
    kind: "element",
    at: (_, { index, read }) => {
      const source = index.map((at, axis) => scaleIndex(at, step[axis], start[axis]));
      return read(0, source);
    },
  }),
});

/** Puts the second operand, a scalar, before, after and between the elements of the first. */
export const pad = primitive({
  name: "pad",
  view: true,
  moves: 2,
  complex: byParts,
  arity: 2,
  attributes: { low: attribute.sizes, high: attribute.sizes, interior: attribute.naturals },
  infer: ([x, fill], { low, high, interior }, sizes) => {
    checkLengths("pad", x.shape.length, { low, high, interior });
    if (fill.shape.length > 0) shapeMismatch("pad", "a scalar to pad with", [fill.shape]);
    for (const width of [...low, ...high]) sizes.atLeast(width, 0);
    const shape = x.shape.map((size, i) => addDims(addDims(low[i], spanOf(size, interior[i] + 1)), high[i]));
    return { dtype: commonDType("pad", [x, fill]), shape };
  },
  evaluate: ([x, fill], { low, interior }, output) => {
    const step = interior.map((gap) => gap + 1);
    return place(allocate(output).fill(fill.data[0]), partOffsets(output.shape, x.shape, low, step), x.data);
  },
  jvp: "linear",
  transpose: (b, { inputs: [x, fill], types, attributes, cotangent }) => {
    const step = attributes.interior.map((gap) => gap + 1);
    const inside = x ? undefined : b.slice(cotangent, attributes.low, types[0].shape, step);
    if (fill) return [inside, undefined];
    const isFill = b.op("pad", [b.zeros({ dtype: "bool", shape: types[0].shape }), 1], attributes);
    return [inside, b.unbroadcast(b.select(isFill, cotangent, 0), [])];
  },
  batch: (b, op) => {
    const { low, high, interior } = op.attributes;
    const padding = { low: [0, ...low], high: [0, ...high], interior: [0, ...interior] };
    if (!op.batched[1]) return b.op("pad", op.inputs, padding);
    const [x, fill] = allBatched(b, op);
    const isFill = b.op("pad", [b.zeros({ dtype: "bool", shape: x.type.shape.slice(1) }), 1], op.attributes);
    return b.select(isFill, withExampleRank(b, fill, low.length), b.pad(x, padding));
  },
  lower: ({ inputs: [x], attributes: { low, high, interior } }) => ({
    kind: "element",
    repeats: [1],
    at: (k, { index, read }) => {
      let inside = k.constant("bool", 1);
      const source = index.map((at, axis) => {
        const step = interior[axis] + 1;
        const shifted = shiftIndex(at, subDims(0, low[axis]));
        const position = divideIndex(shifted, step);
        if (low[axis] !== 0 || high[axis] !== 0) {
          inside = k.and(inside, k.inRange(shifted, spanOf(x.shape[axis], step)));
        }
        if (step > 1) {
          const remainder = subIndex(shifted, scaleIndex(position, step));
          inside = k.and(inside, k.compare("eq", k.index(remainder), 0));
        }
        return position;
      });
      return k.where(inside, () => read(0, source), read(1, []));
    },
  }),
});

/** The offset of each part along `axis`, followed by the total length. */
function boundaries(parts: readonly TensorType[], axis: number): Dim[] {
  const starts: Dim[] = [0];
  for (const { shape } of parts) starts.push(addDims(starts[starts.length - 1], shape[axis]));
  return starts;
}

// The elementwise lowering of `concatenate` evaluates every part at every position, so it is offered only for a few
// parts.
const MAX_SELECTED_PARTS = 3;

export const concatenate = primitive({
  name: "concatenate",
  moves: Infinity,
  complex: byParts,
  arity: { atLeast: 1 },
  attributes: { axis: attribute.natural },
  infer: (parts, { axis }, sizes) => {
    const { shape } = parts[0];
    checkAxes("concatenate", [axis], shape);
    for (const other of parts) {
      const fits =
        other.shape.length === shape.length && sizes.sameShape(shape.with(axis, 0), other.shape.with(axis, 0));
      if (!fits) shapeMismatch("concatenate", `shapes that differ only along axis ${axis}`, [shape, other.shape]);
    }
    return { dtype: commonDType("concatenate", parts), shape: shape.with(axis, boundaries(parts, axis)[parts.length]) };
  },
  evaluate: (parts, { axis }, output) => {
    const result = allocate(output);
    const strides = stridesOf(output.shape);
    const starts = boundaries(parts, axis);
    for (const [i, { shape, data }] of parts.entries()) {
      place(result, offsetsOf(shape, strides, strides[axis] * (starts[i] as number)), data);
    }
    return result;
  },
  jvp: "linear",
  transpose: (b, { inputs, types, attributes: { axis }, cotangent }) => {
    const starts = boundaries(types, axis);
    return types.map(({ shape }, i) => (inputs[i] ? undefined : b.narrow(cotangent, axis, starts[i], shape[axis])));
  },
  batch: (b, op) => b.op("concatenate", allBatched(b, op), { axis: op.attributes.axis + 1 }),
  lower: ({ inputs, attributes: { axis } }) => {
    const starts = boundaries(inputs, axis);
    const at: ElementLowering["at"] = (k, { index, read }) =>
      inputs.reduce(
        (earlier, { shape }, i) => {
          const position = shiftIndex(index[axis], subDims(0, starts[i]));
          return k.where(k.inRange(position, shape[axis]), () => read(i, index.with(axis, position)), earlier);
        },
        k.constant(scalarTypeOf(inputs[0].dtype), 0),
      );
    return {
      kind: "writes",
      asElements: inputs.length <= MAX_SELECTED_PARTS ? { kind: "element", at } : undefined,
      writes: inputs.map(({ shape }, i) => ({
        shape,
        at: (_, { index, read }) => ({
          target: index.with(axis, shiftIndex(index[axis], starts[i])),
          value: read(i, index),
        }),
      })),
    };
  },
});
