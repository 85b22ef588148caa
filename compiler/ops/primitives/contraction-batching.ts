import { type Dim, floorDivDims, mulDims, productOf } from "../../ir/dim.ts";
import type { Value } from "../../ir/graph.ts";
import { axesOf, isStatic, range, type Shape } from "../../ir/types.ts";
import type { Emitter } from "../emitter.ts";
import type { BatchInput } from "../primitive.ts";
import { moveAxis } from "../rules/batching.ts";
import type { ConvAttributes } from "./contractions.ts";
import { windowCounts } from "./windows.ts";

// The batching rules of `matmul` and `conv`. A batch of products becomes one larger product. The transposes and
// reshapes around it are views, which fuse into its kernel.

/**
 * Merges the batch axis of `x` into `axis` of its examples: `[size, m, k]` becomes `[size * m, k]` for axis 0. If that
 * axis consists of `groups`, the batch goes inside each group.
 */
function foldBatch(b: Emitter, x: Value, axis: number, groups = 1): Value {
  const [size, ...example] = x.type.shape;
  const length = example[axis];
  const split = b.reshape(x, [size, ...example.toSpliced(axis, 1, ...groupAxis(groups), floorDivDims(length, groups))]);
  return b.reshape(moveAxis(b, split, 0, axis + groupAxis(groups).length), example.with(axis, mulDims(size, length)));
}

/** The inverse of `foldBatch`, where `axis` of an example has `length` entries. */
function unfoldBatch(b: Emitter, x: Value, axis: number, size: Dim, length: Dim, groups = 1): Value {
  const { shape } = x.type;
  const split = b.reshape(x, shape.toSpliced(axis, 1, ...groupAxis(groups), size, floorDivDims(length, groups)));
  return b.reshape(moveAxis(b, split, axis + groupAxis(groups).length, 0), [size, ...shape.with(axis, length)]);
}

const groupAxis = (groups: number): number[] => (groups === 1 ? [] : [groups]);

export function batchMatmul(b: Emitter, { inputs: [x, y], batched, size }: BatchInput<unknown>): Value {
  if (batched[0] && batched[1]) return b.op("matmul", [x, y]);
  const rows = (batched[0] ? y : x).type.shape.length - 2;
  const columns = rows + 1;
  const byRows = (batch: Value, shared: Value): Value =>
    unfoldBatch(b, b.op("matmul", [foldBatch(b, batch, rows), shared]), rows, size, batch.type.shape[rows + 1]);
  if (batched[0]) return byRows(x, y);
  const width = y.type.shape[columns + 1];
  if (width !== 1) return unfoldBatch(b, b.op("matmul", [x, foldBatch(b, y, columns)]), columns, size, width);
  // A batch of column vectors lies in memory as the rows of a matrix. Computing `yᵀ xᵀ` keeps the results in that
  // layout too.
  const flipVectors = (vectors: Value): Value => b.reshape(vectors, withLastTwoSwapped(vectors.type.shape));
  return flipVectors(byRows(flipVectors(y), moveAxis(b, x, rows, columns)));
}

const withLastTwoSwapped = (shape: Shape): Shape => [...shape.slice(0, -2), ...shape.slice(-2).reverse()];

export function batchConv(
  b: Emitter,
  { inputs: [x, w], batched, size, attributes }: BatchInput<ConvAttributes>,
): Value {
  const { strides, groups } = attributes;
  const channels = strides.length + 1;
  const features = w.type.shape.at(-1) as Dim;
  if (!batched[1]) return unfoldBatch(b, b.op("conv", [foldBatch(b, x, 0), w], attributes), 0, size, x.type.shape[1]);
  if (!batched[0]) {
    return unfoldBatch(
      b,
      b.op("conv", [x, foldBatch(b, w, channels, groups)], attributes),
      channels,
      size,
      features,
      groups,
    );
  }
  if (typeof size !== "number" || size === 0) return convAsMatmul(b, x, w, attributes);
  const grouped = b.op("conv", [foldBatch(b, x, channels), foldBatch(b, w, channels)], {
    ...attributes,
    groups: size * groups,
  });
  return unfoldBatch(b, grouped, channels, size, features);
}

/** The windows of a batch of images, as `[size, images, ...counts, channels, ...window]`. */
function patches(b: Emitter, x: Value, counts: Shape, window: Shape, { strides, dilation }: ConvAttributes): Value {
  const { shape } = x.type;
  const n = window.length;
  if (isStatic(window)) {
    const around = (steps: readonly number[]): number[] => [1, 1, ...steps, 1];
    const all = b.op("windows", [x], { window: around(window), strides: around(strides), dilation: around(dilation) });
    return b.reshape(all, [...shape.toSpliced(2, n, ...counts), ...window]);
  }
  const taps = [...counts, ...window];
  const positions = axesOf(window).map((i) =>
    b.add(b.mul(b.iota(taps, i), strides[i]), b.mul(b.iota(taps, n + i), dilation[i])),
  );
  const read = b.op("gather", [x, ...positions], { axes: range(2, n + 2) });
  return b.transpose(read, [2 * n, 2 * n + 1, ...range(0, n), 2 * n + 2, ...range(n, 2 * n)]);
}

/**
 * Batches a convolution as a matmul of its patches. This is for a batch size that is symbolic or 0, which cannot be a
 * number of groups.
 */
function convAsMatmul(b: Emitter, x: Value, w: Value, conv: ConvAttributes): Value {
  const { groups } = conv;
  const [size, images, ...space] = x.type.shape.slice(0, -1);
  const window = w.type.shape.slice(1, -2);
  const [depth, features] = w.type.shape.slice(-2);
  const counts = windowCounts("conv", space, { ...conv, window }, b.builder.sizes);
  const windowCount = productOf([images, ...counts]);
  const taps = productOf(window);
  const inner = mulDims(taps, depth);
  const read = b.reshape(patches(b, x, counts, window, conv), [size, windowCount, groups, depth, taps]);
  const left = b.reshape(b.transpose(read, [0, 2, 1, 4, 3]), [size, groups, windowCount, inner]);
  const right = moveAxis(b, b.reshape(w, [size, inner, groups, floorDivDims(features, groups)]), 2, 1);
  return b.reshape(moveAxis(b, b.op("matmul", [left, right]), 1, 2), [size, images, ...counts, features]);
}
