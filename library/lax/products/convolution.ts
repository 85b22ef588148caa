import {
  addDims,
  ceilDivDims,
  type Dim,
  floorDivDims,
  maxDim,
  minDim,
  mulDims,
  subDims,
} from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { axesOf, invertPermutation, pick, range } from "../../../compiler/ir/types.ts";
import { dilatedSize } from "../../../compiler/ops/primitives/windows.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkChoice, checkFlag, checkOptions, checkPositives } from "../../core/arguments.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { filled } from "../../primitives/pointwise.ts";
import { mayDivide, mayEqual, pad, reshape, reverse, transpose } from "../../primitives/views.ts";
import { resolvePadding, type WindowPadding } from "../window-padding.ts";
import { sumOfProducts } from "./contract.ts";
import { type ConvDimensionNumbers, channelsFirst, channelsLast, layoutOrders } from "./conv-layouts.ts";
import { inProductType, PRODUCT_OPTIONS, type ProductOptions } from "./options.ts";

export interface ConvOptions extends ProductOptions {
  /** The dilation of the input: how far apart its entries are spread, as in a transposed convolution. */
  readonly lhsDilation?: readonly number[] | null;
  /** The dilation of the kernel: how far apart its taps are spread. */
  readonly rhsDilation?: readonly number[] | null;
  /** The layouts of input, kernel and result, such as `["NHWC", "HWIO", "NHWC"]`. The default is channels first. */
  readonly dimensionNumbers?: ConvDimensionNumbers | null;
  /** The number of groups that the channels are split into, each with its own kernels. The default is 1. */
  readonly featureGroupCount?: number;
  /** The number of groups that the batch is split into, each with its own kernels. The default is 1. */
  readonly batchGroupCount?: number;
}

function spatialRank(caller: string, x: Tensor, w: Tensor): number {
  if (x.ndim >= 2 && w.ndim === x.ndim) return x.ndim - 2;
  return shapeMismatch(caller, "an input and a kernel of one rank, 2 or more", [x.shape, w.shape]);
}

/** Rearranges `[groups * batch, ...space, channels]` to `[batch, ...space, groups * channels]`. */
function batchGroupsAsChannels(x: Tensor, groups: number): Tensor {
  if (groups === 1) return x;
  const shape = x.type.shape.with(0, floorDivDims(x.shape[0], groups));
  const beside = transpose(reshape(x, [groups, ...shape]), [...range(1, x.ndim), 0, x.ndim]);
  return reshape(beside, shape.with(-1, mulDims(groups, shape[x.ndim - 1])));
}

export function convolve(
  caller: string,
  x: Tensor,
  w: Tensor,
  windowStrides: readonly number[],
  padding: WindowPadding,
  { lhsDilation, rhsDilation, dimensionNumbers, featureGroupCount = 1, batchGroupCount = 1 }: ConvOptions,
): Tensor {
  const shapes = [x.type.shape, w.type.shape];
  const ones = Array(spatialRank(caller, x, w)).fill(1);
  const strides = checkPositives(caller, "window strides", windowStrides, ones.length);
  const spacing = checkPositives(caller, "lhsDilation", lhsDilation ?? ones, ones.length);
  const dilation = checkPositives(caller, "rhsDilation", rhsDilation ?? ones, ones.length);
  const [groups] = checkPositives(caller, "featureGroupCount", [featureGroupCount]);
  const [batchGroups] = checkPositives(caller, "batchGroupCount", [batchGroupCount]);
  if (groups > 1 && batchGroups > 1) {
    fail("invalid-option", `Only one of featureGroupCount and batchGroupCount of ${caller} may be more than 1.`);
  }
  if (typeof padding === "string" && spacing.some((gap) => gap !== 1)) {
    fail("invalid-argument", `With lhsDilation, ${caller} needs its padding as [before, after] pairs.`);
  }

  const layouts = dimensionNumbers ?? channelsFirst(x.ndim);
  const [inputOrder, kernelOrder, resultOrder] = layoutOrders(caller, layouts, x.ndim);
  const input = pick(shapes[0], inputOrder);
  const kernel = pick(shapes[1], kernelOrder);
  const channels = input[x.ndim - 1];
  const [perGroup, features] = kernel.slice(-2);
  const taps = kernel.slice(0, -2);
  if (!mayEqual(channels, mulDims(perGroup, groups))) {
    const expected = `${perGroup}${groups > 1 ? ` in each of ${groups} groups` : ""}`;
    shapeMismatch(caller, `the input's ${channels} channels to be the kernel's ${expected}`, shapes);
  }
  const allGroups = groups * batchGroups;
  if (!mayDivide(features, allGroups)) {
    shapeMismatch(caller, `the kernel's ${features} features to divide into ${allGroups} groups`, shapes);
  }
  if (!mayDivide(input[0], batchGroups)) {
    shapeMismatch(caller, `the batch of ${input[0]} to divide into ${batchGroups} groups`, shapes);
  }
  if (taps.includes(0)) shapeMismatch(caller, "a kernel whose window is not empty", shapes);

  const window = taps.map((size, i) => dilatedSize(size, dilation[i]));
  const widths = resolvePadding(caller, padding, input.slice(1, -1), window, strides);
  const padded = pad(caller, batchGroupsAsChannels(transpose(x, inputOrder), batchGroups), filled([], 0, x.dtype), {
    low: [0, ...widths.map(([before]) => before), 0],
    high: [0, ...widths.map(([, after]) => after), 0],
    interior: [0, ...spacing.map((gap) => gap - 1), 0],
  });
  const result = sumOfProducts("conv", padded, transpose(w, kernelOrder), { strides, dilation, groups: allGroups });
  return transpose(result, invertPermutation(resultOrder));
}

