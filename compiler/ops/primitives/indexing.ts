import { elementCount, type TensorData } from "../../../runtime/arrays.ts";
import { roundToHalf } from "../../../runtime/half.ts";
import { attribute } from "../../ir/attributes.ts";
import type { Conditions } from "../../ir/conditions.ts";
import { type Dim, lowerBound, minDim, productOf, subDims } from "../../ir/dim.ts";
import { isFloat, isHalf, workingDType } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import { fail } from "../../ir/location.ts";
import { formatShape, interleave, omit, type Shape, type TensorType } from "../../ir/types.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import type { Expr, Reducer } from "../../loops/expr.ts";
import type { Emitter } from "../emitter.ts";
import type { LoopPoint } from "../lowering.ts";
import { byParts, primitive, type SingleJvpInput, type Tangent } from "../primitive.ts";
import { allBatched, moveAxis, shiftAxes } from "../rules/batching.ts";
import { ANY, checkAxes, checkLengths, commonDType, NUMBERS, shapeMismatch } from "../rules/operands.ts";
import { INT64_REDUCERS, REDUCERS } from "../rules/reducers.ts";
import { allocate, offsetsOf, stridesOf } from "../rules/strided.ts";

// `gather` and `scatter` work like NumPy's advanced indexing, `x[i, j]`. They take one int32 tensor of positions for
// each of `axes`, all of one shape. The selected elements have that shape, followed by the axes that are not indexed.

function selectedShape(
  op: string,
  x: Shape,
  positions: readonly TensorType[],
  axes: readonly number[],
  sizes: Conditions,
): Shape {
  checkLengths(op, positions.length, { axes });
  checkAxes(op, axes, x);
  const { shape } = positions[0];
  for (const other of positions) {
    if (other.dtype !== "int32") fail("dtype-mismatch", `${op} needs int32 positions, but got ${other.dtype}.`);
    if (!sizes.sameShape(shape, other.shape)) shapeMismatch(op, "positions of one shape", [shape, other.shape]);
  }
  return [...shape, ...omit(x, axes)];
}

/**
 * Calls `visit` for each selected element with its place among them, its offset in `x`, and whether it was in range.
 */
function forEachSelected(
  x: TensorData,
  positions: readonly TensorData[],
  axes: readonly number[],
  visit: (selected: number, offset: number, inRange: boolean) => void,
): void {
  const strides = stridesOf(x.shape);
  const rest = offsetsOf(omit(x.shape, axes), omit(strides, axes));
  const count = elementCount(positions[0].shape);
  for (let i = 0; i < count; i++) {
    let start = 0;
    let inRange = true;
    for (let j = 0; j < axes.length; j++) {
      const position = positions[j].data[i];
      const last = x.shape[axes[j]] - 1;
      if (position < 0 || position > last) inRange = false;
      start += Math.min(Math.max(position, 0), last) * strides[axes[j]];
    }
    for (let j = 0; j < rest.length; j++) visit(i * rest.length + j, start + rest[j], inRange);
  }
}

/** The positions for one selected element, and its index in the axes that are not indexed. */
function selection({ index, read }: LoopPoint, first: number, count: number, rank: number) {
  return {
    positions: Array.from({ length: count }, (_, i) => read(first + i, index.slice(0, rank))),
    rest: index.slice(rank),
  };
}

/**
 * Like `atPositions`, when both the tensor and the positions are batched. It indexes the batch axis with each example's
 * number.
 */
const withinExamples = (b: Emitter, positions: readonly Value[], axes: readonly number[]) =>
  atPositions(b, [b.iota(positions[0].type.shape, 0), ...positions], [0, ...shiftAxes(axes)]);

