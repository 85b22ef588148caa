import { type Dim, maxDim, subDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { lax, np } from "../../../library/namespaces.ts";
import { sizesOf } from "../../imported/known.ts";
import { requireRank } from "../../imported/required-inputs.ts";
import type { TfNode, TfOp, TfOps } from "./node.ts";

const alignsCorners = (node: TfNode): boolean => node.bool("align_corners", false);
const centreOf = (node: TfNode): number => (node.bool("half_pixel_centers", false) ? 0.5 : 0);

/** The source coordinate of each of `to` pixels. It is computed in float32, as in TensorFlow, since rounding decides ties. */
function places(node: TfNode, from: Dim, to: Dim): Tensor {
  const [span, count] = alignsCorners(node) ? [subDims(from, 1), maxDim(subDims(to, 1), 1)] : [from, to];
  return lax
    .iota("float32", to)
    .add(centreOf(node))
    .mul(np.full([], span, { dtype: "float32" }).div(count));
}

const pixels = (x: Tensor, axis: number, at: Tensor): Tensor => np.take(x, at.astype("int32"), { axis, mode: "clip" });

function nearest(node: TfNode, x: Tensor, axis: number, size: Dim): Tensor {
  const at = places(node, x.shape[axis], size);
  return pixels(x, axis, (alignsCorners(node) ? at.add(0.5) : at).floor());
}

function linear(node: TfNode, x: Tensor, axis: number, size: Dim): Tensor {
  const at = places(node, x.shape[axis], size).sub(centreOf(node));
  const [low, high] = [at.floor(), at.ceil()].map((end) => pixels(x, axis, end).astype("float32"));
  const share = at.sub(at.floor()).reshape([size, ...x.shape.slice(axis + 1).map(() => 1)]);
  return low.add(high.sub(low).mul(share));
}

const resize =
  (along: typeof linear): TfOp =>
  ([images, size], node) => {
    requireRank("images", images, 4);
    if (size.size !== 2) fail("shape-mismatch", `It needs a height and a width, but has ${size.size} sizes.`);
    const [height, width] = sizesOf(size);
    return along(node, along(node, images, 2, width), 1, height);
  };

export const RESIZING: TfOps = { ResizeBilinear: resize(linear), ResizeNearestNeighbor: resize(nearest) };
