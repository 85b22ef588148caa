import { type Dim, maxDim, mulDims, subDims } from "../../../../compiler/ir/dim.ts";
import { isFloat } from "../../../../compiler/ir/dtype.ts";
import { cast } from "../../../../library/core/operands.ts";
import { np } from "../../../../library/namespaces.ts";
import { iota, mayEqual, mayMatch, reshape } from "../../../../library/primitives/views.ts";
import { sizesOf } from "../../../imported/known.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { checkShapes, choiceOf } from "../operands.ts";
import { clamped, sumOf, type Tap, tapsAround, weightedPixels, zeroPadded } from "./interpolation.ts";
import { spatialShape, toChannelsFirst, toChannelsLast } from "./spatial.ts";

// A grid holds coordinates from -1 to 1, last axis first. With align_corners, -1 and 1 are the centres of the corner
// pixels, and otherwise their outer edges.

const alignsCorners = (node: OnnxNode): boolean => node.int("align_corners", 0) !== 0;

function reflected(tap: Tap, size: Dim, node: OnnxNode): Tap {
  const period = maxDim(mulDims(alignsCorners(node) ? subDims(size, 1) : size, 2), 1);
  const at = np.remainder(tap.at, period);
  return { ...tap, at: np.minimum(at, np.subtract(subDims(period, alignsCorners(node) ? 0 : 1), at)) };
}

const PADDINGS = { zeros: zeroPadded, border: clamped, reflection: reflected };
const MODES = { linear: "linear", bilinear: "linear", nearest: "nearest", cubic: "cubic", bicubic: "cubic" } as const;

const gridSample: OnnxOp = ([x, grid], node) => {
  const space = spatialShape(node, x);
  const fits = grid.ndim === x.ndim && grid.shape[x.ndim - 1] === space.length && mayEqual(grid.shape[0], x.shape[0]);
  checkShapes(node, fits, `a grid of [batch, ...space, ${space.length}]`, x, grid);
  const mode = MODES[choiceOf(node, "mode", ["linear", "bilinear", "nearest", "cubic", "bicubic"])];
  const padded = PADDINGS[choiceOf(node, "padding_mode", ["zeros", "border", "reflection"])];
  const taps = space.map((size, axis) => {
    const doubled = grid.get("...", -1 - axis).add(1);
    const places = (alignsCorners(node) ? doubled.mul(subDims(size, 1)) : doubled.mul(size).sub(1)).mul(0.5);
    return tapsAround(places, mode).map((tap) => padded(tap, size, node));
  });
  const images = toChannelsLast(mode === "nearest" || isFloat(x.dtype) ? x : cast(x, grid.dtype));
  const batch = iota([x.shape[0], ...space.map(() => 1)], 0);
  return toChannelsFirst(cast(sumOf(weightedPixels(images, [batch], taps)), x.dtype));
};

const affineGrid: OnnxOp = ([theta, size], node) => {
  const [batch, , ...space] = sizesOf(size, "size");
  const rank = space.length;
  if (rank === 0) node.refuse("Its size must list a batch, channels and at least one more axis.");
  const fits = mayMatch(theta.shape, [batch, rank, rank + 1]);
  checkShapes(node, fits, `a theta of [${batch}, ${rank}, ${rank + 1}]`, theta);
  const ones = space.map(() => 1);
  const column = (i: number) => reshape(theta.get("...", i), [theta.shape[0], ...ones, rank]);
  const terms = space.map((count, axis) => {
    const doubled = cast(iota([...space.map((_, i) => (i === axis ? count : 1)), 1], axis), theta.dtype).mul(2);
    const places = alignsCorners(node) ? doubled.div(maxDim(subDims(count, 1), 1)) : doubled.add(1).div(count);
    return places.sub(1).mul(column(rank - 1 - axis));
  });
  return sumOf([column(rank), ...terms]);
};

export const GRIDS: OnnxOps = {
  AffineGrid: {
    opsets: [20, 29],
    attributes: ["align_corners"],
    requiredInputs: [0, 1],
    shapeInputs: [1],
    run: affineGrid,
  },
  GridSample: {
    opsets: [16, 29],
    attributes: ["align_corners", "mode", "padding_mode"],
    requiredInputs: [0, 1],
    run: gridSample,
  },
};