/** Positions out of range are clamped. */
export const gather = primitive({
  name: "gather",
  moves: 1,
  selects: true,
  complex: byParts,
  arity: { atLeast: 2 },
  attributes: { axes: attribute.naturals },
  infer: ([x, ...positions], { axes }, sizes) => {
    const shape = selectedShape("gather", x.shape, positions, axes, sizes);
    // An indexed axis may be empty only if the result is too. That needs no condition if the result's shape contains
    // the same size.
    const readable = (size: Dim): boolean =>
      lowerBound(size) >= 1 || shape.includes(size) || sizes.atLeast(size, minDim(productOf(shape), 1));
    if (!axes.every((axis) => readable(x.shape[axis]))) {
      fail("invalid-index", `Cannot index into an empty axis of the shape ${formatShape(x.shape)}.`);
    }
    return { dtype: x.dtype, shape };
  },
  evaluate: ([x, ...positions], { axes }, output) => {
    const result = allocate(output);
    forEachSelected(x, positions, axes, (selected, offset) => {
      result[selected] = x.data[offset];
    });
    return result;
  },
  jvp: (b, { inputs: [, ...positions], tangents: [tangent], attributes }) =>
    tangent && b.op("gather", [tangent, ...positions], attributes),
  transpose: (b, { inputs: [, ...positions], types: [x], attributes: { axes }, cotangent }) => {
    const clamped = (positions as Value[]).map((position, i) => {
      const highest = b.op("dim", [], { size: subDims(x.shape[axes[i]], 1) });
      return b.op("max", [b.op("min", [position, highest]), 0]);
    });
    // 16-bit floats are added up in float32: in bfloat16 the gradient of a row that is read often would stop at 256.
    const dtype = workingDType(x.dtype);
    const total = atPositions(b, clamped, axes).write("add", b.zeros({ ...x, dtype }), b.convert(cotangent, dtype));
    return [b.convert(total, x.dtype)];
  },
  batch: (b, { inputs: [x, ...shared], batched: [isSourceBatched, ...batched], size, attributes: { axes } }) => {
    if (!batched.includes(true)) {
      return moveAxis(b, atPositions(b, shared, shiftAxes(axes)).read(x), shared[0].type.shape.length, 0);
    }
    const positions = allBatched(b, { inputs: shared, batched, size });
    return (isSourceBatched ? withinExamples : atPositions)(b, positions, axes).read(x);
  },
  lower: ({ inputs: [x, { shape }], attributes: { axes } }) => ({
    kind: "element",
    repeats: axes.length === x.shape.length ? [0] : [0, ...axes.map((_, i) => i + 1)],
    at: (k, point) => {
      const { positions, rest } = selection(point, 1, axes.length, shape.length);
      const clamped = positions.map((position, i) => k.clampedIndex(position, x.shape[axes[i]]));
      return point.read(0, interleave(axes, clamped, rest));
    },
  }),
});

type Combine = "set" | Exclude<Reducer, "and" | "or">;
type Scatter = { axes: readonly number[]; combine: Combine };

/** Helpers that emit a scatter (`write`) or a gather (`read`) at the given positions. */
const atPositions = (b: Emitter, positions: readonly Value[], axes: readonly number[]) => ({
  write: (combine: Combine, x: Value, updates: Value): Value =>
    b.op("scatter", [x, updates, ...positions], { axes, combine }),
  read: (x: Value): Value => b.op("gather", [x, ...positions], { axes }),
});

function scatterTangent(b: Emitter, { inputs, tangents, attributes, output }: SingleJvpInput<Scatter>): Tangent {
  const [x, updates, ...positions] = inputs;
  // No update lands in an empty tensor, and nothing can be read back from it.
  if (x.type.shape.includes(0)) return tangents[0];
  const { combine, axes } = attributes;
  const { write, read } = atPositions(b, positions, axes);
  const dx = tangents[0] ?? b.zeros(x.type);
  const du = tangents[1] ?? b.zeros(updates.type);
  if (combine === "set" || combine === "add") return write(combine, dx, du);
  const indicator = (condition: Value): Value => b.convert(condition, x.type.dtype);
  if (combine !== "mul") {
    // Values that tie for the minimum or maximum share the derivative equally.
    const baseWins = indicator(b.eq(x, output));
    const updateWins = indicator(b.eq(updates, read(output)));
    return b.div(write("add", b.mul(dx, baseWins), b.mul(du, updateWins)), write("add", baseWins, updateWins));
  }
  const fromBase = tangents[0] && write("mul", dx, updates);
  if (!tangents[1]) return fromBase;
  // The derivative for one update is the product of the other factors at its position. Zeros are counted, to avoid
  // dividing by them.
  const isZero = b.eq(updates, 0);
  const nonZero = b.select(isZero, 1, updates);
  const otherZeros = b.sub(read(write("add", b.zeros(x.type), indicator(isZero))), indicator(isZero));
  const others = b.select(b.eq(otherZeros, 0), b.div(read(write("mul", x, nonZero)), nonZero), 0);
  return b.sumTangents([fromBase, write("add", b.zeros(x.type), b.mul(du, others))]);
}

