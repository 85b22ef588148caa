import { addDims, type Dim, minDim, mulDims, productOf, subDims } from "../../../../compiler/ir/dim.ts";
import { range, type Shape } from "../../../../compiler/ir/types.ts";
import { apply } from "../../../../library/core/dispatch.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import { composite } from "../../../../library/primitives/composite.ts";
import { filled } from "../../../../library/primitives/pointwise.ts";
import { identityOf, reduce } from "../../../../library/primitives/reduce.ts";
import { iota, mayMatch, reshape, restoreAxes, transpose } from "../../../../library/primitives/views.ts";
import { checkedIndices } from "../../../imported/indices.ts";
import { sizesOf } from "../../../imported/known.ts";
import { extreme, norm, type ReduceAxes } from "../../../imported/reductions.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { checkShapes, WINDOW_ATTRIBUTES } from "../operands.ts";
import {
  autoPadOf,
  checkRoom,
  listOf,
  type SpatialWindow,
  spatialShape,
  toChannelsFirst,
  toChannelsLast,
  windowGeometry,
} from "./spatial.ts";

type PoolPadding = SpatialWindow["padding"];

interface PoolGeometry extends SpatialWindow {
  /** The padding, plus what `ceil_mode` adds to it. */
  readonly reach: PoolPadding;
}

function geometryOf(node: OnnxNode, x: Tensor): PoolGeometry {
  const space = spatialShape(node, x);
  if (node.ints("kernel_shape").length === 0) node.refuse("Its kernel_shape is empty.");
  const sliding = windowGeometry(node, space, listOf(node, "kernel_shape", space.length, 1));
  const { padding, strides, spans } = sliding;
  if (node.int("ceil_mode", 0) === 0 || autoPadOf(node) !== "NOTSET") return { ...sliding, reach: padding };
  // Room for a last, partial window, unless that would start beyond the input.
  const reach = padding.map(([before, after], i) => [
    before,
    minDim(addDims(after, strides[i] - 1), subDims(spans[i], 1)),
  ]);
  return { ...sliding, reach };
}

function poolOf(node: OnnxNode, x: Tensor): PoolGeometry {
  const pool = geometryOf(node, x);
  checkRoom(node, x, pool, pool.reach);
  return pool;
}

function padded(x: Tensor, fill: number, padding: PoolPadding): Tensor {
  const widths = [[0, 0], ...padding, [0, 0]].map((pair) => [...pair, 0]);
  return lax.pad(x, filled([], fill, x.dtype), widths);
}

/** The windows of a channels-last `x`. The first half of the result's axes pick a window, and the second half a tap. */
const windowsOf = (x: Tensor, fill: number, { window, strides, dilations, reach }: PoolGeometry): Tensor =>
  apply("windows", [padded(x, fill, reach)], {
    window: [1, ...window, 1],
    strides: [1, ...strides, 1],
    dilation: [1, ...dilations, 1],
  });

const tapAxes = ({ ndim }: Tensor): number[] => range(ndim / 2, ndim);
const sumOfTaps = (windows: Tensor): Tensor => reduce("sum", windows, tapAxes(windows));
const isPadded = (padding: PoolPadding): boolean => padding.flat().some((width) => width !== 0);

const positionsIn = (shape: Shape): Tensor => reshape(iota([productOf(shape)], 0), shape);

/** The flat index into `x` of the first maximum of each window. */
function indicesOfMaxima(node: OnnxNode, x: Tensor, pool: PoolGeometry, windows: Tensor, maxima: Tensor): Tensor {
  const none = identityOf("min", "int32");
  const positions = windowsOf(toChannelsLast(positionsIn(x.type.shape)), none, pool);
  const wins = np.logicalOr(
    windows.equal(restoreAxes(maxima, windows.type.shape, tapAxes(windows))),
    np.isnan(windows),
  );
  const first = toChannelsFirst(reduce("min", np.where(wins, positions, none), tapAxes(windows)));
  if (node.int("storage_order", 0) === 0) return first;
  const order = [0, 1, ...range(2, x.ndim).reverse()];
  const byColumns = transpose(positionsIn(order.map((axis) => x.shape[axis])), order);
  return np.take(byColumns.ravel(), first, { mode: "clip" });
}

