import { axesOf, invertPermutation, omit, pick, range } from "../../../../compiler/ir/types.ts";
import { elementCount } from "../../../../runtime/arrays.ts";
import { type Hlo, type HloBuilder, scalarOf } from "../builder.ts";
import { i64, i64s, record } from "../syntax.ts";
import { type Numbers, type Rules, rule } from "./rule.ts";

const COMBINERS = { add: "add", mul: "multiply", min: "minimum", max: "maximum" };
type Combine = keyof typeof COMBINERS | "set";

const ascending = (axes: Numbers): number[] => axes.toSorted((p, q) => p - q);

/** Stacks the index tensors along a new last axis. */
function stacked(b: HloBuilder, positions: readonly Hlo[]): Hlo {
  const { shape } = positions[0];
  const columns = positions.map((position) => b.reshape(position, [...shape, 1]));
  if (columns.length === 1) return columns[0];
  const type = { dtype: "int32", shape: [...shape, columns.length] } as const;
  return b.op("concatenate", columns, type, { dimension: i64(shape.length) });
}

/** StableHLO clamps positions as tracefuse does. */
function gather(b: HloBuilder, x: Hlo, positions: readonly Hlo[], axes: Numbers): Hlo {
  const rank = positions[0].shape.length;
  const type = { dtype: x.dtype, shape: [...positions[0].shape, ...omit(x.shape, axes)] };
  return b.op("gather", [x, stacked(b, positions)], type, {
    dimension_numbers: record("gather", {
      offset_dims: range(rank, type.shape.length),
      collapsed_slice_dims: ascending(axes),
      start_index_map: axes,
      index_vector_dim: rank,
    }),
    slice_sizes: i64s(x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size))),
  });
}

/** StableHLO drops updates out of range as tracefuse does, but applies the others in any order. */
function scatter(b: HloBuilder, x: Hlo, updates: Hlo, positions: readonly Hlo[], axes: Numbers, combine: Combine): Hlo {
  const rank = positions[0].shape.length;
  const numbers = record("scatter", {
    update_window_dims: range(rank, updates.shape.length),
    inserted_window_dims: ascending(axes),
    scatter_dims_to_operand_dims: axes,
    index_vector_dim: rank,
  });
  const replace = { parameters: [scalarOf(x.dtype), scalarOf(x.dtype)], body: ([, update]: Hlo[]) => [update] };
  const region = combine === "set" ? replace : b.combiner(COMBINERS[combine], x.dtype);
  return b.op("scatter", [x, stacked(b, positions), updates], x, { scatter_dimension_numbers: numbers }, [region]);
}

/** Where several updates have the same position, moves all but the last out of range, so that the last one wins. */
function keepLastUpdates(b: HloBuilder, positions: readonly Hlo[], extents: Numbers): readonly Hlo[] {
  const { shape } = positions[0];
  if (elementCount(shape) === 1) return positions;
  const turns = b.reshape(b.iota([elementCount(shape)], 0), shape);
  const axes = axesOf(extents);
  const latest = scatter(b, b.full({ dtype: "int32", shape: extents }, -1), turns, positions, axes, "max");
  return positions.with(0, b.select(b.compare("EQ", gather(b, latest, positions, axes), turns), positions[0], -1));
}

type Geometry = Record<"window" | "strides" | "dilation", Numbers>;

/**
 * The gather indices of a `windows` op whose result has the shape `all`. Only the `axes` along which the windows slide
 * are indexed, so that a batch axis stays sharded. `order` permutes the axes of `all` into the gather's order.
 */
function tapsOf(b: HloBuilder, all: Numbers, { window, strides, dilation }: Geometry) {
  const axes = axesOf(window).filter((axis) => window[axis] > 1 || strides[axis] > 1);
  const indexed = [...axes, ...axes.map((axis) => window.length + axis)];
  const scaled = (axis: number, step: number): Hlo => b.map("multiply", b.iota(pick(all, indexed), axis), step);
  return {
    axes,
    positions: axes.map((axis, i) => b.map("add", scaled(i, strides[axis]), scaled(axes.length + i, dilation[axis]))),
    order: [...indexed, ...omit(axesOf(all), indexed)],
  };
}

export const INDEXING: Rules = {
  gather: rule<{ axes: Numbers }>((b, [x, ...positions], { attributes }) => gather(b, x, positions, attributes.axes)),
  scatter: rule<{ axes: Numbers; combine: Combine }>((b, [x, updates, ...given], { attributes: { axes, combine } }) => {
    if (updates.shape.includes(0)) return x;
    const positions = combine === "set" ? keepLastUpdates(b, given, pick(x.shape, axes)) : given;
    return scatter(b, x, updates, positions, axes, combine);
  }),
  windows: rule<Geometry>((b, [x], { attributes, output: { shape } }) => {
    const { axes, positions, order } = tapsOf(b, shape, attributes);
    if (axes.length === 0) return b.reshape(x, shape);
    return b.transpose(b.reshape(gather(b, x, positions, axes), pick(shape, order)), invertPermutation(order));
  }),
  overlap_add: rule<Geometry>((b, [x], { attributes, output }) => {
    if (x.shape.includes(0)) return b.full(output, 0);
    const { axes, positions, order } = tapsOf(b, x.shape, attributes);
    if (axes.length === 0) return b.reshape(x, output.shape);
    const taps = b.reshape(b.transpose(x, order), [...positions[0].shape, ...omit(output.shape, axes)]);
    return b.widened([b.full(output, 0), taps], (zeros, updates) => scatter(b, zeros, updates, positions, axes, "add"));
  }),
};