/**
 * Convolves the input `lhs` with the kernel `rhs`, in any number of spatial axes. As in XLA, the kernel is not flipped.
 */
export function convGeneralDilated(
  lhs: TensorLike,
  rhs: TensorLike,
  windowStrides: readonly number[],
  padding: WindowPadding,
  options?: ConvOptions,
): Tensor {
  const caller = "lax.convGeneralDilated";
  const settings = checkOptions(caller, options, [
    "lhsDilation",
    "rhsDilation",
    "dimensionNumbers",
    "featureGroupCount",
    "batchGroupCount",
    ...PRODUCT_OPTIONS,
  ]);
  return inProductType(caller, [lhs, rhs], settings, (x, w) =>
    convolve(caller, x, w, windowStrides, padding, settings),
  );
}

/** Convolves a `[batch, channels, ...space]` input with a `[features, channels, ...window]` kernel. */
export function conv(
  lhs: TensorLike,
  rhs: TensorLike,
  windowStrides: readonly number[],
  padding: WindowPadding,
  options?: ProductOptions,
): Tensor {
  const settings = checkOptions("lax.conv", options, PRODUCT_OPTIONS);
  return inProductType("lax.conv", [lhs, rhs], settings, (x, w) =>
    convolve("lax.conv", x, w, windowStrides, padding, {}),
  );
}

export interface ConvTransposeOptions extends ProductOptions, Pick<ConvOptions, "rhsDilation"> {
  /** The layouts of input, kernel and result. The default is channels last, as in `["NHWC", "HWIO", "NHWC"]`. */
  readonly dimensionNumbers?: ConvDimensionNumbers | null;
  /** Flips the kernel's window and exchanges its channels and features, which gives a convolution's gradient. */
  readonly transposeKernel?: boolean;
  /**
   * Reads `[before, after]` pairs as the padding of the forward convolution, instead of the padding of the dilated
   * input.
   */
  readonly useConsistentPadding?: boolean;
}

/** Returns the padding of the dilated input that undoes a forward convolution with `padding`. */
function undoingPadding(padding: "SAME" | "VALID" | readonly Dim[], window: Dim, stride: number): Dim[] {
  const overhang = subDims(window, 1);
  if (typeof padding !== "string") return padding.map((width) => subDims(overhang, width));
  if (padding === "VALID") return [overhang, maxDim(overhang, stride - 1)];
  const total = addDims(overhang, stride - 1);
  const before = minDim(overhang, ceilDivDims(total, 2));
  return [before, subDims(total, before)];
}

/** Returns the transposed convolution, which upsamples: it dilates `lhs` by `strides` and convolves it with `rhs`. */
export function convTranspose(
  lhs: TensorLike,
  rhs: TensorLike,
  strides: readonly number[],
  padding: Exclude<WindowPadding, "SAME_LOWER">,
  options?: ConvTransposeOptions,
): Tensor {
  const caller = "lax.convTranspose";
  const settings = checkOptions(caller, options, [
    "rhsDilation",
    "dimensionNumbers",
    "transposeKernel",
    "useConsistentPadding",
    ...PRODUCT_OPTIONS,
  ]);
  const flips = checkFlag(caller, "transposeKernel", settings.transposeKernel ?? false);
  const consistent = checkFlag(caller, "useConsistentPadding", settings.useConsistentPadding ?? false);
  return inProductType(caller, [lhs, rhs], settings, (x, w) => {
    const ones = Array(spatialRank(caller, x, w)).fill(1);
    const lhsDilation = checkPositives(caller, "strides", strides, ones.length);
    const rhsDilation = checkPositives(caller, "rhsDilation", settings.rhsDilation ?? ones, ones.length);
    const dimensionNumbers = settings.dimensionNumbers ?? channelsLast(x.ndim);
    const [, kernelOrder] = layoutOrders(caller, dimensionNumbers, x.ndim);
    const taps = kernelOrder.slice(0, -2);
    const [channels, features] = kernelOrder.slice(-2);
    const window = pick(w.type.shape, taps).map((size, i) => dilatedSize(size, rhsDilation[i]));
    const asked =
      typeof padding === "string"
        ? window.map(() => checkChoice(caller, "padding", padding, ["SAME", "VALID"] as const))
        : resolvePadding(caller, padding, window, window, ones);
    const widths = asked.map((entry, i) =>
      typeof entry === "string" || consistent ? undoingPadding(entry, window[i], lhsDilation[i]) : entry,
    );
    const exchanged = axesOf(w.shape).with(channels, features).with(features, channels);
    const kernel = flips ? transpose(reverse(w, taps), exchanged) : w;
    return convolve(caller, x, kernel, ones, widths, { lhsDilation, rhsDilation, dimensionNumbers });
  });
}