/** Which updates reach the result: those in range, and under `set` only the last to each place. */
export function landedUpdates(b: Emitter, x: TensorType, positions: Value[], { axes, combine }: Scatter): Value {
  const { shape } = positions[0].type;
  const conditions = positions.flatMap((position, i) => [
    b.op("ge", [position, 0]),
    b.op("lt", [position, b.op("dim", [], { size: x.shape[axes[i]] })]),
  ]);
  if (combine === "set") {
    const ids = b.reshape(b.iota([productOf(shape)], 0), shape);
    const { write, read } = atPositions(b, positions, [...axes.keys()]);
    const places = b.full({ dtype: "int32", shape: axes.map((axis) => x.shape[axis]) }, -1);
    conditions.push(b.eq(read(write("max", places, ids)), ids));
  }
  const all = conditions.reduce((p, q) => b.op("and", [p, q]));
  return b.reshape(all, [...shape, ...omit(x.shape, axes).map(() => 1)]);
}

/** Whether `position` lies in `[0, extent)`. For one that comes from data, an unsigned comparison tests both ends. */
function isInRange(k: ExprBuilder, position: Expr, extent: Dim): Expr {
  if (position.op === "index" || position.op === "constant") return k.inRange(k.position(position), extent);
  return k.compare("lt", k.bitcast(position, "u32"), k.bitcast(k.size(extent), "u32"));
}

/** Updates out of range are dropped. Of several that `set` one place, the last wins. */
export const scatter = primitive<Scatter>({
  name: "scatter",
  complex: ({ combine }) => combine === "set" || combine === "add",
  arity: { atLeast: 3 },
  attributes: { axes: attribute.naturals, combine: attribute.oneOf("set", "add", "mul", "min", "max") },
  infer: ([x, updates, ...positions], { axes, combine }, sizes) => {
    const shape = selectedShape("scatter", x.shape, positions, axes, sizes);
    if (!sizes.sameShape(updates.shape, shape)) {
      shapeMismatch("scatter", `updates of the shape ${formatShape(shape)}`, [updates.shape]);
    }
    return { dtype: commonDType("scatter", [x, updates], combine === "set" ? ANY : NUMBERS), shape: x.shape };
  },
  evaluate: ([x, updates, ...positions], { axes, combine }) => {
    const result = x.data.slice();
    const float = isFloat(x.dtype);
    const reducers = (x.dtype === "int64" ? INT64_REDUCERS : REDUCERS) as typeof REDUCERS;
    forEachSelected(x, positions, axes, (selected, offset, inRange) => {
      if (!inRange) return;
      const update = updates.data[selected];
      const joined = combine === "set" ? update : reducers[combine](result[offset], update, float);
      result[offset] = isHalf(x.dtype) ? roundToHalf(x.dtype, joined) : joined;
    });
    return result;
  },
  jvp: scatterTangent,
  transpose: (b, { inputs: [x, updates, ...rest], types, attributes, cotangent }) => {
    const { axes, combine } = attributes;
    const positions = rest as Value[];
    const { write, read } = atPositions(b, positions, axes);
    const baseCotangent = (): Value => {
      if (combine === "add") return cotangent;
      return write(combine, cotangent, combine === "mul" ? (updates as Value) : b.zeros(types[1]));
    };
    const hasNoUpdateCotangent = updates || types[0].shape.includes(0);
    return [
      x ? undefined : baseCotangent(),
      hasNoUpdateCotangent
        ? undefined
        : b.select(landedUpdates(b, types[0], positions, attributes), read(cotangent), 0),
    ];
  },
  batch: (b, { inputs, batched, size, attributes: { axes, combine } }) => {
    const hasBatchedPositions = batched.includes(true, 2);
    const [x, updates, ...batchedPositions] = allBatched(b, {
      inputs: hasBatchedPositions ? inputs : inputs.slice(0, 2),
      batched,
      size,
    });
    if (hasBatchedPositions) return withinExamples(b, batchedPositions, axes).write(combine, x, updates);
    const shared = inputs.slice(2);
    const aligned = moveAxis(b, updates, 0, shared[0].type.shape.length);
    return atPositions(b, shared, shiftAxes(axes)).write(combine, x, aligned);
  },
  lower: ({ inputs: [x, updates, { shape }], attributes: { axes, combine } }) => ({
    kind: "writes",
    base: 0,
    writes: [
      {
        shape: updates.shape,
        combine: combine === "set" ? undefined : combine,
        collides: productOf(shape) !== 1,
        at: (k, point) => {
          const { positions, rest } = selection(point, 2, axes.length, shape.length);
          const inRange = positions.map((position, i) => isInRange(k, position, x.shape[axes[i]]));
          const indices = positions.map((position) => k.position(position));
          return {
            target: interleave(axes, indices, rest),
            value: point.read(1, point.index),
            condition: inRange.reduce((p, q) => k.and(p, q)),
          };
        },
      },
    ],
  }),
});
