import { addDims, type Dim, mulDims } from "../../../../compiler/ir/dim.ts";
import { sizesFromData } from "../../../../library/core/data-sizes.ts";
import { toIndex } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import { padIfEmpty } from "../../../../library/np/sorting/compaction.ts";
import { filled } from "../../../../library/primitives/pointwise.ts";
import { entriesAt } from "../../../../library/primitives/sort.ts";
import { broadcast, iota, reshape } from "../../../../library/primitives/views.ts";
import { sizeTensor } from "../../../imported/known.ts";
import { scalar } from "../operands.ts";

// NonMaxSuppression as traced loops. For each image and class, the boxes that pass the score threshold are compacted and
// sorted, both in linear time. Each is then compared with the boxes kept so far, until enough are kept. The arrays that a
// loop reads go through `padIfEmpty`, because otherwise the host would have to check their sizes in every iteration.

// A box is five numbers: its minimum along each of two axes, its maximum along each, and its area.
const FIELDS = 5;

// A candidate is compared with this many kept boxes at a time, with SIMD, until one of them suppresses it.
const BOXES_AT_ONCE = 32;

/** A row of `FIELDS` for each of `rows`, which hold two corners, or a centre and two sides. */
function boxesOf(rows: Tensor, byCentre: boolean): Tensor {
  const pairs = [0, 1].map((axis) => [rows.get(":", axis), rows.get(":", axis + 2)]);
  const low = pairs.map(([a, b]) => (byCentre ? a.sub(b.mul(0.5)) : np.minimum(a, b)));
  const high = pairs.map(([a, b]) => (byCentre ? a.add(b.mul(0.5)) : np.maximum(a, b)));
  const [height, width] = [0, 1].map((axis) => np.maximum(high[axis].sub(low[axis]), 0));
  return np.stack([...low, ...high, height.mul(width)], { axis: 1 });
}

/** The intersection over union of `box` with each column of `others`. */
function overlaps(box: Tensor, others: Tensor): Tensor {
  // These are cheaper than `maximum` and `minimum`. They may drop a NaN, but the box's area still has it.
  const greater = (a: Tensor, b: Tensor): Tensor => np.where(a.greater(b), a, b);
  const lesser = (a: Tensor, b: Tensor): Tensor => np.where(a.less(b), a, b);
  const [height, width] = [0, 1].map((axis) =>
    np.maximum(lesser(others.get(axis + 2), box.get(axis + 2)).sub(greater(others.get(axis), box.get(axis))), 0),
  );
  const shared = height.mul(width);
  return np.where(shared.greater(0), shared.div(others.get(4).add(box.get(4)).sub(shared)), 0);
}

/** Whether any of the first `total` columns of `kept` overlaps `box` by more than `iouThreshold`. The others are zeros. */
function isSuppressed(box: Tensor, kept: Tensor, total: Tensor, iouThreshold: Tensor): Tensor {
  const zero = sizeTensor(0);
  const { found } = lax.whileLoop(
    ({ first, found }) => np.logicalAnd(first.less(total), np.logicalNot(found)),
    ({ first }) => {
      const others = lax.dynamicSlice(kept, [zero, first], [FIELDS, BOXES_AT_ONCE]);
      return { first: first.add(BOXES_AT_ONCE), found: overlaps(box, others).greater(iouThreshold).any() };
    },
    { first: zero, found: filled([], 0, "bool") },
  );
  return found;
}

/** The positions of the `count` `scores` that are above `threshold`, the highest first. */
function candidatesOf(scores: Tensor, count: Tensor, threshold: Tensor | undefined): Tensor {
  if (!threshold) return np.argsort(scores, { descending: true, stable: true });
  const [size] = sizesFromData([count], "the number of boxes");
  const zero = sizeTensor(0);
  const readable = padIfEmpty(scores);
  // This makes one pass and stops at the last match, whereas `flatnonzero` makes several passes over all the scores.
  const { passing } = lax.whileLoop(
    ({ total }) => total.less(count),
    ({ next, total, passing }) => {
      const found = lax.whileLoop(
        (position) => np.logicalNot(entriesAt(readable, position).greater(threshold)),
        (position) => position.add(1),
        next,
      );
      return { next: found.add(1), total: total.add(1), passing: passing.at(total).set(found) };
    },
    { next: zero, total: zero, passing: filled([size], 0, "int32") },
  );
  return entriesAt(passing, np.argsort(entriesAt(scores, passing), { descending: true, stable: true }));
}

