import { subDims } from "../../../../compiler/ir/dim.ts";
import { range } from "../../../../compiler/ir/types.ts";
import { cast } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import { filled } from "../../../../library/primitives/pointwise.ts";
import { iota, mayMatch, reshape } from "../../../../library/primitives/views.ts";
import { checkedIndices } from "../../../imported/indices.ts";
import { numbersOf, tryKnown, valuesAreVisible } from "../../../imported/known.ts";
import type { OnnxOp, OnnxOps } from "../node.ts";
import { checkShapes, choiceOf } from "../operands.ts";
import { clamped, sumOf, tapsAround, weightedPixels } from "./interpolation.ts";
import { toChannelsFirst, toChannelsLast } from "./spatial.ts";
import { suppress } from "./suppression.ts";

/** Each iteration takes one sample in every bin. Without a `sampling_ratio`, the largest region sets their number. */
const roiAlign: OnnxOp = ([x, rois, indices], node) => {
  const [count] = rois.shape;
  const fits = x.ndim === 4 && mayMatch(rois.shape, [count, 4]) && mayMatch(indices.shape, [count]);
  checkShapes(node, fits, "images of rank 4, and 4 corners and an index for each region", x, rois, indices);
  const averages = choiceOf(node, "mode", ["avg", "max"]) === "avg";
  const centred =
    node.opset >= 16 &&
    choiceOf(node, "coordinate_transformation_mode", ["half_pixel", "output_half_pixel"]) === "half_pixel";
  const ratio = node.int("sampling_ratio", 0);
  const bins = [node.int("output_height", 1), node.int("output_width", 1)];
  const corners = rois.mul(node.float("spatial_scale", 1)).sub(centred ? 0.5 : 0);
  const [rows, columns] = bins.map((binCount, axis) => {
    const [start, end] = [1, 3].map((i) => reshape(corners.get(":", i - axis), [count, 1, 1]));
    const width = (centred ? end.sub(start) : np.maximum(end.sub(start), 1)).div(binCount);
    const samples = ratio > 0 ? filled([1, 1, 1], ratio, x.dtype) : np.maximum(lax.stopGradient(width).ceil(), 0);
    const edges = start.add(width.mul(iota([1, 1].with(axis, binCount), axis)));
    return { size: x.shape[2 + axis], edges, width, samples, most: cast(samples.max({ initial: 1 }), "int32") };
  });

  const images = toChannelsLast(x);
  const batch = reshape(checkedIndices(node, indices, x.shape[0]), [count, 1, 1]);
  const step = (trip: Tensor, total: Tensor): Tensor => {
    const sample = np.divmod(trip, columns.most);
    const taps = [rows, columns].map(({ size, edges, width, samples }, axis) => {
      const at = edges.add(cast(sample[axis], x.dtype).add(0.5).mul(width).div(np.maximum(samples, 1)));
      const inside = np.logicalAnd(at.greaterEqual(-1), at.lessEqual(size));
      return tapsAround(np.clip(at, 0, subDims(size, 1)), "linear").map((tap) => ({ ...clamped(tap, size), inside }));
    });
    const terms = weightedPixels(images, [batch], taps);
    const counts = np.logicalAnd(sample[0].less(rows.samples), sample[1].less(columns.samples)).get("...", null);
    const greatest = (): Tensor => terms.reduce((a, b) => np.maximum(a, b), np.where(trip.equal(0), -Infinity, total));
    return np.where(counts, averages ? total.add(sumOf(terms)) : greatest(), total);
  };
  const trips = rows.most.mul(columns.most);
  const zeros = filled([count, ...bins, x.shape[1]], 0, x.dtype);
  const total = lax.foriLoop(0, (tryKnown(trips)?.[0] as number) ?? trips, step, zeros);
  return toChannelsFirst(
    averages ? total.div(np.maximum(rows.samples.mul(columns.samples), 1).get("...", null)) : total,
  );
};

/** The least and the greatest coordinate along each of two axes. */
type BoundingBox = readonly (readonly number[])[];

const f32 = Math.fround;
const areaOf = (box: BoundingBox): number =>
  box.reduce((area, [low, high]) => f32(area * Math.max(f32(high - low), 0)), 1);

/** Intersection over union, rounded to float32 as the threshold is. */
function overlapOf(a: BoundingBox, b: BoundingBox): number {
  const shared = areaOf(a.map(([low, high], axis) => [Math.max(low, b[axis][0]), Math.min(high, b[axis][1])]));
  return shared > 0 ? f32(shared / f32(f32(areaOf(a) + areaOf(b)) - shared)) : 0;
}

/** Runs in JavaScript if the operands' values can be read, so that nothing is compiled. Otherwise see `suppression.ts`. */
const nonMaxSuppression: OnnxOp = ([boxes, scores, ...limits], node) => {
  const fits = scores.ndim === 3 && mayMatch(boxes.shape, [scores.shape[0], scores.shape[2], 4]);
  checkShapes(node, fits, "boxes of [batch, count, 4] and scores of [batch, classes, count]", boxes, scores);
  const byCentre = node.int("center_point_box", 0) !== 0;
  const isConstant = (x: Tensor | undefined) => !x || tryKnown(x)?.every((value) => typeof value === "number");
  if (!valuesAreVisible() && ![boxes, scores, ...limits].every(isConstant)) {
    return suppress(boxes, scores, limits, byCentre);
  }
  const coordinates = numbersOf(boxes, "boxes");
  const points = numbersOf(scores, "scores");
  const [most = 0, iouThreshold = 0, scoreThreshold] = range(0, 3).map(
    (i) => limits[i] && numbersOf(limits[i], "a threshold")[0],
  );
  const [images, classes, count] = scores.shape;
  const boxAt = (i: number): BoundingBox =>
    [0, 1].map((axis) => {
      const a = coordinates[4 * i + axis];
      const b = coordinates[4 * i + axis + 2];
      return byCentre ? [f32(a - b / 2), f32(a + b / 2)] : [Math.min(a, b), Math.max(a, b)];
    });

  const selected: number[] = [];
  for (const row of range(0, images * classes)) {
    const image = Math.floor(row / classes);
    const kind = row % classes;
    const scoreOf = (i: number): number => points[row * count + i];
    const candidates = range(0, count).filter((i) => scoreThreshold === undefined || scoreOf(i) > scoreThreshold);
    const kept: BoundingBox[] = [];
    for (const i of candidates.sort((a, b) => scoreOf(b) - scoreOf(a))) {
      if (kept.length >= most) break;
      const box = boxAt(image * count + i);
      if (kept.some((other) => overlapOf(box, other) > iouThreshold)) continue;
      kept.push(box);
      selected.push(image, kind, i);
    }
  }
  return np.array(BigInt64Array.from(selected, BigInt), { shape: [selected.length / 3, 3] });
};

export const DETECTION: OnnxOps = {
  NonMaxSuppression: {
    opsets: [10, 29],
    attributes: ["center_point_box"],
    requiredInputs: [0, 1],
    shapeInputs: [2, 3, 4],
    run: nonMaxSuppression,
  },
  RoiAlign: {
    opsets: [10, 29],
    attributes: [
      { name: "coordinate_transformation_mode", since: 16 },
      "mode",
      "output_height",
      "output_width",
      "sampling_ratio",
      "spatial_scale",
    ],
    requiredInputs: [0, 1, 2],
    run: roiAlign,
  },
};
