import { addDims, type Dim, maxDim, mulDims, subDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { range } from "../../../compiler/ir/types.ts";
import { dilatedSize } from "../../../compiler/ops/primitives/windows.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { channelsLast } from "../../../library/lax/products/conv-layouts.ts";
import { resolvePadding } from "../../../library/lax/window-padding.ts";
import { lax, nn, np } from "../../../library/namespaces.ts";
import { numbersOf, sizesOf } from "../../imported/known.ts";
import { requireRank } from "../../imported/required-inputs.ts";
import { paddingOf, spatial, steps, toChannelsLast, toDataFormat } from "./layout.ts";
import type { TfNode, TfOp, TfOps } from "./node.ts";

/** The number of groups: the input's `channels` divided by the input channels of `filter`. */
function groupCount(node: TfNode, channels: Dim, filter: Tensor): number {
  const each = filter.shape[filter.ndim - 2];
  if (typeof channels !== "number" || typeof each !== "number") return 1;
  if (channels % each === 0) return channels / each;
  return fail("shape-mismatch", `${node.op} needs a multiple of its filter's ${each} channels, but got ${channels}.`);
}

function convolve(node: TfNode, input: Tensor, filter: Tensor): Tensor {
  const x = toChannelsLast(node, input);
  const y = lax.convGeneralDilated(x, filter, steps(node, "strides", x.ndim), paddingOf(node, x.ndim), {
    rhsDilation: steps(node, "dilations", x.ndim),
    dimensionNumbers: channelsLast(x.ndim),
    featureGroupCount: groupCount(node, x.shape[x.ndim - 1], filter),
  });
  return toDataFormat(node, y);
}

/** The transpose of the convolution of an input of `sizes`. Conv2DBackpropInput may give only the spatial ones. */
const convolveTransposed: TfOp = ([sizes, filter, given], node) => {
  const y = toChannelsLast(node, given);
  const rank = y.ndim;
  requireRank("filter", filter, rank);
  const shape = sizesOf(sizes);
  const whole = shape.length === rank;
  if (!whole && shape.length !== rank - 2) {
    fail("shape-mismatch", `It has ${shape.length} input sizes for ${rank} axes.`);
  }
  const space = whole ? spatial(node, shape) : shape;
  const strides = steps(node, "strides", rank);
  const dilations = steps(node, "dilations", rank);
  const window = dilations.map((dilation, i) => dilatedSize(filter.shape[i], dilation));
  const widths = resolvePadding(node.op, paddingOf(node, rank), space, window, strides).map(([before], i) => [
    subDims(subDims(window[i], 1), before),
    subDims(addDims(space[i], before), maxDim(dilatedSize(y.shape[i + 1], strides[i]), 0)),
  ]);

  const taps = filter.shape.slice(0, -2);
  const [reads] = filter.shape.slice(-2);
  const channels = whole ? shape[spatial(node, range(0, rank))[0] === 1 ? rank - 1 : 1] : reads;
  const groups = groupCount(node, channels, filter);
  const grouped = lax.rev(filter, range(0, rank - 2)).reshape([...taps, reads, groups, -1]);
  const kernel = np.swapaxes(grouped, -1, -3).reshape([...taps, -1, mulDims(groups, reads)]);
  const unitStrides = strides.map(() => 1);
  const x = lax.convGeneralDilated(y, kernel, unitStrides, widths, {
    lhsDilation: strides,
    rhsDilation: dilations,
    dimensionNumbers: channelsLast(rank),
    featureGroupCount: groups,
  });
  return toDataFormat(node, x);
};

const pooling =
  (kind: "max" | "mean"): TfOp =>
  ([input, ...given], node) => {
    const x = toChannelsLast(node, input);
    const window = steps(node, "ksize", x.ndim, given[0] && numbersOf(given[0]));
    const strides = steps(node, "strides", x.ndim, given[1] && numbersOf(given[1]));
    const options = { strides, padding: paddingOf(node, x.ndim) };
    const y =
      kind === "max"
        ? nn.maxPool(x, window, options)
        : nn.avgPool(x, window, { ...options, countIncludePad: options.padding === "VALID" });
    return toDataFormat(node, y);
  };

export const CONVOLUTIONS: TfOps = {
  AvgPool: pooling("mean"),
  AvgPool3D: pooling("mean"),
  Conv2D: ([x, filter], node) => convolve(node, x, filter),
  Conv2DBackpropInput: convolveTransposed,
  Conv3D: ([x, filter], node) => convolve(node, x, filter),
  Conv3DBackpropInputV2: convolveTransposed,
  DepthwiseConv2dNative: ([x, filter], node) => convolve(node, x, filter.reshape([...filter.shape.slice(0, 2), 1, -1])),
  MaxPool: pooling("max"),
  MaxPool3D: pooling("max"),
  MaxPoolV2: pooling("max"),
};