/** Up to `maxBoxes` of the `candidates` that no better one suppresses, padded with -1 to the length `capacity`. */
function survivors(
  boxAt: (position: Tensor) => Tensor,
  candidates: Tensor,
  maxBoxes: Tensor,
  iouThreshold: Tensor,
  capacity: Dim,
): Tensor {
  const readable = padIfEmpty(candidates);
  const end = sizeTensor(candidates.shape[0]);
  const zero = sizeTensor(0);
  const { positions } = lax.whileLoop(
    ({ next, total }) => np.logicalAnd(next.less(end), total.less(maxBoxes)),
    ({ next, total, kept, positions }) => {
      const position = entriesAt(readable, next);
      const box = boxAt(position);
      const survives = np.logicalNot(isSuppressed(box, kept, total, iouThreshold));
      return {
        next: next.add(1),
        total: total.add(survives.astype("int32")),
        kept: kept.at(":", total).set(np.where(survives, box, 0)),
        positions: positions.at(total).set(np.where(survives, position, -1)),
      };
    },
    {
      next: zero,
      total: zero,
      kept: filled([FIELDS, addDims(capacity, BOXES_AT_ONCE)], 0, boxAt(zero).dtype),
      positions: filled([capacity], -1, "int32"),
    },
  );
  return positions;
}

/** The rows `[image, class, box]` of the boxes that are kept. `limits` are the node's three optional inputs. */
export function suppress(
  boxes: Tensor,
  scores: Tensor,
  limits: readonly (Tensor | undefined)[],
  byCentre: boolean,
): Tensor {
  const [images, classes, count] = scores.shape;
  const [limit, iouThreshold = np.zeros([]), scoreThreshold] = limits.map((given) => given && scalar(given));
  if (!limit || scores.shape.includes(0)) return np.zeros([0, 3], { dtype: "int64" });
  const maxBoxes = toIndex("NonMaxSuppression", limit);
  const passing = scoreThreshold
    ? scores.greater(scoreThreshold).astype("int32").sum({ axis: 2 })
    : broadcast(sizeTensor(count), [images, classes]);
  // Few boxes pass the threshold, so size the buffers for the class with the most, and not for all the boxes.
  const fullest = passing.max({ initial: 0 });
  const [capacity] = sizesFromData([np.maximum(np.minimum(fullest, maxBoxes), 0)], "the number of boxes");
  if (capacity === 0) return np.zeros([0, 3], { dtype: "int64" });

  const rows = mulDims(images, classes);
  const corners = reshape(broadcast(lax.stopGradient(boxes), [images, count, 4]), [mulDims(images, count), 4]);
  const allBoxes = padIfEmpty(boxesOf(corners, byCentre));
  const keptOfRow = ([own, ownPassing, image]: Tensor[]): Tensor => {
    const boxAt = (position: Tensor): Tensor => entriesAt(allBoxes, position.add(image.mul(count)));
    return survivors(boxAt, candidatesOf(own, ownPassing, scoreThreshold), maxBoxes, iouThreshold, capacity);
  };
  const kept = lax.map(keptOfRow, [
    reshape(lax.stopGradient(scores), [rows, count]),
    reshape(passing, [rows]),
    reshape(iota([images, classes], 0), [rows]),
  ]);
  const byClass = reshape(kept, [images, classes, capacity]);
  const [image, kind, rank] = np.nonzero(byClass.greaterEqual(0));
  return np.stack([image, kind, byClass.get(image, kind, rank)], { axis: 1 }).astype("int64");
}
