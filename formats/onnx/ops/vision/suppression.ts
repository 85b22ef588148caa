import { type Dim, mulDims } from "../../../../compiler/ir/dim.ts";
import { sizesFromData } from "../../../../library/core/data-sizes.ts";
import { toIndex } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import { filled } from "../../../../library/primitives/pointwise.ts";
import { entriesAt } from "../../../../library/primitives/sort.ts";
import { broadcast, iota, reshape } from "../../../../library/primitives/views.ts";
import { sizeTensor } from "../../../imported/known.ts";
import { scalar } from "../operands.ts";

// NonMaxSuppression as traced loops. For each image and class, the boxes that pass the score threshold are compacted and
// sorted, both in linear time. Each box that is kept then takes one vectorised sweep over those candidates.

/** The least and the greatest coordinate along each of two axes, and the area. Each is a vector, or a scalar for one box. */
interface Boxes {
  readonly low: readonly Tensor[];
  readonly high: readonly Tensor[];
  readonly area: Tensor;
}

const areaOf = (low: readonly Tensor[], high: readonly Tensor[]): Tensor =>
  np.maximum(high[0].sub(low[0]), 0).mul(np.maximum(high[1].sub(low[1]), 0));

function boxesOf(rows: Tensor, byCentre: boolean): Boxes {
  const pairs = [0, 1].map((axis) => [rows.get(":", axis), rows.get(":", axis + 2)]);
  const low = pairs.map(([a, b]) => (byCentre ? a.sub(b.mul(0.5)) : np.minimum(a, b)));
  const high = pairs.map(([a, b]) => (byCentre ? a.add(b.mul(0.5)) : np.maximum(a, b)));
  return { low, high, area: areaOf(low, high) };
}

/** For each box, the area that it shares with the one at `position`, over that which the two cover. */
function overlapsWith({ low, high, area }: Boxes, position: Tensor): Tensor {
  const shared = areaOf(
    low.map((edges) => np.maximum(edges, entriesAt(edges, position))),
    high.map((edges) => np.minimum(edges, entriesAt(edges, position))),
  );
  return np.where(shared.greater(0), shared.div(area.add(entriesAt(area, position)).sub(shared)), 0);
}

/** The positions of the `scores` that are above `threshold`, the highest first. */
function candidatesOf(scores: Tensor, threshold: Tensor | undefined): Tensor {
  // Even without a threshold their number is a data size, so that the loop over them needs one only if it runs.
  const passing = np.flatnonzero(threshold ? scores.greater(threshold) : filled(scores.shape, 1, "bool"));
  return entriesAt(passing, np.argsort(entriesAt(scores, passing), { descending: true, stable: true }));
}

/** The `candidates` that no better one suppresses, `most` at most, and then -1 up to the length `capacity`. */
function survivors(boxes: Boxes, candidates: Tensor, most: Tensor, mostOverlap: Tensor, capacity: Dim): Tensor {
  const [count] = candidates.shape;
  const [places, end] = [iota([count], 0), sizeTensor(count)];
  const zero = sizeTensor(0);
  const { kept } = lax.whileLoop(
    ({ next, total }) => np.logicalAnd(next.less(end), total.less(most)),
    ({ next, total, open, kept }) => {
      // A candidate that is still open has its place here, and any other has `end`.
      const closes = np.logicalOr(overlapsWith(boxes, next).greater(mostOverlap), places.equal(next));
      const left = np.where(closes, end, open);
      return {
        next: np.minimum(left.min({ initial: 2 ** 31 - 1 }), end),
        total: total.add(1),
        open: left,
        kept: kept.at(total).set(entriesAt(candidates, next)),
      };
    },
    { next: zero, total: zero, open: places, kept: filled([capacity], -1, "int32") },
  );
  return kept;
}

/** The rows `[image, class, box]` of the boxes that are kept. `limits` are the node's three optional inputs. */
export function suppress(
  boxes: Tensor,
  scores: Tensor,
  limits: readonly (Tensor | undefined)[],
  byCentre: boolean,
): Tensor {
  const [images, classes, count] = scores.shape;
  const [limit, mostOverlap = np.zeros([]), leastScore] = limits.map((given) => given && scalar(given));
  if (!limit || scores.shape.includes(0)) return np.zeros([0, 3], { dtype: "int64" });
  const most = toIndex("NonMaxSuppression", limit);
  // Few boxes pass the threshold, so room for as many as the fullest class has is far less than room for all.
  const passing = leastScore
    ? scores.greater(leastScore).astype("int32").sum({ axis: 2 }).max({ initial: 0 })
    : sizeTensor(count);
  const [capacity] = sizesFromData([np.maximum(np.minimum(passing, most), 0)], "the number of boxes");
  if (capacity === 0) return np.zeros([0, 3], { dtype: "int64" });

  const rows = mulDims(images, classes);
  const allBoxes = reshape(broadcast(lax.stopGradient(boxes), [images, count, 4]), [mulDims(images, count), 4]);
  const keptOfRow = ([own, image]: Tensor[]): Tensor => {
    const candidates = candidatesOf(own, leastScore);
    const chosen = entriesAt(allBoxes, candidates.add(image.mul(count)));
    return survivors(boxesOf(chosen, byCentre), candidates, most, mostOverlap, capacity);
  };
  const kept = lax.map(keptOfRow, [
    reshape(lax.stopGradient(scores), [rows, count]),
    reshape(iota([images, classes], 0), [rows]),
  ]);
  const byClass = reshape(kept, [images, classes, capacity]);
  const [image, kind, rank] = np.nonzero(byClass.greaterEqual(0));
  return np.stack([image, kind, byClass.get(image, kind, rank)], { axis: 1 }).astype("int64");
}
