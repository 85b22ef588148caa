import { Conditions } from "../../../../compiler/ir/conditions.ts";
import { addDims, type Dim, floorDivDims, mulDims, productOf } from "../../../../compiler/ir/dim.ts";
import { range, type Shape } from "../../../../compiler/ir/types.ts";
import { windowCounts } from "../../../../compiler/ops/primitives/windows.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { filled } from "../../../../library/primitives/pointwise.ts";
import { iota, mayMatch, reshape, slice, transpose } from "../../../../library/primitives/views.ts";
import { sizesOf } from "../../../imported/known.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { checkShapes, WINDOW_ATTRIBUTES } from "../operands.ts";
import { windowOf, withBias } from "./convolutions.ts";
import { sumOf, tapsAround, weightedPixels, zeroPadded } from "./interpolation.ts";
import { spatialShape, toChannelsFirst, windowGeometry } from "./spatial.ts";

/** The windows that `node` slides over `space`. `places[axis][tap, window]` is a coordinate in the padded image. */
function patchesOf(node: OnnxNode, space: Shape, window: Shape) {
  const { strides, dilations, padding } = windowGeometry(node, space, window);
  const padded = padding.map(([before, after], i) => addDims(space[i], addDims(before, after)));
  const counts = windowCounts(node.op, padded, { window, strides, dilation: dilations }, new Conditions());
  const shape = [...window, ...counts];
  const places = space.map((_, i) => {
    const place = iota(shape, i)
      .mul(dilations[i])
      .add(iota(shape, space.length + i).mul(strides[i]));
    return reshape(place, [productOf(window), productOf(counts)]);
  });
  return { counts, padded, places, starts: padding.map(([before]) => before) };
}

const col2Im: OnnxOp = ([columns, imageShape, blockShape], node) => {
  const space = sizesOf(imageShape, "image_shape");
  const window = sizesOf(blockShape, "block_shape");
  const agree = columns.ndim === 3 && space.length === window.length && !window.includes(0);
  checkShapes(node, agree, "an input of rank 3, and an image and a block of one rank", columns, imageShape, blockShape);
  const { padded, places, starts } = patchesOf(node, space, window);
  const [taps, blocks] = places[0].shape;
  const leading = [columns.shape[0], floorDivDims(columns.shape[1], taps)];
  const fits = mayMatch(columns.shape.slice(1), [mulDims(leading[1], taps), blocks]);
  checkShapes(node, fits, `an input of [batch, channels * ${taps}, ${blocks}]`, columns);
  const image = filled([...leading, ...padded], 0, columns.dtype)
    .at(":", ":", ...places)
    .add(reshape(columns, [...leading, taps, blocks]));
  return slice(image, [0, 0, ...starts], [...leading, ...space]);
};

/** Samples the input at each shifted tap, and multiplies those patches by the weights. */
const deformConv: OnnxOp = ([x, w, offsets, bias, mask], node) => {
  const space = spatialShape(node, x);
  const [batch, channels] = x.type.shape;
  const { counts, places, starts } = patchesOf(node, space, windowOf(node, x, w));
  const [taps, windows] = places[0].shape;
  const groups = node.int("group", 1);
  const shifts = node.int("offset_group", 1);
  const divides = (size: Dim, parts: number): boolean => parts > 0 && (typeof size !== "number" || size % parts === 0);
  const fits =
    mayMatch([channels], [mulDims(w.shape[1], groups)]) && divides(w.shape[0], groups) && divides(channels, shifts);
  checkShapes(node, fits, `channels that fall into ${groups} groups of weights and ${shifts} of offsets`, x, w);
  const perTap = (what: string, values: Tensor, each: number): Tensor => {
    const shape = [batch, productOf([shifts, taps, each]), ...counts];
    checkShapes(node, mayMatch(values.shape, shape), `${what} of [${shape.join(", ")}]`, values);
    return reshape(values, [batch, shifts, taps, each, windows]);
  };

  const moves = perTap("offsets", offsets, space.length);
  const around = space.map((size, i) =>
    tapsAround(moves.get("...", i, ":").add(places[i].sub(starts[i])), "linear").map((tap) => zeroPadded(tap, size)),
  );
  const split = reshape(x, [batch, shifts, floorDivDims(channels, shifts), ...space]);
  const images = transpose(split, [0, 1, ...range(3, split.ndim), 2]);
  const sampled = sumOf(weightedPixels(images, [iota([batch, 1, 1, 1], 0), iota([shifts, 1, 1], 0)], around));
  const masked = mask ? sampled.mul(np.swapaxes(perTap("a mask", mask, 1), -1, -2)) : sampled;
  const patches = reshape(transpose(masked, [0, 3, 1, 4, 2]), [batch, windows, groups, mulDims(w.shape[1], taps)]);
  const kernel = reshape(w, [groups, floorDivDims(w.shape[0], groups), patches.shape[3]]);
  const y = reshape(np.einsum("nwgk,gfk->nwgf", patches, kernel), [batch, ...counts, w.shape[0]]);
  return toChannelsFirst(withBias(node, y, bias));
};

export const PATCHES: OnnxOps = {
  Col2Im: {
    opsets: [18, 29],
    attributes: ["dilations", "pads", "strides"],
    requiredInputs: [0, 1, 2],
    shapeInputs: [1, 2],
    run: col2Im,
  },
  DeformConv: {
    opsets: [19, 29],
    attributes: [...WINDOW_ATTRIBUTES, "group", "offset_group"],
    requiredInputs: [0, 1, 2],
    run: deformConv,
  },
};