const maxPool: OnnxOp = ([x], node) => {
  const pool = poolOf(node, x);
  const windows = windowsOf(toChannelsLast(x), identityOf("max", x.dtype), pool);
  const maxima = composite("window_max", [windows], {}, (taps) => reduce("max", taps, tapAxes(taps)));
  return [
    toChannelsFirst(maxima),
    node.hasOutput(1) ? indicesOfMaxima(node, x, pool, windows, maxima).astype("int64") : undefined,
  ];
};

/** How many taps of each window count towards its mean. What `ceil_mode` adds never does. */
function tapCounts(node: OnnxNode, x: Tensor, pool: PoolGeometry): Tensor | Dim {
  const counted = pool.padding.map((pair) => (node.int("count_include_pad", 0) === 0 ? [0, 0] : pair));
  const reach = pool.reach.map((pair, i) => pair.map((width, side) => subDims(width, counted[i][side])));
  if (!isPadded(reach)) return productOf(pool.window);
  const space = counted.map(([before, after], i) => addDims(x.shape[i + 2], addDims(before, after)));
  return sumOfTaps(windowsOf(filled([1, ...space, 1], 1, x.dtype), 0, { ...pool, reach }));
}

const averagePool: OnnxOp = ([x], node) => {
  const pool = poolOf(node, x);
  return toChannelsFirst(sumOfTaps(windowsOf(toChannelsLast(x), 0, pool)).div(tapCounts(node, x, pool)));
};

function orderOf(node: OnnxNode): number {
  const p = node.int("p", 2);
  return p >= 1 ? p : node.refuse(`Its p must be 1 or more, but is ${p}.`);
}

const lpPool: OnnxOp = ([x], node) => {
  const windows = windowsOf(toChannelsLast(x), 0, poolOf(node, x));
  return toChannelsFirst(norm(windows, { axis: tapAxes(windows), keepdims: false }, orderOf(node)));
};

/** Reduces the whole space of an image, and keeps its axes. */
const globalPool =
  (f: (x: Tensor, along: ReduceAxes, node: OnnxNode) => Tensor): OnnxOp =>
  ([x], node) => {
    const axis = range(1, spatialShape(node, x).length + 1);
    return toChannelsFirst(f(toChannelsLast(x), { axis, keepdims: true }, node));
  };

/** The indices are flat indices into the output shape, as they were into the input of the MaxPool that produced them. */
const maxUnpool: OnnxOp = ([x, indices, stated], node) => {
  checkShapes(node, mayMatch(x.shape, indices.shape), "an index for each element", x, indices);
  const { window, strides, padding } = geometryOf(node, x);
  const space = window.map((size, i) =>
    subDims(addDims(mulDims(subDims(x.shape[i + 2], 1), strides[i]), size), addDims(padding[i][0], padding[i][1])),
  );
  const shape = stated ? sizesOf(stated, "output_shape") : [...x.shape.slice(0, 2), ...space];
  const zeros = filled([productOf(shape)], 0, x.dtype);
  const positions = checkedIndices(node, indices.ravel(), productOf(shape));
  return reshape(zeros.at(positions).set(x.ravel()), shape);
};

export const POOLS: OnnxOps = {
  AveragePool: {
    opsets: [1, 29],
    attributes: [...WINDOW_ATTRIBUTES, "ceil_mode", "count_include_pad"],
    run: averagePool,
  },
  GlobalAveragePool: { opsets: [1, 29], run: globalPool((x, along) => x.mean(along)) },
  GlobalLpPool: {
    opsets: [1, 29],
    attributes: ["p"],
    run: globalPool((x, along, node) => norm(x, along, orderOf(node))),
  },
  GlobalMaxPool: { opsets: [1, 29], run: globalPool(extreme("max")) },
  LpPool: { opsets: [1, 29], attributes: [...WINDOW_ATTRIBUTES, "ceil_mode", "p"], run: lpPool },
  MaxPool: { opsets: [1, 29], attributes: [...WINDOW_ATTRIBUTES, "ceil_mode", "storage_order"], run: maxPool },
  MaxUnpool: {
    opsets: [9, 29],
    attributes: ["kernel_shape", "pads", "strides"],
    requiredInputs: [0, 1],
    shapeInputs: [2],
    run: maxUnpool,
  },
};
